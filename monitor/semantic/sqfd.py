"""The paper's signatures: weighted tags, compared by the signature quadratic form distance."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from monitor.semantic.signatures import Floats, Metric, Rows

MAX_DISTANCE = float(np.sqrt(2))  # The SQFD's upper bound, and an untagged shot's distance.


def normalise_relevance(relevance: csr_array, threshold: float) -> csr_array:
    """Keep each shot's tags above `threshold`, with weights that sum to 1. Works in place."""
    relevance.data[relevance.data <= threshold] = 0
    relevance.eliminate_zeros()
    relevance.data /= np.repeat(relevance.sum(axis=1), np.diff(relevance.indptr))
    return relevance


def list_tags(signatures: csr_array, names: Sequence[str]) -> list[dict[str, float]]:
    """Each shot's tags and their weights, in descending order of weight."""
    weights = signatures.tolil()
    row_names = ([names[column] for column in row] for row in weights.rows)
    rows = (dict(zip(*row, strict=True)) for row in zip(row_names, weights.data, strict=True))
    return [dict(Counter(row).most_common()) for row in rows]


def build_metric(
    compute_signatures: Callable[[Rows], csr_array], ground: Any, references: Rows
) -> Metric:
    """`ground` is a symmetric matrix S, sparse or dense: SQFD² = q S qᵀ + r S rᵀ − 2 q S rᵀ."""
    reference = compute_signatures(references).astype(np.float32)
    # In slices, because a large vocabulary makes r S nearly dense.
    slices = (reference[first : first + 256] for first in range(0, len(references), 256))
    reference_forms = np.concatenate([(r * (r @ ground)).sum(axis=1) for r in slices])
    reference_forms = np.where(reference_forms > 0, reference_forms, np.inf).astype(np.float32)

    def compute_distances(queries: Rows) -> Floats:
        query = compute_signatures(queries).toarray()
        spread = query @ ground
        forms = (spread * query).sum(axis=1, keepdims=True)
        squares = np.ascontiguousarray((reference @ (-2 * spread).T.astype(np.float32)).T)
        squares += reference_forms
        squares += np.where(forms > 0, forms, np.inf).astype(np.float32)
        return np.asarray(np.sqrt(squares.clip(0, MAX_DISTANCE**2)), np.float32)

    return compute_distances
