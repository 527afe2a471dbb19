"""Measures a region that differs: whose edges bound it, and whose colours fill it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.airings.compare.components import Labels, label_components
from monitor.airings.findings import Box
from monitor.airings.parameters import STILLS
from monitor.kernels import kernel
from monitor.symbols import Bytes, Flags, Integers

_COLOUR_SAMPLE_COUNT = 200
_NEIGHBOUR_OFFSETS = np.array([-1, 1, -2, 2, -3, 3, -5, 5, -9, 9, -16, 16])
_CHROMA_STRIDE = 4
"""Chroma has a quarter of the resolution, so its edges are further from an outline."""


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    box: Box
    area_share: float
    outline_pixels: int
    """The part of its outline that is steady, and so can be attributed."""
    own_outline_share: float
    """How much of that follows an edge of the master, and not one that only the air has."""
    own_colour_share: float
    """How many of its pixels have a colour that the master has beside them."""
    is_one_sided: bool
    """In a thumbnail, it is all lighter or all darker, as an overlay is and other text is not."""


class Planes(NamedTuple):
    luma: Bytes
    chroma: Bytes
    """[channels, rows, columns] at any resolution. A thumbnail has no channels."""


def measure_region(
    expected: Planes, aired: Planes, motion: Bytes, residual: Bytes, top: int, left: int
) -> Region | None:
    """`residual` is a crop of the frame at `top` and `left`, and 0 outside the region."""
    agrees, min_residual, row_count, column_count, bounds = _threshold_residual(
        residual, STILLS.min_outline_residual
    )
    if min(row_count, column_count) < STILLS.min_region_pixels:
        return None
    own, other = (_crop_channels(*each, top, left, *residual.shape) for each in (expected, aired))
    area, outline_count, own_count = _measure_outline(
        own,
        other,
        motion,
        top,
        left,
        label_components(agrees)[0],
        min_residual,
        STILLS.foreign_edge_ratio,
    )
    (height, width), (x0, y0, x1, y1) = motion.shape, bounds
    # Where a master moves, its thumbnail is filled in with the aired picture.
    is_known = motion[top : top + residual.shape[0], left : left + residual.shape[1]] < 255
    is_one_sided, box = False, np.s_[y0:y1, x0:x1]
    if not len(aired.chroma):
        signed = np.subtract(other[0][box], own[0][box], dtype=np.int16) * is_known[box]
        is_one_sided = abs(signed.sum()) > STILLS.max_signed_share * np.abs(signed).sum()
        outline_count *= np.count_nonzero(is_known[box]) >= STILLS.min_steady_share * signed.size
    return Region(
        Box((left + x0) / width, (top + y0) / height, (left + x1) / width, (top + y1) / height),
        area / motion.size,
        int(outline_count),
        own_count / outline_count if outline_count else 0.0,
        _measure_own_colours(own, other, agrees, is_known),
        bool(is_one_sided),
    )


@kernel
def _threshold_residual(
    residual: Bytes, min_residual: float
) -> tuple[Flags, float, int, int, tuple[int, int, int, int]]:
    """Flag the pixels that agree, with a border of one. Also return the threshold, how many
    rows and columns differ, and their left, top, right and bottom."""
    height, width = residual.shape
    threshold = max(min_residual, residual.max() / 5)
    agrees = np.ones((height + 2, width + 2), np.bool_)
    rows, columns = np.zeros(height, np.bool_), np.zeros(width, np.bool_)
    left, top, right, bottom = width, height, 0, 0
    for y in range(height):
        for x in range(width):
            if residual[y, x] > threshold:
                agrees[y + 1, x + 1], rows[y], columns[x] = False, True, True
                left, top, right, bottom = min(left, x), min(top, y), max(right, x + 1), y + 1
    return agrees, threshold, int(rows.sum()), int(columns.sum()), (left, top, right, bottom)


@kernel
def _crop_channels(
    luma: Bytes, chroma: Bytes, top: int, left: int, height: int, width: int
) -> Bytes:
    """Return [channels, rows, columns], with the chroma enlarged to the luma's resolution."""
    crop, columns = np.empty((1 + len(chroma), height, width), np.uint8), np.empty(width, np.uint32)
    for x in range(width):
        columns[x] = (left + x) * chroma.shape[2] // luma.shape[1]
    for y in range(height):
        source, output = luma[top + y, left:], crop[0, y]
        for x in range(width):
            output[x] = source[x]
        for channel in range(len(chroma)):
            row = chroma[channel, (top + y) * chroma.shape[1] // luma.shape[0]]
            for x in range(width):
                crop[channel + 1, y, x] = row[columns[x]]
    return crop


@kernel
def _measure_outline(
    expected: Bytes,
    aired: Bytes,
    motion: Bytes,
    top: int,
    left: int,
    labels: Labels,
    min_residual: float,
    foreign_edge_ratio: float,
) -> tuple[int, int, int]:
    """Count the region's pixels, those of its steady outline, and those on the master's edges.

    `labels` has a border of one pixel, and is 1 outside the region. Holes are inside.
    """
    height, width = expected.shape[1:]
    area = outline_count = own_count = 0
    for y in range(height):
        for x in range(width):
            if labels[y + 1, x + 1] == 1:
                continue
            area, is_outline = area + 1, False
            for row in range(max(y, 1), min(y + 2, height) + 1):
                for column in range(max(x, 1), min(x + 2, width) + 1):
                    is_outline |= labels[row, column] == 1
            if is_outline and motion[top + y, left + x] < min_residual:
                own_edge, aired_edge = _measure_edge(expected, y, x), _measure_edge(aired, y, x)
                if max(own_edge, aired_edge) > min_residual:
                    outline_count += 1
                    own_count += own_edge >= foreign_edge_ratio * aired_edge
    return area, outline_count, own_count


@kernel
def _measure_edge(channels: Bytes, y: int, x: int) -> int:
    """The range of a 3×3 neighbourhood, in the channel where it is largest."""
    (channel_count, height, width), edge = channels.shape, 0
    for channel in range(channel_count):
        stride, low, high = _CHROMA_STRIDE if channel else 1, 255, 0
        top, left = (y & -stride) - stride, (x & -stride) - stride
        for row in (top, top + stride, top + 2 * stride):
            for column in (left, left + stride, left + 2 * stride):
                if 0 <= row < height and 0 <= column < width:
                    value = int(np.int64(channels[channel, row, column]))
                    low, high = min(low, value), max(high, value)
        edge = max(edge, high - low)
    return edge


@kernel
def _measure_own_colours(expected: Bytes, aired: Bytes, agrees: Flags, is_known: Flags) -> float:
    """The share of the differing pixels that some nearby pixel of the master explains."""
    height, width = expected.shape[1:]
    # Larger text has wider strokes.
    offsets = _NEIGHBOUR_OFFSETS[: 12 if min(height, width) >= 3 * _NEIGHBOUR_OFFSETS[-1] else 10]
    stride = (agrees.size - int(agrees.sum())) // _COLOUR_SAMPLE_COUNT + 1
    own_count = count = skipped_count = 0
    for y in range(height):
        for x in range(width):
            if not agrees[y + 1, x + 1]:
                if not skipped_count:
                    own_count += _has_nearby_colour(expected, aired, is_known, y, x, offsets)
                    count, skipped_count = count + 1, stride
                skipped_count -= 1
    return own_count / count


@kernel
def _has_nearby_colour(
    expected: Bytes, aired: Bytes, is_known: Flags, y: int, x: int, offsets: Integers
) -> bool:
    (channel_count, height, width), residual = expected.shape, 0
    for channel in range(channel_count):
        difference = np.int32(aired[channel, y, x]) - np.int32(expected[channel, y, x])
        residual = max(residual, abs(int(difference)))
    for y_offset in offsets:
        row = np.uint32(min(max(y + y_offset, 0), height - 1))
        for x_offset in offsets:
            column = np.uint32(min(max(x + x_offset, 0), width - 1))
            for channel in range(channel_count):
                value = np.int32(expected[channel, row, column])
                if 4 * abs(np.int32(aired[channel, y, x]) - value) >= residual:
                    break
            else:
                if is_known[row, column]:
                    return True
    return False
