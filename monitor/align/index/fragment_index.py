"""From a fragment's key to the steps at which it occurs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.kernels import kernel
from monitor.symbols import Integers

_STEP_BITS, _KEY_BITS = 32, 31
_STEP_MASK = 2**_STEP_BITS - 1
_MAX_PENDING_BATCHES = 512
_MAX_MERGED_ENTRIES = 400_000
"""Bounds both the pause that a merge causes and the memory that expired entries hold."""


def pack_entries(keys: Integers, steps: Integers) -> Integers:
    """Keys [rows, kinds] at steps [rows], as flat entries that sort by key, then step."""
    return (keys << _STEP_BITS | steps[:, None]).ravel()


def unpack_entries(entries: Integers) -> tuple[Integers, Integers]:
    return entries >> _STEP_BITS, entries & _STEP_MASK


@dataclass(frozen=True, slots=True, eq=False)
class SortedRun:
    """Sorted entries, with a directory of their leading bits. It can be mapped from a file."""

    entries: Integers
    directory: Integers
    base: int = 0
    """Added to each step, so that the runs of a watchlist share one axis."""

    @classmethod
    def from_entries(cls, parts: Iterable[Integers]) -> SortedRun:
        entries = np.concatenate([np.zeros(0, np.int64), *parts])
        entries.sort()
        bits = (len(entries) // 16).bit_length()
        firsts = np.arange(2**bits, dtype=np.int64) << (_STEP_BITS + _KEY_BITS - bits)
        return cls(entries, np.append(np.searchsorted(entries, firsts), len(entries)))


class FragmentIndex:
    """A few mapped runs for a watchlist, or a log-structured merge of runs for a channel."""

    def __init__(self, runs: Iterable[SortedRun] = ()) -> None:
        self._runs = [run for run in runs if len(run.entries)]
        self._latest_steps = [_STEP_MASK] * len(self._runs)
        self._pending: list[Integers] = []
        self._oldest_step = 0

    def __bool__(self) -> bool:
        return bool(self._runs or self._pending)

    def add_entries(self, entries: Integers) -> None:
        self._pending.append(entries)
        if len(self._pending) >= _MAX_PENDING_BATCHES:
            self._merge_pending()

    def evict_before(self, step: int) -> None:
        self._oldest_step = max(self._oldest_step, step)
        while self._runs and self._latest_steps[0] < self._oldest_step:
            del self._runs[0], self._latest_steps[0]

    def lookup_keys(self, keys: Integers, max_hits: int) -> tuple[Integers, Integers]:
        """Return each hit's row in `keys` [rows, probes], and its step. Skip common keys."""
        self._merge_pending()
        run_ranges = np.empty((len(self._runs), keys.size, 2), np.int64)
        counts = np.zeros(keys.size, np.int64)
        total, flat = 0, keys.ravel()
        for run, ranges in zip(self._runs, run_ranges, strict=True):
            total = _find_key_ranges(
                run.entries, run.directory, flat, self._oldest_step, max_hits, ranges, counts
            )
        rows, steps = np.empty(total, np.int64), np.empty(total, np.int64)
        if not total:
            return rows, steps
        end = 0
        for run, ranges in zip(self._runs, run_ranges, strict=True):
            end = _gather_hits(run.entries, run.base, ranges, counts, max_hits, end, rows, steps)
        return rows // keys.shape[1], steps

    def _merge_pending(self) -> None:
        if not self._pending:
            return
        parts, self._pending = self._pending, []
        size = sum(map(len, parts))
        runs = self._runs
        while runs and len(runs[-1].entries) <= min(2 * size, _MAX_MERGED_ENTRIES - size):
            parts.append(runs.pop().entries)
            self._latest_steps.pop()
            size += len(parts[-1])
        if size:
            self._runs.append(SortedRun.from_entries(parts))
            self._latest_steps.append(int((self._runs[-1].entries & _STEP_MASK).max()))


@kernel
def _find_lower_bound(entries: Integers, low: int, high: int, target: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if entries[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _find_key_ranges(
    entries: Integers,
    directory: Integers,
    keys: Integers,
    oldest_step: int,
    max_hits: int,
    ranges: Integers,
    counts: Integers,
) -> int:
    """Fill `ranges` and add to `counts`. Return the hit count of the keys within `max_hits`."""
    # Reading the directory in a pass of its own lets the cache misses overlap.
    for index, key in enumerate(keys):
        bucket = key * (len(directory) - 1) >> _KEY_BITS
        ranges[index, 0], ranges[index, 1] = directory[bucket], directory[bucket + 1]
    total = 0
    for index, key in enumerate(keys):
        low, high = ranges[index, 0], ranges[index, 1]
        low = _find_lower_bound(entries, low, high, key << _STEP_BITS | oldest_step)
        high = _find_lower_bound(entries, low, high, key << _STEP_BITS | _STEP_MASK)
        ranges[index, 0], ranges[index, 1] = low, high
        counts[index] += high - low
        if counts[index] <= max_hits:
            total += counts[index]
    return total


@kernel
def _gather_hits(
    entries: Integers,
    base: int,
    ranges: Integers,
    counts: Integers,
    max_hits: int,
    end: int,
    key_indices: Integers,
    steps: Integers,
) -> int:
    for index in range(len(ranges)):
        if counts[index] <= max_hits:
            for position in range(ranges[index, 0], ranges[index, 1]):
                key_indices[end], steps[end] = index, (entries[position] & _STEP_MASK) + base
                end += 1
    return end
