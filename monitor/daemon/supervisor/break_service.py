"""Stores the channels' separators and cues, and publishes `break` events."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf

import structlog

from monitor.archive import Archive, Block
from monitor.breaks import Mark
from monitor.breaks.publishing import (
    apply_update,
    parse_sections,
    plan_updates,
    publish_breaks,
    select_due_channels,
    store_marks,
)
from monitor.breaks.separators import SeparatorDetector
from monitor.config import Config
from monitor.daemon.supervisor.background import run_in_background
from monitor.ingest import CueSection
from monitor.outputs import EventPublisher, open_log_reader

CHECK_INTERVAL_SECONDS = 5.0

log = structlog.get_logger()


class BreakService:
    """What is still to be published is in the event log, so a restart resumes."""

    def __init__(self, config: Config, publisher: EventPublisher) -> None:
        self._publisher, self._archive = publisher, Archive.from_config(config)
        self._detectors = defaultdict[str, SeparatorDetector](SeparatorDetector)

    def process_block(self, channel: str, block: Block) -> None:
        self._submit_marks(channel, self._detectors[channel].process_block(block))

    def process_cues(self, channel: str, sections: Iterable[CueSection]) -> None:
        self._submit_marks(channel, parse_sections(channel, sections))

    async def run_check_loop(self, get_horizons: Callable[[], Mapping[str, float]]) -> None:
        """The horizons are the end of the watched air of each channel from which more will come."""
        while True:
            try:
                # Opening the log costs far more than a check that finds nothing due.
                with open_log_reader(self._archive.state_dir) as db:
                    while True:
                        await asyncio.sleep(CHECK_INTERVAL_SECONDS)
                        horizons = select_due_channels(db, get_horizons())
                        if horizons and not self._publisher.failure:
                            await run_in_background(self._check_breaks, horizons)
            except Exception:
                log.exception("breaks could not be checked, and will be retried")
                await asyncio.sleep(CHECK_INTERVAL_SECONDS)

    def _check_breaks(self, horizons: Mapping[str, float]) -> None:
        with open_log_reader(self._archive.state_dir) as db:
            db.execute("BEGIN")
            for channel, horizon in horizons.items():
                for update in plan_updates(db, self._archive, channel, horizon):
                    self._publisher.submit_write(apply_update, update)

    def flush_breaks(self, channels: Iterable[str]) -> None:
        """Publish what is pending, as the channels have stopped."""
        for channel in channels:
            self._publisher.submit_write(publish_breaks, self._archive, channel, inf)

    def _submit_marks(self, channel: str, marks: list[Mark]) -> None:
        if marks:
            self._publisher.submit_write(store_marks, channel, marks)
