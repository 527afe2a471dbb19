"""The archive under the real daemon."""

import json
import shutil
import time
from datetime import UTC, datetime
from functools import partial

import pytest

from monitor.archive import Archive, ChannelArchive
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures, parse_unix_time, run_monitor
from tests.outputs.helpers import wait_until

NO_BUFFER_SEARCH_SOURCE = """
import sys
if "monitor.daemon.worker" in sys.orig_argv:
    from monitor.airings import engine
    engine.find_past_candidates = lambda *_: []
"""
"""As if the airing had left the worker's buffer, which takes most of a minute."""


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    return MediaFixtures(tmp_path_factory.mktemp("media"))


def get_archive_end(daemon):
    stored = ChannelArchive(Archive(daemon.directory / "state", 1, 1).get_directory("news"))
    spans = [s for day in stored.list_days() for s in stored.open_reader(day, day).list_coverage()]
    return spans[-1].end if spans else 0


def format_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def test_live_air_is_exported_and_survives_kill(tmp_path, media):
    with FakeSource(media.get_stream("filler")) as source:
        channels = [{"id": "news", "source": source.url}]
        settings = {"watchlist": media.build_watchlist("cola"), "evidence": {"quota": "100MB"}}
        with Daemon(tmp_path, channels=channels, **settings) as daemon:
            daemon.wait_until_up("news")
            start = source.queue_stream(media.get_stream("bank")).result(60)
            wait_until(lambda: get_archive_end(daemon) > start + 7, 60, interval_seconds=1)
            period = ("--from", format_time(start), "--to", format_time(start + 6))
            command = ("export", "-c", daemon.config_path, "--channel", "news", *period, "-o")
            assert run_monitor(*command, tmp_path / "cut.mp4").stderr == ""
            killed_at = time.time()
            daemon.process.kill()
            daemon.process.wait()
            sealed_until = get_archive_end(daemon)
            assert killed_at - 10 <= sealed_until <= killed_at
            assert "cannot reach the daemon" in run_monitor(*command, tmp_path / "no.mp4").stderr

            daemon.write_config(watchlist=media.build_watchlist("cola", "bank"))
            daemon.start()
            airing = daemon.wait_for_event("airing", clip="bank", timeout_seconds=120)
            assert airing["complete"] and airing["look_back"] and airing["evidence"]["unavailable"]
            assert parse_unix_time(airing["started_at"]) == pytest.approx(start, abs=1)
            query = "SELECT 1 FROM current_searches WHERE clip = 'bank' AND started_at < ?"
            wait_until(lambda: daemon.query_log(query, start))
            query = "SELECT ended_at FROM current_searches WHERE clip = 'bank' AND started_at < ?"
            searched_until = max(end for (end,) in daemon.query_log(query, killed_at))
            assert searched_until == pytest.approx(sealed_until, abs=0.1)
    scan = run_monitor("scan", "-c", daemon.config_path, "--format", "jsonl", tmp_path / "cut.mp4")
    assert [json.loads(scan.stdout)[key] for key in ("clip", "complete")] == ["bank", True]


def test_airing_from_the_archive_gets_evidence_from_the_spool(tmp_path, media):
    with FakeSource(media.get_stream("filler")) as source:
        channels = [{"id": "news", "source": source.url}]
        settings = {"watchlist": media.build_watchlist("soap"), "evidence": {"quota": "100MB"}}
        daemon = Daemon(tmp_path, channels=channels, **settings)
        daemon.enable_fault_injection()
        with (tmp_path / "site" / "sitecustomize.py").open("a") as file:
            file.write(NO_BUFFER_SEARCH_SOURCE)
        with daemon:
            daemon.wait_until_up("news")
            start = source.queue_stream(media.get_stream("cola")).result(60)
            wait_until(lambda: get_archive_end(daemon) > start + 6, 60, interval_seconds=1)
            daemon.write_config(watchlist=media.build_watchlist("soap", "cola"))
            airing = daemon.wait_for_event("airing", clip="cola", timeout_seconds=120)
            assert airing["complete"] and airing["start"] == pytest.approx(start, abs=1)
            excerpt = tmp_path / "state" / airing["evidence"]["excerpt"]
            wait_until(excerpt.exists)
    scan = run_monitor("scan", "-c", daemon.config_path, "--format", "jsonl", excerpt)
    assert [json.loads(scan.stdout)[key] for key in ("clip", "complete")] == ["cola", True]


def test_dropped_recording_is_imported_and_searched(tmp_path, media):
    (tmp_path / "logger").mkdir()
    start = int(time.time()) - 86400
    media.get_stream("bank")
    name = f"far_{datetime.fromtimestamp(start, UTC):%Y-%m-%d_%H.%M.%S}.ts"
    shutil.copy(media.directory / "bank-usual.ts", tmp_path / "logger" / name)
    (tmp_path / "logger" / "undated.ts").write_text("x")
    channels = [{"id": "far", "source": "logger"}]
    with Daemon(tmp_path, channels=channels, watchlist=media.build_watchlist("cola")) as daemon:
        wait_until(lambda: "undated.ts: the name has no time" in daemon.log_path.read_text(), 120)
        assert daemon.query_log("SELECT round(started_at) FROM imports") == [(start,)]
        daemon.write_config(watchlist=media.build_watchlist("cola", "bank"))
        get_pending = partial(daemon.get_metric, "monitor_look_back_pending_seconds", channel="far")
        wait_until(get_pending, 120, interval_seconds=0.02)
        airing = daemon.wait_for_event(
            "airing", channel="far", clip="bank", complete=True, timeout_seconds=120
        )
        assert parse_unix_time(airing["started_at"]) == pytest.approx(start, abs=0.1)
        wait_until(lambda: get_pending() == 0)
