import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.ingest import ColourPicture
from monitor.semantic.shots import find_shots
from tests.semantic.helpers import render_colour_pictures


def make_flat_pictures(values):
    return [
        ColourPicture(number / 25, 1 / 25, np.full((192, 192, 3), value, np.uint8))
        for number, value in enumerate(values)
    ]


def list_shot_starts(pictures):
    return [round(shot.start, 2) for shot in find_shots(pictures)]


def test_cuts_between_moving_shots_are_exact_to_the_frame():
    pieces = [
        stream_builder.make_programme(seed, seconds) for seed, seconds in enumerate((1.6, 0.4, 1.2))
    ]
    shots = list(
        find_shots(render_colour_pictures(stream_builder.concatenate_footage(pieces), 0.04))
    )
    spans = [(shot.start, shot.end) for shot in shots]
    assert np.allclose(spans, [(0, 1.6), (1.6, 2.0), (2.0, 3.2)])


def test_a_flash_is_no_cut():
    assert list_shot_starts(make_flat_pictures([100] * 20 + [120] + [100] * 20)) == [0]
    assert list_shot_starts(make_flat_pictures([100] * 60 + [255] + [100] * 20)) == [0]


def test_a_dissolve_starts_one_new_shot():
    first, second = list_shot_starts(
        make_flat_pictures([30] * 75 + list(range(30, 220, 8)) + [220] * 75)
    )
    assert first == 0
    assert 3 <= second <= 4


@pytest.mark.parametrize("frames", [1, 9, 1001])
def test_the_key_frame_is_the_middle_one(frames):
    pictures = make_flat_pictures([100] * frames)
    [shot] = find_shots(pictures)
    [number] = [n for n, picture in enumerate(pictures) if picture.rgb is shot.key_frame]
    assert abs(number - frames / 2) <= max(0.5, frames / 64)


def test_no_pictures_make_no_shot():
    assert list_shot_starts([]) == []
