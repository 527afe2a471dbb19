"""Plays a recording as a live source: in real time, and only once."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from monitor.clock import Clock
from monitor.ingest.demux.tracks import DemuxedPacket
from monitor.ingest.timeline import Timeline
from monitor.times import StreamTime

_PREROLL_SECONDS = 10.0
"""A resumed playback starts this much early, to find a keyframe."""


class PlaybackOrigin(NamedTuple):
    recording_id: str
    started_at: float


class Playback:
    """A recording keeps the UTC times of its first playback, so a restart cannot double them."""

    def __init__(
        self, clock: Clock, origin: PlaybackOrigin | None = None, resume_at: float = -math.inf
    ) -> None:
        """`origin` and the Unix time `resume_at` apply only if the recording is still the same."""
        self.origin = origin
        self._clock, self._resume_at = clock, resume_at - _PREROLL_SECONDS
        self._timelines: dict[int | None, Timeline] = {}
        self._epoch = clock.now() - clock.monotonic()
        self._utc = -math.inf
        self._first_payload: bytes | None = None

    def pace_packets(
        self, packets: Iterable[DemuxedPacket], sleep: Callable[[float], object]
    ) -> Iterator[DemuxedPacket]:
        """Packets of a live source pass unchanged."""
        for index, packet in enumerate(packets):
            if recording_id := packet.layout.timing.recording_id:
                if self.origin is None or self.origin.recording_id != recording_id:
                    self._start_recording(recording_id)
                if index == 0:
                    self._skip_if_reread(bytes(packet.packet))
                if packet.track is packet.layout.primary_track:
                    self._wait_until_due(packet, sleep)
                if self._utc < self._resume_at:
                    continue
            yield packet

    def _start_recording(self, recording_id: str) -> None:
        self.origin, self._resume_at = PlaybackOrigin(recording_id, self._clock.now()), -math.inf
        self._epoch = self._clock.now() - self._clock.monotonic()
        self._first_payload = None
        self._timelines.clear()

    def _skip_if_reread(self, payload: bytes) -> None:
        """After a read error, a recording either resumes or is read again from its start."""
        if payload == self._first_payload:
            self._resume_at, self._utc = max(self._resume_at, self._utc + 0.001), -math.inf
            self._timelines.clear()
        self._first_payload = self._first_payload or payload

    def _wait_until_due(self, packet: DemuxedPacket, sleep: Callable[[float], object]) -> None:
        assert self.origin
        # A programme that is selected in mid-playback starts at the current position.
        if packet.program not in self._timelines:
            start = max((each.end for each in self._timelines.values()), default=0.0)
            self._timelines[packet.program] = Timeline(StreamTime(start))
        for demuxed, time, _ in self._timelines[packet.program].assign_times(packet):
            due_at, pts = self.origin.started_at + time, demuxed.pts or 0.0
            if demuxed.utc_offset is None:
                demuxed.utc_offset = due_at - pts
            self._utc = max(self._utc, demuxed.utc_offset + pts)
            if (delay_seconds := due_at - self._epoch - self._clock.monotonic()) > 0:
                sleep(delay_seconds)
        packet.arrival = self._clock.monotonic()
