"""Publishes a `shortfall` event when a window of a watched plan closes unfilled."""

import asyncio
from dataclasses import asdict
from datetime import UTC, datetime

import structlog

from monitor import events
from monitor.clock import Clock
from monitor.config import Config
from monitor.daemon.supervisor.background import run_in_background
from monitor.outputs import EventPublisher, Metrics
from monitor.reports import PlanChecker

CHECK_INTERVAL_SECONDS = 10.0

log = structlog.get_logger()


class PlanWatcher:
    def __init__(
        self, config: Config, publisher: EventPublisher, metrics: Metrics, clock: Clock
    ) -> None:
        self._publisher, self._metrics, self._clock = publisher, metrics, clock
        self._published_ids: set[str] = set()
        self._logged_errors: set[str] = set()
        self.apply_config(config)

    def apply_config(self, config: Config) -> None:
        self._checker = PlanChecker(config)
        self._metrics.set_gauge("plan_errors", 0)

    async def run_check_loop(self) -> None:
        while True:
            await asyncio.sleep(CHECK_INTERVAL_SECONDS)
            await run_in_background(self.check_plans)

    def check_plans(self) -> None:
        try:
            status = self._checker.check_plans(self._clock.now())
            shortfalls, errors = status.shortfalls, status.errors
        except Exception as error:  # No plan may stop the monitoring.
            shortfalls, errors = [], [f"{type(error).__name__}: {error}"]
        self._metrics.set_gauge("plan_errors", len(errors))
        for cause in sorted(set(errors) - self._logged_errors):
            log.warning("part of a plan is not checked", cause=cause)
        self._logged_errors = set(errors)
        # After a restart, the event log drops the ids that it already has.
        for shortfall in shortfalls:
            if shortfall.id not in self._published_ids:
                start, end = (datetime.fromtimestamp(time, UTC) for time in shortfall.window)
                window = {"window_started_at": start, "window_ended_at": end}
                self._publisher.publish_event(events.Shortfall(**asdict(shortfall), **window))
        self._published_ids = {shortfall.id for shortfall in shortfalls}
