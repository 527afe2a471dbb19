"""A live engine behind a real decoder, on pictures that are large enough to be decoded sparsely."""

from dataclasses import replace

import pytest

from monitor.airings import Detection, Engine
from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_programme
from tests.airings.helpers import (
    apply_between,
    approx_times,
    build_catalogue,
    draw_caption,
    list_differences,
    select_verdicts,
    summarise_airings,
)
from tests.ingest.helpers import open_decoder

KEY_FRAME_SECONDS, AD_START_SECONDS, AD_SECONDS = 2, 6.2, 8
ENCODING = stream_builder.Encoding(width=192, height=400, video_options={"sc_threshold": "0"})
AD = make_ad(11, AD_SECONDS)
MUTE_AD = AD.with_sound(stream_builder.make_silence(AD_SECONDS))


def play_live(path, aired, clip, width=ENCODING.width):
    """Return each finding with its stream time, and the time of each decoded picture."""
    pieces = [make_programme(1, AD_START_SECONDS), aired, make_programme(2, 3)]
    encoding = replace(ENCODING, width=width, gop=KEY_FRAME_SECONDS * ENCODING.rate)
    stream_builder.write_footage(path, stream_builder.concatenate_footage(pieces), encoding)
    engine = Engine(build_catalogue(ad=clip))
    (decoder, packets), findings = open_decoder(path, engine.plan), []
    for packet in packets:
        media = decoder.decode_packet(packet)
        findings += [(decoder.now, each) for each in decoder.feed_consumer(media, engine)]
    return findings, engine.buffer.pictures.times


@pytest.mark.parametrize(
    ("aired", "clip", "max_delay_seconds"),
    [(AD, AD, 1.0), (MUTE_AD, AD.without_sound(), KEY_FRAME_SECONDS + 0.5)],
    ids=["with sound", "mute"],
)
def test_only_key_frames_are_decoded_until_an_ad(tmp_path, aired, clip, max_delay_seconds):
    findings, times = play_live(tmp_path / "air.ts", aired, clip)
    assert sum(times < AD_START_SECONDS - 0.15) == 4
    (detected_at,) = (time for time, each in findings if isinstance(each, Detection))
    assert detected_at - AD_START_SECONDS < max_delay_seconds
    expected = approx_times(AD_START_SECONDS, AD_START_SECONDS + AD_SECONDS)
    verdicts = select_verdicts(each for _, each in findings)
    assert summarise_airings(verdicts) == [("ad", True, *expected)]


def test_replaced_picture_at_the_end_of_a_gop_is_found(tmp_path):
    start = 6 * KEY_FRAME_SECONDS - AD_START_SECONDS - 0.6
    other = make_ad(12, AD_SECONDS).with_sound(AD)
    aired = stream_builder.concatenate_footage(
        [AD.cut(0, start), other.cut(start, start + 0.6), AD.cut(start + 0.6)]
    )
    findings, _ = play_live(tmp_path / "air.ts", aired, AD)
    (verdict,) = select_verdicts(each for _, each in findings)
    assert [(each.kind, each.start, each.end) for each in verdict.differences] == [
        ("picture", *approx_times(start, start + 0.6, tolerance=0.2))
    ]


@pytest.mark.parametrize("onset", [2.4, 3.0, 3.6, 4.2])
def test_changed_caption_is_found_at_any_position_in_a_gop(tmp_path, onset):
    master, version = (
        apply_between(AD, onset, onset + 1.9, draw_caption(text)) for text in ("A 14", "A 70")
    )
    findings, _ = play_live(tmp_path / "air.ts", version, master, width=640)
    (verdict,) = select_verdicts(each for _, each in findings)
    assert list_differences(verdict) == [
        ("picture", *approx_times(onset, onset + 1.9, tolerance=0.4))
    ]


def test_shared_last_shot_is_too_short_to_be_decoded(tmp_path):
    aired = stream_builder.concatenate_footage([make_programme(3, 1.7), MUTE_AD.cut(7.4)])
    findings, times = play_live(tmp_path / "air.ts", aired.with_sound(make_programme(3, 4)), AD)
    assert not findings
    assert times == pytest.approx(range(0, 12, KEY_FRAME_SECONDS), abs=0.05)


@pytest.mark.parametrize("delay_seconds", [0, 0.7, 1.4])
def test_mute_excerpt_is_found_between_key_frames(tmp_path, delay_seconds):
    programme = make_programme(3, 6)
    aired = stream_builder.concatenate_footage([programme.cut(0, 0.2 + delay_seconds), AD.cut(4)])
    findings, _ = play_live(tmp_path / "air.ts", aired.with_sound(programme), AD.without_sound())
    start = AD_START_SECONDS + 0.2 + delay_seconds
    assert summarise_airings(select_verdicts(each for _, each in findings)) == [
        ("ad", False, *approx_times(start, start + 4, tolerance=0.25))
    ]
