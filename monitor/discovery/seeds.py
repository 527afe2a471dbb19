"""Turns index hits into the shifts that are worth aligning."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.discovery.key_index import Hits
from monitor.discovery.keys import Keys
from monitor.discovery.parameters import SEEDING
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Integers, Times, to_seconds

_SHIFT_BITS = 38
_VOTE_SLOT_STEPS = 5


class Seed(NamedTuple):
    """The new air at `times` resembles `source` at `shift` seconds earlier."""

    source: int
    shift: float
    times: Times
    is_sound: bool

    @property
    def span(self) -> Span:
        return Span(float(self.times[0]), float(self.times[-1]))

    @property
    def is_continuous(self) -> bool:
        return bool(np.diff(self.times).max(initial=0) <= SEEDING.max_continuous_gap_seconds)


class FailureBudget:
    """Bounds the work that seeds which lead nowhere can cause in one window."""

    def __init__(self, window_seconds: float) -> None:
        picture_count = 1 + int(window_seconds / SEEDING.seconds_per_picture_failure)
        self._counts = {True: SEEDING.max_sound_failure_count, False: picture_count}

    def allows_seed(self, seed: Seed) -> bool:
        return self._counts[seed.is_sound] > 0

    def record_failure(self, seed: Seed) -> None:
        self._counts[seed.is_sound] -= 1


def find_seeds(query: Keys, hits: Hits) -> Iterator[Seed]:
    """Yield the seeds with the most votes first. A common key weighs less than a rare one."""
    steps, values = query.steps[hits.query_indices], query.values[hits.query_indices]
    shifts = steps - hits.steps
    weights = 1 / np.bincount(hits.query_indices)[hits.query_indices]
    # Sorted by source and shift, the hits of one repeat are adjacent.
    lines = (hits.sources << _SHIFT_BITS) + shifts
    order = lines.argsort()
    lines = lines[order]
    # Nearly all hits in a large index are alone, and are dropped before the costlier steps.
    is_near = np.diff(lines, prepend=-(2**62), append=2**62) <= SEEDING.bin_steps
    is_paired = is_near[1:] | is_near[:-1]
    order, lines = order[is_paired], lines[is_paired]
    firsts, stops = (lines.searchsorted(lines + side * SEEDING.bin_steps) for side in (-1, 1))

    def sum_neighbours(column: NDArray[Any]) -> NDArray[Any]:
        totals = np.append(0, column[order].cumsum())
        return np.asarray(totals[stops] - totals[firsts])

    picture_counts = sum_neighbours(values & 1)
    has_votes = stops - firsts - picture_counts >= SEEDING.min_sound_vote_count
    has_votes |= picture_counts >= SEEDING.min_picture_vote_count
    scores = sum_neighbours(weights) * has_votes
    for _ in range(min(SEEDING.max_seed_count, len(scores))):
        if scores[best := scores.argmax()] <= 0:
            return
        scores[firsts[firsts[best]] : stops[stops[best] - 1]] = 0
        members = order[firsts[best] : stops[best]]
        members = members[steps[members].argsort()]
        gaps = np.diff(steps[members]) * STEP_SECONDS > SEEDING.max_hit_gap_seconds
        for group in np.split(members, gaps.nonzero()[0] + 1) if gaps.any() else [members]:
            is_sound = values[group] & 1 == 0
            if _count_votes(hits.steps[group[is_sound]]) >= SEEDING.min_sound_vote_count:
                exact = group[is_sound]
            elif _has_picture_votes(hits.steps[group[~is_sound]], steps[group]):
                exact = group
            else:
                continue
            shift = float(np.sort(shifts[exact])[len(exact) // 2]) * STEP_SECONDS
            source, times = int(hits.sources[group[0]]), to_seconds(steps[group])
            yield Seed(source, shift, times, is_sound=exact is not group)


def _count_votes(steps: Integers) -> int:
    return len(set((steps // _VOTE_SLOT_STEPS).tolist()))


def _has_picture_votes(old_steps: Integers, new_steps: Integers) -> bool:
    is_spread = new_steps[-1] - new_steps[0] > 2 * SEEDING.bin_steps
    return bool(is_spread) and _count_votes(old_steps) >= SEEDING.min_picture_vote_count
