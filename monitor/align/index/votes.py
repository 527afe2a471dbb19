"""Hits that agree on an offset vote for it."""

import numpy as np

from monitor.symbols import Integers


def select_top_votes(bins: Integers, max_count: int) -> tuple[Integers, Integers]:
    """Return a hit's index and the vote count for the `max_count` fullest bins, descending."""
    order = bins.argsort(kind="stable")
    ranked = bins[order]
    edges = np.ones(len(ranked) + 1, np.bool_)
    np.not_equal(ranked[1:], ranked[:-1], out=edges[1:-1])
    bounds = edges.nonzero()[0]
    votes = bounds[1:] - bounds[:-1]
    best = (-votes).argsort(kind="stable")[:max_count]
    return order[bounds[best] + votes[best] // 2], votes[best]
