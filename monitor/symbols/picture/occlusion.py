"""Scores descriptors while ignoring a rectangle of the picture, which an overlay may cover.

A descriptor is linear in the pixels, so a rectangle affects only a subspace of it. The other
dimensions are compared as they are, and no pixels are needed.
"""

from functools import cache
from itertools import product

import numpy as np

from monitor.symbols.arrays import DESCRIPTOR_NORM, Descriptors, Floats, Integers
from monitor.symbols.picture.descriptor import COLUMN_ORDERS, ROW_ORDERS, TERM_WEIGHTS

_BLOCK_SHARE, _BAND_SHARE = 0.4, 0.25
_MIN_CONCENTRATION = 0.03
_MIN_VISIBLE_ENERGY_SHARE = 0.04
_MAX_UNDOMINATED_SHARE = 0.3


def compute_occluded_similarity(aired: Descriptors, master: Descriptors) -> Floats:
    """The correlation outside each rectangle, as [rectangles, rows]."""
    rows, master_rows = aired.astype(np.float32), master.astype(np.float32)
    left, right = rows @ _build_projections(), master_rows @ _build_projections()
    left_energy, right_energy = np.vecdot(left, left) + 1, np.vecdot(right, right) + 1
    usable = right_energy > _MIN_VISIBLE_ENERGY_SHARE * np.vecdot(master_rows, master_rows)
    return np.asarray(usable * np.vecdot(left, right) / np.sqrt(left_energy * right_energy))


def remove_rectangle(descriptors: Descriptors, rectangle: int) -> Descriptors:
    visible = descriptors @ _build_projections()[rectangle]
    norms = np.linalg.norm(visible, axis=1, keepdims=True) + 1
    return np.asarray(np.rint(visible * DESCRIPTOR_NORM / norms), np.int8)


def find_dominant_rectangle(descriptor: Descriptors) -> int | None:
    """A rectangle that holds most of the picture's contrast, as a bold logo does."""
    row = descriptor.astype(np.float32)
    energies = np.square(row @ _build_projections()).sum(1)
    return int(energies.argmin()) if energies.min() < _MAX_UNDOMINATED_SHARE * (row @ row) else None


@cache
def _build_projections() -> Floats:
    """For a band along each side and for blocks anywhere, in shares of the described centre."""
    blocks = [(start, start + _BLOCK_SHARE) for start in np.linspace(0, 1 - _BLOCK_SHARE, 5)]
    bands, whole = [(0, _BAND_SHARE), (1 - _BAND_SHARE, 1)], [(0, 1)]
    rectangles = (*product(blocks, blocks), *product(bands, whole), *product(whole, bands))
    projections = []
    for rows, columns in rectangles:
        gram = _integrate_cosines(ROW_ORDERS, *rows) * _integrate_cosines(COLUMN_ORDERS, *columns)
        concentrations, vectors = np.linalg.eigh(gram)
        affected = TERM_WEIGHTS[:, None] * vectors[:, concentrations > _MIN_CONCENTRATION]
        projections.append(np.eye(len(gram)) - affected @ np.linalg.pinv(affected))
    return np.array(projections, np.float32)


def _integrate_cosines(orders: Integers, start: float, end: float) -> Floats:
    """The product of each pair of orthonormal cosines, integrated from `start` to `end`."""
    cosines = np.cos(np.pi * np.outer(orders, np.linspace(start, end, 100)))
    cosines[orders > 0] *= np.sqrt(2)
    return np.asarray(cosines @ cosines.T * (end - start) / 100)
