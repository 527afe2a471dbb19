"""Measures the backlog of old air that a source may send at the start of a connection."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from monitor.ingest.demux.tracks import DemuxedPacket, TrackLayout
from monitor.ingest.timeline import Timeline

_WINDOW_SECONDS = 0.5
_MAX_GAIN_SECONDS = 0.05
"""A source that gains more than this on the clock in one window is still sending its backlog."""
_REAL_TIME_WINDOW_COUNT = 2
"""One is not enough: a stall in mid-backlog also gains nothing."""
_MIN_BACKLOG_SECONDS = 1.0
"""A smaller total gain may be the variable delay of a multiplex."""
_MAX_LATENESS_SECONDS = 0.1
"""After a backlog, a later window is a stall or a slow link, which may hide more of the backlog."""
_MAX_WINDOW_COUNT, _MAX_HELD_BYTES = 60, 32_000_000
"""A stall counts as one window, however long it is."""


def measure_backlogs(packets: Iterable[DemuxedPacket]) -> Iterator[DemuxedPacket]:
    """Delay each connection's first packets until their `live_edge_seconds` is known."""
    layouts: dict[int | None, TrackLayout] = {}
    probe: _BacklogProbe | None = None
    try:
        for packet in packets:
            layout = packet.layout
            if packet.track is layout.primary_track and layouts.get(packet.program) is not layout:
                is_known = layout.is_continuation and packet.program in layouts
                layouts[packet.program] = layout
                if not (
                    is_known or layout.timing.recording_id or packet.live_edge_seconds is not None
                ):
                    probe = probe or _BacklogProbe(packet.arrival)
            if probe is None:
                yield packet
            elif probe.add_packet(packet):
                held, probe = probe.release_packets(), None
                yield from held
    except Exception:
        yield from probe.release_packets(is_interrupted=True) if probe else ()
        raise
    yield from probe.release_packets() if probe else ()


class _BacklogProbe:
    def __init__(self, start: float) -> None:
        self._window_start = start
        self._packets: list[DemuxedPacket] = []
        self._decode_times: list[tuple[DemuxedPacket, float]] = []
        self._timelines: defaultdict[int | None, Timeline] = defaultdict(Timeline)
        self._min_offsets: dict[int | None, float] = {}
        """Arrival minus decode time, by programme, over the windows that are closed."""
        self._first_offsets: dict[int | None, float] = {}
        self._window_offsets: dict[int | None, float] = {}
        self._has_backlog = self._was_late = False
        self._window_count = self._real_time_window_count = self._size_bytes = 0

    def add_packet(self, packet: DemuxedPacket) -> bool:
        """Return True when the source has slowed to real time, or a limit is reached."""
        if packet.arrival - self._window_start >= _WINDOW_SECONDS:
            self._close_window()
            self._window_start = packet.arrival
        self._packets.append(packet)
        self._size_bytes += packet.size
        if packet.track is packet.layout.primary_track:
            for timed in self._timelines[packet.program].assign_times(packet):
                self._decode_times.append((timed.demuxed, timed.decode_time))
                offset = packet.arrival - timed.decode_time
                self._first_offsets.setdefault(packet.program, offset)
                self._window_offsets[packet.program] = min(
                    offset, self._window_offsets.get(packet.program, offset)
                )
        return (
            self._real_time_window_count >= _REAL_TIME_WINDOW_COUNT
            or self._window_count >= _MAX_WINDOW_COUNT
            or self._size_bytes > _MAX_HELD_BYTES
        )

    def _close_window(self) -> None:
        gain_seconds = -math.inf
        for program, offset in self._window_offsets.items():
            previous = self._min_offsets.get(program, math.inf)
            gain_seconds = max(gain_seconds, previous - offset)
            self._min_offsets[program] = min(previous, offset)
            self._has_backlog |= self._first_offsets[program] - offset > _MIN_BACKLOG_SECONDS
        is_late = self._has_backlog and gain_seconds < -_MAX_LATENESS_SECONDS
        if gain_seconds > _MAX_GAIN_SECONDS:
            self._real_time_window_count = 0
        elif not (is_late or self._was_late):  # A catch-up passes through the earlier offset.
            self._real_time_window_count += 1
        self._window_offsets, self._was_late = {}, is_late
        self._window_count += 1

    def release_packets(self, is_interrupted: bool = False) -> list[DemuxedPacket]:
        self._close_window()
        is_unfinished = is_interrupted and self._has_backlog and not self._real_time_window_count
        for packet, decode_time in self._decode_times:
            packet.is_in_unfinished_backlog = is_unfinished
            packet.arrival = self._packets[-1].arrival
            live_arrival = decode_time + self._min_offsets[packet.program]
            packet.live_edge_seconds = packet.arrival - live_arrival
        return self._packets
