import av
import numpy as np
import pytest

from monitor.demo.stream_builder import make_jingle, make_speech
from monitor.ingest import read_clip

RATE = 16000
TIMES = np.arange(3 * RATE) / RATE
MUSIC, VOICE = make_jingle(1, 3).render_wave(TIMES), make_speech(1, 3).render_wave(TIMES)


def decode_stereo(path, codec, left, right):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.array((left, right), np.float32), "fltp", "stereo")
        frame.sample_rate, frame.pts = RATE, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return np.concatenate([sound.samples for sound in read_clip(path)])


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("wav", "pcm_s16le"), ("wav", "pcm_u8"), ("wav", "pcm_s24le"), ("ts", "mp2"), ("m4a", "aac")],
)
def test_inverted_leg_decodes_as_the_correct_mix(tmp_path, suffix, codec):
    left, right = VOICE + MUSIC, VOICE + 0.3 * MUSIC
    expected = decode_stereo(tmp_path / f"correct.{suffix}", codec, left, right)
    actual = decode_stereo(tmp_path / f"inverted.{suffix}", codec, left, -right)
    assert np.std(actual - expected) < 0.2 * np.std(expected)


def test_independent_legs_are_both_kept_unchanged(tmp_path):
    both, left, right = (
        decode_stereo(tmp_path / "legs.wav", "pcm_s16le", *legs)
        for legs in ((VOICE, MUSIC), (VOICE, 0 * MUSIC), (0 * VOICE, MUSIC))
    )
    assert np.allclose(both, left + right, atol=1e-3)
