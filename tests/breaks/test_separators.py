import numpy as np
import pytest

from monitor.breaks.separators import SeparatorDetector
from monitor.demo.stream_builder import concatenate_footage, make_jingle, make_silence, make_speech
from tests.archive.helpers import record_footage


def find_marks(*pieces):
    detector, blocks = SeparatorDetector(), record_footage(concatenate_footage(pieces))
    return sorted({mark for block in blocks for mark in detector.process_block(block)})


def test_radio_silences_are_kept_only_a_standard_length_apart():
    random = np.random.default_rng(0)
    pause = make_silence(0.4)
    room_tone = pause.apply_filters(sound=lambda wave: random.normal(0, 1e-4, wave.shape))
    spot = make_jingle(2, 7) + room_tone + make_jingle(3, 7.6)
    marks = find_marks(make_jingle(1, 7.8), pause, spot, pause, make_jingle(4, 12), pause, spot)
    assert [mark.kind for mark in marks] == ["silence"] * 2
    assert [mark.start for mark in marks] == pytest.approx([7.8, 23.2], abs=0.1)


def test_speech_has_no_separators():
    assert find_marks(make_speech(1, 60)) == []
