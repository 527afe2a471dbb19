"""Faults of the daemon, its workers and its sources."""

import random
import signal
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.daemon.fake_source import FakeSource, corrupt_packets
from tests.daemon.helpers import Daemon, parse_unix_time
from tests.outputs.helpers import wait_until


@pytest.fixture
def start_daemon(tmp_path, media_fixtures):
    """Start a daemon on fake sources. At teardown, check the event log's invariants."""
    with ExitStack() as stack:
        daemons = []

        def start(*names, off=(), **settings):
            sources = {
                name: FakeSource(
                    media_fixtures.get_stream("filler", "mute" if name == "mute" else "usual"),
                    "http" if "http" in name else "udp",
                )
                for name in names
            }
            for name, source in sources.items():
                stack.enter_context(source)
                if name in off:
                    source.set_online(is_online=False)
            channels = [{"id": name, "source": each.url} for name, each in sources.items()]
            watchlist = media_fixtures.build_watchlist("cola", "bank")
            daemon = Daemon(tmp_path, channels=channels, watchlist=watchlist, **settings)
            daemon.enable_fault_injection()
            daemons.append(stack.enter_context(daemon))
            daemon.wait_until_up(*set(names) - set(off))
            return daemon, sources

        yield start
        events = daemons[0].get_events()
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        verdicts = [event["id"] for event in events if event["type"] in ("airing", "retracted")]
        assert sorted(verdicts) == sorted(
            event["id"] for event in daemons[0].get_events("detected")
        )


def air_on_all_sources(daemon, sources, get_stream):
    seq = daemon.seq
    for name, source in sources.items():
        source.queue_stream(get_stream(name))
    airings = {name: daemon.wait_for_event("airing", seq, channel=name) for name in sources}
    assert {name for name, airing in airings.items() if not airing["complete"]} == set()
    return airings


def test_channels_recover_independently(start_daemon, media_fixtures):
    names = "calm", "late", "http-stops", "http-hangs", "junk", "recoded", "killed", "hung"
    names += ("starved",)
    daemon, sources = start_daemon(*names, off=["late"])
    seq, rng, started_at = daemon.seq, random.Random(1), time.time()
    hung = daemon.find_worker(sources["hung"])
    hung.suspend()
    sources["http-stops"].set_online(is_online=False)
    sources["http-hangs"].transform_output = lambda data: b""
    sources["junk"].transform_output = lambda data: corrupt_packets(data, rng, 0.05, junk_bytes=100)
    sources["recoded"].restart_encoder(
        media_fixtures.get_stream("filler", "mpeg2"), 95_440, first_pid=300
    )
    daemon.find_worker(sources["starved"]).send_signal(signal.SIGUSR1)

    aired_at = sources["killed"].queue_stream(media_fixtures.get_stream("bank")).result()
    detected = daemon.wait_for_event("detected", seq, channel="killed")
    daemon.find_worker(sources["killed"]).kill()
    assert daemon.wait_for_event("retracted", id=detected["id"])["reason"] == "interrupted"

    for name in ("http-stops", "http-hangs", "killed", "hung"):
        assert daemon.wait_for_event("signal", seq, channel=name, state="down")["reason"]
    wait_until(lambda: daemon.get_metric("monitor_shed_seconds_total", channel="starved") >= 10)
    for name in ("late", "http-stops"):
        sources[name].set_online(is_online=True)
    for name in ("http-hangs", "junk"):
        sources[name].transform_output = lambda data: data
    wait_until(lambda: not hung.is_running())
    daemon.wait_until_up(*names)

    airings = air_on_all_sources(
        daemon,
        sources,
        lambda name: media_fixtures.get_stream("cola", "mpeg2" if name == "recoded" else "usual"),
    )
    assert daemon.get_events("signal", seq, channel="calm") == []
    assert daemon.get_metric("monitor_worker_restarts_total") == 2
    assert daemon.get_metric("monitor_decode_errors_total", channel="junk")
    assert airings["killed"]["start"] > 10, "the timeline runs on in a new worker"
    wait_until(
        lambda: all(
            daemon.is_watched(name, parse_unix_time(airings[name]["ended_at"])) for name in names
        )
    )
    assert daemon.is_watched("calm", started_at + 5)
    assert not daemon.is_watched("killed", aired_at + 0.5)
    for name in ("late", "http-stops", "http-hangs", "hung", "starved"):
        assert not daemon.is_watched(name, started_at + 5), name


def test_black_frozen_and_silent_channels_are_reported(start_daemon, media_fixtures):
    faults = "black", "frozen", "silent"
    daemon, sources = start_daemon(*faults, "mute")
    started_at = max(
        sources[name].restart_encoder(media_fixtures.get_stream(name)).result() for name in faults
    )
    for name in faults:
        daemon.wait_for_event("signal", channel=name, state=name)
        wait_until(
            lambda name=name: daemon.get_metric("monitor_channel_fault", channel=name, state=name)
        )
        sources[name].restart_encoder(media_fixtures.get_stream("filler"))
    daemon.wait_until_up(*faults)
    now = time.time()
    wait_until(lambda: all(daemon.is_watched(name, now + 1) for name in faults))
    assert [name for name in faults if daemon.is_watched(name, started_at + 5)] == ["silent"]
    query = "SELECT channel FROM sound_watched WHERE ? BETWEEN started_at AND ended_at"
    assert sorted(daemon.query_log(query, started_at + 5)) == [("frozen",)]
    assert daemon.query_log("SELECT channel, track, ended_at FROM lacking") == [
        ("mute", "sound", None)
    ]


def test_sigkill_ends_workers_and_sigterm_flushes_verdicts(start_daemon, media_fixtures):
    daemon, sources = start_daemon("news", evidence={})
    sources["news"].queue_stream(media_fixtures.get_stream("cola"))
    detected, workers = daemon.wait_for_event("detected"), daemon.list_workers()
    daemon.process.kill()
    daemon.process.wait()
    wait_until(lambda: not any(map(is_alive, workers)))

    daemon.start()
    assert daemon.wait_for_event("retracted", id=detected["id"])["reason"] == "interrupted"
    wait_until(lambda: daemon.get_metric("monitor_channel_up"))
    started_at = sources["news"].queue_stream(media_fixtures.get_stream("bank")).result()
    detected, workers = daemon.wait_for_event("detected", clip="bank"), daemon.list_workers()
    time.sleep(max(0.0, started_at + 4.5 - time.time()))
    assert daemon.stop() == 0
    assert not any(map(is_alive, workers))

    daemon.start()
    airing = daemon.wait_for_event("airing", id=detected["id"])
    assert {difference["kind"] for difference in airing["differences"]} <= {"unseen"}
    assert (daemon.directory / "state" / airing["evidence"]["excerpt"]).stat().st_size


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_full_disk_stalled_subscriber_and_clock_step_lose_no_event(start_daemon, media_fixtures):
    daemon, sources = start_daemon("news", evidence={})
    with daemon.connect_stalled_subscriber(), daemon.simulate_full_disk():
        started_at = sources["news"].queue_stream(media_fixtures.get_stream("cola")).result()
        wait_until(lambda: daemon.http_get("/healthz")[0] == 503)
        wait_until(lambda: daemon.fetch_json("channels")["channels"][0]["on_air"])
        daemon.step_clock(3600)
        wait_until(lambda: not daemon.fetch_json("channels")["channels"][0]["on_air"])
        assert daemon.get_events("airing") == [], "an event is stored before it is published"
    airing = daemon.wait_for_event("airing")
    assert airing["complete"]
    assert parse_unix_time(airing["ended_at"]) - parse_unix_time(
        airing["started_at"]
    ) == pytest.approx(4, abs=0.5)
    assert daemon.http_get("/healthz")[0] == 200 and daemon.get_signal_state("news") == "up"
    wait_until(lambda: daemon.is_watched("news", started_at + 3600 + 5))
    assert not daemon.is_watched("news", started_at + 1800)
