"""Edits take effect in a running daemon without interrupting its channels."""

import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, parse_unix_time
from tests.outputs.helpers import wait_until


@pytest.fixture(scope="module")
def source(media_fixtures):
    with FakeSource(media_fixtures.get_stream("filler"), "http") as source:
        yield source


@pytest.fixture(scope="module")
def running(tmp_path_factory, source):
    directory = tmp_path_factory.mktemp("reload")
    (directory / "drop").mkdir()
    with Daemon(directory, channels=[], watchlist=[]) as daemon:
        yield daemon


@pytest.fixture
def daemon(running, source, media_fixtures):
    """Watching `news` for `cola` and whatever is copied into `drop`."""
    for file in (running.directory / "drop").iterdir():
        file.unlink()
    running.write_config(
        channels=[{"id": "news", "source": source.url}],
        watchlist=[*media_fixtures.build_watchlist("cola"), {"folder": "drop"}],
    )
    wait_until(lambda: get_registered_clips(running) == {"cola"} and get_reload_status(running))
    running.wait_until_up("news")
    return running


def get_registered_clips(daemon):
    rows = daemon.query_log("SELECT clip FROM registrations WHERE removed_at IS NULL")
    return {clip for (clip,) in rows}


def get_reload_status(daemon):
    return daemon.get_metric("monitor_config_last_reload_successful")


def test_an_airing_in_progress_survives_edits_to_clips_and_channels(daemon, source, media_fixtures):
    seq, worker = daemon.seq, daemon.find_worker(source)
    source.queue_stream(media_fixtures.get_stream("cola"))
    detected = daemon.wait_for_event("detected", seq, clip="cola")
    with (
        FakeSource(media_fixtures.get_stream("filler")) as other,
        FakeSource(media_fixtures.get_stream("filler")) as third,
    ):
        news = daemon.settings["channels"]
        daemon.write_config(
            channels=[*news, {"id": "sport", "source": other.url}],
            watchlist=media_fixtures.build_watchlist("cola", "bank"),
        )
        assert daemon.wait_for_event("airing", id=detected["id"])["complete"]
        daemon.wait_until_up("sport")
        daemon.write_config(channels=[*news, {"id": "sport", "source": third.url}])
        wait_until(lambda: daemon.find_worker(third) and not daemon.find_worker(other))
        daemon.write_config(channels=news)
        wait_until(lambda: daemon.list_workers() == [worker])
    assert daemon.get_signal_state("sport") == "down"
    assert b'channel="sport"' not in daemon.http_get("/metrics")[1]
    assert daemon.get_events("signal", seq, channel="news") == []


def test_a_dropped_clip_is_found_in_the_buffer_once_while_the_source_is_down(
    daemon, source, media_fixtures
):
    seq, start_time = daemon.seq, source.queue_stream(media_fixtures.get_stream("soap")).result()
    time.sleep(8)
    source.set_online(False)
    try:
        daemon.wait_for_event("signal", seq, state="down")
        shutil.copy(media_fixtures.get_master("soap"), daemon.directory / "drop")
        airing = daemon.wait_for_event("airing", seq, clip="soap")
    finally:
        source.set_online(True)
    assert airing["look_back"] and airing["complete"]
    assert parse_unix_time(airing["started_at"]) == pytest.approx(start_time, abs=1.5)
    covering = "SELECT 1 FROM look_backs WHERE ? BETWEEN started_at AND ended_at"
    wait_until(lambda: daemon.query_log(covering, start_time))

    (daemon.directory / "drop" / "soap.mp4").unlink()
    wait_until(lambda: get_registered_clips(daemon) == {"cola"})
    shutil.copy(media_fixtures.get_master("soap"), daemon.directory / "drop")
    wait_until(lambda: "soap" in get_registered_clips(daemon))
    daemon.wait_until_up("news")
    assert daemon.get_events("airing", seq, clip="soap") == [airing]


def test_a_stalled_copy_is_not_registered_and_blocks_no_other(daemon, media_fixtures):
    whole = media_fixtures.get_stream("bank").path.read_bytes()
    with (daemon.directory / "drop" / "slow.ts").open("wb", buffering=0) as copy:
        copy.write(whole[: len(whole) // 2])
        shutil.copy(media_fixtures.get_master("bank"), daemon.directory / "drop" / "quick.mp4")
        wait_until(lambda: "quick" in get_registered_clips(daemon))
        assert "slow" not in get_registered_clips(daemon)
        copy.write(whole[len(whole) // 2 :])
    wait_until(lambda: "slow" in get_registered_clips(daemon))
    assert len(daemon.query_log("SELECT 1 FROM registrations WHERE clip = 'slow'")) == 1


def test_a_clip_that_is_overwritten_in_place_is_read_again(daemon, media_fixtures):
    digest = "SELECT digest FROM registrations WHERE clip = 'spot' AND removed_at IS NULL"
    shutil.copy(media_fixtures.get_master("bank"), daemon.directory / "drop" / "spot.mp4")
    first = wait_until(lambda: daemon.query_log(digest))
    shutil.copy(media_fixtures.get_master("cola"), daemon.directory / "drop" / "spot.mp4")
    wait_until(lambda: daemon.query_log(digest) not in ([], first))


def test_a_bad_edit_names_its_line_and_keeps_the_last_good_one(daemon):
    good = daemon.config_path.read_text()
    daemon.config_path.write_text(good + "bufer: 1h\n")
    wait_until(lambda: not get_reload_status(daemon))
    assert f"monitor.yaml:{len(good.splitlines()) + 1}" in daemon.log_path.read_text()
    assert get_registered_clips(daemon) == {"cola"} and daemon.get_signal_state("news") == "up"

    saved = daemon.config_path.with_suffix(".tmp")
    saved.write_text(good + "buffer: 1h\n")
    saved.replace(daemon.config_path)
    wait_until(lambda: get_reload_status(daemon))
    assert 'keys": ["buffer"]' in daemon.log_path.read_text()


def test_systemd_is_notified_of_ready_reload_watchdog_and_stop(tmp_path):
    daemon = Daemon(tmp_path, channels=[], watchlist=[])
    address = f"monitor-test-{daemon.http_port}"
    daemon.environment = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "30000000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, ThreadPoolExecutor() as pool:
        systemd.bind(f"\0{address}")
        systemd.settimeout(60)
        notifications = []
        listening = pool.submit(
            notifications.extend, iter(lambda: systemd.recv(100), b"STOPPING=1")
        )
        with daemon:
            wait_until(lambda: b"READY=1" in notifications)
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(
                lambda: (
                    notifications.count(b"READY=1") == 2 and notifications.count(b"WATCHDOG=1") > 1
                )
            )
        listening.result()
    assert [each for each in notifications if b"WATCHDOG" not in each][1] == b"RELOADING=1"
    assert daemon.process.returncode == 0
