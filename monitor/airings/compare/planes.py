"""Scales and filters 8-bit planes. In floats, a still's planes would not fit the CPU's cache."""

import numpy as np
from numpy.typing import NDArray

from monitor.kernels import kernel
from monitor.symbols import WHOLE_FRAME, Bytes, Floats


def resample_plane[T: np.integer](
    plane: NDArray[T], view: Floats, shape: tuple[int, ...]
) -> NDArray[T]:
    """Bilinear. Return `plane` itself if nothing changes."""
    if view is WHOLE_FRAME and plane.shape == shape:
        return plane
    resampled = np.empty(shape, plane.dtype)
    _resample(plane, view[0], resampled)
    return resampled


@kernel
def _resample(plane: NDArray[np.integer], view: Floats, resampled: NDArray[np.integer]) -> None:
    (height, width), (row_count, column_count) = plane.shape, resampled.shape
    lefts, shares = np.empty(column_count, np.uint32), np.empty(column_count, np.float32)
    for x in range(column_count):
        u = (view[0] + ((x + 0.5) / column_count - 0.5) * view[2]) * width - 0.5
        lefts[x] = min(max(int(u), 0), width - 2)
        shares[x] = min(max(u - lefts[x], 0), 1)
    # Each source row is scaled once, into the line of its parity.
    lines, next_row = np.empty((2, column_count), np.float32), 0
    for y in range(row_count):
        v = (view[1] + ((y + 0.5) / row_count - 0.5) * view[3]) * height - 0.5
        top = min(max(int(v), 0), height - 2)
        for row in range(max(top, next_row), top + 2):
            source, line = plane[row], lines[row % 2]
            for x in range(column_count):
                left = np.float32(source[lefts[x]])
                line[x] = left + (np.float32(source[lefts[x] + np.uint32(1)]) - left) * shares[x]
        next_row, share = top + 2, np.float32(min(max(v - top, 0), 1))
        upper, lower, output = lines[top % 2], lines[1 - top % 2], resampled[y]
        for x in range(column_count):
            output[x] = np.int32(np.rint(upper[x] + (lower[x] - upper[x]) * share))


@kernel
def dilate_plane(plane: Bytes) -> Bytes:
    """The maximum of each 3×3 neighbourhood."""
    height, width = plane.shape
    dilated, line = np.empty_like(plane), np.zeros(width + 2, np.uint8)
    centre, right = line[1:], line[2:]
    for y in range(height):
        above, here, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        for x in range(width):
            centre[x] = max(above[x], here[x], below[x])
        output = dilated[y]
        for x in range(width):
            output[x] = max(line[x], centre[x], right[x])
    return dilated


def measure_edges(plane: Bytes) -> Bytes:
    """The range of each 3×3 neighbourhood."""
    return dilate_plane(plane) - ~dilate_plane(~plane)
