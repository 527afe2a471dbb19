"""The console's view of the running daemon."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from copy import replace
from pathlib import Path

from monitor.catalogue import AdCatalogue, EntryFilter
from monitor.config import Config
from monitor.daemon.protocol import messages
from monitor.daemon.supervisor.worker_pool import WorkerPool
from monitor.daemon.supervisor.worker_supervisor import WorkerSupervisor
from monitor.errors import UserError
from monitor.ingest import cut_clip
from monitor.semantic import AdSearchResult
from monitor.span import Span
from monitor.times import StreamTime
from monitor.web import ChannelStatus, Evidence, Occurrence, Watchlist


class ConsoleBackend:
    """A `monitor.web.DaemonApi`, created on the event loop and called from other threads."""

    def __init__(self, pool: WorkerPool, config_path: Path) -> None:
        self.config_path, self.current_config = config_path, pool.config
        self.current_watchlist = Watchlist({})
        self._pool = pool
        self._loop = asyncio.get_running_loop()

    def get_config(self) -> Config:
        return self.current_config

    def list_channels(self) -> Sequence[ChannelStatus]:
        return self._run_on_loop(self._collect_statuses())

    def get_watchlist(self) -> Watchlist:
        return replace(self.current_watchlist, look_backs=self._run_on_loop(self._get_progress()))

    def get_thumbnail(self, channel: str) -> bytes | None:
        request = messages.ThumbnailRequest(channel)
        return self._run_on_loop(self._get_supervisor(channel).send_request(request))

    def find_repeats(self, channel: str) -> Sequence[Sequence[Occurrence]]:
        self._get_supervisor(channel)
        config, entries = self._pool.config, defaultdict[str, list[Occurrence]](list)
        with AdCatalogue(config.state_dir) as catalogue:
            end = catalogue.get_processed_until(channel) or 0.0
            period = Span(end - config.buffer, math.inf)
            for each in catalogue.list_sightings(channel=channel, period=period):
                start = StreamTime(each.start)
                entries[each.entry].append(Occurrence(start, StreamTime(each.end), start))
            listed = catalogue.list_entries(EntryFilter(ids=list(entries)))
        return [entries[entry.id] for entry in listed]

    def find_ads(self, words: str, limit: int) -> AdSearchResult:
        return self._pool.tagging.find_ads(words, limit)

    def cut_excerpt(self, channel: str, start: float, end: float, output_directory: Path) -> Path:
        remuxed, trimmed = output_directory / "remuxed.mp4", output_directory / "excerpt.mp4"
        origin = self.fetch_excerpt(channel, start, end, 1.0, remuxed)
        cut_clip(remuxed, start - origin, end - origin, trimmed)
        return trimmed

    def export_range(self, channel: str, start: float, end: float, output_directory: Path) -> Path:
        self.fetch_excerpt(channel, start, end, 0.0, path := output_directory / "export.mp4")
        return path

    def find_evidence(self, airing_id: str) -> Evidence:
        if not self._pool.evidence:
            raise UserError("evidence is kept only when the configuration has 'evidence'")
        return self._pool.evidence.find_evidence(airing_id)

    def fetch_excerpt(
        self, channel: str, start: float, end: float, margin_seconds: float, path: Path
    ) -> float:
        """Return the time of the first picture. All times are Unix times."""
        request = messages.ExcerptRequest(channel, start, end, margin_seconds, is_unix_time=True)
        fetch = self._get_supervisor(channel).fetch_excerpt(request, path)
        return self._run_on_loop(fetch).first_picture_time

    async def _get_progress(self) -> dict[str, float]:
        return self._pool.archive.get_progress()

    async def _collect_statuses(self) -> list[ChannelStatus]:
        statuses = []
        for name, record in self._pool.channels.items():
            detections = record.supervisor.open_detections.values()
            on_air = tuple(each.clip for each in detections if each.channel == name)
            state = record.state or "starting"
            statuses.append(ChannelStatus(name, state, record.lag_seconds, on_air, record.reason))
        return statuses

    def _get_supervisor(self, channel: str) -> WorkerSupervisor:
        if record := self._pool.channels.get(channel):
            return record.supervisor
        raise UserError(f"there is no channel {channel!r}")

    def _run_on_loop[T](self, coroutine: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
