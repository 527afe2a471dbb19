"""Types that the encoders and the matcher share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

SIDE_PIXELS = 192
"""Frames and photos are resized to a square of this side."""

BLANK_STD_LEVELS = 4.0

type Rgb = NDArray[np.uint8]
type Floats = NDArray[np.float32]
type Rows = NDArray[Any]  # One row per key frame, in the form that the method compares.
type Metric = Callable[[Rows], Floats]  # Query rows to a query × reference distance matrix.
type WeightReader = Callable[[str], Floats]  # A tensor's name to its values.


def is_blank(rgb: Rgb) -> bool:
    return bool(rgb.reshape(-1, 3).std(axis=0).max() < BLANK_STD_LEVELS)


class ProgressTracker(Protocol):
    def __call__[T](self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


class Tagger(Protocol):
    def compute_tags(self, rows: Rows, /) -> list[dict[str, float]]:
        """Each shot's tags and their weights, in descending order of weight."""

    def compute_category(self, rows: Rows, /) -> str | None:
        """The advertising category of all the shots together."""

    def build_metric(self, references: Rows, /) -> Metric: ...


class Encoder(Protocol):
    identity: str  # The cache key: it changes whenever the vectors do.
    limit: float  # The distance below which two videos of uncorrelated frames match.
    still_limit: float  # The same for a still. `benchmarks.semantic_limit` calibrates both.
    whitening: float  # The exponent of variance normalisation, from 0 (none) to 0.5 (full).

    def encode(self, rgb: Rgb) -> Floats:
        """Return a unit vector, or zeros for a blank picture. Thread-safe."""


@dataclass(frozen=True, slots=True)
class Signature:
    """The key frames of a video, or of one block of it."""

    times: NDArray[np.float64]
    end: float
    rows: Rows


@dataclass(frozen=True, slots=True)
class Method:
    build_metric: Callable[[Rows], Metric]
    limit: float
    stride: int = 1  # Clip key frames per query key frame.
    skips_blank: bool = False  # Whether a clip's all-zero rows are excluded from the mean.
    min_frames: int = 1
    agreement: float = 0.0  # The share of frames that must each be under `limit`.
    # A copy that the query's start or end truncates needs this share of the clip, or frame count.
    overlap_share: float = 1.0
    overlap_frames: float = np.inf
    compute_limit: Callable[[Rows], float] | None = None  # Lowers `limit` for the matched rows.

    def mark_usable(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(rows.any(axis=1) | (not self.skips_blank))


@dataclass(frozen=True, slots=True)
class Match:
    """`start` and `end` are times in the query, and `clip_start` is a time in the clip."""

    clip: str
    start: float
    end: float
    clip_start: float
    distance: float
    evidence: float  # The sum of limit − distance, so a longer match can outrank a closer one.
