import shutil

import pytest

from monitor.demo import stream_builder
from tests.daemon.fake_source import EncodedStream, FakeSource
from tests.daemon.helpers import DEFAULT_ENCODING, FOOTAGE, Daemon, MediaFixtures
from tests.outputs.helpers import wait_until
from tests.semantic.helpers import mirror_footage


@pytest.mark.usefixtures("search")
def test_airing_has_tags_and_mirrored_copy_is_similar_event(folksonomy, cache, tmp_path):
    fixtures, state = MediaFixtures(tmp_path), tmp_path / "state" / "semantic"
    copy = mirror_footage(FOOTAGE["cola"]).with_sound(FOOTAGE["filler"])
    copy_stream = EncodedStream(
        stream_builder.write_footage(tmp_path / "copy.ts", copy, DEFAULT_ENCODING)
    )
    shutil.copytree(cache, state, ignore=shutil.ignore_patterns("traits"))
    with FakeSource(fixtures.get_stream("filler")) as source:
        channels = [{"id": "news", "source": source.url, "semantic": True}]
        settings = {"watchlist": fixtures.build_watchlist("cola"), "folksonomy": str(folksonomy)}
        with Daemon(tmp_path, channels=channels, semantic_model="sift", **settings) as daemon:
            daemon.wait_until_up("news")
            wait_until(lambda: any(state.rglob("traits/*.npz")), 120)
            source.queue_stream(fixtures.get_stream("cola"))
            source.queue_stream(copy_stream)
            hit = daemon.wait_for_event("similar", channel="news", clip="cola")
            [airing] = daemon.get_events("airing")
            assert "scene" in airing["tags"]
            assert hit["start"] >= airing["end"] - 1
            assert hit["end"] - hit["start"] == pytest.approx(4, abs=1)
            assert daemon.get_metric("monitor_airings_total") == 1
