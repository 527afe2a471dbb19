import av
import pytest

from monitor.span import Span
from monitor.web.comparison import build_time_map
from monitor.web.previews import PreviewCache


@pytest.mark.parametrize(
    ("seconds", "absent", "body", "expected"),
    [
        (30, [], (0, 30), [(0, 30, 0, 30)]),
        (28.8, [], (0, 30), [(0, 30, 0, 28.8)]),
        (20, [], (8, 28), [(8, 28, 0, 20)]),
        (22, [], (8, 28), [(8, 30, 0, 22)]),
        (25, [("missing", 10, 15)], (0, 30), [(0, 10, 0, 10), (15, 30, 10, 25)]),
        (30, [("unseen", 10, 15)], (0, 30), [(0, 30, 0, 30)]),
        (21, [("unseen", 0, 4), ("missing", 24, 30)], (0, 30), [(4, 24, 0, 21)]),
        (18, [("missing", 8, 10)], (8, 28), [(10, 28, 0, 18)]),
    ],
)
def test_time_map_follows_padding_cuts_and_speed(seconds, absent, body, expected):
    differences = [{"kind": kind, "from": start, "to": end} for kind, start, end in absent]
    airing = {"start": 100, "end": 100 + seconds, "differences": differences}
    segments = build_time_map(airing, 30, Span(*body))
    assert [clip + aired for clip, aired in segments] == [pytest.approx(each) for each in expected]


def test_preview_is_encoded_once_and_only_when_needed(media, tmp_path):
    cache, original = PreviewCache(tmp_path, max_bytes=1), media.unplayable.read_bytes()
    assert cache.get_preview(media.excerpt) == media.excerpt
    preview = cache.get_preview(media.unplayable, Span(2, 3))
    with av.open(preview) as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        assert container.duration / av.time_base == pytest.approx(1, abs=0.1)
    inode = preview.stat().st_ino
    assert cache.get_preview(media.unplayable, Span(2, 3)).stat().st_ino == inode
    assert media.unplayable.read_bytes() == original
    newer = cache.get_preview(media.excerpt, Span(0, 0.2))
    assert list(tmp_path.iterdir()) == [newer]
