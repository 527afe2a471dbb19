from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

from monitor.demo.stream_builder import make_ad, make_bars, make_black, make_jingle, make_speech
from monitor.symbols import STEP_SECONDS
from tests.airings.helpers import build_fingerprint

AD, JINGLE = make_ad(1, 4), make_jingle(1, 3)
BARS, BLACK = make_bars(1.2), make_black(2)


def make_card(seed, seconds):
    return make_ad(seed, seconds).with_frozen_picture().with_sound(BLACK)


def make_freeze(seconds):
    return replace(make_black(seconds), picture=lambda _: AD.render_image(3.96))


def add_pip(footage):
    return replace(footage, sound=lambda times: BARS.render_wave(times) * (times < 0.04))


SLATE, POP = make_card(2, 2.4), add_pip(make_card(3, 0.04)) + make_black(1.96)
COUNTDOWN = [make_card(seed, 1) for seed in (4, 5, 6)]
MOVING_CLOCK = make_ad(7, 2).with_sound(BLACK)
FADED_OPENING = MOVING_CLOCK + make_black(0.8)
FAST_PAN = reduce(add, [make_card(seed, 0.04) for seed in (4, 5, 6)])
MUTE_AD = AD.with_sound(BLACK)


@pytest.mark.parametrize(
    ("leader", "ad", "tail"),
    [
        pytest.param([BARS, SLATE, POP], AD, [BLACK], id="2-pop"),
        pytest.param([BARS, SLATE, POP], MUTE_AD, [BLACK, POP], id="mute, tail pop"),
        pytest.param([*map(add_pip, COUNTDOWN), make_black(0.6)], AD, [], id="pips"),
        pytest.param([SLATE, *COUNTDOWN], AD, [], id="countdown with no black"),
        pytest.param([MOVING_CLOCK, BLACK], AD, [make_freeze(2)], id="clock and freeze"),
        pytest.param([BARS, BLACK, SLATE, BLACK], AD, [BLACK, SLATE], id="tail slate"),
        pytest.param([BARS, SLATE.with_sound(make_speech(1, 3)), BLACK], AD, [], id="spoken"),
        pytest.param([MOVING_CLOCK, make_black(1)], AD, [], id="1 s of black"),
        pytest.param([SLATE, BLACK], AD + FAST_PAN, [make_card(9, 6)], id="freeze in a pan"),
        pytest.param([], AD, [make_freeze(5), BLACK], id="freeze with no leader"),
        pytest.param([SLATE, BLACK], AD + make_card(8, 3), [BLACK], id="mute end card"),
        pytest.param([], AD + make_freeze(2), [], id="short hold"),
        pytest.param([], MUTE_AD + BLACK + SLATE + make_card(8, 2), [], id="mute slides"),
        pytest.param([], FADED_OPENING + AD, [], id="mute opening"),
        pytest.param([], AD + BLACK + make_ad(2, 2), [], id="black in the middle"),
        pytest.param([BARS.without_picture(), POP.without_picture()], JINGLE, [], id="radio"),
    ],
)
def test_the_body_is_the_ad(leader, ad, tail):
    info = build_fingerprint(reduce(add, [*leader, ad, *tail])).info
    start = sum(piece.seconds for piece in leader)
    expected = pytest.approx([start, start + ad.seconds], abs=0.1)
    assert list(np.multiply(info.body, STEP_SECONDS)) == expected
