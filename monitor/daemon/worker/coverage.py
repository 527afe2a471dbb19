"""Tracks the UTC intervals in which one track of a channel was searched."""

from collections.abc import Callable

from monitor.daemon.protocol.messages import CoverageInterval, CoverageTrack
from monitor.times import StreamTime

_MAX_CORRECTION_SECONDS = 1.0
"""A smaller forward step of the UTC map is a correction. A larger one skips unwatched time."""


class CoverageTracker:
    def __init__(
        self, track: CoverageTrack, to_utc: Callable[[StreamTime], float], start: StreamTime
    ) -> None:
        self._track, self._to_utc = track, to_utc
        self._start = self._recorded_until = start
        self._previous_end_utc: float | None = None
        self._intervals: list[CoverageInterval] = []

    def skip_until(self, time: StreamTime) -> None:
        """Make no statement about the air before `time`."""
        self._start = self._recorded_until = max(time, self._recorded_until)

    def mark_until(self, now: StreamTime, fault_start: StreamTime | None) -> None:
        if fault_start is None:
            self._mark_watched(now)
        else:
            self.mark_unwatched(fault_start, now)

    def _mark_watched(self, until: StreamTime) -> None:
        if until <= self._recorded_until:
            return
        # Measured back from `end`, so that time skipped by a clock step is not marked as watched.
        end = self._to_utc(until)
        start = end - (until - self._recorded_until)
        if self._previous_end_utc and abs(start - self._previous_end_utc) < _MAX_CORRECTION_SECONDS:
            start = min(start, self._previous_end_utc)
        self._intervals.append(CoverageInterval(start, end, track=self._track))
        self._recorded_until, self._previous_end_utc = until, end

    def mark_unwatched(self, start: StreamTime, end: StreamTime) -> None:
        """`start` may precede watched time, because a fault is detected only after a delay."""
        start = max(start, self._start)
        self._mark_watched(start)
        is_retraction = self._previous_end_utc or end < self._recorded_until
        if start < min(end, self._recorded_until) and is_retraction:
            start_utc = self._to_utc(start)
            interval = CoverageInterval(start_utc, start_utc + (end - start), False, self._track)
            self._intervals.append(interval)
        if end >= self._recorded_until:
            self._recorded_until, self._previous_end_utc = end, None

    def pop_intervals(self) -> list[CoverageInterval]:
        intervals, self._intervals = self._intervals, []
        return intervals
