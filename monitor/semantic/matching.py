"""Search any number of clips with a query of any length, and report each copy once."""

from collections.abc import Iterable, Mapping
from itertools import groupby

import numpy as np

from monitor.semantic.signatures import Match, Method, Signature
from monitor.semantic.sliding import QueryPosition, ReferenceBatch

# A batch of clips against a block of the query fits in the processor's cache.
BATCH_FRAMES, BLOCK_FRAMES = 4096, 32
# A weaker match of the same clip is a duplicate when this share of it overlaps a stronger one.
DUPLICATE_OVERLAP_SHARE = 0.25
MIN_HOLD_SECONDS = 3.0


class References:
    """Clips in batches. Immutable, so matchers may share them."""

    def __init__(self, clips: Mapping[str, Signature], method: Method) -> None:
        self.method = method
        ends = np.cumsum([len(signature.times) for signature in clips.values()])
        numbered = zip(ends // BATCH_FRAMES, clips.items(), strict=True)
        self.batches = [
            ReferenceBatch(dict(clip for _, clip in batch), method)
            for _, batch in groupby(numbered, key=lambda pair: pair[0])
        ]


class Matcher:
    """Consumes a query in blocks. A match is held for half its length, in case of a better one."""

    def __init__(self, references: References) -> None:
        self._batches = references.batches
        self._running = [np.zeros((2, len(batch)), np.float32) for batch in self._batches]
        self._query = QueryPosition(np.inf, 0, np.zeros(0), np.zeros(0))
        self._held: dict[str, list[Match]] = {}
        self._reported: dict[str, Match] = {}

    def process_block(self, signature: Signature) -> list[Match]:
        released = []
        ends = np.append(signature.times[1:], signature.end)
        for first in range(0, len(ends), BLOCK_FRAMES):
            block = slice(first, first + BLOCK_FRAMES)
            start, offset, previous_times, _ = self._query
            start, offset = min(start, signature.times[first]), offset + len(previous_times)
            self._query = QueryPosition(start, offset, signature.times[block], ends[block])
            found: list[list[Match]] = [[] for _ in ends[block]]
            for batch, running in zip(self._batches, self._running, strict=True):
                for step, match in batch.process_rows(signature.rows[block], running, self._query):
                    found[step].append(match)
            for matches, now in zip(found, ends[block], strict=True):
                released += self._release_matches(matches, now)
        return released

    def flush_results(self) -> list[Match]:
        """End the query. The matcher cannot be used afterwards."""
        found: list[Match] = []
        for batch, running in zip(self._batches, self._running, strict=True):
            found += (match for _, match in batch.flush_results(running, self._query))
        return self._release_matches(found, np.inf)

    def _release_matches(self, found: list[Match], now: float) -> list[Match]:
        for match in found:
            held = self._held.setdefault(match.clip, [])
            others = [*held, self._reported.get(match.clip)]
            if not any(_is_duplicate(match, other) for other in others):
                held[:] = [*(other for other in held if not _is_duplicate(other, match)), match]
        released = []
        for clip, held in list(self._held.items()):
            while held and now >= held[0].end + _get_hold_seconds(held[0]):
                self._reported[clip] = held.pop(0)
                released.append(self._reported[clip])
            if not held:
                del self._held[clip]
        return released


def find_matches(query: Iterable[Signature], references: References) -> list[Match]:
    """Every copy in one query, in order of time."""
    matcher = Matcher(references)
    matches = [match for block in query for match in matcher.process_block(block)]
    matches += matcher.flush_results()
    return sorted(matches, key=lambda match: (match.start, match.distance))


def _get_hold_seconds(match: Match) -> float:
    return max(MIN_HOLD_SECONDS, (match.end - match.start) / 2)


def _is_duplicate(match: Match, other: Match | None) -> bool:
    if other is None or other.evidence < match.evidence:
        return False
    overlap = min(match.end, other.end) - max(match.start, other.start)
    return overlap > DUPLICATE_OVERLAP_SHARE * (match.end - match.start)
