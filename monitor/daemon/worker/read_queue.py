"""Reads a source on its own thread, reconnects, and drops packets under overload."""

import threading
from collections import deque
from dataclasses import dataclass

import structlog

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.ingest import DemuxedPacket, SourceReader, measure_backlogs

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 1.0
MAX_QUEUE_DELAY_SECONDS = 10.0
"""HLS delivers several segments at once, which is not an overload."""
MAX_QUEUED_BYTES = 64_000_000
BATCH_SIZE = 64

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Outage:
    reason: str
    is_final: bool = False
    """The recording has ended, so no packet can follow."""


class ReadQueue:
    def __init__(self, reader: SourceReader, clock: Clock) -> None:
        self.reader, self._clock = reader, clock
        self._backlog: deque[DemuxedPacket | Outage] = deque()
        self._queued_bytes = self._reconnect_count = 0
        self._shed_seconds = 0.0
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        threading.Thread(target=self._run_read_loop, name="reader", daemon=True).start()

    @property
    def has_items(self) -> bool:
        return bool(self._backlog)

    def pop_batch(self) -> list[DemuxedPacket | Outage]:
        """Return at most `BATCH_SIZE` items, so that the caller can handle commands in between."""
        with self._lock:
            batch = [self._backlog.popleft() for _ in range(min(BATCH_SIZE, len(self._backlog)))]
            self._queued_bytes -= sum(item.size for item in batch if not isinstance(item, Outage))
        return batch

    def pop_counters(self) -> tuple[int, float]:
        """Return the reconnect count and the shed seconds since the previous call."""
        with self._lock:
            counters = self._reconnect_count, self._shed_seconds
            self._reconnect_count, self._shed_seconds = 0, 0.0
        return counters

    def stop_reading(self) -> None:
        self._stopping.set()
        self.reader.stop()

    def _run_read_loop(self) -> None:
        backoff_seconds = MIN_BACKOFF_SECONDS
        while not self._stopping.is_set():
            opened_at = self._clock.monotonic()
            try:
                for packet in measure_backlogs(self.reader.read_packets()):
                    self._enqueue_packet(packet)
            except UserError as error:
                reason = str(error)
            except Exception:  # Reconnecting keeps the buffer, which a new worker would lose.
                reason = "reading failed unexpectedly; see the log"
                log.exception("reading failed")
            else:
                self._backlog.append(Outage("the file has ended", is_final=True))
                return
            with self._lock:
                self._backlog.append(Outage(reason))
                self._reconnect_count += 1
            if self._clock.monotonic() - opened_at > MAX_BACKOFF_SECONDS:
                backoff_seconds = MIN_BACKOFF_SECONDS
            self._clock.wait(self._stopping, backoff_seconds)
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    def _enqueue_packet(self, packet: DemuxedPacket) -> None:
        can_wait = self.reader.can_wait
        while can_wait and self._queued_bytes > MAX_QUEUED_BYTES / 8:
            if self._clock.wait(self._stopping, 0.02):
                return
        with self._lock:
            if self._backlog and not can_wait and self._is_overloaded(packet.arrival):
                self._shed_backlog(packet.arrival)
            self._backlog.append(packet)
            self._queued_bytes += packet.size

    def _is_overloaded(self, now: float) -> bool:
        oldest = self._backlog[0]
        is_stale = not isinstance(oldest, Outage) and now - oldest.arrival > MAX_QUEUE_DELAY_SECONDS
        return is_stale or self._queued_bytes > MAX_QUEUED_BYTES

    def _shed_backlog(self, now: float) -> None:
        """Drop the whole backlog: one gap loses less air than scattered packet loss."""
        oldest = next(item for item in self._backlog if not isinstance(item, Outage))
        self._shed_seconds += now - oldest.arrival
        self._backlog = deque(item for item in self._backlog if isinstance(item, Outage))
        self._queued_bytes = 0
