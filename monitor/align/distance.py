"""Edit distance between strings of symbols, abandoned once it exceeds a bound."""

import numpy as np

from monitor.kernels import kernel
from monitor.symbols import Bytes, Flags, Integers


def compute_edit_distances(left: Bytes, right: Bytes, max_distance: int) -> Integers:
    """Return each distance of string pairs [pairs, rows, alphabets], capped at `max_distance + 1`.

    A substitution costs 1 for each differing symbol, and an insertion or deletion a whole row.
    """
    return _align_pairs(np.ascontiguousarray(left), np.ascontiguousarray(right), max_distance)


def is_within_tolerance(left: Bytes, right: Bytes, tolerance: float) -> Flags:
    limit = int(tolerance * left.shape[1] * left.shape[2])
    return compute_edit_distances(left, right, limit) <= limit


@kernel
def _align_pairs(left: Bytes, right: Bytes, limit: int) -> Integers:
    distances, (_, rows, alphabets) = np.empty(len(left), np.int64), left.shape
    columns, radius, cap = right.shape[1], limit // alphabets, limit + 1
    previous, current = np.empty(columns + 2, np.int64), np.empty(columns + 2, np.int64)
    for pair in range(len(left)):
        for column in range(columns + 1):
            previous[column] = min(column * alphabets, cap)
        exceeded = abs(rows - columns) > radius
        for row in range(1, rows + 1):
            if exceeded:
                break
            first, last = max(1, row - radius), min(columns, row + radius)
            row_min = current[first - 1] = min(row * alphabets, cap) if first == 1 else cap
            for column in range(first, last + 1):
                cost = previous[column - 1]
                for alphabet in range(alphabets):
                    cost += left[pair, row - 1, alphabet] != right[pair, column - 1, alphabet]
                skip = min(previous[column], current[column - 1]) + alphabets
                current[column] = min(cost, skip, cap)
                row_min = min(row_min, current[column])
            current[last + 1] = cap
            previous, current, exceeded = current, previous, row_min > limit
        distances[pair] = cap if exceeded else previous[columns]
    return distances
