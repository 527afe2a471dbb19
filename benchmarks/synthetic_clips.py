"""Fingerprints of distinct 30 s clips by the thousand, with the skew of real ads.

Shots are slow moves over photos. Among them are black, and white or dark cards with a logo in the
middle. Sound is real sound played backward and shifted in pitch, with silences.
"""

import av
import numpy as np

from monitor.ingest import make_thumbnail
from monitor.symbols.alphabet import scale_descriptors
from monitor.symbols.arrays import STEP_SECONDS, has_contrast
from monitor.symbols.fingerprint import STILL_INTERVAL_STEPS, ClipInfo, Fingerprint
from monitor.symbols.picture.descriptor import TERM_COUNT, describe_pictures
from monitor.symbols.picture.stills import STEADY_SECONDS, pack_still
from monitor.symbols.sound.features import unpack_descriptors

STEPS = 750
BLACK_SHOTS, CARDS, SILENCES = 0.06, 0.12, 0.1


def _read_luma(photo):
    with av.open(photo) as container:
        return make_thumbnail(next(container.decode(video=0)))


class FingerprintGenerator:
    def __init__(self, photos, real_clips, alphabet, seed=0):
        self._random, self._alphabet = np.random.default_rng(seed), alphabet
        self._photos = [_read_luma(photo) for photo in photos]
        sizes = np.sum([(len(clip.still_bytes), len(clip)) for clip in real_clips], axis=0)
        self._still_bytes = int(STEPS * sizes[0] / sizes[1])
        backward = np.concatenate([clip.sound_rows[::-1] for clip in real_clips])
        self._silence = backward[backward[:, -1].argmax()]
        self._sounds = [
            np.hstack((np.roll(backward[:, :-1], shift, axis=1), backward[:, -1:]))
            for shift in range(-3, 4)
        ]

    def generate_fingerprint(self):
        self._cards = []
        pictures, sound = (
            self._concatenate_pieces(self._generate_shot),
            self._concatenate_pieces(self._generate_sound),
        )
        distinctive_seconds = int(has_contrast(pictures).sum()) * STEP_SECONDS
        return Fingerprint(
            ClipInfo(
                STEPS * STEP_SECONDS,
                (0, STEPS),
                True,
                True,
                distinctive_seconds,
                STEPS * STEP_SECONDS,
            ),
            pictures,
            self._alphabet.picture.quantise_features(scale_descriptors(pictures))[0],
            sound,
            self._alphabet.quantise_sound(unpack_descriptors(sound))[0],
            *self._generate_stills(),
        )

    def _concatenate_pieces(self, piece):
        pieces = []
        while (start := sum(map(len, pieces))) < STEPS:
            pieces.append(piece(start, self._random.integers(20, 100)))
        return np.ascontiguousarray(np.concatenate(pieces)[:STEPS])

    def _generate_shot(self, start, steps):
        random = self._random
        luma, kind = self._photos[random.integers(len(self._photos))], random.random()
        if kind < BLACK_SHOTS:
            return np.zeros((steps // 3, TERM_COUNT), np.int8)
        ends = random.uniform((0.4, 0.4, 0.7, 0.7), (0.6, 0.6, 1.1, 1.1), (2, 4))
        if kind < BLACK_SHOTS + CARDS:
            high, wide = random.integers(3, 10), random.integers(8, 30)
            logo, luma = luma, np.full_like(luma, random.choice((235, 235, 16)))
            luma[27 - high : 27 + high, 48 - wide : 48 + wide] = logo[: 2 * high, : 2 * wide]
            ends[:] = 0.5, 0.5, 1, 1
        views = np.linspace(*ends, 6, dtype=np.float32)
        flipped = np.ascontiguousarray(luma[None, :, :: random.choice((-1, 1))])
        if kind < BLACK_SHOTS + CARDS:
            self._cards.append((start, start + steps, flipped[0]))
        keys, at = describe_pictures(flipped, views)[0], np.linspace(0, 4.999, steps)
        later = (at % 1)[:, None]
        return (keys[at.astype(int)] * (1 - later) + keys[at.astype(int) + 1] * later).astype("i1")

    def _generate_sound(self, _start, steps):
        if self._random.random() < SILENCES:
            return np.tile(self._silence, (steps, 1))
        sound = self._sounds[self._random.integers(len(self._sounds))]
        return sound[self._random.integers(len(sound) - steps) :][:steps]

    def _generate_stills(self):
        """Cards have true stills, and moving shots none. Filler makes up a real clip's size."""
        spans, packed = np.zeros((STEPS // STILL_INTERVAL_STEPS + 1, 2), np.int64), b""
        for start, stop, luma in self._cards:
            still = pack_still(np.maximum(luma, 16))
            centres = (np.arange(len(spans)) + 0.5) * STILL_INTERVAL_STEPS
            margin = STEADY_SECONDS / STEP_SECONDS
            steady = (centres > start + margin) & (centres < stop - margin)
            spans[steady] = len(packed), len(packed) + len(still)
            packed += still
        return np.frombuffer(packed.ljust(self._still_bytes), np.uint8), spans
