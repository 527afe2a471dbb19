"""A time interval. It is apart from `media` so that reports need not import numpy."""

from typing import NamedTuple

SHARED_EDGE_SECONDS = 1.1
"""Adjacent airings may overlap by this much, as when one dissolves into the next."""
MAX_SEPARATOR_SECONDS = 2.0
"""Ads that are at most this far apart are back to back."""


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def is_same_air(self, other: Span) -> bool:
        """Whether the spans overlap by more than two adjacent airings can."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        shorter = min(self.seconds, other.seconds)
        return shared > max(min(SHARED_EDGE_SECONDS, shorter / 2), 0.2 * shorter) - 1e-6
