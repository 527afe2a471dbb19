"""Queries of the archive that leave the event log unchanged."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack
from copy import replace
from functools import lru_cache
from statistics import median_low
from typing import Protocol

from monitor.archive.look_back import SearchTask, search_task
from monitor.archive.retention import Archive
from monitor.archive.search import ChannelArchive, SearchResult, merge_results
from monitor.errors import UserError
from monitor.event_builder import EventBuilder
from monitor.events import Airing
from monitor.process_pool import open_process_pool
from monitor.span import Span
from monitor.times import UnixTime
from monitor.watchlist import Manifest

_MIN_POOL_SECONDS = 5.0
"""Of remaining work. A process takes over a second to start."""


class TaskExecutor(Protocol):
    def submit[T](
        self, function: Callable[[Manifest, SearchTask], T], manifest: Manifest, task: SearchTask, /
    ) -> Future[T]: ...


def search_channels(
    archive: Archive,
    spans: Mapping[str, Span],
    manifest: Manifest,
    executor: TaskExecutor | None,
    on_progress: Callable[[float], None],
) -> dict[str, tuple[list[Airing], SearchResult]]:
    """Return each channel's airings within its span, and what was really searched."""
    tasks = [
        SearchTask(archive.get_directory(channel).absolute(), day, span, tuple(manifest.clips))
        for channel, span in spans.items()
        for day in ChannelArchive(archive.get_directory(channel)).list_days(span)
    ]
    results: dict[str, list[SearchResult]] = {channel: [] for channel in spans}
    outcomes = zip(tasks, _run_tasks(manifest, tasks, executor), strict=True)
    for count, (task, result) in enumerate(outcomes, 1):
        results[task.channel].append(result)
        on_progress(count / len(tasks))
    has_picture = {clip_id: clip.has_picture for clip_id, clip in manifest.clips.items()}
    merged = {channel: merge_results(days, has_picture) for channel, days in results.items()}
    return {
        channel: (_build_events(archive, channel, manifest, result), result)
        for channel, result in merged.items()
    }


def _run_tasks(
    manifest: Manifest, tasks: Sequence[SearchTask], executor: TaskExecutor | None
) -> Iterator[SearchResult]:
    """Without an executor, start in this process, and use every core once that would pay."""
    pending, open_channel = deque(tasks), lru_cache(1)(ChannelArchive)
    core_count, durations = os.process_cpu_count() or 1, list[float]()
    with ExitStack() as stack:
        while pending and not executor:
            task, started = pending.popleft(), time.monotonic()
            yield search_task(manifest, task, open_channel(task.path))
            durations.append(time.monotonic() - started)
            # The first task also loads the kernels.
            is_long = (
                len(durations) > 1 and median_low(durations) * len(pending) > _MIN_POOL_SECONDS
            )
            if is_long and (worker_count := min(core_count, len(pending))) > 1:
                executor = stack.enter_context(open_process_pool(worker_count))
        futures = [executor.submit(search_task, manifest, task) for task in pending if executor]
        try:
            yield from (future.result() for future in futures)
        except BrokenExecutor as error:
            raise UserError("a search process was killed; is memory short?") from error


def _build_events(
    archive: Archive, channel: str, manifest: Manifest, result: SearchResult
) -> list[Airing]:
    """As in a scan, `start` and `end` count from the first picture, here of the archive."""
    if not result.verdicts:
        return []
    stored = ChannelArchive(archive.get_directory(channel))
    day = stored.list_days()[0]
    origin = UnixTime(stored.open_reader(day, day).find_first_time() or 0.0)
    builder = EventBuilder(channel, origin.__add__)
    return [
        builder.build_event(
            replace(each, start=each.start - float(origin), end=each.end - float(origin)),
            manifest.clips[each.clip].clip.labels,
        )
        for each in result.verdicts
    ]
