"""The piecewise map from stream time to UTC.

Air time is stream time plus an offset. The offset is the source's programme date-time, or else the
least lateness of its packets, so a packet that is merely delayed changes no time.
"""

import math
from bisect import bisect_right
from collections import deque
from operator import attrgetter
from typing import NamedTuple

from monitor.clock import Clock
from monitor.ingest.demux.tracks import DemuxedPacket
from monitor.ingest.timeline import TimedPacket
from monitor.media import Gap
from monitor.times import StreamTime, UnixTime

_JITTER_SECONDS = 1.0
"""With a source's `burst_seconds`, the lateness or earliness that counts as on time."""
_WINDOW_SECONDS, _WINDOW_COUNT = 10.0, 3
_MAX_DRIFT = 0.01
"""The rate at which the offset follows a source whose clock is slow."""
_STEADY_SECONDS = 0.25
"""Lateness is constant if it varies by less than this over `_WINDOW_COUNT` windows."""
_RESOLUTION_SECONDS = 0.02
_MAX_PIECE_COUNT = 20_000


class _Piece(NamedTuple):
    start: StreamTime
    offset: float
    is_stated: bool
    """`offset` leads to Unix time. Otherwise to the monotonic clock, which never steps."""


class UtcMapper:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pieces: list[_Piece] = []
        self._offset = self._min_offset = self._window_end = math.inf
        """Monotonic time minus stream time, for a packet with no delay; and its lower bound."""
        self._window_minima: deque[float] = deque(maxlen=_WINDOW_COUNT)
        self._is_new_run = True
        self._reordering_seconds = 0.0
        self._last_on_time = StreamTime(0)
        self._mistimed: Gap | None = None

    def to_utc(self, time: StreamTime) -> UnixTime:
        if not self._pieces:
            return self._clock.now()
        index = bisect_right(self._pieces, time, key=attrgetter("start"))
        return UnixTime(time + self._get_utc_offset(self._pieces[max(index - 1, 0)]))

    def to_stream_time(self, utc: float) -> StreamTime:
        """The inverse of `to_utc`. A UTC time that the map skips gives the time of the skip."""
        time = end = StreamTime(math.inf)
        for piece in reversed(self._pieces):
            time = min(StreamTime(utc - self._get_utc_offset(piece)), end)
            if time >= (end := piece.start):
                break
        return time

    def get_live_time(self, monotonic_time: float) -> StreamTime:
        """Return the stream time that a source with no delay delivers at `monotonic_time`."""
        return StreamTime(monotonic_time - self._offset)

    def start_run(self) -> None:
        """Take a new offset from the next packet, because the source itself has paused."""
        self._is_new_run = True

    def pop_mistimed_span(self) -> Gap | None:
        """Return, once, a span for which `to_utc` has turned out to be wrong."""
        span, self._mistimed = self._mistimed, None
        return span

    def record_arrival(self, timed: TimedPacket) -> None:
        packet, time, _ = timed
        if packet.packet.is_keyframe:
            self._reordering_seconds = time - timed.decode_time
        # Frames arrive in decode order. Each is timed as if it were a keyframe.
        offset = get_live_arrival(packet) - (timed.decode_time + self._reordering_seconds)
        tolerance = _JITTER_SECONDS + packet.layout.timing.burst_seconds
        window_seconds = _WINDOW_SECONDS + 2 * packet.layout.timing.burst_seconds
        is_step, self._is_new_run = self._is_new_run, False
        if is_step:
            self._offset, self._min_offset = offset, offset - tolerance
            self._window_minima.clear()
        elif packet.arrival >= self._window_end:
            is_step = self._close_window(timed, tolerance, window_seconds)
        if not self._window_minima or packet.arrival >= self._window_end:
            self._window_minima.append(offset)
            self._window_end = packet.arrival + window_seconds
        self._window_minima[-1] = min(self._window_minima[-1], offset)
        # The bound keeps a source that is faster than real time from compressing the map.
        self._offset = max(min(self._offset, offset), self._min_offset)
        if abs(offset - self._offset) <= tolerance:
            self._last_on_time = time
        if packet.utc_offset is None:
            self._add_piece(_Piece(time, self._offset, False), 0.0 if is_step else window_seconds)
        elif packet.pts is not None or packet.layout.timing.recording_id:
            self._add_piece(_Piece(time, packet.utc_offset + (packet.pts or 0.0) - time, True), 0.0)

    def _close_window(self, timed: TimedPacket, tolerance: float, window_seconds: float) -> bool:
        """Follow drift, or step to a lateness that has become constant. Return True for a step."""
        minima, burst_seconds = self._window_minima, timed.demuxed.layout.timing.burst_seconds
        error = min(minima) - self._offset
        is_step = abs(error) > tolerance
        if is_step:
            # Lateness that grows is a slow link, and lateness that shrinks is a catch-up.
            is_steady = max(minima) - min(minima) < _STEADY_SECONDS + burst_seconds / 2
            if len(minima) < _WINDOW_COUNT or not is_steady:
                return False
            if timed.demuxed.utc_offset is None:
                self._mistimed = Gap(self._last_on_time, timed.time)
        self._offset += error if is_step else min(error, _MAX_DRIFT * window_seconds)
        self._min_offset = self._offset - tolerance
        return is_step

    def _add_piece(self, piece: _Piece, revision_seconds: float) -> None:
        """If the last piece is younger than `revision_seconds`, correct it in place."""
        last = self._pieces[-1] if self._pieces else None
        if last and last.is_stated == piece.is_stated:
            if abs(piece.offset - last.offset) < _RESOLUTION_SECONDS:
                return
            if piece.start - last.start < revision_seconds:
                piece = piece._replace(start=last.start)
        if last and piece.start <= last.start:
            self._pieces[-1] = piece._replace(start=last.start)
        else:
            self._pieces.append(piece)
            del self._pieces[:-_MAX_PIECE_COUNT]

    def _get_utc_offset(self, piece: _Piece) -> float:
        epoch = 0.0 if piece.is_stated else self._clock.now() - self._clock.monotonic()
        return piece.offset + epoch


def get_live_arrival(packet: DemuxedPacket) -> float:
    """Return the latest monotonic time at which `packet` can have been at the live edge."""
    return packet.arrival - (packet.live_edge_seconds or 0.0)
