"""The choices that make one aligner differ from another: descriptor, alphabets and bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from monitor.symbols.arrays import Integers


@dataclass(frozen=True)
class SeedParameters:
    """How symbols are joined into fragments, and how their hits are filtered."""

    fragments: tuple[tuple[tuple[int, int], ...], ...]
    """Each kind of fragment, as (steps back in time, alphabet) for each of its symbols."""
    tolerance: float
    """The fraction of the symbols in `window_rows` that may differ."""
    window_rows: int = 10
    """How many rows around a hit are aligned."""
    probed_symbol_count: int = 0
    """For how many symbols of a fragment the second nearest is tried as well."""
    sample_count: int = 150
    """The paper's n: how many positions of a clip are looked up in a channel's buffer."""
    max_hits: int = 100
    """The paper's h: a fragment with more positions than this is skipped."""

    @cached_property
    def layout(self) -> Integers:
        return np.array(self.fragments, np.int64)

    @cached_property
    def spans_time(self) -> bool:
        return bool(self.layout[:, :, 0].any())


@dataclass(frozen=True)
class Method:
    descriptor: Literal["cosines", "gist"]
    rotation_count: int
    """How many times the principal components are rotated and split among alphabets."""
    alphabets_per_rotation: int
    alphabet_size: int
    seeding: SeedParameters
    bounds: tuple[int, int] | None = None
    """The paper's d and c, to filter a look-back's offsets by the whole clip's edit distance."""


def _build_paper_method(fragment_size: int) -> Method:
    consecutive = (tuple((lag, 0) for lag in range(fragment_size)),)
    seeding = SeedParameters(consecutive, sample_count=200, window_rows=25, tolerance=0.5)
    return Method("gist", 1, 1, 256, seeding, bounds=(100, 350))


# A fragment spans alphabets instead of time, so that a single key frame can be looked up.
_SINGLE_FRAME_SEEDING = SeedParameters(
    tuple(tuple((0, 3 * rotation + part) for part in range(3)) for rotation in range(4)),
    probed_symbol_count=3,
    sample_count=60,
    max_hits=400,
    window_rows=1,
    tolerance=0.84,
)

METHODS = {
    "default": Method("cosines", 4, 3, 128, _SINGLE_FRAME_SEEDING),
    "paper-4": _build_paper_method(4),
    "paper-16": _build_paper_method(16),
}

SOUND_ALPHABET_COUNT, SOUND_ALPHABET_SIZE = 4, 64
"""Each sound alphabet covers a quarter of the spectrum, so a voice masks only some of them."""

JINGLE_SEEDING = SeedParameters(
    tuple(((0, part), (3, part), (6, part)) for part in range(SOUND_ALPHABET_COUNT)),
    probed_symbol_count=3,
    max_hits=400,
    tolerance=0.85,
)
# Speech over an ad is rare, so its sound can use longer fragments, which have fewer hits.
SOUNDTRACK_SEEDING = SeedParameters(
    tuple(((0, part), (0, part + 2), (5, part), (5, part + 2)) for part in range(2)),
    probed_symbol_count=2,
    tolerance=0.65,
)
