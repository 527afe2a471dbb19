"""Statistics of a still's overlapping square tiles."""

import numpy as np

from monitor.airings.compare.components import Labels
from monitor.kernels import kernel
from monitor.symbols import Bytes, Floats

CELL_PIXELS = 3
"""A tile is two cells square, so each overlaps its neighbours by half."""


@kernel
def measure_tiles(
    expected: Bytes, residual: Bytes, motion: Bytes, min_contrast: float
) -> tuple[Floats, Floats]:
    """Return each tile's contrast, and each textured tile's RMS residual over its contrast."""
    contrast, means = _average_tiles(expected, True), _average_tiles(expected, False).ravel()
    energies, motions = (
        _average_tiles(residual, True).ravel(),
        _average_tiles(motion, False).ravel(),
    )
    contrasts, shares, count = contrast.ravel(), np.empty(contrast.size, np.float32), 0
    for index in range(len(contrasts)):
        contrasts[index] = np.sqrt(max(contrasts[index] - means[index] ** 2, np.float32(0)))
        energies[index] = np.sqrt(energies[index]) / max(contrasts[index], np.float32(1))
    for index in range(len(contrasts)):
        shares[np.uint32(count)] = energies[index]
        count += contrasts[index] > max(np.float32(min_contrast), np.float32(6) * motions[index])
    return contrast, shares[:count]


@kernel
def find_differing_tiles(
    residual: Bytes, contrast: Floats, noise: float, contrast_share: float
) -> Bytes:
    """1 where the RMS residual exceeds `noise + contrast_share * contrast`, and else 0."""
    energies, differs = _average_tiles(residual, True), np.empty(contrast.shape, np.uint8)
    for y in range(len(differs)):
        for x in range(differs.shape[1]):
            tolerance = np.float32(noise) + np.float32(contrast_share) * contrast[y, x]
            differs[y, x] = energies[y, x] > tolerance * tolerance
    return differs


@kernel
def crop_component(plane: Bytes, labels: Labels, label: int, bounds: Labels) -> Bytes:
    """The pixels under the tiles within `bounds`, set to 0 where those have another label."""
    top, left, bottom, right = bounds
    crop = np.zeros(((bottom - top + 1) * CELL_PIXELS, (right - left + 1) * CELL_PIXELS), np.uint8)
    for y in range(len(crop)):
        source = plane[top * CELL_PIXELS + y, left * CELL_PIXELS :]
        tiles = labels[min(top + y // CELL_PIXELS, bottom - 1)]
        for cell in range(right - left + 1):
            if tiles[min(left + cell, right - 1)] == label:
                for x in range(cell * CELL_PIXELS, (cell + 1) * CELL_PIXELS):
                    crop[y, x] = source[x]
    return crop


@kernel
def _average_tiles(plane: Bytes, is_squared: bool) -> Floats:
    row_count, column_count = plane.shape[0] // CELL_PIXELS, plane.shape[1] // CELL_PIXELS
    tiles = np.empty((row_count - 1, column_count - 1), np.float32)
    line, cells = np.empty(plane.shape[1], np.float32), np.zeros((2, column_count), np.float32)
    for row in range(row_count):
        first, second, third = plane[3 * row], plane[3 * row + 1], plane[3 * row + 2]
        for x in range(len(line)):
            a, b, c = np.float32(first[x]), np.float32(second[x]), np.float32(third[x])
            line[x] = a * a + b * b + c * c if is_squared else a + b + c
        sums, output = cells[row % 2], tiles[max(row - 1, 0)]
        for cell in range(column_count):
            sums[cell] = line[3 * cell] + line[3 * cell + 1] + line[3 * cell + 2]
        for x in range(len(output)):
            total = cells[0, x] + cells[0, x + 1] + cells[1, x] + cells[1, x + 1]
            output[x] = total * np.float32(0.25 / CELL_PIXELS**2)
    return tiles
