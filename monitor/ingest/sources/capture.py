"""Reads capture devices, each on its own thread and with its own clock, as one programme."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer, MergedDemuxer
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS, DemuxedPacket, SoundTrack
from monitor.ingest.sources.stop_signal import StopSignal

_SETTLE_SECONDS = 0.3
_WINDOW_SECONDS = 2.0
_QUEUE_CAPACITY = 16
_POLL_SECONDS, _JOIN_SECONDS = 0.1, 1.0
_MAX_BLOCKED_THREADS = 3


@dataclass(frozen=True)
class Device:
    name: str
    open_demuxer: Callable[[StopSignal], AbstractContextManager[Demuxer]]
    interrupt_read: Callable[[], None] = lambda: None


class ClockRecovery:
    """Maps a device's timestamps to the monotonic clock, by its least delayed recent packet."""

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque()

    def restamp_packet(self, packet: DemuxedPacket, arrival: float) -> None:
        timestamp = packet.pts or 0.0
        # A block of sound arrives when its last sample has been captured.
        offset = (
            arrival - timestamp - (packet.duration if isinstance(packet.track, SoundTrack) else 0)
        )
        while self._offsets and self._offsets[-1][1] >= offset:
            self._offsets.pop()
        self._offsets.append((arrival, offset))
        while self._offsets[0][0] < arrival - _WINDOW_SECONDS:
            self._offsets.popleft()
        packet.pts = timestamp + self._offsets[0][1]
        packet.dts = packet.dts and packet.dts + self._offsets[0][1]


class Capture:
    """A driver's read ignores timeouts, so the deadline is enforced from the calling thread."""

    def __init__(self, stop: StopSignal) -> None:
        self._stop = stop
        self._blocked_threads: list[threading.Thread] = []

    @contextmanager
    def open_demuxer(self, devices: Sequence[Device]) -> Iterator[MergedDemuxer]:
        """The first of `devices` gives the picture."""
        self._blocked_threads = [each for each in self._blocked_threads if each.is_alive()]
        if len(self._blocked_threads) >= _MAX_BLOCKED_THREADS:
            raise UserError("no data came in time, and the driver does not end the blocked read")
        packets: queue.Queue[DemuxedPacket | Exception] = queue.Queue(_QUEUE_CAPACITY)
        closed = StopSignal(self._stop.clock)
        threads = [_DeviceThread(device, packets, closed) for device in devices]
        for thread in threads:
            thread.start()
        try:
            stream = self._receive_packets(packets, threads)
            while len(demuxers := [each.demuxer for each in threads if each.demuxer]) < len(
                threads
            ):
                if next(stream, None) is None:
                    raise UserError("the capture was stopped")
            yield MergedDemuxer(demuxers, stream)
        finally:
            closed.set()
            packets.shutdown()
            for thread in threads:
                thread.join(2 * _POLL_SECONDS)
                if thread.is_alive():
                    thread.device.interrupt_read()
                    thread.join(_JOIN_SECONDS)
            self._blocked_threads += threads

    def _receive_packets(
        self, packets: queue.Queue[DemuxedPacket | Exception], threads: Sequence[_DeviceThread]
    ) -> Iterator[DemuxedPacket]:
        while not self._stop.is_set():
            with suppress(queue.Empty):
                item = packets.get(timeout=_POLL_SECONDS)
                if isinstance(item, Exception):
                    raise item
                yield item
            for thread in threads:
                if self._stop.clock.monotonic() > thread.deadline and packets.empty():
                    raise UserError(f"no data came in time from {thread.device.name}")


class _DeviceThread(threading.Thread):
    def __init__(
        self, device: Device, packets: queue.Queue[DemuxedPacket | Exception], closed: StopSignal
    ) -> None:
        super().__init__(name="capture", daemon=True)
        self.device = device
        self.demuxer: Demuxer | None = None
        self.deadline = closed.clock.monotonic() + 2 * READ_TIMEOUT_SECONDS
        self._packets, self._closed = packets, closed

    def run(self) -> None:
        with suppress(queue.ShutDown):
            try:
                self._read_device()
                raise UserError(f"{self.device.name} ended")
            except Exception as error:
                self._packets.put(error)

    def _read_device(self) -> None:
        clock, recovery = self._closed.clock, ClockRecovery()
        # The iterator may hold a driver buffer, which must be released before the device closes.
        with (
            self.device.open_demuxer(self._closed) as demuxer,
            closing(each for each in demuxer) as packets,
        ):
            demuxer.select_default_program()
            start_time = clock.monotonic() + _SETTLE_SECONDS
            for packet in packets:
                arrival = clock.monotonic()
                self.deadline = arrival + READ_TIMEOUT_SECONDS
                recovery.restamp_packet(packet, arrival)
                if arrival > start_time:
                    self.demuxer = demuxer
                    self._packets.put(packet)
                elif self._closed.is_set():
                    return
