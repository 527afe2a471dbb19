"""The timeline of a live source: finds where each connection lies relative to the last."""

import zlib
from collections import deque

from monitor.ingest.clock import UtcMapper, get_live_arrival
from monitor.ingest.demux.tracks import DemuxedPacket, TrackLayout
from monitor.ingest.timeline import REORDERING_SECONDS, TimedPacket, Timeline
from monitor.times import StreamTime

_STALL_SECONDS = 1.0
_HISTORY_SECONDS = 600.0
"""The longest backlog that is recognised by its payload."""
_DIGEST_BYTES = 4096
_PREROLL_SECONDS = 10.0
"""This much of a replay is decoded again, so that the new decoders have their reference frames."""
_MIN_GAP_SECONDS = 0.25
"""A join that is only estimated is a gap, so that its error counts as unseen and not as a cut."""


class LiveTimeline(Timeline):
    """Stream time advances through an outage, so the offset to UTC is the same after it."""

    def __init__(self, start: StreamTime, utc_mapper: UtcMapper) -> None:
        super().__init__(start)
        self._utc_mapper = utc_mapper
        self._keyframe_digests: deque[int] = deque()
        self._keyframe_times: deque[StreamTime] = deque()
        self._aligned_layout: TrackLayout | None = None
        self._skipped_layout: TrackLayout | None = None

    def assign_times(self, packet: DemuxedPacket) -> list[TimedPacket]:
        layout, last = packet.layout, self._last
        is_primary = packet.track is layout.primary_track
        if is_primary and not packet.is_in_unfinished_backlog:
            self._skipped_layout = None
        elif is_primary and last is None and self._skip_unfinished_backlog(packet):
            return []
        is_reconnect = last and layout is not last.demuxed.layout and not layout.is_continuation
        if last and is_reconnect and is_primary and packet.pts is not None:
            timed_packets = self._join_connection(packet, last)
        else:
            timed_packets = super().assign_times(packet)
        for timed in timed_packets:
            if timed.demuxed.track is layout.primary_track and timed.time >= self.replay_end:
                self._utc_mapper.record_arrival(timed)
                if timed.demuxed.packet.is_keyframe:
                    self._remember_keyframe(timed)
        return timed_packets

    def _choose_step(self, packet: DemuxedPacket, step: float, last: TimedPacket) -> float:
        layout, timing = packet.layout, packet.layout.timing
        if timing.recording_id:
            return super()._choose_step(packet, step, last)
        is_new_layout = layout is not last.demuxed.layout
        if is_new_layout and packet.live_edge_seconds is not None:
            # The playlist states that nothing was skipped.
            return step if abs(step) < _MIN_GAP_SECONDS else 0.0
        # A reopened stream may continue with a B-frame.
        min_step = -REORDERING_SECONDS if is_new_layout else -0.001
        max_lost_seconds = max(self._get_live_time(packet) - self._head, 0.0)
        if min_step <= step <= max_lost_seconds + timing.slack_seconds:
            return step
        elapsed = packet.arrival - last.demuxed.arrival
        has_stalled = elapsed > _STALL_SECONDS + timing.burst_seconds
        return min(elapsed, max_lost_seconds) if has_stalled else 0.0

    def _join_connection(self, packet: DemuxedPacket, last: TimedPacket) -> list[TimedPacket]:
        """Start a new connection at `packet`, or drop `packet` as air that was already decoded."""
        timing, live_time = packet.layout.timing, self._get_live_time(packet)
        time = self._find_exact_time(packet, last, live_time)
        if time is None:
            if self._skip_unfinished_backlog(packet):
                return []
            edge_time = live_time + (packet.live_edge_seconds or 0.0)
            is_ahead_of_clock = self.end > edge_time + timing.slack_seconds
            earliest = self.end + _MIN_GAP_SECONDS
            if live_time < earliest and timing.may_replay and not is_ahead_of_clock:
                return []
            return [self._resume_at(packet, max(live_time, earliest))]
        self._aligned_layout = packet.layout
        self._shift_offset(packet, time)
        if time < self.end - (
            _PREROLL_SECONDS if packet.packet.is_keyframe else REORDERING_SECONDS
        ):
            return []
        is_lossless = time < self.end + _MIN_GAP_SECONDS
        has_live_edge = packet.live_edge_seconds and not packet.is_in_unfinished_backlog
        if is_lossless and has_live_edge and live_time > time + timing.slack_seconds:
            self._utc_mapper.start_run()
        self.replay_end = self.end - packet.duration / 2
        return [self._resume_at(packet, time)]

    def _skip_unfinished_backlog(self, packet: DemuxedPacket) -> bool:
        """Its arrival would give wrong times, and the next connection sends most of it again.

        Only one connection in a row is skipped, as a source may end every one after a burst.
        """
        if not (packet.is_in_unfinished_backlog and packet.layout.timing.may_replay):
            return False
        self._skipped_layout = self._skipped_layout or packet.layout
        return packet.layout is self._skipped_layout

    def _find_exact_time(
        self, packet: DemuxedPacket, last: TimedPacket, live_time: StreamTime
    ) -> StreamTime | None:
        """Locate `packet` by its payload, its timestamp or its programme date-time."""
        timing, time = packet.layout.timing, self._convert_timestamp(packet)
        if packet.layout is self._aligned_layout:
            return time
        latest = max(live_time, self.end) + timing.slack_seconds
        if timing.may_replay and (match := self._find_keyframe(packet, live_time)) is not None:
            # A backlog reaches the end at once. The same payload in real time is a repeat on air.
            edge_time = match + (packet.live_edge_seconds or 0.0)
            is_backlog = edge_time >= self.end - timing.slack_seconds
            if (is_backlog or packet.is_in_unfinished_backlog) and match <= latest:
                return match
        if time is not None and self.end - REORDERING_SECONDS <= time <= latest:
            return time
        if packet.utc_offset is not None and last.demuxed.utc_offset is not None:
            time = self._utc_mapper.to_stream_time(packet.utc_offset + (packet.pts or 0.0))
            if abs(time - live_time) <= timing.slack_seconds:
                return time
        return None

    def _find_keyframe(self, packet: DemuxedPacket, live_time: StreamTime) -> StreamTime | None:
        """Return the time nearest to `live_time` of an earlier keyframe with the same payload."""
        if not packet.packet.is_keyframe:
            return None
        digest = _compute_digest(packet)
        if digest not in self._keyframe_digests:
            return None
        history = zip(self._keyframe_digests, self._keyframe_times, strict=True)
        times = [time for each, time in history if each == digest]
        nearest = min(times, key=lambda time: abs(time - live_time))
        # Silence and black repeat their payload, so they locate nothing.
        slack_seconds = packet.layout.timing.slack_seconds
        return nearest if sum(abs(time - nearest) <= slack_seconds for time in times) == 1 else None

    def _remember_keyframe(self, timed: TimedPacket) -> None:
        self._keyframe_digests.append(_compute_digest(timed.demuxed))
        self._keyframe_times.append(timed.time)
        while self._keyframe_times[0] < timed.time - _HISTORY_SECONDS:
            self._keyframe_digests.popleft()
            self._keyframe_times.popleft()

    def _get_live_time(self, packet: DemuxedPacket) -> StreamTime:
        return self._utc_mapper.get_live_time(get_live_arrival(packet))


def _compute_digest(packet: DemuxedPacket) -> int:
    """Hash the end of the payload: its start may be parameter sets, the same in each keyframe."""
    return packet.size << 32 | zlib.crc32(memoryview(packet.packet)[-_DIGEST_BYTES:])
