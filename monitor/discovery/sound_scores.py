"""Compares the sound of two intervals step by step, whatever their level, EQ and codec."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.discovery.parameters import SOUND
from monitor.discovery.tracks import Tracks
from monitor.kernels import kernel
from monitor.symbols import (
    DESCRIPTOR_NORM,
    Descriptors,
    Flags,
    Floats,
    Integers,
    unpack_spectrogram_db,
)

_SHIFT_RADIUS_STEPS = 4
_MAX_SAMPLE_STEP_COUNT = 300
_MIN_MATCH_SHARE = 0.15
_WRONG_SHIFT_STEPS = (7, 17, 29)
_SILENT_DB = np.float32(-100)
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True, eq=False)
class SoundScores:
    """`new` and `old` are aligned. The gain between them is estimated in `seed_steps`."""

    new: Tracks
    old: Tracks
    seed_steps: slice

    @cached_property
    def similarities(self) -> Floats:
        """The best within one step, as two airings are analysed up to half a step apart."""
        new, old = self.new.sounds, self.old.sounds
        same = _compare_rows(new, old)
        values, norms = same.copy(), np.sqrt(2 + 2 * _compare_rows(old[1:], old[:-1]).clip(0))
        for own, other in ((slice(1, None), slice(-1)), (slice(-1), slice(1, None))):
            adjacent = _compare_rows(new[own], old[other])
            # Noise changes within half a step, and is nearest to the mean of two rows.
            best = np.maximum(adjacent, (same[own] + adjacent) / norms)
            values[own] = np.maximum(values[own], best)
        return values * (self.new.is_audible & self.old.is_audible)

    @cached_property
    def is_loud(self) -> Flags:
        """Where the sound can be compared: it is loud in both, or in only one by far."""
        louder, quieter = self._relative_levels_db
        floor_db = -SOUND.quiet_range_db
        return np.asarray(
            (quieter > floor_db) | (louder > floor_db + SOUND.max_level_difference_db)
        )

    @cached_property
    def is_one_sided(self) -> Flags:
        """Where one has sound, if only quiet sound, and the other has none."""
        louder, quieter = self._relative_levels_db
        return np.asarray((quieter == _SILENT_DB) & (louder > -SOUND.quiet_range_db))

    @cached_property
    def _relative_levels_db(self) -> tuple[Floats, Floats]:
        """The louder and the quieter at each step, each relative to its own level at the seed."""
        levels_db = []
        for tracks in (self.new, self.old):
            at_seed = np.sort(tracks.levels_db[self.seed_steps])
            relative_db = tracks.levels_db - at_seed[len(at_seed) * 4 // 5]
            levels_db.append(np.where(tracks.is_audible, relative_db, _SILENT_DB))
        return np.maximum(*levels_db), np.minimum(*levels_db)

    @cached_property
    def missing_shares(self) -> Floats:
        """Of either one's loudest cells, the share that the other lacks, such as another voice."""
        steps = self.seed_steps
        rows = steps.start + np.flatnonzero(self.similarities[steps] > SOUND.min_similarity)
        # Where nearly nothing matches, there is nothing to tell apart.
        if len(rows) < _MIN_MATCH_SHARE * (steps.stop - steps.start) or not len(rows):
            return np.zeros(len(self.similarities), np.float32)
        rows = rows[:: 1 + len(rows) // _MAX_SAMPLE_STEP_COUNT]
        new, old = (unpack_spectrogram_db(each.sound_rows) for each in (self.new, self.old))
        old += np.sort(new[rows] - old[rows], axis=0)[len(rows) // 2]
        shares = [_measure_missing(*pair, rows) for pair in ((new, old), (old, new))]
        return np.asarray(np.maximum(*shares))

    def compute_gains(self) -> Floats:
        """Return a value for each step that is positive for a match, and at most 1."""
        gains = ((self.similarities - SOUND.min_similarity) * SOUND.gain_per_similarity).clip(-1, 1)
        return np.asarray(gains - SOUND.missing_penalty * self.missing_shares)

    def is_different(self, rows: Integers) -> bool:
        lower, median = np.sort(self.similarities[rows])[[len(rows) // 5, len(rows) // 2]]
        return bool(
            lower < SOUND.min_similarity
            or median < SOUND.min_median_similarity
            or self.missing_shares[rows].mean() > SOUND.max_missing_share
        )

    def is_distinctive(self, rows: Integers) -> bool:
        """Whether the match is lost at a wrong shift, which that of a steady tone is not."""
        rows = rows[:: 1 + len(rows) // _MAX_SAMPLE_STEP_COUNT]
        new, old = self.new.sounds[rows], self.old.sounds
        chance = min(
            np.sort(_compare_rows(new, old.take(rows + lag, 0, mode="wrap")))[len(rows) // 2]
            for lag in _WRONG_SHIFT_STEPS
        )
        return bool(np.sort(self.similarities[rows])[len(rows) // 2] - chance >= SOUND.min_contrast)


def find_best_lag(new: Tracks, old: Tracks, steps: slice, lag: int) -> tuple[int, float]:
    """Return the number of steps near `lag` by which `old` is best delayed, and its similarity."""
    rows = steps.start + np.flatnonzero(new.is_audible[steps])
    if not len(rows := rows[:: 1 + len(rows) // _MAX_SAMPLE_STEP_COUNT]):
        return lag, 0.0
    lags = lag + np.arange(-_SHIFT_RADIUS_STEPS, _SHIFT_RADIUS_STEPS + 1)
    others = old.sounds.take(rows - lags[:, None], 0, mode="clip").reshape(len(lags), -1)
    scores = others.astype(np.float32) @ new.sounds[rows].ravel().astype(np.float32)
    return int(lags[scores.argmax()]), float(scores.max()) / len(rows) / DESCRIPTOR_NORM**2


def _measure_missing(own_db: Floats, other_db: Floats, seed_rows: Integers) -> Floats:
    cells = own_db[seed_rows].ravel()
    rank = int(len(cells) * (1 - SOUND.loud_cell_share))
    loud_db = np.partition(cells, rank)[rank]
    counts = _sum_deficits(own_db, other_db, loud_db, *SOUND.deficit_range_db)
    return np.minimum(counts / np.float32(own_db.shape[1] * SOUND.loud_cell_share), _ONE)


@kernel
def _sum_deficits(
    own_db: Floats, other_db: Floats, loud_db: np.float32, low_db: float, high_db: float
) -> Floats:
    """For each step, count the cells above `loud_db` that the other lacks within one step."""
    counts, last = np.empty(len(own_db), np.float32), len(own_db) - 1
    low, scale = np.float32(low_db), np.float32(1 / (high_db - low_db))
    for step in range(len(own_db)):
        before, after, count = other_db[max(step - 1, 0)], other_db[min(step + 1, last)], _ZERO
        for band in range(own_db.shape[1]):
            level = own_db[step, band]
            deficit = (level - max(before[band], other_db[step, band], after[band]) - low) * scale
            count += min(max(deficit, _ZERO), _ONE) if level > loud_db else _ZERO
        counts[step] = count
    return counts


@kernel
def _compare_rows(left: Descriptors, right: Descriptors) -> Floats:
    similarities = np.empty(len(left), np.float32)
    for row in range(len(left)):
        total = _ZERO
        for band in range(left.shape[1]):
            total += np.float32(left[row, band]) * np.float32(right[row, band])
        similarities[row] = total / DESCRIPTOR_NORM**2
    return similarities
