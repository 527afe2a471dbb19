"""Sets of time intervals, as sorted lists of disjoint spans."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from monitor.archive.parameters import RECORDING
from monitor.span import Span
from monitor.symbols import Times

ALL_TIME = Span(-np.inf, np.inf)


def merge_spans(
    spans: ArrayLike | list[Span], join_seconds: float = RECORDING.join_seconds
) -> list[Span]:
    edges = np.asarray(spans, np.float64).reshape(-1, 2)
    starts, ends = edges.take(edges[:, 0].argsort(kind="stable"), 0).T
    return merge_sorted_edges(starts, ends, join_seconds)


def merge_sorted_edges(
    starts: Times, ends: Times, join_seconds: float = RECORDING.join_seconds
) -> list[Span]:
    """`starts` must be sorted."""
    if not len(starts):
        return []
    ends = np.maximum.accumulate(ends)
    breaks = (starts[1:] > ends[:-1] + join_seconds).nonzero()[0].tolist()
    firsts, lasts = starts[[0, *(index + 1 for index in breaks)]], ends[[*breaks, -1]]
    return list(map(Span, firsts.tolist(), lasts.tolist(), strict=True))


def subtract_spans(spans: Iterable[Span], holes: list[Span]) -> list[Span]:
    """`holes` must be sorted and disjoint. Remainders within rounding error are dropped."""
    remainders = []
    for start, end in spans:
        first = bisect_right(holes, start, key=lambda hole: hole.end)
        for hole in holes[first : bisect_left(holes, end, key=lambda hole: hole.start)]:
            remainders.append(Span(start, hole.start))
            start = hole.end
        remainders.append(Span(start, end))
    return [span for span in remainders if span.seconds > 0.01]


def clip_spans(spans: Iterable[Span], bounds: Span) -> list[Span]:
    clipped = (Span(max(start, bounds.start), min(end, bounds.end)) for start, end in spans)
    return [span for span in clipped if span.seconds > 0]
