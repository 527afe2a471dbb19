"""HLS from a scripted origin. Most tests compare the packets read with the packets served."""

import gzip
import io
import itertools
import math
from datetime import UTC, datetime

import av
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Source, probe_source
from monitor.ingest.sources.http_client import Document
from monitor.ingest.sources.segmented.hls_master import select_hls_playlists
from tests.ingest.helpers import ReaderHarness, encode_ts, run_ffmpeg, wait_until
from tests.ingest.origin import HlsOrigin, Reply, demux_payloads, read_source, serve_http
from tests.manual_clock import ManualClock

FOOTAGE = stream_builder.make_ad(1, 16)
SEGMENT_COUNT = 8
NOON = 1_772_366_400
KEY = bytes(range(16))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hls")
    encode_ts(directory / "all.ts", FOOTAGE, video_options={"x264-params": "scenecut=0"})
    wrapping = ("-output_ts_offset", 2**33 // 90_000 - 7)
    for name, options in {"av": (), "v": ("-an",), "a": ("-vn",)}.items():
        copying = ("-copyts", "-i", directory / "all.ts", *options, "-c", "copy", "-muxdelay", 0)
        run_ffmpeg(*copying, *wrapping, "-hls_time", 2, directory / f"{name}.m3u8")
    return directory


@pytest.fixture
def origin(directory):
    segments = {
        name: [(directory / f"{name}{index}.ts").read_bytes() for index in range(SEGMENT_COUNT)]
        for name in ("av", "v", "a")
    }
    origin = HlsOrigin(segments, ManualClock())
    with serve_http(origin.handle_request) as root:
        origin.source = Source(f"{root}/master.m3u8")
        yield origin


def read_origin(origin, seconds=20):
    return read_source(origin.source, origin.clock, seconds)


def list_payloads(origin, kind="video", name="av", indexes=range(SEGMENT_COUNT)):
    return demux_payloads(io.BytesIO(b"".join(origin.segments[name][i] for i in indexes)), kind)


def assert_lossless(origin, result):
    """The only error is the timeout after the last segment."""
    assert result.get_payloads() == list_payloads(origin)
    assert result.get_payloads(0) == list_payloads(origin, "audio")
    assert len(result.errors) == 1 and "no new segment within 8 s" in result.errors[0]
    assert all(result.continuations[1:])


def build_master(*variants, sounds=()):
    lines = ["#EXTM3U"]
    for name in sounds:
        lines.append(
            '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="g"' + (f',URI="{name}.m3u8"' if name else "")
        )
    for name in variants:
        lines += ['#EXT-X-STREAM-INF:BANDWIDTH=900000,AUDIO="g"', f"{name}.m3u8"]
    return "\n".join(lines)


def format_date(seconds):
    return f"#EXT-X-PROGRAM-DATE-TIME:{datetime.fromtimestamp(NOON + seconds, UTC).isoformat()}"


def test_reloads_at_rfc_intervals_on_one_connection_without_credentials(origin):
    seen = set()
    origin.intercept = lambda each: seen.add((each.client_address, each.headers["Authorization"]))
    assert_lossless(origin, read_origin(origin))
    reload_times = [time for path, time in origin.requests if path.endswith("m3u8")]
    assert reload_times[1:12] == [0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 18]
    assert [authorization for _, authorization in seen] == [None]


def test_joins_at_newest_segment_with_date_and_live_edge(origin):
    origin.tags = {0: "#EXT-X-PROGRAM-DATE-TIME:2026-03-01T13:00:00+01:00"}
    origin.clock.advance(4)
    result = read_origin(origin)
    assert result.get_payloads() == list_payloads(origin, indexes=range(2, 8))
    pictures = [each for each in result.packets if each.track is each.layout.picture]
    assert min(each.utc_offset + each.pts for each in pictures) == pytest.approx(NOON + 4, abs=1e-3)
    assert max(each.utc_offset + each.pts for each in pictures) == pytest.approx(
        NOON + 15.96, abs=1e-3
    )
    assert pictures[0].live_edge_seconds == pytest.approx(1.96)


@pytest.mark.parametrize(
    ("path", "make_reply"),
    [
        ("/av-2.ts", lambda _: 503),
        ("/av-2.ts", lambda _: 404),
        ("/av-2.ts", lambda data: Reply(data[:5000], headers={"Content-Length": len(data)})),
        ("/av-2.ts", lambda data: Reply(data[:5000], headers={"Content-Length": None})),
        ("/master.m3u8", lambda _: 503),
        ("/master.m3u8", lambda _: "<html>Busy</html>"),
    ],
    ids=["503", "404", "short-body", "short-unframed-body", "playlist-503", "playlist-html"],
)
def test_transient_errors_lose_nothing(origin, path, make_reply):
    def intercept(request):
        if request.path == path and 4 <= origin.clock.monotonic() < 6.5:
            return make_reply(origin.segments["av"][2])
        return None

    origin.intercept = intercept
    result = read_origin(origin)
    assert_lossless(origin, result)
    assert len(result.continuations) == 1


def test_outage_is_caught_up_as_a_continuation(origin):
    origin.intercept = lambda _: 503 if 3 < origin.clock.monotonic() < 12.5 else None
    result = read_origin(origin)
    assert "503" in result.errors.pop(0)
    result.errors = result.errors[-1:]
    assert_lossless(origin, result)
    assert result.continuations == [False, True]


@pytest.mark.parametrize("is_gap", [False, True])
def test_lost_segment_starts_a_layout_that_is_no_continuation(origin, is_gap):
    origin.tags = {2: "#EXT-X-DISCONTINUITY\n#EXT-X-GAP"} if is_gap else {}
    origin.intercept = lambda request: 404 if request.path == "/av-2.ts" else None
    result = read_origin(origin)
    assert result.get_payloads() == list_payloads(origin, indexes=[0, 1, *range(3, 8)])
    assert result.continuations == [False, False] and len(result.errors) == 1


@pytest.mark.parametrize("is_dated", [False, True])
def test_stale_playlist_replays_nothing(origin, is_dated):
    origin.tags = {index: format_date(2 * index) for index in range(8) if is_dated}
    origin.master = lambda: origin.build_playlist(
        "av", 1 if origin.clock.monotonic() == 10 else None
    )
    assert_lossless(origin, read_origin(origin))


@pytest.mark.parametrize("old_offset", [0, 900])
def test_sequence_restart_loses_and_repeats_nothing(origin, old_offset):
    def build_playlist():
        if origin.count_listed() <= 4:
            return origin.build_playlist("av", sequence_offset=old_offset)
        return origin.build_playlist("av", first_index=4, sequence_offset=-4)

    origin.master = build_playlist
    result = read_origin(origin)
    assert result.get_payloads() == list_payloads(origin)
    assert result.continuations == [False, False]


def test_ended_playlist_is_not_played_and_its_restart_is(origin):
    def build_playlist():
        if origin.count_listed() <= 4:
            return origin.build_playlist("av", 4) + "#EXT-X-ENDLIST"
        return origin.build_playlist("av", first_index=4, sequence_offset=-4)

    origin.master = build_playlist
    result = read_origin(origin)
    assert "EXT-X-ENDLIST" in result.errors[0] and not result.has_ended
    assert result.get_payloads() == list_payloads(origin, indexes=range(4, 8))


def test_session_tokens_survive_discontinuities_and_expiry(origin):
    tokens = itertools.count()
    origin.master = lambda: build_master(f"av_{next(tokens)}")
    origin.tags = dict.fromkeys([1, 2], "#EXT-X-DISCONTINUITY")
    origin.intercept = lambda each: 403 if "_0" in each.path and origin.count_listed() > 4 else None
    assert_lossless(origin, read_origin(origin))
    paths = [path for path, _ in origin.requests if path.endswith(".ts")]
    assert paths == [f"/av_{int(index > 3)}-{index}.ts" for index in range(8)]


@pytest.mark.parametrize("fault", ["playlist", "segments", "frozen", "from-start"])
def test_dead_variant_fails_over_to_its_twin(origin, fault):
    def intercept(request):
        if "_main" not in request.path or (origin.count_listed() <= 3 and fault != "from-start"):
            return None
        if request.path.endswith(".m3u8"):
            return {"frozen": origin.build_playlist("av_main", 3), "segments": None}.get(fault, 404)
        return 500

    origin.master, origin.intercept = lambda: build_master("av_main", "av_backup"), intercept
    assert_lossless(origin, read_origin(origin))


def test_forbidden_segments_fail_fast_with_their_status(origin):
    origin.intercept = lambda request: 403 if request.path.endswith(".ts") else None
    with pytest.raises(UserError, match="segment: the server answered 403"):
        probe_source(origin.source, origin.clock)
    assert origin.clock.monotonic() <= 1


def test_aes_128_with_key_rotation_and_both_kinds_of_iv(origin):
    def intercept(request):
        if request.path.startswith("/key"):
            return KEY if request.path == "/key1" else KEY[::-1]
        if not request.path.endswith(".ts"):
            return Reply(gzip.compress(origin.build_playlist("av").encode()), 200, gzip_header)
        index, data = int(request.path[4]), origin.load_segment(request.path)
        key, vector = (KEY, index) if index < 4 else (KEY[::-1], 0xABC)
        padding = 16 - len(data) % 16
        cipher = Cipher(algorithms.AES(key), modes.CBC(vector.to_bytes(16)))
        return cipher.encryptor().update(data + bytes([padding] * padding))

    gzip_header = {"Content-Encoding": "gzip"}
    first, second = (
        '#EXT-X-KEY:METHOD=AES-128,URI="key1"',
        '#EXT-X-KEY:METHOD=AES-128,URI="key2",IV=0xabc',
    )
    origin.tags = {index: first if index < 4 else second for index in range(8)}
    origin.intercept = intercept
    assert_lossless(origin, read_origin(origin))
    assert [path for path, _ in origin.requests if "key" in path] == ["/key1", "/key2"]


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_byte_ranges(origin, supports_ranges):
    def intercept(request):
        if not request.path.endswith(".ts"):
            return None
        start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return Reply(data[start : end + 1], 206) if supports_ranges else data

    data, sizes = b"".join(origin.segments["av"]), [len(each) for each in origin.segments["av"]]
    origin.tags = {i: f"#EXT-X-BYTERANGE:{size}@{sum(sizes[:i])}" for i, size in enumerate(sizes)}
    origin.intercept = intercept
    assert_lossless(origin, read_origin(origin))


def test_variables_are_defined_imported_and_taken_from_the_query(origin):
    def intercept(request):
        if not request.path.startswith("/av.m3u8"):
            return None
        tags = '#EXTM3U\n#EXT-X-DEFINE:IMPORT="name"\n#EXT-X-DEFINE:QUERYPARAM="token"'
        return (
            origin.build_playlist("av").replace("av-", "{$name}_{$token}-").replace("#EXTM3U", tags)
        )

    origin.master = lambda: (
        build_master("{$name}").replace("#EXTM3U", '#EXTM3U\n#EXT-X-DEFINE:NAME="name",VALUE="av"')
        + "?token=7"
    )
    origin.intercept = intercept
    assert_lossless(origin, read_origin(origin))
    assert "/av_7-3.ts" in dict(origin.requests)


def pack_audio(segment):
    with av.open(io.BytesIO(segment)) as container:
        packets = [packet for packet in container.demux() if packet.size]
    owner = b"com.apple.streaming.transportStreamTimestamp\0" + (packets[0].pts % 2**33).to_bytes(8)
    frame = b"PRIV" + len(owner).to_bytes(4) + bytes(2) + owner
    return b"ID3\4\0\0" + len(frame).to_bytes(4) + frame + b"".join(packets)


@pytest.mark.parametrize(("is_packed", "delay_seconds"), [(True, 0), (False, 3), (False, -2)])
def test_sound_rendition_is_complete_and_synchronised(origin, is_packed, delay_seconds):
    def intercept(request):
        if request.path == "/a.m3u8":
            return origin.build_playlist("a", origin.count_listed(delay_seconds))
        is_sound = request.path.startswith("/a-")
        return pack_audio(origin.load_segment(request.path)) if is_sound and is_packed else None

    origin.master, origin.intercept = lambda: build_master("v", sounds=["a"]), intercept
    origin.tags = {5: "#EXT-X-DISCONTINUITY"}
    origin.clock.advance(4)
    result = read_origin(origin)
    assert result.get_payloads() == list_payloads(origin, name="v", indexes=range(2, 8))
    sounds = result.get_payloads(0)
    assert sounds == list_payloads(origin, "audio", "a")[-len(sounds) :] and len(sounds) > 12 * 46
    assert result.continuations == [False, True]
    with av.open(io.BytesIO(b"".join(origin.segments["a"]))) as container:
        expected_pts = {bytes(each): each.pts / 90_000 for each in container.demux() if each.size}
    for packet in result.packets:
        if packet.track is not packet.layout.picture:
            assert (
                abs(math.remainder(packet.pts - expected_pts[bytes(packet.packet)], 2**33 / 90_000))
                < 1e-3
            )


def test_eight_sound_renditions_include_the_muxed_one(origin):
    origin.master = lambda: build_master("av", sounds=[None, *(f"a_{index}" for index in range(9))])
    result = read_origin(origin)
    assert len(result.packets[0].layout.sounds) == 8
    assert_lossless(origin, result)
    assert result.get_payloads(7) == list_payloads(origin, "audio", "a")


def test_dead_sound_rendition_does_not_stop_the_others(origin):
    origin.master = lambda: build_master("v", sounds=["a_dead", "a"])
    origin.intercept = lambda request: 404 if "dead" in request.path else None
    result = read_origin(origin)
    assert result.get_payloads() == list_payloads(origin, name="v")
    assert result.get_payloads(0) == list_payloads(origin, "audio", "a")


def test_vod_of_fragments_with_separate_sound_is_decoded_once(directory):
    streams = ("-var_stream_map", "v:0,agroup:a a:0,agroup:a", "-master_pl_name", "master.m3u8")
    fragments = (
        "-hls_segment_type",
        "fmp4",
        "-hls_playlist_type",
        "vod",
        "-bsf:a",
        "aac_adtstoasc",
    )
    copying = ("-i", directory / "all.ts", "-t", 4, "-c", "copy")
    run_ffmpeg(*copying, *streams, *fragments, directory / "part%v.m3u8")
    with (
        serve_http(lambda request: (directory / request.path[1:]).read_bytes()) as root,
        ReaderHarness(Source(f"{root}/master.m3u8"), clock=ManualClock()) as harness,
    ):
        wait_until(lambda: harness.ended)
        start = harness.wait_for_frame(FOOTAGE, 3) - 3
    assert abs(harness.media.measure_sound_offset(FOOTAGE, start)) < 0.03 and not harness.errors


@pytest.mark.parametrize(
    ("variants", "expected_indexes"),
    [
        (["BANDWIDTH=64000", "BANDWIDTH=300000"], [1]),
        (["BANDWIDTH=64000", "BANDWIDTH=5000000", "BANDWIDTH=800000"], [2, 1]),
        (['BANDWIDTH=640000,CODECS="ec-3"', "BANDWIDTH=700000"], [1]),
        (["BANDWIDTH=64000", "BANDWIDTH=90000,RESOLUTION=320x180"], [1]),
        ([f"BANDWIDTH={height}000,RESOLUTION=1x{height}" for height in (1080, 144, 360)], [2, 0]),
    ],
)
def test_variant_selection(variants, expected_indexes):
    lines = [f"#EXT-X-STREAM-INF:{each}\n{index}" for index, each in enumerate(variants)]
    (links,) = select_hls_playlists(Document("\n".join(["#EXTM3U", *lines]), "")).links
    assert [int(link.url) for link in links] == expected_indexes


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"\n#EXTINF:2,\nav-0.ts', "METHOD=SAMPLE-AES"),
        ('#EXT-X-KEY:METHOD=AES-128,URI="master.m3u8"\n#EXTINF:2,\nav-0.ts', "does not decrypt"),
        ("#EXTINF:soon,\nav-0.ts", "playlist is malformed"),
        ("#EXT-X-TARGETDURATION:inf", "playlist is malformed"),
        ("#EXTINF:2,\n{$name}.ts", "'name' is not defined"),
        ("#EXTINF:2,\nfile:///nowhere/a.ts", "must be http or https"),
    ],
)
def test_unreadable_playlist_error_names_the_cause(origin, lines, cause):
    origin.master = lambda: f"#EXTM3U\n#EXT-X-VERSION:3\n{lines}"
    with pytest.raises(UserError, match=cause):
        probe_source(origin.source, origin.clock)
