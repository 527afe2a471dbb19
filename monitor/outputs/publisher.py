"""Stores each event in the log, then publishes it, then counts it in the metrics."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from math import isfinite
from pathlib import Path
from typing import Self

import structlog

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.config import ZeroMQ
from monitor.errors import UserError
from monitor.events import Event, Heartbeat, format_rfc3339
from monitor.outputs.database import describe_error
from monitor.outputs.event_log import EventLog, StoredEvent, Track
from monitor.outputs.metrics import Metrics
from monitor.outputs.overflow import OverflowFile
from monitor.outputs.retention import update_retention
from monitor.outputs.sockets import EventSockets
from monitor.outputs.span_table import MERGE_GAP_SECONDS

TICK_SECONDS = 1.0
MAX_BATCH_SIZE = 500
"""Bounded, so that the first events of a burst are published while the rest are stored."""
BURST_EVENT_COUNT, BURST_SECONDS, MAX_MAINTENANCE_DELAY_SECONDS = 20, 0.2, 5.0
"""A batch of that many events defers indexing and maintenance for that long, up to the limit."""
REPLAY_LINGER_SECONDS = 0.3
"""How long replay stays open after the last event, for subscribers to fetch it."""
WATCHED_SAVE_SECONDS = 5.0
"""The largest lag of the `watched` table. After a crash, that much counts as unwatched."""

log = structlog.get_logger()

type _Write = Callable[[EventLog], list[StoredEvent] | None]


@dataclass(slots=True)
class _WatchedWrite:
    """A span that is extended in place, so that the queue does not grow on a full disk."""

    channel: str
    start: float
    end: float
    track: Track

    def __call__(self, event_log: EventLog) -> None:
        event_log.mark_watched(self.channel, self.start, self.end, self.track)


class EventPublisher:
    """Thread-safe and non-blocking. Times are Unix seconds.

    One thread commits the queue in batches, so a burst shares its fsyncs. A batch that fails
    stays queued and unpublished until a retry succeeds, and its events go to the overflow file.
    """

    def __init__(
        self,
        state_dir: Path,
        zeromq: ZeroMQ,
        retention: float,
        metrics: Metrics,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.failure: str | None = None
        """Why the event log cannot be written at present."""
        self._retention, self._metrics, self._clock = retention, metrics, clock
        self._lock = threading.Lock()
        self._state_dir = state_dir
        self._open_spans: dict[tuple[str, Track], _WatchedWrite] = {}
        self._checkpointed_channels: set[str] = set()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._epoch = clock.now() - clock.monotonic()
        self._expiry_due = self._burst_ends = self._maintained_at = self._published_at = 0.0
        with ExitStack() as stack:
            self._log = stack.enter_context(EventLog(state_dir))
            self._sockets = stack.enter_context(EventSockets(zeromq, state_dir))
            self._extent = self._log.read_extent()
            self.checkpoints = self._log.read_checkpoints()
            self._overflow = stack.enter_context(closing(OverflowFile(state_dir)))
            self._resources = stack.pop_all()
        recovered = self._overflow.recovered_events
        self._queue: list[Event | _Write] = [*recovered, EventLog.retract_open_detections]
        self._overflow_length = len(recovered)
        """The events among this many items at the head of the queue are in the overflow file."""
        self._writer = threading.Thread(target=self._run_write_loop, name="publisher", daemon=True)
        self._writer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._wake.set()
        self._writer.join()
        linger_seconds = self._published_at + REPLAY_LINGER_SECONDS - self._clock.monotonic()
        self._clock.wait(threading.Event(), max(0, linger_seconds))
        self._resources.close()
        if lost := sum(not callable(item) for item in self._queue[self._overflow_length :]):
            raise UserError(f"stopped with {lost} events that could not be stored: {self.failure}")

    @property
    def is_alive(self) -> bool:
        return self._writer.is_alive() and self._sockets.is_alive

    def publish_event(self, event: Event) -> None:
        self._enqueue_write(event)

    def mark_watched(self, channel: str, start: float, end: float, track: Track = "lead") -> None:
        """The span may overlap earlier ones."""
        if track == "lead":
            self._metrics.record_watched(channel, start, end)
        with self._lock:
            span = self._open_spans.get((channel, track))
            if span and start - MERGE_GAP_SECONDS <= span.end and span.start <= end:
                span.start, span.end = min(span.start, start), max(span.end, end)
                return
            if span:
                self._queue.append(span)
            self._open_spans[channel, track] = _WatchedWrite(channel, start, end, track)

    def mark_unwatched(self, channel: str, start: float, end: float, track: Track = "lead") -> None:
        self._enqueue_write(lambda db: db.mark_unwatched(channel, start, end, track), channel)

    def save_checkpoint(self, channel: str, checkpoint: str) -> None:
        """Commit it in order with the events: at the next tick, or at once if it is the first.

        The first has the time at which a file started to play.
        """
        self.checkpoints[channel] = checkpoint
        with self._lock:
            self._queue.append(lambda writer: writer.save_checkpoint(channel, checkpoint))
        if channel not in self._checkpointed_channels:
            self._checkpointed_channels.add(channel)
            self._wake.set()

    def retract_open_detections(self, channel: str) -> None:
        self._enqueue_write(lambda writer: writer.retract_open_detections(channel), channel)

    def submit_write[*Args](
        self, method: Callable[[EventLog, *Args], list[StoredEvent] | None], *args: *Args
    ) -> None:
        """Queue a call of an `EventLog` method. It is repeated if its transaction fails."""
        self._enqueue_write(lambda writer: method(writer, *args))

    def apply_settings(self, zeromq: ZeroMQ, retention: float) -> None:
        """Apply `client_keys` and `retention`. The other settings need a restart."""
        self._sockets.set_client_keys(zeromq.client_keys)
        self._retention, self._expiry_due = retention, 0.0

    def _enqueue_write(self, item: Event | _Write, flush_channel: str = "") -> None:
        with self._lock:
            for track in ("lead", "sound") if flush_channel else ():
                if span := self._open_spans.pop((flush_channel, track), None):
                    self._queue.append(span)
            self._queue.append(item)
        if not self._wake.is_set():
            self._wake.set()

    def _run_write_loop(self) -> None:
        tick_due = self._clock.monotonic()
        while not self._stopping.is_set():
            self._wake.clear()
            if self._clock.monotonic() >= tick_due:
                tick_due = self._clock.monotonic() + TICK_SECONDS
                self._run_maintenance()
            self._drain_queue()
            # After a failure, try again at the next tick and not at each new event.
            wakeup = self._stopping if self.failure else self._wake
            if not self._stopping.is_set():
                self._clock.wait(wakeup, tick_due - self._clock.monotonic())
        self._flush_open_spans(len(self._open_spans))
        self._enqueue_write(EventLog.retract_open_detections)  # This also indexes airings.
        self._drain_queue()

    def _run_maintenance(self) -> None:
        heartbeat = Heartbeat(**self._extent._asdict())
        self._sockets.publish_message(heartbeat.topic, heartbeat.model_dump_json())
        now = self._clock.monotonic()
        deadline = self._maintained_at + MAX_MAINTENANCE_DELAY_SECONDS
        if self.failure or now < min(self._burst_ends, deadline):
            return
        self._maintained_at = now
        self._enqueue_write(EventLog.index_airings)
        # On a large fleet, flush only the oldest spans, so as not to delay events.
        self._flush_open_spans(max(100, int(len(self._open_spans) / WATCHED_SAVE_SECONDS) + 1))
        if now >= self._expiry_due:
            self._enqueue_write(self._delete_expired)
        self._drain_queue()
        with suppress(sqlite3.DatabaseError):  # The next commit reports the cause.
            self._log.checkpoint_wal()

    def _flush_open_spans(self, span_count: int) -> None:
        with self._lock:
            self._queue += map(self._open_spans.pop, list(self._open_spans)[:span_count])

    def _delete_expired(self, event_log: EventLog) -> None:
        # A system clock that steps years ahead must not empty the log.
        now = min(self._clock.now(), self._epoch + self._clock.monotonic())
        with event_log.begin_transaction() as db:
            retention, pending = update_retention(db, self._retention, now)
        self._metrics.set_gauge("retention_pending_airings", pending.airing_count if pending else 0)
        if event_log.delete_expired(now - retention):
            return
        self._expiry_due = self._clock.monotonic() + min(3600, retention / 10)
        if pending and (pending.airing_count or isfinite(retention)):
            due_at, cutoff = (format_rfc3339(datetime.fromtimestamp(t, UTC)) for t in pending[:2])
            log.warning(
                f"retention was shortened: unless it is raised again, all history before {cutoff}"
                f" will be deleted at {due_at}",
                airings=pending.airing_count,
            )

    def _drain_queue(self) -> None:
        while batch := self._queue[:MAX_BATCH_SIZE]:
            try:
                stored = self._commit_batch(batch)
            except sqlite3.DatabaseError as error:
                if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                    raise
                self._handle_failure(describe_error(self._state_dir, error))
                return
            with self._lock:
                del self._queue[: len(batch)]
            if 0 < self._overflow_length <= len(batch):
                self._overflow.clear()
            self._overflow_length = max(0, self._overflow_length - len(batch))
            for _, event, body in stored:
                self._sockets.publish_message(event.topic, body)
                self._published_at = self._clock.monotonic()
            self._metrics.observe_events(each.event for each in stored)
            self._metrics.record_log_write(ok=True, waiting=len(self._queue))
            if self.failure:
                log.info("the event log can be written again")
                self.failure = None

    def _handle_failure(self, cause: str) -> None:
        if not self.failure:
            log.error("cannot write the event log; holding events", cause=cause)
        self.failure = cause
        self._metrics.record_log_write(ok=False, waiting=len(self._queue))
        unsaved = self._queue[self._overflow_length :]
        if self._overflow.append_events(item for item in unsaved if not callable(item)):
            self._overflow_length += len(unsaved)

    def _commit_batch(self, batch: list[Event | _Write]) -> list[StoredEvent]:
        with self._log.begin_transaction():
            stored = self._log.read_events(after=self._extent.seq)  # From other writers.
            for _, group in groupby(batch, key=callable):
                items, now = list(group), self._clock.monotonic()
                if events := [item for item in items if not callable(item)]:
                    if len(events) >= BURST_EVENT_COUNT:
                        self._burst_ends = now + BURST_SECONDS
                    stored += self._log.append_events(events, defer_indexing=now < self._burst_ends)
                for write in (item for item in items if callable(item)):
                    stored += write(self._log) or []
            extent = self._log.read_extent()
        self._extent = extent
        return stored
