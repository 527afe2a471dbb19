from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.demo import stream_builder
from monitor.demo.stream_builder import Encoding
from monitor.errors import UserError
from monitor.ingest import cut_clip, make_thumbnail, read_clip, read_colour_pictures, render_still
from tests.ingest.helpers import DecodedMedia, encode_ts, measure_distance, render_luma, run_ffmpeg

AD = stream_builder.make_ad(1, 3)


def decode_clip(path):
    return DecodedMedia().add_media(read_clip(path))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("h264.mp4", Encoding()),
        ("odd: name%d.mkv", Encoding(width=426, height=240, layout="5.1")),
        ("mpeg2.ts", Encoding(video="mpeg2video", audio="mp2", layout="stereo")),
        ("mpeg2.mpg", Encoding(video="mpeg2video", audio="mp2")),
        ("no-pts.avi", Encoding(audio="pcm_s16le", b_frames=0)),
        (
            "ten-bit.mov",
            Encoding(video="prores", pixels="yuv422p10le", audio="pcm_s24le", b_frames=0),
        ),
        ("full-range.mov", Encoding(video="mjpeg", pixels="yuvj420p", b_frames=0)),
        ("rgb.mov", Encoding(video="qtrle", pixels="rgb24", b_frames=0)),
        ("packed.nut", Encoding(video="rawvideo", pixels="yuyv422", audio="pcm_s16le", b_frames=0)),
    ],
)
def test_every_format_gives_the_same_pictures_and_sound(tmp_path, name, encoding):
    decoded = decode_clip(stream_builder.write_footage(tmp_path / name, AD, encoding))
    assert decoded.times == pytest.approx(np.arange(75) / 25, abs=0.001)
    assert decoded.measure_picture_error(AD) < 3
    assert abs(decoded.measure_sound_offset(AD)) < 0.012


@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac", "opus", "m4a"])
def test_sound_is_timed_from_its_first_sample(tmp_path, suffix):
    jingle = stream_builder.make_jingle(1, 2)
    decoded = decode_clip(stream_builder.write_footage(tmp_path / f"jingle.{suffix}", jingle))
    assert not decoded.pictures
    assert abs(decoded.measure_sound_offset(jingle)) < 0.001
    assert sum(len(sound.samples) for sound in decoded.sounds) == pytest.approx(16_000, abs=200)


def test_cover_art_is_no_picture(tmp_path):
    plain = stream_builder.write_footage(tmp_path / "plain.mp3", stream_builder.make_jingle(1, 2))
    (tmp_path / "art.jpg").write_bytes(
        render_still(stream_builder.write_footage(tmp_path / "ad.mp4", AD), 0)
    )
    run_ffmpeg(
        "-i",
        plain,
        "-i",
        tmp_path / "art.jpg",
        "-map",
        0,
        "-map",
        1,
        "-c",
        "copy",
        tmp_path / "art.mp3",
    )
    decoded = decode_clip(tmp_path / "art.mp3")
    assert decoded.sounds and not decoded.pictures
    assert render_still(tmp_path / "art.mp3", 0) is None


def test_a_rotated_file_is_read_as_a_player_shows_it(tmp_path):
    with av.open(stream_builder.write_footage(tmp_path / "flat.mp4", AD)) as source:
        frame = next(source.decode(video=0))
    with av.open(tmp_path / "turned.mp4", "w") as output:
        stream = output.add_stream("libx264", 25, width=180, height=320)
        stream.set_display_rotation(90)
        sideways = np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), -1))
        output.mux(stream.encode(av.VideoFrame.from_ndarray(sideways)) + stream.encode(None))
    assert decode_clip(tmp_path / "turned.mp4").measure_picture_error(AD) < 3
    assert next(read_colour_pictures(tmp_path / "turned.mp4", size=(160, None))).rgb.shape == (
        90,
        160,
        3,
    )


def test_a_variable_rate_keeps_each_frames_time_and_length(tmp_path):
    ticks = [0, 1, 2, 30, 31, 33, 80, 81]
    with av.open(tmp_path / "uneven.mp4", "w") as output:
        stream = output.add_stream("libx264", 25, width=320, height=180)
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(AD.render_image(tick / 25))
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    pictures = decode_clip(tmp_path / "uneven.mp4").pictures
    assert [each.time * 25 for each in pictures] == pytest.approx(ticks)
    assert [each.duration * 25 for each in pictures[:-1]] == pytest.approx(np.diff(ticks))


@settings(max_examples=25)
@given(st.integers(8, 2000), st.integers(8, 860))
def test_a_thumbnail_is_the_true_area_average(width, height):
    luma = np.random.default_rng(width).integers(16, 236, (height, width), np.uint8)
    frame = av.VideoFrame.from_ndarray(np.stack([luma] * 3), format="yuv444p")
    rows = luma.repeat(54, 0).reshape(54, height, width).mean(1) if height < 200 else None
    if rows is None:
        summed = np.vstack([np.zeros(width), luma.cumsum(0)])
        edges = [
            np.interp(np.linspace(0, height, 55), range(height + 1), each) for each in summed.T
        ]
        rows = np.diff(edges).T * 54 / height
    expected = rows.repeat(96, 1).reshape(54, 96, width).mean(2)
    assert np.abs(make_thumbnail(frame) - expected).max() < 0.51


def test_a_large_frame_counts_both_fields_alike():
    luma = np.tile(np.array([[16], [236]], np.uint8), (540, 1920))
    assert (
        make_thumbnail(av.VideoFrame.from_ndarray(np.stack([luma] * 3), format="yuv444p")) == 126
    ).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"Dear traffic desk,\n" * 99, "not a picture or sound"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.mp4: .*{cause}"):
        decode_clip(tmp_path / "bad.mp4")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("script.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_clip_cannot_open_another_file(tmp_path, name, text):
    stream_builder.write_footage(tmp_path / "other.ts", AD)
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match="not a picture or sound"):
        decode_clip(tmp_path / name)


def test_limits_are_refused(tmp_path):
    slow = Encoding(width=16, height=16, rate=Fraction(1, 5), audio=None)
    with pytest.raises(UserError, match="at most 30 minutes"):
        next(
            read_clip(
                stream_builder.write_footage(
                    tmp_path / "long.mp4", stream_builder.make_black(1900), slow
                )
            )
        )
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W8200 H4400 F25:1 Cmono\nFRAME\n")
    with pytest.raises(UserError, match="larger than 8192×4320"):
        decode_clip(tmp_path / "huge.y4m")


def test_colour_pictures_come_at_the_spacing_asked(tmp_path):
    pictures = list(
        read_colour_pictures(stream_builder.write_footage(tmp_path / "ad.mp4", AD), 0.5, (320, 180))
    )
    assert [each.time for each in pictures] == pytest.approx([0, 0.52, 1, 1.52, 2, 2.52])
    assert measure_distance(pictures[2].rgb, AD.render_image(1)) < 12


def test_a_still_shows_the_frame_of_its_time(tmp_path):
    long_ad = stream_builder.make_ad(2, 8)
    (tmp_path / "still.jpg").write_bytes(
        render_still(stream_builder.write_footage(tmp_path / "ad.ts", long_ad), 6.5)
    )
    with av.open(tmp_path / "still.jpg") as picture:
        assert (
            measure_distance(make_thumbnail(next(picture.decode())), render_luma(long_ad, 6.48)) < 3
        )


def test_a_cut_is_exact_to_the_frame_also_after_a_jump(tmp_path):
    before = encode_ts(tmp_path / "a.ts", stream_builder.make_programme(1, 4), 500)
    after = encode_ts(
        tmp_path / "b.ts",
        stream_builder.make_programme(2, 0.6) + AD + stream_builder.make_programme(3, 2),
    )
    (tmp_path / "day.ts").write_bytes(before + after)
    cut_clip(tmp_path / "day.ts", 4.6, 7.6, tmp_path / "clip.mp4")
    decoded = decode_clip(tmp_path / "clip.mp4")
    assert decoded.times == pytest.approx(np.arange(75) / 25, abs=0.001)
    assert decoded.measure_picture_error(AD) < 3.5
    assert abs(decoded.measure_sound_offset(AD)) < 0.003


def test_a_cut_of_radio_has_only_sound(tmp_path):
    jingle = stream_builder.make_jingle(1, 2)
    radio = stream_builder.write_footage(
        tmp_path / "radio.flac",
        stream_builder.make_speech(1, 5) + jingle + stream_builder.make_speech(2, 2),
    )
    cut_clip(radio, 5, 7, tmp_path / "clip.mp4")
    assert abs(decode_clip(tmp_path / "clip.mp4").measure_sound_offset(jingle)) < 0.003
    with pytest.raises(UserError, match="nothing can be decoded"):
        cut_clip(radio, 50, 70, tmp_path / "none.mp4")
