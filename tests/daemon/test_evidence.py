"""Evidence within its quotas. That an excerpt gives the same verdict is in test_run.py."""

import json

from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon
from tests.outputs.helpers import wait_until

QUOTA_BYTES = 650_000
"""Room for two excerpts, and not for three."""


def test_oldest_evidence_is_evicted_and_expired_packets_are_reported(tmp_path, media_fixtures):
    with FakeSource(media_fixtures.get_stream("filler")) as source:
        daemon = Daemon(
            tmp_path,
            channels=[{"id": "news", "source": source.url}],
            watchlist=media_fixtures.build_watchlist("cola"),
            evidence={"margin": "0.5s", "quota": f"{QUOTA_BYTES / 1000}kB", "spool": "800kB"},
        )
        with daemon:
            daemon.wait_until_up("news")
            for name in ("soap", "cola", "cola", "cola"):
                source.queue_stream(media_fixtures.get_stream(name))
            wait_until(lambda: len(daemon.get_events("airing")) == 3, 90)
            airings = daemon.get_events("airing")

            def get_excerpt(airing):
                return daemon.http_get(f"/api/airings/{airing['id']}/excerpt")

            wait_until(lambda: get_excerpt(airings[2])[0] == 200)
            assert get_excerpt(airings[1])[0] == 200
            assert "quota" in json.loads(get_excerpt(airings[0])[1])["error"]
            assert get_directory_size(tmp_path / "state/evidence") <= QUOTA_BYTES

            daemon.write_config(watchlist=media_fixtures.build_watchlist("cola", "soap"))
            evidence = daemon.wait_for_event("airing", clip="soap")["evidence"]
            assert evidence["unavailable"] and not evidence["excerpt"]
    assert get_directory_size(tmp_path / "state/spool") == 0


def get_directory_size(directory):
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
