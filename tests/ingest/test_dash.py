"""DASH: static manifests as ffmpeg writes them, and live ones on a manual clock."""

import io
from datetime import UTC, datetime

import pytest

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Source, probe_source
from tests.ingest.helpers import run_ffmpeg
from tests.ingest.origin import demux_payloads, read_source, serve_http
from tests.manual_clock import ManualClock

SEGMENT_COUNT = 4


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    encoding = stream_builder.Encoding(video_options={"x264-params": "scenecut=0"})
    path = tmp_path_factory.mktemp("dash") / "clip.mp4"
    return stream_builder.write_footage(path, stream_builder.make_ad(1, 8), encoding)


def package_clip(clip_path, directory, *options):
    run_ffmpeg("-i", clip_path, "-c", "copy", "-seg_duration", 2, *options, directory / "a.mpd")
    return {f"/{path.name}": path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def files(clip_path, tmp_path_factory):
    return package_clip(clip_path, tmp_path_factory.mktemp("segments"))


@pytest.mark.parametrize(
    "options",
    [
        ("-media_seg_name", "$RepresentationID$-$Bandwidth$-$Time$.m4s", "-output_ts_offset", 1),
        ("-use_timeline", 0),
        ("-use_template", 0),
        ("-single_file", 1),
    ],
    ids=["timeline", "numbers", "list", "byte-ranges"],
)
def test_static_manifest_is_played_once(clip_path, tmp_path, options):
    files = package_clip(clip_path, tmp_path, *options)
    with serve_http(lambda request: files.get(request.path, 404)) as root:
        result = read_source(Source(f"{root}/a.mpd"), ManualClock(), 20)
    assert result.get_payloads() == demux_payloads(clip_path, "video")
    assert len(result.get_payloads(0)) > 370
    assert result.has_ended and not result.errors


def build_manifest(periods, epoch, extra=""):
    """`periods` maps each start, in seconds, to its template's attributes and content."""
    start_time = datetime.fromtimestamp(epoch, UTC).isoformat()
    text = f"""<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="dynamic"
        availabilityStartTime="{start_time}">"""
    for start, (attributes, content) in periods.items():
        text += f"""<Period start="PT{start}S"><BaseURL>media/</BaseURL>
            <SegmentTemplate {attributes} initialization="init-stream$RepresentationID$.m4s"
                media="chunk-stream$RepresentationID$-$Number%05d$.m4s">{content}</SegmentTemplate>
            <AdaptationSet mimeType="audio/mp4"><Representation id="1"/></AdaptationSet>
            <AdaptationSet mimeType="video/mp4">{extra}
                <Representation id="hd" height="1080"/><Representation id="0" height="360"/>
            </AdaptationSet></Period>"""
    return f"{text}</MPD>"


@pytest.mark.parametrize("scheme", ["numbers", "timeline", "periods"])
def test_live_manifest_gives_each_segment_once_with_its_date(files, scheme):
    def handle_request(request):
        if request.path != "/live":
            is_failing = 3 < clock.monotonic() < 5
            return 503 if is_failing else files.get(request.path.removeprefix("/media"), 404)
        repeat_count = min(int(clock.monotonic() // 2), SEGMENT_COUNT - 1)
        timeline = f'<SegmentTimeline><S t="0" d="20" r="{repeat_count}"/></SegmentTimeline>'
        periods = {
            0: ('timescale="10"', timeline) if scheme == "timeline" else ('duration="2"', "")
        }
        if scheme == "periods":
            periods[4] = 'duration="2" startNumber="3" presentationTimeOffset="4"', ""
        return build_manifest(periods, epoch)

    clock = ManualClock()
    epoch = clock.now() - 2
    with serve_http(handle_request) as root:
        result = read_source(Source(f"{root}/live"), clock, 10)
    for stream, kind, sound_number in (("0", "video", None), ("1", "audio", 0)):
        names = [f"/chunk-stream{stream}-{index + 1:05}.m4s" for index in range(SEGMENT_COUNT)]
        data = b"".join(files[name] for name in [f"/init-stream{stream}.m4s", *names])
        expected = demux_payloads(io.BytesIO(data), kind)
        assert result.get_payloads(sound_number)[: len(expected)] == expected
    pictures = [each for each in result.packets if each.track is each.layout.picture]
    times = sorted(each.utc_offset + each.pts - epoch for each in pictures)
    assert times == pytest.approx([index / 25 for index in range(200)], abs=1e-3)
    assert result.continuations == [False, True][: 1 + (scheme == "periods")]


@pytest.mark.parametrize(
    ("attributes", "extra", "cause"),
    [
        ('duration="2"', "<ContentProtection/>", "encrypted"),
        ("", "", "'duration' is missing"),
        ('duration="0"', "", "malformed"),
        ('duration="1" timescale="90000"', "", "more than 100000 segments"),
    ],
)
def test_unreadable_manifest_error_names_the_cause(attributes, extra, cause):
    manifest = build_manifest({0: (attributes, "")}, 0, extra)
    with serve_http(lambda _: manifest) as root, pytest.raises(UserError, match=cause):
        probe_source(Source(root), ManualClock())
