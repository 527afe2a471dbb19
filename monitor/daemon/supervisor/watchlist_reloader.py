"""Re-index the watchlist when its entries or their files change."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from monitor import watchlist
from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.config import Config, WatchlistEntry
from monitor.daemon.protocol.messages import SerializedManifest
from monitor.daemon.supervisor.background import run_in_background
from monitor.daemon.supervisor.file_watcher import (
    POLL_INTERVAL_SECONDS,
    FileStats,
    FileWatcher,
    stat_files,
)
from monitor.errors import UserError
from monitor.watchlist import Clip, ClipError, FingerprintCache, Listing, Manifest

_MIN_SCAN_INTERVAL_SECONDS, _SCAN_CPU_FRACTION = 5.0, 0.001
"""For a stat of every clip. Only a file that is overwritten on a network share waits for it."""

_MIN_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS = 5.0, 300.0

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class WatchlistSnapshot:
    manifest: Manifest
    errors: Sequence[ClipError]
    serialized_manifest: SerializedManifest


class WatchlistReloader:
    """A clip stays registered as it was while its file, directory or sheet cannot be read."""

    def __init__(
        self,
        config: Config,
        serialize: Callable[[Manifest], SerializedManifest],
        clock: Clock = SYSTEM_CLOCK,
        *,
        isolate: bool = True,
    ) -> None:
        self.entries: Sequence[WatchlistEntry] = config.watchlist
        self._state_dir, self._serialize, self._clock = config.state_dir, serialize, clock
        directory = config.state_dir / "fingerprints"
        self._cache = FingerprintCache(directory, config.alphabet, isolate=isolate)
        self._registry = watchlist.read_registry(config.state_dir)
        self._watcher = FileWatcher(clock)
        self._listed_entries: Sequence[WatchlistEntry] | None = None
        self._source_stats: FileStats = {}
        """Of the directories and sheets, when they were last listed."""
        self._devices: dict[Path, int] = {}
        """Of each directory, when it last had clips."""
        self._indexed: tuple[list[Clip], list[ClipError], FileStats] | None = None
        self._published: tuple[Manifest, list[ClipError]] | None = None
        self._scan_deadline, self._retry_deadline = 0.0, math.inf
        self._retry_delay_seconds = _MIN_RETRY_DELAY_SECONDS
        self._rescan_requested = False
        self._logged_messages: set[str] = set()
        self._stopping = threading.Event()

    def request_rescan(self) -> None:
        """Verify the cache and retry every unusable clip, even if no file has changed."""
        self._rescan_requested = True

    async def build_empty_snapshot(self) -> WatchlistSnapshot:
        manifest = await run_in_background(self._cache.build_empty_manifest)
        return WatchlistSnapshot(manifest, [], await run_in_background(self._serialize, manifest))

    async def run_reload_loop(
        self, publish: Callable[[WatchlistSnapshot], Awaitable[None]]
    ) -> None:
        try:
            while True:
                try:
                    if snapshot := await run_in_background(self.poll_snapshot):
                        await publish(snapshot)
                except (UserError, OSError) as error:
                    log.error("the watchlist could not be updated", cause=str(error))
                    await asyncio.sleep(_MIN_RETRY_DELAY_SECONDS)
                    self.request_rescan()
        finally:
            self._stopping.set()

    def poll_snapshot(self) -> WatchlistSnapshot | None:
        """Block until a scan is due. Return a snapshot if the watchlist has changed."""
        while not self._is_scan_due():
            if self._clock.wait(self._stopping, POLL_INTERVAL_SECONDS):
                return None
        if self._rescan_requested or not self._cache.has_intact_index():
            self._rescan_requested, self._published = False, None
            self._cache.reset_state()
        sheet_stats = stat_files(entry.sheet for entry in self.entries if entry.sheet)
        if self._watcher.find_unstable_files(sheet_stats, self._source_stats):
            return None
        cpu_start = time.thread_time()
        listing = self._list_entries(sheet_stats)
        stats = stat_files(clip.file for clip in listing.clips)
        is_intact = self._cache.has_intact_details()
        interval_seconds = max(
            _MIN_SCAN_INTERVAL_SECONDS, (time.thread_time() - cpu_start) / _SCAN_CPU_FRACTION
        )
        previous_stats = self._indexed[2] if self._indexed else {}
        unstable = self._watcher.find_unstable_files(stats, previous_stats)
        self._scan_deadline = 0.0 if unstable else self._clock.monotonic() + interval_seconds
        stats = {path: stat for path, stat in stats.items() if path not in unstable}
        state = listing.clips, listing.errors, stats
        is_retry_due = self._clock.monotonic() >= self._retry_deadline
        self._log_new_messages(listing)
        if state == self._indexed and self._published and is_intact and not is_retry_due:
            return None
        self._indexed = state
        return self._index_listing(listing, unstable)

    def _is_scan_due(self) -> bool:
        return (
            self._rescan_requested
            or self.entries != self._listed_entries
            or self._clock.monotonic() >= min(self._scan_deadline, self._retry_deadline)
            or self._watcher.pop_has_closed_files()
            or stat_files(self._source_stats) != self._source_stats
            or not self._cache.has_intact_index()
        )

    def _list_entries(self, sheet_stats: FileStats) -> Listing:
        entries = self._listed_entries = self.entries
        # Taken first, so that a file which arrives during the listing causes another scan.
        earlier_stats = stat_files(self._source_stats)
        listing = watchlist.list_entries(entries, self._state_dir)
        self._source_stats = {p: earlier_stats.get(p) for p in listing.directories} | {
            **sheet_stats
        }
        parents = {clip.file.parent for clip in listing.clips}
        sheet_parents = {sheet.parent for sheet in sheet_stats}
        self._watcher.watch_directories(parents | listing.directories | sheet_parents)
        occupied = {ancestor for parent in parents for ancestor in (parent, *parent.parents)}
        for path, stat in stat_files(listing.directories).items():
            if stat and path in occupied:
                self._devices[path] = stat.device
            elif stat and self._devices.get(path, stat.device) != stat.device:
                listing.errors.append(ClipError("", path, "its file system is not mounted"))
        if failed := {error.file for error in listing.errors}:
            listed = {clip.file for clip in listing.clips}
            sources = {path for entry in entries for path in (entry.sheet, entry.folder) if path}
            listing.clips += (
                clip
                for clip, _ in self._registry.values()
                if clip.listed_in in sources
                and clip.file not in listed
                and not failed.isdisjoint((clip.listed_in, clip.file, *clip.file.parents))
            )
        return listing

    def _index_listing(self, listing: Listing, unstable: set[Path]) -> WatchlistSnapshot | None:
        manifest, index_errors = self._cache.index_clips(
            listing.clips, self._raise_if_stopping, self._registry, unstable
        )
        self._schedule_retry(any(error.is_transient for error in index_errors))
        # An unreadable directory is one error, and not one more for each of its clips.
        failed = {error.file for error in listing.errors}
        errors = listing.errors + [e for e in index_errors if failed.isdisjoint(e.file.parents)]
        if (manifest, errors) == self._published:
            return None
        self._published = manifest, errors
        self._log_new_messages(listing)
        self._registry = watchlist.build_registry(manifest.clips.values())
        with suppress(OSError):  # A full disk must not hold back the watchlist.
            watchlist.write_registry(self._state_dir, self._registry)
        return WatchlistSnapshot(manifest, errors, self._serialize(manifest))

    def _schedule_retry(self, is_needed: bool) -> None:
        if is_needed:
            self._retry_deadline = self._clock.monotonic() + self._retry_delay_seconds
            self._retry_delay_seconds = min(2 * self._retry_delay_seconds, _MAX_RETRY_DELAY_SECONDS)
        else:
            self._retry_deadline, self._retry_delay_seconds = math.inf, _MIN_RETRY_DELAY_SECONDS

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise InterruptedError

    def _log_new_messages(self, listing: Listing) -> None:
        errors = [each for each in listing.skipped if not each.file.name.startswith(".")]
        errors += self._published[1] if self._published else ()
        previous, self._logged_messages = self._logged_messages, set(map(str, errors))
        for message in sorted(self._logged_messages - previous):
            log.warning("a clip is skipped", cause=message)
