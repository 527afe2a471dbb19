"""A worker's main loop: one thread feeds a pipeline for each channel of one source."""

import ctypes
import gc
import os
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import Empty, Queue, ShutDown

import structlog

from monitor import airings, archive, ingest
from monitor.align import Catalogue
from monitor.clock import SYSTEM_CLOCK, Clock, get_seconds_until_tick
from monitor.config import Channel
from monitor.daemon.protocol.messages import (
    RETIRED_REASON,
    AssignChannels,
    Command,
    FinishRequest,
    RegisterWatchlist,
    Report,
    RequestEnvelope,
    Response,
    WorkerStatus,
)
from monitor.daemon.worker.channel_pipeline import ChannelPipeline
from monitor.daemon.worker.checkpoint import Checkpoint, create_playback
from monitor.daemon.worker.read_queue import Outage, ReadQueue
from monitor.daemon.worker.request_handler import RequestHandler
from monitor.events import SignalState
from monitor.ingest import Source, SourceReader
from monitor.watchlist import Manifest, open_catalogue

READ_SECONDS = 0.01
"""The reader gets this long after each tick, so that its packets do not wait for the next one."""
STATUS_INTERVAL_SECONDS = 1.0
TRIM_INTERVAL_SECONDS = 10.0
_trim_heap: Callable[[int], object] = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
"""Only glibc has it, and otherwise keeps the pages of freed frames."""


def run_worker(
    commands: Queue[Command], send_report: Callable[[Report], None], scratch_directory: Path
) -> None:
    """Run until `commands` is shut down. A failure ends the process."""
    try:
        _Worker(commands, send_report, scratch_directory, SYSTEM_CLOCK).run_loop()
    except Exception:
        structlog.get_logger().exception("a worker failed")
        os._exit(1)


class _Worker:
    def __init__(
        self,
        commands: Queue[Command],
        send_report: Callable[[Report], None],
        scratch_directory: Path,
        clock: Clock,
    ) -> None:
        self._commands = commands  # Not a SimpleQueue, whose `get` can overrun its timeout.
        self._send_report, self._clock = send_report, clock
        self._scratch_directory = scratch_directory
        self._pipelines: dict[str, ChannelPipeline] = {}
        self._request_handler = RequestHandler(
            self._pipelines, send_report, scratch_directory, clock
        )
        self._executor = ThreadPoolExecutor(1, "catalogue")
        self._pending_watchlists: deque[Future[tuple[Manifest, Catalogue]]] = deque()
        self._catalogue: Catalogue | None = None
        # Labels outlive their clip's registration, as its airing may be in progress.
        self._labels: dict[str, Mapping[str, str]] = {}
        self._assignment: AssignChannels | None = None
        self._read_queue: ReadQueue | None = None
        self._states: list[SignalState | None] = []
        self._status_deadline = self._trim_deadline = 0.0

    def run_loop(self) -> None:
        while True:
            try:
                self._handle_command()
            except ShutDown:
                self._finish_channels()
                return
            self._apply_loaded_watchlists()
            self._process_packets()
            for pipeline in self._pipelines.values():
                if pipeline.engine.has_pending_search:
                    pipeline.advance_look_back()
            self._request_handler.submit_due_excerpts()
            states = [pipeline.state for pipeline in self._pipelines.values()]
            if states != self._states or self._clock.monotonic() >= self._status_deadline:
                self._states = states
                self._send_status()
            if self._clock.monotonic() >= self._trim_deadline:
                self._trim_deadline = self._clock.monotonic() + TRIM_INTERVAL_SECONDS
                _trim_heap(0)

    def _handle_command(self) -> None:
        is_busy = (self._read_queue and self._read_queue.has_items) or any(
            pipeline.engine.has_pending_search for pipeline in self._pipelines.values()
        )
        is_urgent = any(pipeline.is_urgent for pipeline in self._pipelines.values())
        if self._read_queue:
            self._read_queue.reader.set_urgent(is_urgent)
        now = self._clock.monotonic()
        timeout = get_seconds_until_tick(now - READ_SECONDS, is_urgent=is_urgent)
        try:
            command = self._commands.get(block=not is_busy, timeout=timeout)
        except Empty:
            return
        match command:
            case AssignChannels():
                self._assignment = command
                self._apply_assignment()
            case RegisterWatchlist():
                self._pending_watchlists.append(self._executor.submit(_load_watchlist, command))
            case RequestEnvelope(request=FinishRequest()):
                self._finish_channels()
                self._send_report(Response(command.request_id))
            case RequestEnvelope():
                self._request_handler.handle_request(command)

    def _apply_loaded_watchlists(self) -> None:
        while self._pending_watchlists and self._pending_watchlists[0].done():
            manifest, self._catalogue = self._pending_watchlists.popleft().result()
            self._labels.update((name, each.clip.labels) for name, each in manifest.clips.items())
            for pipeline in self._pipelines.values():
                pipeline.register_clips(self._catalogue)
            self._apply_assignment()

    def _apply_assignment(self) -> None:
        if self._assignment is None or self._catalogue is None:
            return
        assignment, self._assignment = self._assignment, None
        assigned = {channel.id: channel for channel in assignment.channels}
        for name, pipeline in list(self._pipelines.items()):
            if name in assigned and _is_decoded_alike(assigned[name], pipeline.channel):
                pipeline.channel = assigned.pop(name)
            else:
                pipeline.stop_stream("the channel was changed")
                self._send_status()
                del self._pipelines[name]
                if pipeline.spool:
                    self._executor.submit(pipeline.spool.close)
        for name, channel in assigned.items():
            directory = self._scratch_directory / secrets.token_hex(6)
            self._pipelines[name] = ChannelPipeline(
                channel,
                assignment,
                self._catalogue,
                self._labels,
                self._send_report,
                directory,
                self._clock,
            )
        programs = list(dict.fromkeys(channel.program for channel in assignment.channels))
        if self._read_queue:
            self._read_queue.reader.programs = programs
        else:
            self._read_queue = _create_read_queue(assignment, programs, self._clock)

    def _process_packets(self) -> None:
        if not self._read_queue:
            return
        pipelines = self._pipelines.values()
        for item in self._read_queue.pop_batch():
            for pipeline in pipelines:
                if isinstance(item, Outage):
                    pipeline.process_outage(item)
                elif item.program == pipeline.channel.program:
                    pipeline.process_packet(item)
        if any(pipeline.receiver.pop_reopen_request() for pipeline in pipelines):
            self._read_queue.reader.request_reopen()

    def _finish_channels(self) -> None:
        self._assignment = None
        if self._read_queue:
            self._read_queue.stop_reading()
        for pipeline in self._pipelines.values():
            pipeline.stop_stream(RETIRED_REASON)
        self._send_status()
        self._read_queue = None

    def _send_status(self) -> None:
        self._status_deadline = self._clock.monotonic() + STATUS_INTERVAL_SECONDS
        if not self._read_queue:
            self._send_report(WorkerStatus(()))
            return
        missing = self._read_queue.reader.missing_programs
        origin = self._read_queue.reader.playback.origin
        stats = [
            each.collect_stats(missing.get(each.channel.program), origin)
            for each in self._pipelines.values()
        ]
        self._send_report(WorkerStatus(tuple(stats), *self._read_queue.pop_counters()))


@cache
def warm_up_worker() -> None:
    ingest.warm_up_kernel()
    airings.warm_up()
    archive.warm_up_kernel()
    gc.collect()
    gc.freeze()  # Collections then take milliseconds, and write to no page that a fork shares.


def _load_watchlist(command: RegisterWatchlist) -> tuple[Manifest, Catalogue]:
    warm_up_worker()
    manifest = command.watchlist.load_manifest()
    return manifest, open_catalogue(manifest)


def _create_read_queue(
    assignment: AssignChannels, programs: list[int | None], clock: Clock
) -> ReadQueue:
    points = assignment.resume.values()
    watched_until = min((each.watched_until for each in points if each.watched_until), default=None)
    checkpoints = [Checkpoint.from_json(each.checkpoint) for each in points if each.checkpoint]
    source, playback = (
        Source.from_channel(assignment.channels[0]),
        create_playback(checkpoints, clock),
    )
    return ReadQueue(SourceReader(source, programs, watched_until, clock, playback), clock)


def _is_decoded_alike(new: Channel, old: Channel) -> bool:
    """A change to any other setting keeps the channel's buffer."""
    return (new.program, new.hwaccel, new.semantic) == (old.program, old.hwaccel, old.semantic)
