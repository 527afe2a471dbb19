"""An inverted index from keys to the steps of one day, at four bytes an entry.

The leading bits of a key select a bucket, and each entry holds the trailing bits and the step.
Each bucket has a checksum, so a lookup verifies exactly the pages that it reads.
"""

import itertools
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.archive.parameters import SEARCH, TableParameters
from monitor.kernels import kernel
from monitor.symbols import Flags, Floats, Integers

KEY_BITS, STEP_BITS = 23, 22
_STEP_MASK, _WORD_MASK = 2**STEP_BITS - 1, 2**32 - 1
_MIN_BUCKET_BITS = KEY_BITS + STEP_BITS - 32
_ENTRIES_PER_BUCKET = 64
_GROUP_KEY_COUNT = 32
_CACHED_DIRECTORY_COUNT = 6
"""Of 34 MB each: enough for the tables of one day with four languages."""
_KNOWN_WEIGHT_COUNT = 256
"""The weights of smaller hit counts are computed once for a query."""
_scratch = threading.local()

type Words = NDArray[np.uint32]


class CorruptIndexError(Exception):
    pass


class Query(NamedTuple):
    """A clip's keys, sorted, and the clip step of each."""

    keys: Integers
    steps: Integers


class Peak(NamedTuple):
    """The hits that vote for one offset."""

    clip_steps: Integers
    air_steps: Integers


@dataclass(frozen=True, eq=False)
class PostingTable:
    directory: Words
    """For each bucket, the index of its first entry and its checksum. Then the entry count."""
    entries: Words
    _lookup_counter: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    def from_entries(cls, entries: Integers) -> PostingTable:
        """Each entry is `key << STEP_BITS | step`. They are sorted in place."""
        entries.sort()
        bits = min(max((len(entries) // _ENTRIES_PER_BUCKET).bit_length(), _MIN_BUCKET_BITS), 20)
        directory, words = np.zeros(2 * 2**bits + 1, np.uint32), entries.astype(np.uint32)
        directory[::2] = entries.searchsorted(np.arange(2**bits + 1) << KEY_BITS + STEP_BITS - bits)
        directory[1::2] = _compute_checksums(directory, words)
        return cls(directory, words)

    def verify_checksums(self) -> None:
        if (self.directory[1::2] != _compute_checksums(self.directory, self.entries)).any():
            raise CorruptIndexError
        self._verified[:] = True

    def to_entries(self) -> Integers:
        self.verify_checksums()
        counts = np.diff(self.directory[::2])
        shift = KEY_BITS + STEP_BITS - (len(counts) - 1).bit_length()
        entries = np.repeat(np.arange(len(counts), dtype=np.int64) * 2**shift, counts)
        return np.asarray(entries | self.entries, np.int64)

    def find_peaks(self, query: Query, steps: range, parameters: TableParameters) -> list[Peak]:
        """Return every significant offset of the hits within `steps`, by descending score.

        A common key weighs less, and is skipped only if most of the query's keys are far rarer.
        """
        ranges, width = self._look_up_keys(query.keys, steps), parameters.bin_steps
        last_step, counts = int(query.steps.max(initial=0)), ranges[:, 1] - ranges[:, 0]
        bin_count = (len(steps) + last_step) // width + 1
        is_used = counts <= _find_max_count(counts, SEARCH.max_hits, SEARCH.max_hits_over_median)
        if not _verify_buckets(self.directory, self.entries, query.keys, is_used, self._verified):
            raise CorruptIndexError
        weights, total, mean, variance = _weigh_keys(
            counts, is_used, bin_count, SEARCH.hit_probability
        )
        min_score, shifts = parameters.min_share * total, query.steps + (steps.start - last_step)
        scores = _get_scratch(bin_count)
        bins = _count_votes(self.entries, ranges, shifts, weights, width, scores, min_score / 2)
        if not len(bins):
            return []
        threshold = mean + SEARCH.significance_sigmas * variance**0.5 + math.log(bin_count)
        count = int((scores[bins] >= max(threshold, min_score)).sum())
        bins = bins[np.lexsort((bins, -scores[bins]))][: max(count, parameters.min_peak_count)]
        scores[:] = 0
        scores[bins] = np.arange(1, len(bins) + 1)
        hits = _gather_hits(self.entries, ranges, shifts, weights, scores, width)
        hits = hits[np.lexsort((hits[:, 2], hits[:, 0]))]
        groups = np.split(hits, np.flatnonzero(np.diff(hits[:, 0])) + 1)
        return [Peak(query.steps[group[:, 1]], group[:, 2]) for group in groups]

    def _look_up_keys(self, keys: Integers, steps: range) -> Integers:
        """Return each key's range of entries. Many clips share one pass over a large table."""
        ranges = np.empty((len(keys), 2), np.int64)
        is_shared = next(self._lookup_counter) >= SEARCH.min_shared_lookup_count
        if is_shared and len(self.entries) >= SEARCH.min_shared_entry_count:
            starts, first_step, last_step = _build_key_directory(self)
            if first_step in steps and last_step in steps:
                ranges[:, 0], ranges[:, 1] = starts[keys], starts[keys + 1]
                return ranges
        _find_ranges(self.directory, self.entries, keys, steps.start, steps.stop, ranges)
        return ranges

    @cached_property
    def _verified(self) -> Flags:
        """By bucket. Clips that are searched together verify each bucket once."""
        return np.zeros(len(self.directory) // 2, np.bool_)


@lru_cache(_CACHED_DIRECTORY_COUNT)
def _build_key_directory(table: PostingTable) -> tuple[Words, int, int]:
    """Return the first entry of every possible key, and the table's first and last step."""
    table.verify_checksums()
    starts = np.empty(2**KEY_BITS + 1, np.uint32)
    return starts, *_find_key_starts(table.directory, table.entries, starts)


def _get_scratch(size: int) -> Floats:
    """Zeros that are reused: the page faults of a new array would cost more than the votes."""
    if len(getattr(_scratch, "scores", ())) < size:
        _scratch.scores = np.empty(size, np.float32)
    scores: Floats = _scratch.scores[:size]
    scores.fill(0)
    return scores


@kernel
def _compute_checksum(directory: Words, entries: Words, bucket: int) -> int:
    """Return -1 if the bucket's bounds are invalid."""
    first, stop = np.int64(directory[2 * bucket]), np.int64(directory[2 * bucket + 2])
    if not first <= stop <= len(entries):
        return -1
    total = (bucket + 1) * 0x9E3779B1 + first * 0x85EBCA6B + stop
    for index in range(first, stop):
        total += entries[np.uint64(index)] * (2 * index + 1)
    return int(total & _WORD_MASK)


@kernel
def _compute_checksums(directory: Words, entries: Words) -> Integers:
    checksums = np.empty(len(directory) // 2, np.int64)
    for bucket in range(len(checksums)):
        checksums[bucket] = _compute_checksum(directory, entries, bucket)
    return checksums


@kernel
def _find_ranges(
    directory: Words, entries: Words, keys: Integers, start: int, stop: int, ranges: Integers
) -> int:
    """Fill `ranges` with each key's entries from step `start` to `stop`. Nothing is verified yet.

    The time goes to cache misses. Those of a group of keys overlap, as none waits for another.
    The result only keeps the compiler from dropping the loads that prefetch the buckets.
    """
    touched = 0
    for group in range(0, len(keys), _GROUP_KEY_COUNT):
        indices = range(group, min(group + _GROUP_KEY_COUNT, len(keys)))
        for index in indices:
            bucket = 2 * (keys[index] * (len(directory) // 2) >> KEY_BITS)
            ranges[index, 1] = end = min(int(np.int64(directory[bucket + 2])), len(entries))
            ranges[index, 0] = min(int(np.int64(directory[bucket])), end)
        for index in indices:
            first, size = ranges[index, 0], ranges[index, 1] - ranges[index, 0]
            for quarter in range(4 if size else 0):
                touched ^= entries[first + (size - 1) * quarter // 3]
        for index in indices:
            if index and keys[index] == keys[index - 1]:
                ranges[index, 0], ranges[index, 1] = ranges[index - 1, 0], ranges[index - 1, 1]
                continue
            first, prefix = ranges[index, 0], keys[index] << STEP_BITS & _WORD_MASK
            words = entries[first : ranges[index, 1]]
            ranges[index, 0] = first + _count_below(words, prefix + start)
            ranges[index, 1] = first + _count_below(words, prefix + stop)
    return touched


@kernel
def _find_key_starts(directory: Words, entries: Words, starts: Words) -> tuple[int, int]:
    """Fill `starts`, and return the first and the last step."""
    bucket_count, first_step, last_step = len(directory) // 2, _STEP_MASK, 0
    key_count = 2**KEY_BITS // bucket_count
    starts[:] = 0
    for bucket in range(bucket_count):
        for entry in entries[directory[2 * bucket] : directory[2 * bucket + 2]]:
            starts[bucket * key_count + (entry >> STEP_BITS & key_count - 1) + 1] += 1
            step = int(np.int64(entry) & _STEP_MASK)
            first_step, last_step = min(first_step, step), max(last_step, step)
    total = np.uint32(0)
    for key in range(len(starts)):
        starts[key] = total = np.uint32(total + starts[key])
    return first_step, last_step


@kernel
def _count_below(words: Words, target: int) -> int:
    """A binary search without branches, which would be mispredicted."""
    first, size = np.uint64(0), np.uint64(len(words))
    while size > 1:
        half = size >> np.uint64(1)
        first += half * np.uint64(words[first + half - np.uint64(1)] < target)
        size -= half
    return int(np.int64(first)) + (len(words) > 0 and words[first] < target)


@kernel
def _find_max_count(counts: Integers, max_count: int, median_factor: int) -> int:
    """The larger of `max_count` and a multiple of the median of the counts above 0."""
    found_count = low_count = 0
    for count in counts:
        found_count += count > 0
        low_count += (count > 0) & (count * median_factor <= max_count)
    if low_count > found_count // 2 or not found_count:
        return max_count
    return int(median_factor * np.sort(counts)[len(counts) - found_count + found_count // 2])


@kernel
def _verify_buckets(
    directory: Words, entries: Words, keys: Integers, is_used: Flags, verified: Flags
) -> bool:
    for index, key in enumerate(keys):
        bucket = key * len(verified) >> KEY_BITS
        if is_used[index] and not verified[bucket]:
            if _compute_checksum(directory, entries, bucket) != directory[2 * bucket + 1]:
                return False
            verified[bucket] = True
    return True


@kernel
def _weigh_keys(
    counts: Integers, is_used: Flags, bin_count: int, hit_probability: float
) -> tuple[Floats, float, float, float]:
    """Return the weights, their sum, and the mean and variance of a bin's score by chance."""
    weights, total, mean, variance = np.zeros(len(counts), np.float32), 0.0, 0.0, 0.0
    known = np.zeros(_KNOWN_WEIGHT_COUNT + 1)
    for index in range(len(counts)):
        if is_used[index]:
            chance, slot = (
                min(counts[index] / bin_count, 1.0),
                min(counts[index], _KNOWN_WEIGHT_COUNT),
            )
            if slot == _KNOWN_WEIGHT_COUNT or not known[slot]:
                known[slot] = np.log1p(hit_probability / max(chance, 1 / bin_count))
            weights[index] = weight = known[slot]
            total, mean, variance = (
                total + weight,
                mean + weight * chance,
                variance + weight**2 * chance,
            )
    return weights, total, mean, variance


@kernel
def _count_votes(
    entries: Words,
    ranges: Integers,
    shifts: Integers,
    weights: Floats,
    width: int,
    scores: Floats,
    min_score: float,
) -> Integers:
    """Add the votes to `scores`, and return its local maxima above `min_score`."""
    limit, high_bins = np.float32(min_score), [np.uint32(0)][:0]  # Typed for numba.
    for index in range(len(ranges)):
        weight, shift = weights[index], shifts[index]
        for position in range(ranges[index, 0], ranges[index, 1] if weight else 0):
            step = entries[np.uint64(position)] & _STEP_MASK
            voted = np.uint32(np.uint32(step - shift) // np.uint32(width))
            previous = scores[voted]
            scores[voted] = score = previous + weight
            if score > limit >= previous:
                high_bins.append(voted)
    bins = np.array(high_bins).astype(np.int64)
    is_peak = np.empty(len(bins), np.bool_)
    for index, each in enumerate(bins):
        is_rising = each == 0 or scores[each] > scores[each - 1]
        is_peak[index] = is_rising and scores[each] >= scores[min(each + 1, len(scores) - 1)]
    return bins[is_peak]


@kernel
def _gather_hits(
    entries: Words, ranges: Integers, shifts: Integers, weights: Floats, ranks: Floats, width: int
) -> Integers:
    """Return the bin's rank, the query index and the air step of each hit in a ranked bin."""
    hits, count = np.empty((256, 3), np.int64), 0
    for index in range(len(ranges)):
        stop = ranges[index, 1] if weights[index] else 0
        for position in range(ranges[index, 0], stop):
            step = entries[position] & _STEP_MASK
            rank = ranks[np.uint32(step - shifts[index]) // np.uint32(width)]
            if rank:
                if count == len(hits):
                    hits = np.concatenate((hits, hits))
                hits[count, 0], hits[count, 1], hits[count, 2] = rank, index, step
                count += 1
    return hits[:count]
