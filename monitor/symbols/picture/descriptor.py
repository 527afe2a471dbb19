"""Describe a picture by the lowest cosine terms of its centre, through any view."""

import math

import numpy as np

from monitor.kernels import kernel
from monitor.symbols.arrays import DESCRIPTOR_NORM, Bytes, Descriptors, Flags, Floats
from monitor.symbols.parameters import PICTURE

TERM_COUNT, _ORDER_COUNT = 48, 9

_ALL_ORDERS = np.indices((_ORDER_COUNT, _ORDER_COUNT)).reshape(2, -1)
_FREQUENCIES = np.hypot(_ALL_ORDERS[0] * 1.1, _ALL_ORDERS[1])
_SELECTED_TERMS = np.argsort(_FREQUENCIES, kind="stable")[1 : TERM_COUNT + 1]
ROW_ORDERS, COLUMN_ORDERS = _ALL_ORDERS[0, _SELECTED_TERMS], _ALL_ORDERS[1, _SELECTED_TERMS]
# In natural images amplitude falls as 1/frequency. These weights whiten the terms.
TERM_WEIGHTS = _FREQUENCIES[_SELECTED_TERMS].astype(np.float32)


def describe_pictures(lumas: Bytes, views: Floats) -> Descriptors:
    """Descriptors [n, m, TERM_COUNT] of thumbnails [n, height, width] through views [m, 4]."""
    descriptors = np.empty((len(lumas), len(views), TERM_COUNT), np.int8)
    _compute_descriptors(
        lumas, views, PICTURE.centre_fractions, PICTURE.noise_floor_luma, descriptors
    )
    return descriptors


def is_striped(descriptors: Descriptors) -> Flags:
    """Which pictures hardly vary from top to bottom, as colour bars do."""
    energy = descriptors.astype(np.int16) ** 2
    return np.asarray(energy[:, ROW_ORDERS == 0].sum(1) > 0.9 * energy.sum(1))


@kernel
def _integrate_cosines(centre: float, extent: float, basis: Floats) -> tuple[int, int]:
    """Integrate each cosine over each pixel of an interval. Return the interval's pixel range."""
    size = basis.shape[1]
    low, length = (centre - extent / 2) * size, extent * size
    first, last = math.floor(low), math.ceil(low + length)
    basis[:] = 0
    for edge in range(first, last + 1):
        angle = math.pi * min(max((edge - low) / length, 0.0), 1.0)
        twice_cosine, sine, previous = 2 * math.cos(angle), math.sin(angle), 0.0
        # Outside the frame, the border pixel is repeated.
        left, right = min(max(edge - 1, 0), size - 1), min(max(edge, 0), size - 1)
        for order in range(_ORDER_COUNT):
            integral = angle / math.pi
            if order:
                integral = math.sqrt(2.0) * sine / (math.pi * order)
                sine, previous = twice_cosine * sine - previous, sine
            if edge > first:
                basis[order, left] += integral
            if edge < last:
                basis[order, right] -= integral
    return min(max(first, 0), size - 1), max(min(last, size), 1)


@kernel
def _compute_descriptors(
    lumas: Bytes, views: Floats, centre: tuple[float, float], floor: float, descriptors: Descriptors
) -> None:
    count, height, width = lumas.shape
    y_basis = np.empty((_ORDER_COUNT, height), np.float32)
    x_basis = np.empty((_ORDER_COUNT, width), np.float32)
    folded, line = np.empty((_ORDER_COUNT, width), np.float32), np.empty(width, np.float32)
    terms = np.empty(TERM_COUNT, np.float32)
    for view in range(len(views)):
        _integrate_cosines(views[view, 0], views[view, 2] * centre[0], x_basis)
        top, bottom = _integrate_cosines(views[view, 1], views[view, 3] * centre[1], y_basis)
        for picture in range(count):
            folded[:] = 0
            for y in range(top, bottom):
                for x in range(width):
                    line[x] = lumas[picture, y, x]
                for order in range(_ORDER_COUNT):
                    weight = y_basis[order, y]
                    for x in range(width):
                        folded[order, x] += weight * line[x]
            energy = floor**2
            for term in range(TERM_COUNT):
                row, column, total = ROW_ORDERS[term], COLUMN_ORDERS[term], np.float32(0)
                for x in range(width):
                    total += folded[row, x] * x_basis[column, x]
                terms[term] = total * TERM_WEIGHTS[term]
                energy += terms[term] ** 2
            scale = DESCRIPTOR_NORM / math.sqrt(energy)
            for term in range(TERM_COUNT):
                descriptors[picture, view, term] = round(terms[term] * scale)
