"""Random schedules of faults, and the way in which each kind of source delivers through them."""

import copy
import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from monitor.errors import UserError
from monitor.ingest import Recording
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS, SourceTiming, TrackLayout

LATENCY_SECONDS, SEGMENT_SECONDS = 0.05, 2.0
SOCKET_BUFFER_SECONDS = 1.0
SOURCE_KINDS = "icecast", "http", "udp", "hls", "dated hls", "file"
RESTARTS = "sigterm", "sigkill"
FAULT_KINDS = "stall", "slow link", "disconnect", "sigstop", "full disk", *RESTARTS


class Fault(NamedTuple):
    kind: str
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    """Times are seconds from the start of the broadcast."""

    source_kind: str
    backlog_seconds: float
    burst_speed: float
    faults: tuple[Fault, ...]

    @classmethod
    def draw(cls, rng, broadcast_seconds):
        source_kind = rng.choice(SOURCE_KINDS)
        kinds = ("sigstop", "full disk", *RESTARTS) if source_kind == "file" else FAULT_KINDS
        faults, time = [], rng.uniform(3, 15)
        while time < broadcast_seconds - 15:
            faults.append(
                Fault(rng.choice(kinds), time, time + rng.uniform(0.2, rng.choice([3, 12])))
            )
            # The next fault may start during a full disk.
            time = (time if faults[-1].kind == "full disk" else faults[-1].end) + rng.uniform(3, 20)
        has_backlog = source_kind in ("icecast", "http")
        backlog_seconds = rng.choice([0, 4, 8, 16]) if has_backlog else 0
        return cls(source_kind, backlog_seconds, rng.choice([3, 10, 200]), tuple(faults))

    def find_fault(self, time, *kinds):
        return next((f for f in self.faults if f.kind in kinds and f.start <= time < f.end), None)

    @property
    def is_lossless(self):
        """Whether the source can deliver all of the broadcast."""
        kinds = {fault.kind for fault in self.faults}
        if self.source_kind == "file" or "hls" in self.source_kind:
            return self.source_kind == "file" or not kinds & {*RESTARTS}
        outages = [fault for fault in self.faults if fault.kind != "full disk"]
        if self.source_kind == "udp":
            return not outages
        return not kinds & {*RESTARTS} and all(
            fault.kind in ("slow link", "sigstop")
            or fault.end - fault.start < max(self.backlog_seconds - 6, 3 * (fault.kind == "stall"))
            for fault in outages
        )


class Broadcast:
    """An encoded file whose packets are sent again for each schedule."""

    def __init__(self, path):
        recording = Recording.open(path)
        self.packets = list(recording.read_packets())
        self.origin = recording.origin
        self.air_times = list(accumulate((each.dts - self.origin for each in self.packets), max))

    def create_layout(self, timing, is_continuation):
        """Return a layout with new decoders, and its track for each original track."""
        layout = self.packets[0].layout
        tracks = {track: copy.copy(track) for track in layout.tracks}
        for track in layout.sounds:
            tracks[track].decoder = track.create_decoder()
        sounds = tuple(tracks[track] for track in layout.sounds)
        return TrackLayout(tracks.get(layout.picture), sounds, timing, is_continuation), tracks


class SimulatedSource:
    def __init__(self, broadcast, schedule, clock):
        self._broadcast, self._schedule, self._clock = broadcast, schedule, clock
        self._next_index = None

    def read_packets(self):
        """One connection, as `SourceReader.read_packets`."""
        broadcast, kind, clock = self._broadcast, self._schedule.source_kind, self._clock
        if self._schedule.find_fault(clock.monotonic(), "disconnect", "stall"):
            raise UserError("connection refused")
        is_hls, first = "hls" in kind, self._find_first_index()
        timing = SourceTiming(recording_id="recording" if kind == "file" else None)
        if is_hls:
            timing = SourceTiming(slack_seconds=5, burst_seconds=3, timeout_seconds=8)
        is_continuation = kind == "file" or (is_hls and self._next_index is not None)
        layout, tracks = broadcast.create_layout(timing, is_continuation)
        for index in range(first, len(broadcast.packets)):
            packet = broadcast.packets[index]
            if kind != "file" and not self._wait_for_packet(index):
                continue
            self._next_index = index + 1
            packet = replace(
                packet, layout=layout, track=tracks[packet.track], arrival=clock.monotonic()
            )
            if kind == "icecast":  # Frames are counted from the start of the connection.
                packet.pts = packet.dts = packet.pts - broadcast.packets[first].pts
            if is_hls and packet.track is layout.primary_track:
                packet.live_edge_seconds = self._get_playlist_end() - broadcast.air_times[index]
                epoch = clock.now() - clock.monotonic()
                packet.utc_offset = epoch - broadcast.origin if kind == "dated hls" else None
            yield packet

    def _find_first_index(self):
        kind, air_times = self._schedule.source_kind, self._broadcast.air_times
        if "hls" in kind:
            newest = bisect_left(air_times, self._get_playlist_end() - SEGMENT_SECONDS)
            return newest if self._next_index is None else self._next_index
        start = self._clock.monotonic() - LATENCY_SECONDS - self._schedule.backlog_seconds
        return 0 if kind == "file" else bisect_left(air_times, start)

    def _get_playlist_end(self):
        return (self._clock.monotonic() - LATENCY_SECONDS) // SEGMENT_SECONDS * SEGMENT_SECONDS

    def _wait_for_packet(self, index):
        """Step the clock to the packet's arrival. Return False if the packet is lost."""
        schedule, air_times, now = (
            self._schedule,
            self._broadcast.air_times,
            self._clock.monotonic(),
        )
        is_hls, sent_at = "hls" in schedule.source_kind, air_times[index] + LATENCY_SECONDS
        if is_hls:
            segment_index = math.floor(air_times[index] / SEGMENT_SECONDS)
            sent_at = (segment_index + 1) * SEGMENT_SECONDS + LATENCY_SECONDS + 0.001
        if schedule.source_kind == "udp" and (
            fault := schedule.find_fault(sent_at, "sigstop", "stall")
        ):
            is_buffered = fault.kind == "sigstop" and sent_at < fault.start + SOCKET_BUFFER_SECONDS
            if not is_buffered and (
                fault.kind == "sigstop" or sent_at < now + READ_TIMEOUT_SECONDS
            ):
                return False
        speed = 0.7 if schedule.find_fault(now, "slow link") else schedule.burst_speed
        arrival = max(sent_at, now + (air_times[index] - air_times[max(index - 1, 0)]) / speed)
        for fault in schedule.faults:
            # HLS delivers a segment whole, or not at all.
            is_boundary = not is_hls or air_times[index - 1] // SEGMENT_SECONDS != segment_index
            if (
                fault.kind in ("disconnect", "stall")
                and fault.start <= arrival
                and now < fault.end
                and is_boundary
            ):
                timeout = READ_TIMEOUT_SECONDS if fault.kind == "stall" else 0
                if fault.start + timeout < fault.end:
                    self._clock.advance(max(fault.start + timeout - now, 0))
                    raise UserError("no data came in time")
                arrival = max(arrival, fault.end)
        self._clock.advance(arrival - now)
        return True
