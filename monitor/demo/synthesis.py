"""Seeded pictures and sound as functions of time, so that any rate can sample them."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

type Image = NDArray[np.uint8]
"""RGB, `HEIGHT` by `WIDTH`."""
type Wave = NDArray[np.float64]
type ImageSource = Callable[[float], Image]
type WaveSource = Callable[[Wave], Wave]
type Seed = tuple[int, ...]

HEIGHT, WIDTH = 180, 320
_BACKGROUND_SHAPE = 260, 460
_WAVETABLE_SAMPLES = 256
_MAX_FREQUENCY_HZ = 3700


def synthesise_scenes(seed: Seed, seconds: float, shot_seconds: tuple[float, float]) -> ImageSource:
    """Shots in which the camera pans over a textured background while two sprites cross it."""
    cuts = _generate_onsets(np.random.default_rng(seed), seconds, shot_seconds)

    def render_image(time: float) -> Image:
        shot = max(0, int(np.searchsorted(cuts, time, "right")) - 1)
        background, sprites, paths = _build_scene((*seed, shot))
        positions = 0.5 + 0.5 * np.sin(paths[0] + paths[1] * (time - cuts[shot]))
        top, left = (positions[0] * np.subtract(background.shape[:2], (HEIGHT, WIDTH))).astype(int)
        image = background[top : top + HEIGHT, left : left + WIDTH].copy()
        for sprite, position in zip(sprites, positions[1:], strict=True):
            height, width, _ = sprite.shape
            top, left = (position * (HEIGHT - height, WIDTH - width)).astype(int)
            image[top : top + height, left : left + width] = sprite
        return image

    return render_image


@lru_cache(maxsize=16)
def _build_scene(seed: Seed) -> tuple[Image, list[Image], NDArray[np.float64]]:
    random = np.random.default_rng((*seed, 1))
    background = _generate_texture(random, *_BACKGROUND_SHAPE)
    for _ in range(14):
        top, left, height, width = random.integers((0, 0, 8, 8), (240, 440, 70, 110))
        patch = background[top : top + height, left : left + width]
        patch[:] = patch // 3 + random.integers(0, 171, 3, dtype=np.uint8)
    sprites = [_generate_texture(random, *random.integers(30, 80, 2)) for _ in range(2)]
    phases, speeds = random.uniform(0, 2 * np.pi, (3, 2)), random.uniform(0.4, 1.3, (3, 2))
    return background, sprites, np.stack([phases, speeds])


def _generate_texture(random: np.random.Generator, height: int, width: int) -> Image:
    """Noise whose strength falls with frequency, as in photographs."""
    planes = np.zeros((3, height, width), np.float32)
    planes += random.uniform(80, 170, (3, 1, 1)).astype(np.float32)
    for cells, strength in ((4, 42), (9, 28), (22, 15), (60, 9)):
        shared, tint = random.normal(size=(cells, cells)), random.normal(size=(3, cells, cells))
        grid = (strength * (shared + 0.5 * tint)).astype(np.float32)
        planes += _build_upscaler(height, cells) @ grid @ _build_upscaler(width, cells).T
    return np.ascontiguousarray(planes.clip(0, 255).astype(np.uint8).transpose(1, 2, 0))


def _build_upscaler(size: int, cells: int) -> NDArray[np.float32]:
    distance = np.abs(np.linspace(0, cells - 1, size)[:, None] - np.arange(cells))
    return np.asarray(np.maximum(0, 1 - distance), np.float32)


def synthesise_music(seed: Seed, seconds: float) -> WaveSource:
    """A melody, a second part, a bass line and a drum."""
    random = np.random.default_rng((*seed, 2))
    beat, key = random.uniform(0.13, 0.22), random.uniform(0, 12)
    parts = []
    for lowest_hz, beats, level in ((330, 1, 0.16), (165, 1.5, 0.1), (82, 3, 0.1)):
        onsets = _generate_onsets(random, seconds, (beat * beats * 0.7, beat * beats * 1.6))
        hertz = lowest_hz * 2 ** ((key + random.integers(0, 14, len(onsets))) / 12)
        harmonics = np.arange(1, 25)
        timbre = random.uniform(0.2, 1, (len(onsets), len(harmonics))) / harmonics**0.8
        glide = np.zeros(len(onsets))
        parts.append(_synthesise_notes(onsets, hertz, timbre, glide, level, decay=1.5))
    drum_onsets = _generate_onsets(random, seconds, (beat, beat * 3))
    parts.append(_synthesise_noise_bursts(random, drum_onsets, level=0.06))
    return lambda times: np.sum([part(times) for part in parts], axis=0)


def synthesise_speech(seed: Seed, seconds: float) -> WaveSource:
    """Syllables with a gliding pitch and three formants, between consonants and pauses."""
    random = np.random.default_rng((*seed, 3))
    onsets = _generate_onsets(random, seconds, (0.1, 0.3))
    hertz = random.uniform(100, 210) * random.uniform(0.85, 1.25, len(onsets))
    partials = hertz[:, None] * np.arange(1, 41)
    timbre = np.zeros_like(partials)
    for low, high, level in ((300, 850, 1.0), (900, 2200, 0.6), (2300, 3200, 0.3)):
        formant = random.uniform(low, high, (len(onsets), 1))
        timbre += level / (1 + ((partials - formant) / 110) ** 2)
    timbre[random.random(len(onsets)) < 0.12] = 0
    glide = random.uniform(-0.5, 0.5, len(onsets))
    vowels = _synthesise_notes(onsets, hertz, timbre, glide, level=0.25, decay=0.6)
    consonants = _synthesise_noise_bursts(random, onsets[::3], level=0.04)
    return lambda times: vowels(times) + consonants(times)


def _generate_onsets(random: np.random.Generator, seconds: float, gap: tuple[float, float]) -> Wave:
    lengths = random.uniform(*gap, int(seconds / gap[0]) + 2)
    return np.cumsum(lengths) - float(lengths[0]) - 1e-6


def _synthesise_notes(
    onsets: Wave, hertz: Wave, timbre: Wave, glide: Wave, level: float, decay: float
) -> WaveSource:
    """Each note has a wavetable of its harmonics below `_MAX_FREQUENCY_HZ`."""
    timbre = timbre * (hertz[:, None] * np.arange(1, timbre.shape[1] + 1) < _MAX_FREQUENCY_HZ)
    periods = np.fft.irfft(-1j * np.pad(timbre, ((0, 0), (1, 0))), _WAVETABLE_SAMPLES)
    periods *= level / (np.abs(periods).max(axis=1, keepdims=True) + 1e-9)
    lengths = np.diff(onsets, append=onsets[-1] + 1)

    def render_wave(times: Wave) -> Wave:
        note = np.maximum(np.searchsorted(onsets, times, "right") - 1, 0)
        age = np.maximum(times - onsets[note], 0)
        phase = hertz[note] * age * (1 + glide[note] * age / 2) * _WAVETABLE_SAMPLES
        step = phase.astype(np.int64)
        before, after = (periods[note, (step + i) % _WAVETABLE_SAMPLES] for i in (0, 1))
        progress = np.minimum(age / lengths[note], 1)
        wave: Wave = before + (after - before) * (phase - step)
        envelope: Wave = np.minimum(age * 100, 1) * (1 - progress) ** decay
        return wave * envelope

    return render_wave


def _synthesise_noise_bursts(random: np.random.Generator, onsets: Wave, level: float) -> WaveSource:
    noise = random.normal(0, level, 50_021)

    def render_wave(times: Wave) -> Wave:
        age = times - onsets[np.maximum(np.searchsorted(onsets, times, "right") - 1, 0)]
        step = np.floor(times * 8000).astype(np.int64)
        before, after = noise[step % len(noise)], noise[(step + 1) % len(noise)]
        wave: Wave = before + (after - before) * (times * 8000 - step)
        envelope: Wave = 0.03 + np.exp(-40 * np.abs(age))
        return wave * envelope

    return render_wave
