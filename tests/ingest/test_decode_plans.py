"""Adaptive decoding: each plan is met, with correct pictures and few decoded frames."""

import math
from itertools import pairwise

import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.demo.stream_builder import Encoding
from monitor.ingest import read_clip
from monitor.media import DecodePlan, DecodeRange
from tests.ingest.helpers import (
    DecodedMedia,
    decode_file,
    encode_ts,
    measure_distance,
    open_decoder,
)

FOOTAGE = stream_builder.make_ad(1, 12).without_sound()
FIXED_GOP_PARAMS = "scenecut=0:b-adapt=0"
STREAMS = {
    "one-reference.ts": Encoding(b_frames=3, video_options={"x264-params": FIXED_GOP_PARAMS}),
    "default-x264.ts": Encoding(b_frames=3, gop=50, video_options={"preset": "medium"}),
    "deep-pyramid.ts": Encoding(
        b_frames=7, gop=48, video_options={"x264-params": FIXED_GOP_PARAMS}
    ),
    "open-gop.mp4": Encoding(
        b_frames=3, gop=26, video_options={"x264-params": f"{FIXED_GOP_PARAMS}:open-gop=1"}
    ),
    "interlaced.ts": Encoding(video_options={"x264-params": "interlaced=1"}),
    "long-gop.mkv": Encoding(gop=250, video_options={"x264-params": FIXED_GOP_PARAMS}),
    "no-b-frames.ts": Encoding(b_frames=0),
    "gradual-refresh.ts": Encoding(
        b_frames=0, video_options={"x264-params": "intra-refresh=1:scenecut=0"}
    ),
    "mpeg2.ts": Encoding(video="mpeg2video", gop=12),
    "mpeg4.mp4": Encoding(video="mpeg4"),
    "hevc.ts": Encoding(
        video="libx265",
        b_frames=3,
        video_options={"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    ),
    "no-pts.avi": Encoding(),
    "raw.nut": Encoding(video="rawvideo", pixels="yuyv422", b_frames=0),
}


class StreamCache(dict):
    """Each stream's path, and its thumbnails from a full decode."""

    def __init__(self, directory):
        self._directory = directory

    def __missing__(self, name):
        path = stream_builder.write_footage(self._directory / name, FOOTAGE, STREAMS[name])
        self[name] = path, [picture.luma for picture in read_clip(path)]
        return self[name]


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    return StreamCache(tmp_path_factory.mktemp("streams"))


def assert_correct_and_unique(decoded, expected):
    assert len(set(decoded.times)) == len(decoded.times)
    errors = {
        each.time: measure_distance(each.luma, expected[round(each.time * 25)])
        for each in decoded.pictures
    }
    assert [time for time, error in errors.items() if error > 0.5] == []


def assert_spacing(decoded, decode_range):
    inside = [time for time in decoded.times if decode_range.start <= time <= decode_range.end]
    max_gap = max(decode_range.spacing_seconds * 1.02, 0.051)
    assert [
        (a, b)
        for a, b in pairwise([decode_range.start, *inside, decode_range.end])
        if b - a > max_gap
    ] == []


@pytest.mark.parametrize("spacing", [0, 0.2, 1, 2.5])
@pytest.mark.parametrize("name", STREAMS)
def test_output_meets_plan_spacing(streams, name, spacing):
    path, expected = streams[name]
    decoded, decoder = decode_file(path, spacing)
    assert_correct_and_unique(decoded, expected)
    assert_spacing(decoded, DecodeRange(0, 11.96, spacing))
    assert len(decoded.pictures) <= (2.5 * 12 / spacing if spacing else 300)
    assert not decoded.gaps and not decoder.decode_error_count


@pytest.mark.parametrize(
    ("name", "spacing", "max_count"),
    [
        ("one-reference.ts", 2.5, 7),
        ("hevc.ts", 2.5, 9),
        ("mpeg2.ts", 2.5, 7),
        ("mpeg2.ts", 0.2, 110),
        ("one-reference.ts", 0.2, 92),
        ("one-reference.ts", math.inf, 0),
    ],
)
def test_no_more_is_decoded_than_the_plan_needs(streams, name, spacing, max_count):
    assert decode_file(streams[name][0], spacing)[1].decoded_picture_count <= max_count


@pytest.mark.parametrize("name", ["one-reference.ts", "default-x264.ts", "mpeg2.ts"])
def test_live_pictures_are_ordered_without_reorder_delay(streams, name):
    decoder, packets = open_decoder(streams[name][0], DecodePlan(0.2))
    times, delays = [], []
    for demuxed in packets:
        pictures = decoder.decode_packet(demuxed)
        times += [picture.time for picture in pictures]
        delays += [decoder.now - picture.time - picture.duration for picture in pictures]
    assert times == sorted(times)
    assert np.median(delays) < 0.001


def generate_plan_changes(seed):
    """The range that joins the plan after each of a few packets."""
    random, changes = np.random.default_rng(seed), {}
    for packet in random.integers(300, size=3).tolist():
        start, length = random.uniform((0, 0.1), (11, 4)).tolist()
        changes[packet] = DecodeRange(
            start, min(start + length, 11.9), random.choice([0, 0.2, 0.2, 1])
        )
    return changes


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, generate_plan_changes(seed)) for name in STREAMS for seed in range(6)),
        ("long-gop.mkv", {173: DecodeRange(5.53, 5.95, 0), 191: DecodeRange(2.9, 6.38, 0)}),
        ("long-gop.mkv", {80: DecodeRange(8.5, 11.9, 1)}),
        ("no-b-frames.ts", {282: DecodeRange(10.2, 11.9, 0.2)}),
        ("gradual-refresh.ts", {43: DecodeRange(1.5, 2.42, 0)}),
        ("mpeg4.mp4", {278: DecodeRange(1.43, 3.38, 0)}),
    ],
)
def test_past_and_future_ranges_are_decoded(streams, name, changes):
    path, expected = streams[name]
    decoder, packets = open_decoder(path, plan := DecodePlan(2.5))
    decoded = DecodedMedia()
    for count, demuxed in enumerate(packets):
        decoded.add_media(decoder.decode_packet(demuxed))
        if count in changes:
            decoded.add_media(
                decoder.apply_plan(plan := DecodePlan(2.5, (*plan.ranges, changes[count])))
            )
    decoded.add_media(decoder.flush_media())
    assert_correct_and_unique(decoded, expected)
    for decode_range in plan.ranges:
        assert_spacing(decoded, decode_range)


def test_packets_over_max_bytes_are_evicted(streams):
    path, expected = streams["mpeg2.ts"]
    decoder, packets = open_decoder(path, DecodePlan(math.inf), max_bytes=path.stat().st_size // 4)
    for demuxed in packets:
        decoder.decode_packet(demuxed)
    decoded = DecodedMedia().add_media(
        decoder.apply_plan(DecodePlan(math.inf, (DecodeRange(0, 12, 0.2),)))
    )
    assert 7 < decoded.times[0] < 11
    assert_correct_and_unique(decoded, expected)


def test_a_stream_without_key_flags_is_decoded(streams):
    path, expected = streams["one-reference.ts"]
    decoder, packets = open_decoder(path, DecodePlan(1))
    decoded = DecodedMedia()
    for demuxed in packets:
        demuxed.packet.is_keyframe = False
        decoded.add_media(decoder.decode_packet(demuxed))
    assert_correct_and_unique(decoded.add_media(decoder.flush_media()), expected)
    assert_spacing(decoded, DecodeRange(3.5, 11.96, 1))


@pytest.mark.parametrize("video", ["mpeg2video", "libx264"])
def test_reduced_hd_decode_approximates_full_decode(tmp_path, video):
    path = stream_builder.write_footage(
        tmp_path / "hd.ts", FOOTAGE.cut(0, 0.6), Encoding(1920, 1080, video=video)
    )
    expected = [picture.luma for picture in read_clip(path)]
    decoded, _ = decode_file(path, 0.2)
    assert (
        max(
            measure_distance(each.luma, expected[round(each.time * 25)])
            for each in decoded.pictures
        )
        < 3
    )


@pytest.mark.parametrize(("height", "keys_only"), [(576, True), (360, False)])
def test_prompt_spacing_applies_only_to_key_frames_of_large_pictures(tmp_path, height, keys_only):
    def encode_part(footage, first_second, gop):
        encoding = {"video": "mpeg2video", "video_options": {"sc_threshold": "1000000000"}}
        path = tmp_path / "part.ts"
        return encode_ts(path, footage, first_second, width=160, height=height, gop=gop, **encoding)

    path = tmp_path / "air.ts"
    path.write_bytes(
        encode_part(FOOTAGE.cut(0, 6), 0, 12) + encode_part(FOOTAGE.cut(6, 10), 6, 100)
    )
    decoder, packets = open_decoder(
        path,
        DecodePlan(2, (decode_range := DecodeRange(4, 4.9, 0.2),), prompt_spacing_seconds=0.2),
    )
    decoded = DecodedMedia()
    for demuxed in packets:
        decoded.add_media(decoder.decode_packet(demuxed))
    assert (len([time for time in decoded.times if 2.5 < time < 3.9]) == 3) == keys_only
    for each in (DecodeRange(0, 6, 0.6), decode_range, DecodeRange(6, 9, 2)):
        assert_spacing(decoded, each)


def test_key_gap_skips_the_end_of_each_gop(tmp_path):
    options = {"video": "mpeg2video", "video_options": {"sc_threshold": "1000000000"}}
    path = tmp_path / "air.ts"
    path.write_bytes(
        encode_ts(path, FOOTAGE.cut(0, 6), 0, width=160, height=400, gop=24, **options)
    )
    counts = []
    for key_gap_seconds in (0, 0.51):
        plan = DecodePlan(2.5, (DecodeRange(0, 5, 0.2, key_gap_seconds),))
        decoder, packets = open_decoder(path, plan)
        decoded = DecodedMedia()
        for demuxed in packets:
            decoded.add_media(decoder.decode_packet(demuxed))
        assert_spacing(decoded, DecodeRange(0, 5, key_gap_seconds or 0.2))
        counts.append(decoder.decoded_picture_count)
    assert counts[1] < 0.8 * counts[0]
