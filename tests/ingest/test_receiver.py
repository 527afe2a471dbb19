"""Signal health, hardware decoding and the spool."""

import pytest
from structlog.testing import capture_logs

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Receiver, Recording, Spool, read_clip
from monitor.ingest.health import SignalDetector
from monitor.media import DecodePlan
from tests.ingest.helpers import DecodedMedia

PROGRAMME = stream_builder.make_programme(1, 12)


def receive_file(path, **settings):
    receiver, media = Receiver(DecodePlan(0.2), **settings), DecodedMedia()
    for packet in Recording.open(path).read_packets():
        media.add_media(receiver.decode_packet(packet))
    return media


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ("black", stream_builder.make_black(12).apply_filters(stream_builder.add_logo)),
        (
            "frozen",
            PROGRAMME.with_frozen_picture().apply_filters(stream_builder.make_noise_filter(2)),
        ),
        ("silent", PROGRAMME.with_sound(stream_builder.make_silence(12))),
    ],
)
def test_signal_fault_is_reported_after_ten_seconds_with_its_start_time(state, fault):
    footage, detector, signals = (
        stream_builder.make_ad(1, 2) + fault + stream_builder.make_ad(2, 2),
        SignalDetector(0.0),
        [],
    )
    seconds = zip(
        stream_builder.render_pictures(footage, 1),
        stream_builder.render_sounds(footage, 0, 1),
        strict=True,
    )
    for picture, sound in seconds:
        detector.process_picture(picture)
        detector.process_sound(sound)
        signals.append(detector.get_status(picture.time, has_sound=True))
    assert [signal.state for signal in signals] == ["up"] * 13 + [state, "up", "up"]
    assert signals[13].since == 2


@pytest.mark.parametrize("hwaccel", ["amf", "no-such-device"])
def test_missing_hwaccel_falls_back_to_software(tmp_path, hwaccel):
    with capture_logs() as lines:
        media = receive_file(
            stream_builder.write_footage(tmp_path / "ad.ts", PROGRAMME.cut(0, 2)), hwaccel=hwaccel
        )
    assert media.measure_picture_error(PROGRAMME) < 3
    assert [(line["log_level"], line["hwaccel"]) for line in lines] == [("warning", hwaccel)]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("h264.ts", stream_builder.Encoding()),
        ("mpeg2.ts", stream_builder.Encoding(video="mpeg2video", audio="mp2")),
        ("raw.nut", stream_builder.Encoding(video="rawvideo", pixels="yuyv422", audio="pcm_s16le")),
    ],
)
def test_excerpt_keeps_sound_in_sync(tmp_path, name, encoding):
    spool = Spool(tmp_path / "spool", 10**8)
    first_picture = receive_file(
        stream_builder.write_footage(tmp_path / name, PROGRAMME.cut(0, 6), encoding), spool=spool
    )
    start = spool.export_range(2.5, 5.5, tmp_path / "excerpt.mp4") - first_picture.times[0]
    spool.close()
    media = DecodedMedia().add_media(read_clip(tmp_path / "excerpt.mp4"))
    assert start <= 2.5 and start + media.times[-1] > 5.3
    assert media.measure_picture_error(PROGRAMME.cut(start)) < 4
    assert abs(media.measure_sound_offset(PROGRAMME.cut(start))) < 0.03


def test_spool_stays_within_quota(tmp_path):
    path = stream_builder.write_footage(tmp_path / "show.ts", PROGRAMME)
    spool = Spool(tmp_path / "spool", quota := path.stat().st_size // 4)
    receive_file(path, spool=spool)
    assert sum(file.stat().st_size for file in (tmp_path / "spool").iterdir()) <= quota
    spool.require_packets(11)
    with pytest.raises(UserError, match="no longer in the spool"):
        spool.export_range(1, 3, tmp_path / "excerpt.mp4")
    spool.close()
