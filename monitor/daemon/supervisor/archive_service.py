"""Stores the workers' blocks, and runs the archive's background work in a low-priority process."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import chain, repeat

import structlog

from monitor.archive import (
    Archive,
    Block,
    SearchTask,
    merge_spans,
    plan_searches,
    run_search,
)
from monitor.clock import Clock
from monitor.config import Channel, Config
from monitor.daemon.supervisor.background import run_in_background
from monitor.disk import is_disk_low
from monitor.events import Airing
from monitor.outputs import EventLog, EventPublisher, Metrics
from monitor.process_pool import open_process_pool
from monitor.scanning import DropDirectory, import_dropped_file, is_drop_directory
from monitor.span import Span
from monitor.watchlist import Manifest

_POLL_INTERVAL_SECONDS = 1.0
_DIRECTORY_POLL_INTERVAL_SECONDS = 5.0
_MAINTENANCE_INTERVAL_SECONDS = 900.0
_FIRST_RUN_DELAY_SECONDS = 300.0
_RETRY_SECONDS = 30.0
_MEMORY_SECONDS = 300.0
_SEALING_TIMEOUT_SECONDS, _LIVE_EDGE_SECONDS = 12.0, 1.5

log = structlog.get_logger()


class ArchiveService:
    """Runs on the event loop. What was searched is in the event log, so a restart resumes."""

    def __init__(
        self,
        config: Config,
        publisher: EventPublisher,
        metrics: Metrics,
        clock: Clock,
        publish_airing: Callable[[Airing], Awaitable[None]],
    ) -> None:
        self._config, self._publisher, self._metrics, self._clock = (
            config,
            publisher,
            metrics,
            clock,
        )
        self._publish_airing, self._archive = publish_airing, Archive.from_config(config)
        self._get_writer = cache(self._archive.create_writer)
        self._write_thread = ThreadPoolExecutor(1, "archive")
        self._is_writable, self._written_bytes = True, 0
        self._heads: dict[str, tuple[float, float]] = {}
        """By channel: the end of its last block, and the monotonic time of its arrival."""
        self._directories: dict[str, DropDirectory] = {}
        self._manifest: Manifest | None = None
        self._registered_at, self._heads_at_registration = 0.0, dict(self._heads)
        self._search_due, self._directories_due = math.inf, 0.0
        self._search_delays = _iter_search_delays()
        self._maintenance_due = (
            0.0 if self._archive.list_channels() else self._get_maintenance_time()
        )
        self._tasks: list[SearchTask] = []
        self._done_count, self._measured_channels = 0, set[str]()
        self._searched = defaultdict[str, list[Span]](list)
        """By channel, since the last registration."""
        self._pool: Executor | None = None
        self._pool_scope = ExitStack()

    def store_block(self, channel: str, block: Block) -> None:
        self._heads[channel] = block.span.end, self._clock.monotonic()
        self._written_bytes += block.size_bytes
        if self._written_bytes > self._archive.segment_bytes:
            self._maintenance_due = 0.0
        self._write_thread.submit(self._write_block, channel, block)

    @property
    def memory_seconds(self) -> float:
        """The air that a worker holds. The paper's look-back needs its own index of all of it."""
        return (
            self._config.buffer
            if self._config.alphabet
            else min(self._config.buffer, _MEMORY_SECONDS)
        )

    def adopt_directories(self, channels: Sequence[Channel]) -> list[Channel]:
        """Take the channels whose source is a directory, and return the others."""
        self._directories = {
            each.id: known
            if (known := self._directories.get(each.id)) and known.channel == each
            else DropDirectory(self._archive, each)
            for each in channels
            if is_drop_directory(each)
        }
        return [each for each in channels if each.id not in self._directories]

    def register_manifest(self, manifest: Manifest, at: float) -> None:
        is_first_run = self._manifest is None and not self._archive.list_channels()
        self._manifest, self._registered_at, self._heads_at_registration = (
            manifest,
            at,
            dict(self._heads),
        )
        self._search_delays, self._searched = _iter_search_delays(), defaultdict(list)
        self._search_due = self._clock.monotonic() + _FIRST_RUN_DELAY_SECONDS if is_first_run else 0

    def get_progress(self) -> dict[str, float]:
        """Return the fraction searched, for each clip whose look-back is unfinished."""
        total, pending = Counter[str](), Counter[str]()
        for index, task in enumerate(self._tasks):
            seconds = dict.fromkeys(task.clip_ids, math.ceil(task.span.seconds))
            total.update(seconds)
            pending.update(seconds if index >= self._done_count else {})
        return {clip: 1 - seconds / total[clip] for clip, seconds in pending.items()}

    async def run_background_loop(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            try:
                with self._pool_scope:
                    await self._maintain_if_due()
                    await self._search_if_due()
                    await self._import_if_due()
            except Exception:
                log.exception("the archive's background work failed, and will be retried")
                await asyncio.sleep(_RETRY_SECONDS)
            self._pool = None

    def close(self) -> None:
        self._write_thread.shutdown()

    def _write_block(self, channel: str, block: Block) -> None:
        try:
            if is_disk_low(self._archive.state_dir, "archive"):
                raise OSError("too little disk space is free")
            self._get_writer(channel).append_block(block)
            self._is_writable = True
        except OSError as error:
            if self._is_writable:
                log.warning("air is not being archived", channel=channel, cause=str(error))
                self._is_writable, self._maintenance_due = False, 0.0

    async def _run_in_process[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """The process lasts only while there is work, so an idle daemon has no memory in it."""
        self._pool = self._pool or self._pool_scope.enter_context(open_process_pool(1, niceness=10))
        return await run_in_background(self._pool.submit(function, *arguments).result)

    def _get_maintenance_time(self) -> float:
        interval = min(
            _MAINTENANCE_INTERVAL_SECONDS, max(self._archive.segment_seconds, _RETRY_SECONDS)
        )
        return self._clock.monotonic() + interval

    async def _maintain_if_due(self) -> None:
        if self._clock.monotonic() >= self._maintenance_due:
            self._maintenance_due, self._written_bytes = self._get_maintenance_time(), 0
            await self._run_in_process(self._archive.evict_segments, self._clock.now())
            await self._run_in_process(self._archive.update_indexes, self._clock.now())

    async def _search_if_due(self) -> None:
        manifest, registered_at = self._manifest, self._registered_at
        if not manifest or self._clock.monotonic() < self._search_due:
            return
        bounds, tasks = Span(self._clock.now() - self._archive.retention_seconds, math.inf), []
        for channel in self._archive.list_channels():
            # A source can run ahead of the clock: air sealed by then was not matched live.
            head, _ = self._heads_at_registration.get(channel, (0.0, 0.0))
            unmatched = Span(registered_at, max(registered_at, head))
            tasks += await self._run_in_process(
                plan_searches, self._archive, channel, manifest, bounds, unmatched
            )
        tasks.sort(key=lambda task: (task.clip_ids, -task.day))
        self._tasks, self._done_count, searched = tasks, 0, self._searched
        self._update_metrics()
        for task in tasks:
            searched[task.channel] += await self._run_task(manifest, task)
            self._done_count += 1
            self._update_metrics()
            await self._maintain_if_due()
            if manifest is not self._manifest:
                return
        if manifest is self._manifest:
            self._search_due = self._clock.monotonic() + next(self._search_delays)
            for channel, spans in searched.items():
                for span in merge_spans(spans)[-1:]:
                    self._publisher.submit_write(
                        EventLog.record_look_back, channel, registered_at, *span
                    )

    def _update_metrics(self) -> None:
        pending = dict.fromkeys((task.channel for task in self._tasks), 0.0)
        for task in self._tasks[self._done_count :]:
            pending[task.channel] += task.span.seconds
        for channel in self._measured_channels | pending.keys():
            self._metrics.set_look_back_pending(channel, pending.get(channel, 0.0))
        self._measured_channels = set(pending)

    async def _run_task(self, manifest: Manifest, task: SearchTask) -> list[Span]:
        head, arrival = self._heads.get(task.channel, (math.inf, -math.inf))
        is_live = self._clock.monotonic() < arrival + _SEALING_TIMEOUT_SECONDS
        live_edge = head - _LIVE_EDGE_SECONDS if is_live else math.inf
        airings, searched, records = await self._run_in_process(
            run_search, self._archive, manifest, task, live_edge
        )
        for airing in airings:
            await self._publish_airing(airing)
        for keys, span in records:
            self._publisher.submit_write(EventLog.record_search, task.channel, keys, *span)
        return searched

    async def _import_if_due(self) -> None:
        if not self._manifest or self._clock.monotonic() < self._directories_due:
            return
        for directory in list(self._directories.values()):
            channel = directory.channel
            for path in await run_in_background(directory.list_ready, self._clock.monotonic()):
                error = await self._run_in_process(
                    import_dropped_file, self._config, channel, self._manifest, path
                )
                directory.record_outcome(path, is_imported=not error)
                if error:
                    log.warning("a recording is skipped", channel=channel.id, cause=str(error))
                await self._maintain_if_due()
                await self._search_if_due()
        self._directories_due = self._clock.monotonic() + _DIRECTORY_POLL_INTERVAL_SECONDS


def _iter_search_delays() -> Iterator[float]:
    """Seconds between passes: for unsealed air, for a lagging source, and then for imports."""
    return chain((15.0, 75.0), repeat(3600.0))
