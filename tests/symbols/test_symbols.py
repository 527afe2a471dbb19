import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.demo import stream_builder
from monitor.media import SAMPLE_RATE, Sound
from monitor.symbols.alphabet import Alphabet
from monitor.symbols.picture.stills import pack_still, unpack_still
from monitor.symbols.picture.views import propose_views
from monitor.symbols.sound.features import SoundFeatureExtractor, unpack_spectrogram_db
from tests.airings.helpers import ALPHABET, approx_times, build_fingerprint

SAMPLES = np.concatenate(
    [sound.samples for sound in stream_builder.render_sounds(stream_builder.make_ad(1, 2))]
)


def extract_blocks(cuts):
    extractor, blocks = SoundFeatureExtractor(block_steps=10), []
    for start, samples in zip([0, *cuts], np.split(SAMPLES, cuts), strict=True):
        blocks += extractor.process_sound(Sound(start / SAMPLE_RATE, samples))
    return [(first, rows.tobytes()) for first, rows in blocks + extractor.flush_blocks()]


@settings(max_examples=40)
@given(st.sets(st.integers(1, len(SAMPLES) - 1), max_size=30))
def test_sound_rows_do_not_depend_on_how_samples_are_chunked(cuts):
    assert extract_blocks(sorted(cuts)) == extract_blocks([])


def test_symbols_are_the_two_nearest_centres():
    codebook = ALPHABET.picture
    features = np.random.default_rng(0).normal(0, 0.14, (50, len(codebook.projections)))
    points = (features @ codebook.projections).reshape(50, len(codebook.centres), -1, 1)
    distances = ((points - codebook.centres) ** 2).sum(2)
    symbols = codebook.quantise_features(features.astype(np.float32)).transpose(1, 2, 0)
    chosen = np.take_along_axis(distances, symbols.astype(int), axis=2)
    assert np.allclose(chosen, np.sort(distances, axis=2)[:, :, :2], atol=1e-3)


def test_alphabet_round_trips_through_bytes():
    loaded = Alphabet.from_bytes(ALPHABET.to_bytes())
    assert loaded.method_name == ALPHABET.method_name
    assert np.array_equal(loaded.picture.centres, ALPHABET.picture.centres)
    assert np.array_equal(loaded.sound.projections, ALPHABET.sound.projections)


def test_still_round_trip_error_is_below_quantisation_step():
    (picture, *_) = stream_builder.render_pictures(stream_builder.make_ad(1, 1))
    assert np.abs(unpack_still(pack_still(picture.luma)) - picture.luma.astype(int)).max() < 6


def test_proposed_views_include_inset():
    (picture, *_) = stream_builder.render_pictures(
        stream_builder.make_ad(1, 1).apply_filters(stream_builder.make_inset_filter(0.5, 0.2, 0.9))
    )
    assert np.abs(propose_views(picture.luma) - (0.35, 0.7, 0.5, 0.5)).max(1).min() < 0.02


def test_silence_and_line_up_tone_around_a_jingle_are_padding():
    tone = stream_builder.make_bars(2).without_picture()
    padded = stream_builder.concatenate_footage(
        [
            tone,
            stream_builder.make_silence(1),
            stream_builder.make_jingle(1, 3),
            stream_builder.make_silence(2),
        ]
    )
    assert build_fingerprint(padded).info.body == approx_times(75, 150, tolerance=3)


@pytest.mark.parametrize("pitch", [1, 1.04])
def test_spectrogram_holds_each_tone_at_its_level(pitch):
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    tones = [a * np.sin(2 * np.pi * hz * pitch * times) for hz, a in ((500, 0.1), (2000, 0.01))]
    extractor = SoundFeatureExtractor(block_steps=10)
    _, (_, rows) = extractor.process_sound(Sound(0, np.sum(tones, 0, np.float32)))
    low, high = np.split(unpack_spectrogram_db(rows, pitch)[0], 2)
    assert (low.argmax(), 32 + high.argmax()) == approx_times(12, 46, tolerance=1)
    assert (low.max(), high.max()) == approx_times(-25, -45, tolerance=3)
