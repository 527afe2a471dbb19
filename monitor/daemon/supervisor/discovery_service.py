"""Keeps the catalogue up to date, on one low-priority thread for all channels."""

import asyncio
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

import structlog

from monitor.catalogue import get_catalogue_directory
from monitor.clock import Clock
from monitor.config import Config
from monitor.discovery import SCHEDULE, CatalogueUpdater, CopyRequest, open_updater
from monitor.errors import UserError
from monitor.outputs import EventLog
from monitor.priority import lower_thread_priority
from monitor.span import Span

_RETRY_SECONDS = 60.0
_EXPIRY_INTERVAL_SECONDS = 3600.0
_STOP_TIMEOUT_SECONDS = 2.0

log = structlog.get_logger()

type ExcerptFetcher = Callable[[str, float, float, float, Path], float]
"""Takes a channel, a start, an end, a margin and a path. Returns the first picture's time."""


class DiscoveryService:
    """A thread, as the supervisor has already loaded all that a process would load again."""

    def __init__(self, config: Config, clock: Clock, fetch_excerpt: ExcerptFetcher) -> None:
        self._config, self._clock, self._fetch_excerpt = config, clock, fetch_excerpt
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_retry_loop, name="discovery", daemon=True)
        self._ends: dict[tuple[str, float], float] = {}
        """By the channel and end of each pending span: the monotonic time of its first round."""
        self._earlier_ends = dict(self._ends)

    async def run_thread(self) -> None:
        """An unfinished round is one transaction, which the next start repeats."""
        self._thread.start()
        try:
            await asyncio.Event().wait()
        finally:
            self._stopping.set()
            await asyncio.to_thread(self._thread.join, _STOP_TIMEOUT_SECONDS)

    def _run_retry_loop(self) -> None:
        lower_thread_priority()
        config, delay_seconds = self._config, SCHEDULE.round_interval_seconds
        if not (config.discovery or get_catalogue_directory(config.state_dir).exists()):
            return
        while not self._clock.wait(self._stopping, delay_seconds):
            delay_seconds = _RETRY_SECONDS
            try:
                with (
                    EventLog(config.state_dir, exclusive=False) as event_log,
                    open_updater(config, event_log) as updater,
                ):
                    self._run_rounds(updater)
            except (UserError, OSError) as error:
                log.warning("discovery failed, and will be retried", cause=str(error))
            except Exception:
                log.exception("discovery failed, and will be retried")

    def _run_rounds(self, updater: CatalogueUpdater) -> None:
        expiry_due = -math.inf
        while True:
            self._earlier_ends, self._ends = self._ends, {}
            # With discovery off, entries can still be named.
            channels = updater.list_channels() if self._config.discovery else []
            is_behind = updater.run_round(channels, self._has_ended, self._write_copies)
            if self._clock.monotonic() >= expiry_due:
                expiry_due = self._clock.monotonic() + _EXPIRY_INTERVAL_SECONDS
                updater.delete_expired(self._clock.now())
            if self._clock.wait(
                self._stopping, 0 if is_behind else SCHEDULE.round_interval_seconds
            ):
                return

    def _has_ended(self, channel: str, span: Span) -> bool:
        key, now = (channel, span.end), self._clock.monotonic()
        self._ends[key] = self._earlier_ends.get(key, now)
        return now - self._ends[key] >= SCHEDULE.idle_seconds

    def _write_copies(self, requests: Sequence[CopyRequest]) -> Iterator[tuple[CopyRequest, float]]:
        for request in requests if self._config.evidence else ():
            with suppress(UserError, CancelledError):
                yield request, self._fetch_excerpt(request.channel, *request.span, 0, request.path)
