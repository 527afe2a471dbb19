"""Selects what is archived in detail: lettering and solid colour, once it has held still.

Versions of an ad differ in these, and a thumbnail shows neither. Whole pictures would take
several times the disk of all the rest.
"""

import math
import time
from collections import deque

import numpy as np

from monitor.archive.graphics_codec import (
    COLUMN_COUNT,
    ROW_COUNT,
    TILE_PIXELS,
    TOP_PIXELS,
    encode_tiles,
)
from monitor.archive.parameters import GRAPHICS
from monitor.kernels import kernel, to_kernel_array
from monitor.media import (
    DETAIL_HEIGHT,
    DETAIL_WIDTH,
    THUMBNAIL_HEIGHT,
    THUMBNAIL_WIDTH,
    Detail,
    Picture,
)
from monitor.symbols import Bytes, Flags, Integers

_MOVING, _STEADY, _NEW = 0, 1, 2


class _TokenBucket:
    """Refilled in stream time. One withdrawal may overdraw it."""

    def __init__(self, rate: float, burst_seconds: float) -> None:
        self._rate, self._burst_seconds, self._empty_time = rate, burst_seconds, -math.inf

    def has_tokens(self, now: float) -> bool:
        return now >= self._empty_time

    def withdraw_tokens(self, now: float, amount: float) -> None:
        self._empty_time = max(self._empty_time, now - self._burst_seconds) + amount / self._rate


class GraphicsSelector:
    """`max_cpu_share` is of one core, for loading and coding pictures."""

    def __init__(self, max_cpu_share: float = math.inf) -> None:
        self._bytes = _TokenBucket(GRAPHICS.bytes_per_second, GRAPHICS.burst_seconds)
        self._cpu_seconds = _TokenBucket(max_cpu_share, GRAPHICS.cpu_burst_seconds)
        self._recent = deque[tuple[float, Bytes]]([(-math.inf, _create_plane())])
        self._examined = _create_plane()
        """Each pixel of the thumbnail as it was when last examined in detail."""

    def process_picture(self, picture: Picture) -> bytes | None:
        """Return the coded tiles of the graphics that are new in `picture`."""
        now, recent, luma = picture.time, self._recent, to_kernel_array(picture.luma)
        if now < recent[-1][0] + GRAPHICS.interval_seconds:
            return None
        recent.append((now, luma))
        while recent[1][0] <= now - GRAPHICS.steady_seconds:
            recent.popleft()
        is_affordable = self._bytes.has_tokens(now) and self._cpu_seconds.has_tokens(now)
        states = _classify_pixels(
            luma,
            recent[-2][1],
            recent[0][1],
            self._examined,
            GRAPHICS.max_steady_difference,
            GRAPHICS.min_new_difference,
        )
        if not is_affordable or not picture.load_detail:
            return None
        if _measure_new_edge(luma, states, GRAPHICS.min_thumbnail_edge) < GRAPHICS.min_edge_length:
            return None
        started, data = time.thread_time(), None
        if detail := picture.load_detail():
            np.copyto(self._examined, luma, where=states != _MOVING)
            is_kept = _select_tiles(detail, states)
            data = encode_tiles(detail, is_kept) if is_kept.any() else None
        self._bytes.withdraw_tokens(now, len(data or b""))
        self._cpu_seconds.withdraw_tokens(now, time.thread_time() - started)
        return data


def warm_up_selector() -> None:
    plane, shape = _create_plane(), (2, DETAIL_HEIGHT // 2, DETAIL_WIDTH // 2)
    _measure_new_edge(plane, _classify_pixels(plane, plane, plane, plane, 0, 0), 0)
    luma = np.zeros((DETAIL_HEIGHT, DETAIL_WIDTH), np.uint8)
    _select_tiles(Detail(luma, np.zeros(shape, np.uint8)), plane)


def _create_plane() -> Bytes:
    return np.zeros((THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.uint8)


def _select_tiles(detail: Detail, states: Bytes) -> Flags:
    """Whole lines of text and whole areas of colour: a fragment would be hard to judge."""
    moving, steady, new, ranges = _measure_tiles(
        to_kernel_array(detail.luma), states, GRAPHICS.min_stroke_contrast
    )
    is_text = steady + new >= np.maximum(moving, GRAPHICS.min_stroke_count)
    is_kept = _find_lines(is_text, is_text & (new > steady), GRAPHICS.min_line_tile_count)
    step = TILE_PIXELS // 2
    chroma = detail.chroma[:, (TOP_PIXELS + step) // 2 :: step, step // 2 :: step][:, :ROW_COUNT]
    saturation = np.abs(chroma - np.int16(128)).max(0)
    is_solid = (ranges <= GRAPHICS.max_solid_range) & (saturation >= GRAPHICS.min_solid_saturation)
    _add_solid_areas(is_solid, is_kept)
    return is_kept


@kernel
def _classify_pixels(
    luma: Bytes,
    previous: Bytes,
    earliest: Bytes,
    examined: Bytes,
    max_steady_difference: int,
    min_new_difference: int,
) -> Bytes:
    """A pixel that has changed is cleared in `examined`, so that a caption that returns is new."""
    states = np.empty_like(luma)
    for y in range(len(luma)):
        for x in range(luma.shape[1]):
            value = np.int16(luma[y, x])
            is_new = abs(value - examined[y, x]) >= min_new_difference
            examined[y, x] = 0 if is_new else examined[y, x]
            motion = max(abs(value - previous[y, x]), abs(value - earliest[y, x]))
            states[y, x] = (_STEADY + is_new) * (motion <= max_steady_difference)
    return states


@kernel
def _measure_new_edge(luma: Bytes, states: Bytes, min_edge: int) -> int:
    """The most new pixels on a horizontal edge within one run of steady pixels."""
    longest = 0
    for y in range(1, len(luma) - 1):
        length = 0
        for x in range(luma.shape[1]):
            value = np.int16(luma[y, x])
            edge = max(abs(value - luma[y - 1, x]), abs(value - luma[y + 1, x]))
            is_new_edge = states[y, x] == _NEW and edge >= min_edge
            length = (length + is_new_edge) * (states[y, x] != _MOVING)
            longest = max(longest, length)
    return longest


@kernel
def _measure_tiles(luma: Bytes, states: Bytes, min_contrast: int) -> Integers:
    """For each tile: its pixels on upright edges in each state, then its range if it is new."""
    measures = np.zeros((4, ROW_COUNT, COLUMN_COUNT), np.int64)
    columns = np.arange(DETAIL_WIDTH) * THUMBNAIL_WIDTH // DETAIL_WIDTH
    for row in range(ROW_COUNT):
        top = TOP_PIXELS + row * TILE_PIXELS
        for column in range(COLUMN_COUNT):
            left, low, high, new_count = column * TILE_PIXELS, 255, 0, 0
            for y in range(top, top + TILE_PIXELS, 2):
                line, line_states = luma[y], states[y * THUMBNAIL_HEIGHT // DETAIL_HEIGHT]
                for x in range(left, left + TILE_PIXELS):
                    value, state = int(np.int64(line[x])), line_states[columns[x]]
                    low, high = min(low, value), max(high, value)
                    new_count += state == _NEW
                    if abs(value - np.int64(line[max(x - 2, 0)])) >= min_contrast:
                        measures[state, row, column] += 1
            measures[3, row, column] = high - low if new_count else 255
    return measures


@kernel
def _find_lines(is_text: Flags, is_new: Flags, min_count: int) -> Flags:
    """Flag each run of `min_count` tiles or more that has a new one. One tile may be a space,
    and those beside the run may have the rest of a letter."""
    is_kept = np.zeros_like(is_text)
    for row in range(ROW_COUNT):
        first = stop = count = new_count = 0
        for column in range(COLUMN_COUNT):
            if is_text[row, column]:
                if not count or column > stop + 1:
                    first, count, new_count = column, 0, 0
                stop, count, new_count = column + 1, count + 1, new_count + is_new[row, column]
                if count >= min_count and new_count:
                    is_kept[row, max(first - 1, 0) : stop + 1] = True
    return is_kept


@kernel
def _add_solid_areas(is_solid: Flags, is_kept: Flags) -> None:
    """Flag each area of 3×3 tiles or more, and the tiles around it, which have its outline."""
    for row in range(1, ROW_COUNT - 1):
        for column in range(1, COLUMN_COUNT - 1):
            if is_solid[row - 1 : row + 2, column - 1 : column + 2].all():
                is_kept[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = True
