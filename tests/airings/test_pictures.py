import numpy as np
import pytest

from monitor.airings import Detection
from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_bars, make_black, make_programme
from tests.airings.helpers import (
    approx_times,
    find_airings,
    insert_between_programmes,
    run_engine,
    summarise_airings,
)

AD, OTHER = make_ad(1, 8), make_ad(2, 8)


def test_detection_precedes_verdict():
    detection, verdict = run_engine(insert_between_programmes(AD), cola=AD, other=OTHER)
    assert isinstance(detection, Detection)
    assert (detection.start, detection.expected_end) == approx_times(3.08, 11.08, tolerance=0.15)
    assert summarise_airings([verdict]) == [
        ("cola", True, *approx_times(3.08, 11.08, tolerance=0.05))
    ]
    assert verdict.coverage == 1
    assert verdict.confidence > 0.9


def test_unrelated_input_has_no_findings():
    air = stream_builder.concatenate_footage(
        [make_programme(3, 20), OTHER, make_black(12), make_bars(5), make_ad(3, 8)]
    )
    assert run_engine(air, cola=AD, bumper=make_ad(4, 1)) == []


@pytest.mark.parametrize("seconds", [1, 2, 3])
def test_a_short_mute_bumper_is_found(seconds):
    bumper = make_ad(5, seconds).without_sound()
    found = find_airings(insert_between_programmes(bumper), bumper=bumper)
    assert summarise_airings(found) == [("bumper", True, *approx_times(3.08, 3.08 + seconds))]


@pytest.mark.parametrize(
    "treatment",
    [
        pytest.param(
            lambda image: stream_builder.add_logo(stream_builder.add_ticker(image)),
            id="logo and ticker",
        ),
        pytest.param(lambda image: image // 2 + 90, id="washed out"),
        pytest.param(stream_builder.make_noise_filter(20), id="noise"),
        pytest.param(stream_builder.make_crop_filter(0.2), id="crop"),
        pytest.param(stream_builder.make_inset_filter(0.75, 0.05, 0.05), id="squeeze-back"),
        pytest.param(stream_builder.make_inset_filter(0.45, 0.9, 0.7), id="picture in picture"),
    ],
)
def test_distorted_picture_is_complete(treatment):
    found = find_airings(
        insert_between_programmes(AD.apply_filters(treatment)), cola=AD.without_sound()
    )
    assert summarise_airings(found) == [("cola", True, *approx_times(3.08, 11.08))]


@pytest.mark.parametrize("speed", [0.96, 1.04])
def test_a_change_of_speed_leaves_it_complete(speed):
    found = find_airings(insert_between_programmes(AD.with_speed(speed)), cola=AD)
    assert summarise_airings(found) == [("cola", True, *approx_times(3.08, 3.08 + 8 / speed))]


@pytest.mark.parametrize("lead_in", [0, 0.04, 0.12, 1.36, 7])
def test_the_result_does_not_depend_on_where_the_recording_starts(lead_in):
    found = find_airings(make_programme(1, lead_in) + AD, cola=AD)
    assert summarise_airings(found) == [
        ("cola", True, *approx_times(lead_in, lead_in + 8, tolerance=0.05))
    ]


def test_times_are_as_exact_after_months_of_uptime():
    start = 200 * 86_400.0
    found = find_airings(insert_between_programmes(AD), start=start, cola=AD)
    assert summarise_airings(found) == [
        ("cola", True, *approx_times(start + 3.08, start + 11.08, tolerance=0.05))
    ]


def test_a_long_clip_keeps_its_times():
    long = make_ad(6, 150).without_sound()
    found = find_airings(insert_between_programmes(long), long=long)
    assert summarise_airings(found) == [("long", True, *approx_times(3.08, 153.08, tolerance=0.05))]


def test_back_to_back_repeats_are_separate_airings():
    found = find_airings(insert_between_programmes(AD, AD, AD), cola=AD)
    assert summarise_airings(found) == [
        ("cola", True, *approx_times(3.08 + n, 11.08 + n)) for n in (0, 8, 16)
    ]


def test_a_clip_that_repeats_itself_airs_once():
    loop = stream_builder.concatenate_footage([make_ad(7, 3)] * 3)
    found = find_airings(insert_between_programmes(loop), loop=loop)
    assert summarise_airings(found) == [("loop", True, *approx_times(3.08, 12.08))]


def test_static_clip_is_aligned_by_its_edges():
    still = make_ad(8, 6).with_frozen_picture().without_sound()
    found = find_airings(insert_between_programmes(still), still=still)
    assert summarise_airings(found) == [("still", True, *approx_times(3.08, 9.08, tolerance=0.15))]


def test_held_static_clip_is_one_airing():
    still = make_ad(8, 30).with_frozen_picture().without_sound()
    found = find_airings(
        insert_between_programmes(still.apply_filters(stream_builder.make_noise_filter(3))),
        still=still.cut(0, 4),
    )
    assert summarise_airings(found) == [("still", True, *approx_times(3.08, 7.08, tolerance=0.2))]


def test_padding_that_did_not_air_is_not_missing():
    slate = make_ad(9, 3).with_frozen_picture().with_sound(stream_builder.make_silence(3))
    master = stream_builder.concatenate_footage(
        [make_bars(4), slate, make_black(2), AD, make_black(3)]
    )
    found = find_airings(insert_between_programmes(AD), cola=master)
    assert summarise_airings(found) == [("cola", True, *approx_times(3.08, 11.08, tolerance=0.15))]


def test_black_frames_that_aired_belong_to_the_airing():
    master = stream_builder.concatenate_footage([make_black(0.6), AD, make_black(0.8)])
    found = find_airings(insert_between_programmes(master), cola=master)
    assert summarise_airings(found) == [("cola", True, *approx_times(3.08, 12.48))]


def test_a_plain_picture_is_recognised_by_its_sound():
    plain = AD.apply_filters(lambda image: np.full_like(image, 230))
    found = find_airings(insert_between_programmes(plain), plain=plain)
    assert summarise_airings(found) == [("plain", True, *approx_times(3.08, 11.08))]
