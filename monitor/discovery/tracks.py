"""An interval of air as arrays: sound at every step, and pictures at their own times."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor import symbols
from monitor.archive import Block
from monitor.kernels import kernel
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Bytes, Descriptors, Flags, Floats, Integers, Times

PICTURE_MARGIN_SECONDS = 2.5
_NO_SOUND_DB = -120
_JOIN_SECONDS = 0.1

type TrackReader = Callable[[Span], Tracks]


class _Pictures(NamedTuple):
    times: Times
    rows: Floats
    has_contrast: Flags
    is_informative: Flags


_NO_PICTURES = _Pictures(
    np.zeros(0), np.zeros((0, symbols.TERM_COUNT), np.float32), *np.zeros((2, 0), np.bool_)
)


_NO_SOUND = (
    np.array([-1e30]),
    np.array([[0] * (symbols.SOUND_ROW_BYTES - 1) + [-_NO_SOUND_DB]], np.uint8),
    np.zeros((1, symbols.BAND_COUNT), np.int8),
)
"""The row of a step that has none."""


@dataclass(frozen=True, eq=False)
class DecodedBlock:
    """Keeps what is derived from a block, as each is read for many alignments."""

    block: Block

    @cached_property
    def sound(self) -> tuple[Times, Bytes, Descriptors] | None:
        """Of several languages, the first is used."""
        if not (rows := self.block.sounds.get(0)) or not len(rows.times):
            return None
        return rows.times, rows.values, symbols.unpack_descriptors(rows.values)

    @cached_property
    def pictures(self) -> _Pictures:
        if not (rows := self.block.pictures):
            return _NO_PICTURES
        has_contrast = symbols.has_contrast(rows.values)
        is_informative = has_contrast & ~symbols.is_striped(rows.values)
        scaled = symbols.scale_descriptors(rows.values)
        return _Pictures(rows.times, scaled, has_contrast, is_informative)


@dataclass(frozen=True, eq=False)
class Tracks:
    times: Times
    is_known: Flags
    """False where the air is not stored, or was lost."""
    sound_rows: Bytes
    sounds: Descriptors
    picture_times: Times
    """These reach beyond `times`, so that each step has a picture on either side."""
    pictures: Floats
    has_contrast: Flags
    is_informative: Flags
    """For each picture: it is neither flat nor colour bars."""

    @classmethod
    def from_blocks(cls, blocks: Sequence[DecodedBlock], span: Span) -> Tracks:
        """`blocks` are sorted by start. Where they overlap, the first wins."""
        count = max(round(span.seconds / STEP_SECONDS), 1)
        times = span.start + STEP_SECONDS * np.arange(count)

        def select_steps(start: float, end: float) -> slice:
            first, stop = (start - span.start) / STEP_SECONDS, (end - span.start) / STEP_SECONDS
            return slice(max(math.ceil(first), 0), max(math.ceil(stop), 0))

        is_known, sounds, parts = np.zeros(count, np.bool_), [_NO_SOUND], [_NO_PICTURES]
        low, high = span.start - PICTURE_MARGIN_SECONDS, span.end + PICTURE_MARGIN_SECONDS
        gaps: list[Span] = []
        for each in blocks:
            start, end = each.block.span
            if end < low or start > high:
                continue
            is_known[select_steps(start - _JOIN_SECONDS, end + _JOIN_SECONDS / 2)] = True
            gaps += each.block.gaps
            sounds += [each.sound] if each.sound else []
            pictures = each.pictures
            if start < low or end > high:
                rows = slice(*pictures.times.searchsorted((low, high)))
                pictures = _Pictures._make(column[rows] for column in pictures)
            if len(pictures.times):
                parts.append(pictures)
                low = max(low, min(end, pictures.times[-1] + STEP_SECONDS / 4))
        for gap in gaps:
            is_known[select_steps(*gap)] = False
        row_times, packed, descriptors = map(np.concatenate, zip(*sounds, strict=True))
        sources = _find_nearest_rows(row_times, span.start, count)
        return cls(
            times,
            is_known,
            packed.take(sources, 0),
            descriptors.take(sources, 0),
            *map(np.concatenate, zip(*parts, strict=True)),
        )

    @property
    def has_picture(self) -> bool:
        return bool(len(self.picture_times))

    @cached_property
    def levels_db(self) -> Floats:
        return symbols.unpack_levels_db(self.sound_rows)

    @cached_property
    def is_audible(self) -> Flags:
        return self.levels_db > symbols.SILENT_DB

    def get_steps(self, span: Span) -> slice:
        origin, count = float(self.times[0]), len(self.times)
        first, stop = (math.ceil((time - origin) / STEP_SECONDS - 0.5) for time in span)
        return slice(min(max(first, 0), count), min(max(stop, 0), count))

    def get_span(self, steps: slice) -> Span:
        start = float(self.times[0])
        return Span(start + steps.start * STEP_SECONDS, start + steps.stop * STEP_SECONDS)

    def find_blank(self) -> Flags:
        """Return the steps that show colour bars, or are silent with a flat picture or none."""
        if not self.has_picture:
            return ~self.is_audible
        if self.is_informative.all():
            return np.zeros(len(self.times), np.bool_)
        nearest = symbols.find_nearest(self.picture_times, self.times)
        return ~self.is_informative[nearest] & (self.has_contrast[nearest] | ~self.is_audible)


@kernel
def _find_nearest_rows(times: Times, origin: float, step_count: int) -> Integers:
    """Return the nearest row to each step after `origin`, or row 0 if none is near.

    A row that does not follow those before it is from an overlapping block, and is skipped.
    """
    sources, distances = np.zeros(step_count, np.int64), np.full(step_count, _JOIN_SECONDS)
    latest = times[0]
    for row in range(1, len(times)):
        if times[row] < latest + STEP_SECONDS / 4:
            continue
        latest = times[row]
        centre = int((latest - origin) / STEP_SECONDS + 0.5)
        for step in range(max(centre - 2, 0), min(centre + 3, step_count)):
            distance = abs(latest - origin - step * STEP_SECONDS)
            if distance < distances[step]:
                distances[step], sources[step] = distance, row
    return sources
