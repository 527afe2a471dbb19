"""The time step and the array types of the engine."""

import numpy as np
from numpy.typing import NDArray

from monitor.symbols.parameters import PICTURE

STEP_SECONDS = 0.04
"""Seconds between the rows of a fingerprint, whatever the frame rate of its master."""

DESCRIPTOR_NORM = 127
"""A descriptor's Euclidean norm at full contrast. Flat pictures and silence have less."""

type Bytes = NDArray[np.uint8]
type Descriptors = NDArray[np.int8]
type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float32]
type Integers = NDArray[np.int64]
type Times = NDArray[np.float64]


def to_steps(seconds: Times) -> Integers:
    return np.rint(seconds / STEP_SECONDS).astype(np.int64)


def to_seconds(steps: Integers) -> Times:
    return steps.astype(np.float64) * STEP_SECONDS


def has_contrast(descriptors: Descriptors) -> Flags:
    energy = np.einsum("...i,...i", descriptors, descriptors, dtype=np.int32, casting="safe")
    return np.asarray(energy > PICTURE.min_energy_fraction * DESCRIPTOR_NORM**2)


def find_nearest(times: Times, query_times: Times) -> Integers:
    """For each query time, the index of the nearest of `times`, which are sorted and not empty."""
    after = np.minimum(np.searchsorted(times, query_times), len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(query_times - times[before] <= times[after] - query_times, before, after)


def find_runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and stop of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
