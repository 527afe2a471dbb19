"""The paper's tags: those of a shot's nearest photos in a folksonomy."""

from collections.abc import Sequence, Set
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from monitor.semantic import sqfd
from monitor.semantic.signatures import Metric


class FolksonomyTagger:
    """A shot is a row of its nearest neighbours' indices in `tags_of_photos`, or of -1.

    `compute_tags` omits a tag that under `min_vote_count` neighbours carry. The metric keeps it,
    because an unsupported tag still helps to find copies.
    """

    def __init__(
        self, tags_of_photos: Sequence[Set[str]], threshold: float, min_vote_count: int = 1
    ) -> None:
        self._threshold, self._min_vote_count = threshold, min_vote_count
        self._names = sorted(set().union(*tags_of_photos))
        column = {name: number for number, name in enumerate(self._names)}
        columns = [column[tag] for tags in tags_of_photos for tag in tags]
        row_ends = np.cumsum([0, *map(len, tags_of_photos)])
        shape = (len(tags_of_photos), len(column))
        self._incidence = csr_array((np.ones(len(columns)), columns, row_ends), shape)
        self._photo_counts = self._incidence.sum(axis=0)

    def compute_tags(self, neighbours: NDArray[np.int32]) -> list[dict[str, float]]:
        signatures = self._compute_signatures(neighbours, self._min_vote_count)
        return sqfd.list_tags(signatures, self._names)

    def compute_category(self, neighbours: NDArray[np.int32]) -> None:
        """A folksonomy has no categories."""

    def build_metric(self, references: NDArray[np.int32]) -> Metric:
        return sqfd.build_metric(self._compute_signatures, self._symmetric_ground, references)

    @cached_property
    def _symmetric_ground(self) -> csr_array:
        """Tag co-occurrence. Only its symmetric part affects a quadratic form."""
        ground = diags_array(1 / self._photo_counts) @ (self._incidence.T @ self._incidence)
        return csr_array((ground + ground.T) / 2)

    def _compute_signatures(
        self, neighbours: NDArray[np.int32], min_vote_count: int = 1
    ) -> csr_array:
        photos, count = self._incidence.shape[0], neighbours.shape[1]
        shots, ranks = np.nonzero(neighbours >= 0)
        chosen = (np.ones(len(shots)), (shots, neighbours[shots, ranks]))
        relevance = csr_array(chosen, (len(neighbours), photos)) @ self._incidence
        votes, priors = relevance.data, self._photo_counts[relevance.indices] / photos
        relevance.data = (votes / count - priors) * (votes >= min_vote_count)
        return sqfd.normalise_relevance(relevance, self._threshold)
