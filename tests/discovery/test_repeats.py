"""What counts as one repeat."""

from itertools import pairwise

import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_bars, make_black, make_jingle, make_speech
from monitor.discovery import RecordedAir, find_repeats
from monitor.span import Span
from tests.airings.helpers import approx_times
from tests.discovery.helpers import build_air, build_blocks

A, B = make_ad(1, 8), make_ad(2, 6)
SAME_MUSIC = [stream_builder.make_programme(n, 8).with_sound(make_jingle(1, 8)) for n in (1, 2)]
SPACINGS = [0.2, 0.5, 1.0, 2.0]


def summarise_repeats(*airs):
    repeats = find_repeats(map(RecordedAir, airs))
    return sorted((round(each.seconds), len(each.occurrences)) for each in repeats)


@pytest.mark.parametrize("spacing", [*SPACINGS, None])
def test_repeat_has_its_length_and_each_occurrence(spacing):
    (repeat,) = find_repeats([RecordedAir(build_air(A, B, A, spacing=spacing))])
    assert (repeat.kind, repeat.seconds) == ("ad", pytest.approx(8, abs=0.3))
    assert [span for _, span in repeat.occurrences] == [
        approx_times(4.3, 12.3, tolerance=0.25),
        approx_times(26.9, 34.9, tolerance=0.25),
    ]


@pytest.mark.parametrize("spacing", SPACINGS[:2])
def test_mute_repeat_is_found_by_pictures(spacing):
    mute = A.without_sound()
    (repeat,) = find_repeats([RecordedAir(build_air(mute, B, mute, spacing=spacing))])
    assert repeat.occurrences[1][1] == approx_times(26.9, 34.9, tolerance=0.5)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_different_ads_over_the_same_music_are_separate(spacing):
    first, second = SAME_MUSIC
    assert summarise_repeats(build_air(first, second, spacing=spacing)) == []
    air = build_air(first, second, second, first, spacing=spacing)
    assert summarise_repeats(air) == [(8, 2), (8, 2)]


@pytest.mark.parametrize("spacing", [0.2, 2.0, None])
@pytest.mark.parametrize(
    ("breaks", "expected"),
    [
        pytest.param([[A, B], [A, B]], [(14, 2)], id="together"),
        pytest.param([[A, B], [A, B], B], [(6, 3), (8, 2)], id="alone last"),
        pytest.param([[A, B], A, [A, B], [A, B]], [(6, 3), (8, 4)], id="alone first"),
        pytest.param([[A, B], [A, B], [B, A]], [(6, 3), (8, 3)], id="swapped"),
        pytest.param([[A, A, A]], [(8, 3)], id="back to back"),
    ],
)
def test_neighbours_are_split_once_either_airs_alone(breaks, expected, spacing):
    assert summarise_repeats(build_air(*breaks, spacing=spacing)) == expected


def test_shared_end_card_is_no_entry():
    card = make_ad(4, 3.2)
    air = build_air([A, card], [B, card], [A, card], [B, card])
    assert summarise_repeats(air) == [(9, 2), (11, 2)]


def test_black_bars_and_slates_are_no_repeat():
    slate = make_ad(3, 5).with_frozen_picture().without_sound()
    filler = [make_black(5), make_bars(5), slate]
    assert summarise_repeats(build_air(filler, filler)) == []


def test_silent_head_and_tail_are_part_of_the_ad():
    ad = [make_ad(7, 1).without_sound(), A, make_ad(8, 1.1).without_sound()]
    (repeat,) = find_repeats([RecordedAir(build_air(ad, B.cut(0, 5.5), ad, spacing=2.0))])
    assert repeat.occurrences[0][1] == approx_times(4.3, 14.4, tolerance=0.2)


def test_shot_that_is_reused_under_other_sound_is_no_entry():
    shots = [B.with_sound(make_speech(seed, 6)) for seed in (1, 2)]
    assert summarise_repeats(build_air(*shots)) == []


def test_dubbed_ad_is_one_entry():
    ads = [make_ad(5, 15).with_sound(make_speech(seed, 15)) for seed in (1, 2)]
    assert summarise_repeats(build_air(*ads)) == [(15, 2)]


@pytest.mark.parametrize("is_parallel", [False, True], ids=["any path", "one path"])
def test_different_people_in_one_fixed_shot_are_no_repeat(is_parallel):
    background = A.render_image(0)

    def make_crossing(seed):
        random = np.random.default_rng(seed)
        person = np.kron(random.integers(0, 255, (4, 2, 3)), np.ones((25, 18, 1)))
        top, speed = random.integers(20, 60), random.uniform(30, 40)
        if is_parallel:
            person, top, speed = person * 0.7, 40, 35

        def render_image(time):
            image, left = background.copy(), int(20 + speed * time)
            image[top : top + 100, left : left + 36] = person
            return image

        return stream_builder.Footage(6, render_image, None)

    crossings = list(map(make_crossing, range(5)))
    assert summarise_repeats(build_air(*crossings)) == []
    assert summarise_repeats(build_air(*crossings, crossings[0])) == [(6, 2)]


def test_fixed_opening_before_differing_speech_is_one_entry():
    bar = make_jingle(2, 2.5)
    opening = stream_builder.concatenate_footage([bar] * 4).mix_sound(make_speech(9, 10), 0.3)
    shows = [
        [opening.apply_filters(sound=stream_builder.make_gain_filter(-4 * n)), make_speech(n, 5)]
        for n in range(4)
    ]
    (repeat,) = find_repeats([RecordedAir(build_air(*shows, spacing=None))])
    assert (repeat.seconds, len(repeat.occurrences)) == (pytest.approx(10, abs=0.5), 4)
    assert all(a.end <= b.start for (_, a), (_, b) in pairwise(repeat.occurrences))


def test_different_scripts_over_one_bed_are_no_repeat():
    ads = [make_jingle(1, 8).mix_sound(make_speech(seed, 8)) for seed in (1, 2)]
    assert summarise_repeats(build_air(*ads, spacing=None)) == []


def test_repeated_programme_is_one_entry_and_hides_no_ad():
    rerun = [make_speech(20, 170), A, make_speech(21, 150)]
    airs = [build_air(rerun, spacing=None, first_seed=seed) for seed in (0, 2)]
    repeats = find_repeats(map(RecordedAir, [*airs, build_air(A, spacing=None, first_seed=4)]))
    assert [(each.kind, round(each.seconds), len(each.occurrences)) for each in repeats] == [
        ("ad", 8, 3),
        ("programme", 328, 2),
    ]


def test_registered_airings_are_left_out():
    air = RecordedAir(build_air([A, B], [A, B]))
    registered = [(Span(start, start + 8), True) for start in (4.3, 22.6)]
    (repeat,) = find_repeats([air._replace(registered=registered)])
    assert repeat.seconds == pytest.approx(6, abs=0.3)


def test_repeat_may_span_sources():
    airs = [build_air(B, A), build_blocks([make_black(1)]), build_air(A, first_seed=3)]
    (repeat,) = find_repeats(map(RecordedAir, airs))
    assert [source for source, _ in repeat.occurrences] == [0, 2]
    assert repeat.occurrences[1][1] == approx_times(4.3, 12.3, tolerance=0.25)


def test_empty_air_has_no_repeats():
    assert find_repeats([RecordedAir([])]) == []
