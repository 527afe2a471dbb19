"""Converts source timestamps, which wrap, jump and restart, to continuous stream time."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from monitor.ingest.demux.tracks import WRAP_SECONDS, DemuxedPacket, Track
from monitor.media import Gap
from monitor.times import StreamTime

ZERO = StreamTime(0)
REORDERING_SECONDS = 1.0
"""The largest distance of a frame from the newest one that is not a timestamp jump."""
_MIN_REGULAR_STEP_COUNT = 12
_MAX_DROPOUT_SECONDS, _MAX_MID_GOP_DROPOUT_SECONDS = 600.0, 6 * 3600.0
"""A longer forward step in a recording is a splice. Splices start at a keyframe."""
_SOUND_JUMP_SECONDS = 0.5
_INTERLEAVE_SECONDS = 3.0
"""The largest skew in a multiplex between picture and sound packets with the same timestamp."""
_MAX_TRACK_OFFSET_SECONDS = 30.0
_MAX_EARLY_SOUND_COUNT = 256


class TimedPacket(NamedTuple):
    demuxed: DemuxedPacket
    time: StreamTime
    gap_before: Gap | None = None

    @property
    def decode_time(self) -> StreamTime:
        pts, dts = self.demuxed.pts, self.demuxed.dts
        delay = 0.0 if pts is None or dts is None else pts - dts
        return self.time - delay if 0 <= delay < 2 * REORDERING_SECONDS else self.time


@dataclass(slots=True)
class _SoundClock:
    offset: StreamTime
    next_time: StreamTime
    last_sync_time: StreamTime


class Timeline:
    """The primary track sets the offset from source time. Sound uses it too, to keep lip sync."""

    def __init__(self, start: StreamTime = ZERO, origin: float | None = None) -> None:
        """`origin` is the source timestamp that maps to `start`; by default, the first one."""
        self.end = self._head = start
        """The end of the newest frame. `_head` is earlier only while a source replays."""
        self.replay_end = StreamTime(-math.inf)
        """Packets before this time repeat an earlier connection, and only prime the decoders."""
        self._has_origin = origin is not None
        self._offset, self._last_timestamp = start - (origin or 0.0), origin or 0.0
        self._last: TimedPacket | None = None
        self._pending_outlier: DemuxedPacket | None = None
        self._sound_clocks: dict[Track, _SoundClock] = {}
        self._early_sounds: deque[DemuxedPacket] = deque(maxlen=_MAX_EARLY_SOUND_COUNT)
        """Those of a continuation that precede its first primary packet."""
        self._regular_step_count = 0

    @property
    def anchor(self) -> tuple[float, StreamTime]:
        """The latest source timestamp of the primary track, and its stream time."""
        return self._last_timestamp, self._offset + self._last_timestamp

    def assign_times(self, packet: DemuxedPacket) -> list[TimedPacket]:
        """A primary packet with an outlier timestamp is returned only if the next confirms it."""
        layout, last = packet.layout, self._last
        is_new_layout = last is not None and layout is not last.demuxed.layout
        if packet.track is not layout.primary_track:
            if is_new_layout and layout.is_continuation:
                self._early_sounds.append(packet)
            return self._assign_sound_time(packet) if self._has_origin and not is_new_layout else []
        if packet.pts is None and not (layout.picture and layout.picture.in_display_order):
            if last is None or is_new_layout:
                return []
            # A second field often has no timestamp.
            return [TimedPacket(packet, last.time) if layout.picture else self._advance(packet)]
        time = self._convert_timestamp(packet)
        if not self._has_origin and time is not None:
            self._has_origin, self._offset, time = True, self._offset + (self.end - time), self.end
        if time is None or last is None or not layout.timing.may_jump:
            self._has_origin = True
            return [self._advance(packet, time)]
        outlier, self._pending_outlier = self._pending_outlier, None
        if is_new_layout:
            return self._start_layout(packet, time, last)
        max_step = REORDERING_SECONDS + 2 * packet.duration
        min_step = -packet.duration - 0.02 if packet.packet.is_keyframe else -max_step
        outlier_time = self._convert_timestamp(outlier) if outlier else None
        if outlier and outlier_time is not None and abs(time - outlier_time) <= max_step:
            resumed = self._resume_after_jump(outlier, outlier_time, last)
            return [resumed, self._advance(packet, self._convert_timestamp(packet))]
        if min_step <= time - self._head <= max_step:
            return [self._advance(packet, time, self._find_dropped_frames(last.demuxed, packet))]
        self._pending_outlier = packet
        return []

    def get_assigned_time(self, packet: DemuxedPacket) -> StreamTime | None:
        """Return the time of `packet`, if it is the latest packet of the primary track."""
        return self._last.time if self._last and self._last.demuxed is packet else None

    def _start_layout(
        self, packet: DemuxedPacket, time: StreamTime, last: TimedPacket
    ) -> list[TimedPacket]:
        sounds = [each for each in self._early_sounds if each.layout is packet.layout]
        self._early_sounds.clear()
        # In mid-GOP, only the decode times show that no frame is missing.
        decode_step = TimedPacket(packet, time).decode_time - last.decode_time
        if not (packet.layout.is_continuation and 0 < decode_step < 1.5 * last.demuxed.duration):
            return [self._resume_after_jump(packet, time, last)]
        self._sound_clocks.clear()
        first = self._advance(packet, time)
        return [first, *(timed for each in sounds for timed in self._assign_sound_time(each))]

    def _convert_timestamp(self, packet: DemuxedPacket) -> StreamTime | None:
        """Unwrap the 33-bit timestamp, and apply the current offset."""
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None and packet.layout.timing.may_jump:
            previous = self._last_timestamp
            timestamp = previous + math.remainder(timestamp - previous, WRAP_SECONDS)
        return None if timestamp is None else self._offset + timestamp

    def _advance(
        self, packet: DemuxedPacket, time: StreamTime | None = None, gap: Gap | None = None
    ) -> TimedPacket:
        time = self._head if time is None else time
        self._last_timestamp = time - self._offset
        self._head = max(self._head if self._last else time, time + packet.duration)
        self.end = max(self.end, self._head) if self._last else self._head
        self._last = TimedPacket(packet, time, gap)
        return self._last

    def _find_dropped_frames(self, previous: DemuxedPacket, packet: DemuxedPacket) -> Gap | None:
        if packet.dts is None or previous.dts is None:
            return None
        frame_seconds = max(previous.duration, packet.track.frame_seconds)
        missing_seconds = math.remainder(packet.dts - previous.dts, WRAP_SECONDS) - frame_seconds
        if missing_seconds < 0.8 * frame_seconds:
            self._regular_step_count += 1
            return None
        # At a variable frame rate, a long step does not imply loss.
        is_constant_rate = self._regular_step_count >= _MIN_REGULAR_STEP_COUNT
        self._regular_step_count = 0
        # The PTS is in range, so a longer DTS step than reordering allows is a corrupt DTS.
        is_loss = is_constant_rate and missing_seconds < 2 * REORDERING_SECONDS
        return Gap(self._head, self._head + missing_seconds) if is_loss else None

    def _choose_step(self, packet: DemuxedPacket, step: float, last: TimedPacket) -> float:
        """Return the air that passed in a timestamp jump of `step` seconds."""
        # A reopened stream may continue with a B-frame.
        min_step = -0.001 if packet.layout is last.demuxed.layout else -REORDERING_SECONDS
        max_step = (
            _MAX_DROPOUT_SECONDS if packet.packet.is_keyframe else _MAX_MID_GOP_DROPOUT_SECONDS
        )
        return step if min_step <= step <= max_step else 0.0

    def _resume_after_jump(
        self, packet: DemuxedPacket, time: StreamTime, last: TimedPacket
    ) -> TimedPacket:
        return self._resume_at(
            packet, self._head + self._choose_step(packet, time - self._head, last)
        )

    def _resume_at(self, packet: DemuxedPacket, time: StreamTime) -> TimedPacket:
        self._shift_offset(packet, time)
        if self._last and packet.layout is not self._last.demuxed.layout:
            self._sound_clocks.clear()
            self._head, self._pending_outlier = min(self._head, time), None
        gap = Gap(self.end, time) if time - self.end > 2 * packet.duration else None
        return self._advance(packet, time, gap)

    def _shift_offset(self, packet: DemuxedPacket, time: StreamTime) -> None:
        """Make the timestamp of `packet` convert to `time`."""
        converted = self._convert_timestamp(packet)
        # An unchanged offset must stay bit-exact, as the sound clocks compare it.
        if converted is not None and abs(time - converted) > 1e-6:
            self._offset += time - converted

    def _assign_sound_time(self, packet: DemuxedPacket) -> list[TimedPacket]:
        time, may_jump = self._convert_timestamp(packet), packet.layout.timing.may_jump
        clock, gap = self._sound_clocks.get(packet.track), None
        if clock is None:
            if time is None:
                return []
            is_unrelated = may_jump and abs(time - self._head) > _MAX_TRACK_OFFSET_SECONDS
            first = self._head if self._last and is_unrelated else time
            clock = self._sound_clocks[packet.track] = _SoundClock(self._offset, first, first)
        if time is None:
            time = clock.next_time
        elif may_jump:
            timestamp, step = time - self._offset, time - clock.next_time
            is_near_primary = abs(time - self._head) < _INTERLEAVE_SECONDS
            is_overdue = clock.next_time - clock.last_sync_time > _INTERLEAVE_SECONDS
            offset = self._offset
            if abs(step) < _SOUND_JUMP_SECONDS or (is_near_primary and is_overdue):
                clock.last_sync_time = time
            elif abs(clock.offset + timestamp - clock.next_time) < _SOUND_JUMP_SECONDS:
                time, offset = clock.offset + timestamp, clock.offset
            elif not (is_near_primary and step > 0):
                time, offset = clock.next_time, clock.next_time - timestamp
            if clock.offset == self._offset and 0.1 < time - clock.next_time < _INTERLEAVE_SECONDS:
                gap = Gap(clock.next_time, time)
            clock.offset = offset
        clock.next_time = time + packet.duration
        return [TimedPacket(packet, time, gap)]
