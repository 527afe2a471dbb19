"""Stream faults in recordings, where the expected times are exact."""

import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest.demux.tracks import WRAP_SECONDS
from monitor.media import DecodePlan
from tests.ingest.helpers import (
    DecodedMedia,
    decode_file,
    encode_ts,
    get_pid,
    open_decoder,
    split_ts_packets,
    write_multiplex,
)

FIRST, SECOND, LONG = (
    stream_builder.make_ad(1, 4),
    stream_builder.make_ad(2, 4),
    stream_builder.make_ad(3, 10),
)
FIXED_GOP = {"video_options": {"x264-params": "scenecut=0"}}


@pytest.fixture
def decode_bytes(tmp_path):
    def decode_bytes(data, spacing=0.0):
        (tmp_path / "played.ts").write_bytes(data)
        return decode_file(tmp_path / "played.ts", spacing)[0]

    return decode_bytes


@pytest.fixture
def encode_part(tmp_path):
    return lambda *arguments, **encoding: encode_ts(tmp_path / "part.ts", *arguments, **encoding)


def test_stream_time_is_continuous_across_pts_wrap(decode_bytes, encode_part):
    media = decode_bytes(encode_part(LONG, WRAP_SECONDS - 5))
    assert media.times == pytest.approx(np.arange(250) / 25, abs=0.001)
    assert abs(media.measure_sound_offset(LONG.cut(6), 6)) < 0.002
    assert not media.gaps


@pytest.mark.parametrize("second_starts", [0, 98, 103.5, 5000, WRAP_SECONDS - 3])
def test_stream_time_is_continuous_across_pts_jump(decode_bytes, encode_part, second_starts):
    media = decode_bytes(encode_part(FIRST, 100) + encode_part(SECOND, second_starts))
    assert media.times == pytest.approx(np.arange(200) / 25, abs=0.001)
    assert media.measure_picture_error(SECOND, 4) < 3
    assert abs(media.measure_sound_offset(SECOND, 4)) < 0.002
    assert media.lost_seconds < 0.2


@pytest.mark.parametrize(
    "change",
    [
        {"width": 480, "height": 270},
        {"layout": "5.1", "sample_rate": 44100},
        {"options": {"mpegts_start_pid": "500", "tables_version": "1"}},
        {"options": {"mpegts_start_pid": "500", "mpegts_pmt_start_pid": "600"}},
        {"video": "mpeg2video", "audio": "mp2", "options": {"tables_version": "1"}},
        {"audio": "ac3", "options": {"tables_version": "1"}},
    ],
    ids=["size", "layout", "pids", "tables", "codecs", "sound-codec"],
)
def test_mid_stream_format_change_loses_few_frames(decode_bytes, encode_part, change):
    media = decode_bytes(
        encode_part(FIRST)
        + encode_part(LONG, 4, **change)
        + encode_part(SECOND, 14, options={"tables_version": "2"})
    )
    assert media.measure_picture_error(FIRST, 0, 3.8) < 3
    for footage, start in ((LONG, 4), (SECOND, 14)):
        assert media.measure_picture_error(footage.cut(1, footage.seconds - 0.3), start + 1) < 3
        assert abs(media.measure_sound_offset(footage, start)) < 0.012
    assert len(media.pictures) > 440


def test_mid_gop_join_starts_at_first_key_frame(decode_bytes, encode_part):
    packets = split_ts_packets(encode_part(LONG, **FIXED_GOP))
    media = decode_bytes(b"".join(packets[len(packets) // 20 :])[77:])
    assert media.times[0] == pytest.approx(0, abs=0.001)
    assert media.measure_picture_error(LONG.cut(1)) < 3
    assert abs(media.measure_sound_offset(LONG.cut(1))) < 0.002


@pytest.mark.parametrize("fraction", [0.01, 0.25])
def test_packet_loss_gap_covers_every_corrupt_picture(decode_bytes, encode_part, fraction):
    packets = split_ts_packets(encode_part(LONG, **FIXED_GOP))
    middle = len(packets) * 42 // 100
    media = decode_bytes(
        b"".join(packets[:middle] + packets[middle + int(fraction * len(packets)) :])
    )
    assert 0 < media.lost_seconds < 10 * fraction + 2
    media.pictures = [
        each
        for each in media.pictures
        if not any(gap.start - 0.2 < each.time < gap.end for gap in media.gaps)
    ]
    assert media.measure_picture_error(LONG) < 3
    assert media.times[-1] == pytest.approx(9.96, abs=0.001)


@pytest.mark.parametrize("dropout_seconds", [20, 500])
def test_dropout_does_not_shift_later_times(decode_bytes, encode_part, dropout_seconds):
    media = decode_bytes(encode_part(FIRST) + encode_part(SECOND, 4 + dropout_seconds), 0.2)
    assert media.measure_picture_error(SECOND, 4 + dropout_seconds) < 3
    assert media.lost_seconds == pytest.approx(dropout_seconds, abs=0.2)


@pytest.mark.parametrize("name", ["tv.ts", "tv.mkv", "radio.mp3", "radio.aac"])
def test_block_of_zeros_loses_only_its_own_seconds(tmp_path, name):
    footage = LONG if name.startswith("tv") else stream_builder.make_jingle(1, 10)
    path = stream_builder.write_footage(
        tmp_path / name, footage, stream_builder.Encoding(**FIXED_GOP)
    )
    expected_end = decode_file(path, 0.2)[1].now
    data = path.read_bytes()
    start, end = len(data) * 4 // 10, len(data) * 6 // 10
    # FFmpeg's own search for a TS sync byte ends after 64 kB.
    padding_bytes = 100_000 if name == "tv.ts" else 0
    path.write_bytes(
        data[:start] + bytes(end - start + padding_bytes) + data[end:] + bytes(padding_bytes)
    )
    media, decoder = decode_file(path, 0.2)
    assert decoder.now == pytest.approx(expected_end, abs=0.1)
    assert 1 < media.lost_seconds < 4.5


def test_cover_picture_between_mp3_files_is_no_dropout(tmp_path):
    path = stream_builder.write_footage(tmp_path / "radio.mp3", stream_builder.make_jingle(1, 3))
    tag = b"ID3\x03\0\0" + bytes([0, 4, 0, 0]) + bytes(4 << 14)
    path.write_bytes(path.read_bytes() + tag + path.read_bytes())
    media, decoder = decode_file(path)
    assert decoder.now == pytest.approx(6, abs=0.2) and not media.gaps


def test_garbage_between_packets_loses_no_frame(decode_bytes, encode_part):
    packets, random = split_ts_packets(encode_part(LONG)), np.random.default_rng(1)
    for at in range(200, len(packets), 300):
        packets[at] += random.bytes(500).replace(b"\x47", b"\0")
    media = decode_bytes(b"".join(packets))
    assert len(media.pictures) == 250
    assert media.measure_picture_error(LONG) < 3


@pytest.mark.parametrize("error", [-500, 5, 500])
def test_outlier_timestamp_does_not_shift_stream_time(tmp_path, encode_part, error):
    encode_part(LONG, **FIXED_GOP)
    decoder, packets = open_decoder(tmp_path / "part.ts", DecodePlan(0.2))
    media, pictures = DecodedMedia(), 0
    for packet in packets:
        pictures += packet.track is packet.layout.picture
        if pictures == 110:
            packet.pts += error
        media.add_media(decoder.decode_packet(packet))
    assert media.measure_picture_error(LONG.cut(5), 5) < 3
    assert abs(media.measure_sound_offset(LONG.cut(5), 5)) < 0.002


def test_shed_packets_become_a_gap(tmp_path, encode_part):
    encode_part(LONG, **FIXED_GOP)
    decoder, packets = open_decoder(tmp_path / "part.ts", DecodePlan(0.2))
    media, first = DecodedMedia(), None
    for packet in packets:
        first = first or packet.dts
        if not 3.5 < packet.dts - first < 5.5:
            media.add_media(decoder.decode_packet(packet))
    assert media.gaps[0].start == pytest.approx(3.5, abs=0.2)
    assert media.gaps[-1].end == pytest.approx(6, abs=0.05)
    assert media.measure_picture_error(LONG.cut(6), 6) < 3


@pytest.mark.parametrize("tables", [{0x1000}, {0, 0x11, 0x1000}], ids=["pmt", "all"])
def test_stream_without_psi_tables_is_decoded(decode_bytes, encode_part, tables):
    media = decode_bytes(
        b"".join(
            each for each in split_ts_packets(encode_part(LONG)) if get_pid(each) not in tables
        )
    )
    assert media.measure_picture_error(LONG) < 3
    assert abs(media.measure_sound_offset(LONG)) < 0.002


def test_sound_only_stream_uses_sound_timestamps(decode_bytes, encode_part):
    jingle = stream_builder.make_jingle(1, 4)
    media = decode_bytes(
        encode_part(stream_builder.make_speech(1, 4.8), 900, audio="mp2")
        + encode_part(jingle, audio="mp2")
    )
    assert not media.pictures
    assert abs(media.measure_sound_offset(jingle, 4.8)) < 0.05


def test_multiplex_programme_selects_its_own_sound_tracks(tmp_path):
    dub = stream_builder.make_speech(1, 4)
    files = [
        stream_builder.write_footage(tmp_path / f"{n}.ts", each)
        for n, each in enumerate((FIRST, SECOND, dub))
    ]
    path = write_multiplex(tmp_path / "mux.ts", {7: files[:1], 4164: files[1:]})
    media, _ = decode_file(path, 0.2, program=4164)
    assert media.measure_picture_error(SECOND) < 3
    assert abs(media.measure_sound_offset(SECOND, track=0)) < 0.002
    assert abs(media.measure_sound_offset(dub, track=1)) < 0.1
    assert decode_file(path, 0.2)[0].measure_picture_error(FIRST) < 3
    with pytest.raises(UserError, match="no program 9; it carries 7, 4164"):
        decode_file(path, program=9)


def test_stream_without_key_frame_raises_user_error(decode_bytes, encode_part):
    packets = split_ts_packets(encode_part(LONG, gop=250, **FIXED_GOP))
    with pytest.raises(UserError, match="no picture can be decoded"):
        decode_bytes(b"".join(packets[len(packets) // 2 :]))
