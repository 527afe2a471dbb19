"""Finds black and silence in archive blocks, which cost a worker nothing more."""

import math
from collections.abc import Iterator

import numpy as np

from monitor.archive import Block
from monitor.breaks.marks import find_spot
from monitor.breaks.models import WEAK_KINDS, Mark, MarkKind
from monitor.breaks.parameters import SEPARATORS
from monitor.span import Span
from monitor.span_set import SpanSet
from monitor.symbols import (
    DESCRIPTOR_NORM,
    STEP_SECONDS,
    Flags,
    Times,
    find_runs,
    unpack_levels_db,
)

_HISTORY_SECONDS = 20.0
_DELAY_SECONDS = 2.5
"""A separator waits for the picture after it, which may be a key-frame interval away."""


class _FlagTrack:
    """The last `_HISTORY_SECONDS` of a flag."""

    def __init__(self) -> None:
        self.times: Times = np.zeros(0)
        self.flags: Flags = np.zeros(0, np.bool_)

    def add_rows(self, times: Times, flags: Flags, now: float) -> None:
        first = self.times.searchsorted(now - _HISTORY_SECONDS)
        self.times = np.concatenate((self.times[first:], times))
        self.flags = np.concatenate((self.flags[first:], flags))

    def find_spans(self) -> SpanSet:
        """For sound. A row is silent only if its whole window is, which is over two steps long."""
        return SpanSet(
            (float(self.times[first]) - STEP_SECONDS, float(self.times[stop - 1]) + STEP_SECONDS)
            for first, stop in find_runs(self.flags)
            if stop - first >= SEPARATORS.min_silent_step_count
        )


class SeparatorDetector:
    """Serves one channel. A uniform picture of any colour counts as black."""

    def __init__(self) -> None:
        self._reset_state()

    def _reset_state(self) -> None:
        self._blank, self._silent, self._digital_silence = _FlagTrack(), _FlagTrack(), _FlagTrack()
        self._end, self._frame_seconds = -math.inf, 0.0
        self._found_until = -math.inf
        self._previous: dict[MarkKind, Mark] = {}
        """For each weak kind, the latest mark that is of that kind or a full separator."""

    def process_block(self, block: Block) -> list[Mark]:
        """`block` is in Unix time. A weak separator is returned only if it delimits a spot.

        A mark may be returned more than once.
        """
        start, end = block.span
        if not -1 < start - self._end < 1:
            self._reset_state()
        self._end, self._frame_seconds = end, block.frame_seconds or self._frame_seconds
        if pictures := block.pictures:
            norms = np.linalg.norm(pictures.values.astype(np.float32), axis=1)
            is_blank = norms < SEPARATORS.max_blank_contrast * DESCRIPTOR_NORM
            self._blank.add_rows(pictures.times, is_blank, end)
        if sound := block.sounds.get(0):
            levels_db = unpack_levels_db(sound.values)
            for gap in block.gaps:
                levels_db[(sound.times > gap.start - 0.1) & (sound.times < gap.end + 0.1)] = 0
            self._silent.add_rows(sound.times, levels_db <= SEPARATORS.max_silent_db, end)
            is_digital = levels_db <= SEPARATORS.max_digital_silence_db
            self._digital_silence.add_rows(sound.times, is_digital, end)
        marks: list[Mark] = []
        for mark in sorted(self._find_separators(has_sound=bool(sound)), key=lambda each: each[1:]):
            is_new = mark.start >= self._found_until and mark.end <= end - _DELAY_SECONDS
            if not is_new or mark.end - mark.start > SEPARATORS.max_seconds:
                continue
            self._found_until, is_weak = mark.end, mark.kind in WEAK_KINDS
            marks += [] if is_weak else [mark]
            for kind in (mark.kind,) if is_weak else WEAK_KINDS:
                if (previous := self._previous.get(kind)) and find_spot(previous, mark):
                    marks += previous, mark
                self._previous[kind] = mark
        return marks

    def _find_separators(self, has_sound: bool) -> Iterator[Mark]:
        silences = self._silent.find_spans()
        times, frame_seconds, blanks = self._blank.times, self._frame_seconds, []
        for first, stop in find_runs(self._blank.flags):
            seen = Span(float(times[first]), float(times[stop - 1]) + frame_seconds)
            blanks.append(seen)
            if first == 0 or stop == len(times):
                continue
            # Pictures are sparse, so the black may last until the next one that was decoded.
            possible = Span(float(times[first - 1]) + frame_seconds, float(times[stop]))
            silent = [
                span
                for span in silences.intersect_span(possible)
                if span.start < seen.end and seen.start < span.end
            ]
            if silent:
                yield Mark("separator", silent[0].start, silent[-1].end)
            else:
                yield Mark("black" if has_sound else "separator", *seen)
        black = SpanSet(blanks)
        for span in self._digital_silence.find_spans():
            is_whole = span.start > self._digital_silence.times[0]
            if is_whole and not black.intersect_span(span):
                yield Mark("silence", *span)
