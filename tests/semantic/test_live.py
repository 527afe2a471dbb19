import multiprocessing
import queue
from contextlib import closing

import pytest

from monitor.demo import stream_builder
from monitor.semantic import ClipTags, ErrorReport, SemanticSettings, Sidecar, SimilarityHit
from monitor.semantic.live import LiveMatcher
from monitor.semantic.messages import ChannelFrame, SetClips
from monitor.watchlist import Clip
from tests.semantic.helpers import (
    ADS,
    SILENT,
    draw_shapes,
    make_still,
    mirror_footage,
    render_colour_pictures,
)

BROADCAST = (
    stream_builder.make_programme(1, 2)
    + mirror_footage(ADS["cola"])
    + stream_builder.make_programme(2, 7)
)


def set_clips(matcher, *clips, live=True):
    results = matcher.handle_request(SetClips(clips, live))
    while matcher.busy:
        results += matcher.handle_request(None)
    return results


def process_footage(matcher, footage, start):
    pictures = render_colour_pictures(footage, 0.5, start)
    return [
        result
        for picture in pictures
        for result in matcher.handle_request(ChannelFrame("news", picture))
    ]


def test_copy_is_one_hit_across_watchlist_change(search, clips):
    matcher = LiveMatcher(search)
    cola, soap = (Clip(name, clips / f"{name}.mp4") for name in ADS)
    set_clips(matcher, cola)
    assert process_footage(matcher, BROADCAST.cut(0, 8), 1000) == []
    assert [result.clip for result in set_clips(matcher, cola, soap)] == ["soap"]
    [hit] = process_footage(matcher, BROADCAST.cut(8), 1008)
    assert (hit.channel, hit.clip, hit.start, hit.end) == ("news", "cola", 1002, 1010)
    assert set_clips(matcher, cola) + matcher.handle_request(ChannelFrame("news", None)) == []
    set_clips(matcher)
    assert process_footage(matcher, BROADCAST, 2000) == []


def test_an_outage_ends_the_match_in_progress(search, clips):
    matcher = LiveMatcher(search)
    set_clips(matcher, Clip("cola", clips / "cola.mp4"))
    assert process_footage(matcher, BROADCAST.cut(0, 10), 0) == []
    [hit] = process_footage(matcher, stream_builder.make_black(1), 1e6)
    assert hit.start == 2


def test_a_clip_is_tagged_as_trimmed_and_again_when_it_changes(search, tmp_path):
    matcher, file = LiveMatcher(search), tmp_path / "ad.mp4"
    stream_builder.write_footage(
        file,
        make_still(draw_shapes("discs", 50), 1) + make_still(draw_shapes("crosses", 51), 2),
        SILENT,
    )
    assert set_clips(matcher, Clip("ad", file), live=False) == [
        ClipTags("ad", ("crosses", "discs"))
    ]
    trimmed = Clip("ad", file, trim_out=1.0)
    assert set_clips(matcher, trimmed, live=False) == [ClipTags("ad", ("discs",))]
    stream_builder.write_footage(file, make_still(draw_shapes("crosses", 51), 2), SILENT)
    assert set_clips(matcher, trimmed, live=False) == [ClipTags("ad", ("crosses",))]
    file.unlink()
    assert set_clips(matcher, trimmed, live=False) == [
        ErrorReport(f"{file}: No such file or directory")
    ]


@pytest.mark.usefixtures("search")
def test_the_process_is_replaced_when_it_dies(folksonomy, cache, clips):
    results, others = queue.Queue(), set(multiprocessing.active_children())
    with closing(Sidecar(SemanticSettings(cache, folksonomy, "sift"), results.put)) as sidecar:
        sidecar.set_clips([Clip("cola", clips / "cola.mp4")], live=True)
        tagged = results.get(timeout=200)
        assert (type(tagged), tagged.clip) == (ClipTags, "cola")
        [process] = set(multiprocessing.active_children()) - others
        process.kill()
        sidecar.flush_channel("news")
        assert "restarts in" in results.get(timeout=200).message
        assert results.get(timeout=200) == tagged
        for picture in render_colour_pictures(BROADCAST, 0.5):
            sidecar.process_frame("news", picture)
        hit = results.get(timeout=200)
        assert (type(hit), hit.clip, hit.start) == (SimilarityHit, "cola", 2)
    assert set(multiprocessing.active_children()) <= others


def test_a_bad_folksonomy_is_reported_with_its_cause(tmp_path):
    results = queue.Queue()
    with closing(Sidecar(SemanticSettings(tmp_path, tmp_path, "sift"), results.put)):
        assert "not a folksonomy" in results.get(timeout=200).message
