"""Checks the plans in a watched directory as their windows close."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from monitor.config import Config
from monitor.errors import UserError
from monitor.reports.log_queries import EventLogReader, open_event_log_reader
from monitor.reports.plans.booking import Plan
from monitor.reports.plans.files import list_plan_files
from monitor.reports.plans.reader import read_plan
from monitor.reports.reconciliation.verdicts import reconcile_plan
from monitor.span import Span

_REPORTED_SECONDS = 86_400.0
"""How long after its window a shortfall is reported. An old plan must not raise alerts."""
_DETECTION_SECONDS = 15.0
"""A spot that starts as its window closes is detected within this time."""

type _FileStat = tuple[int, int] | None


@dataclass(frozen=True, slots=True)
class Shortfall:
    id: str
    """The same after a restart, and after other rows of the plan are edited."""
    plan: str
    line: int
    order: str
    channel: str
    clip: str
    verdict: str
    window: Span
    ordered: int
    delivered: int
    credit: Decimal | None


@dataclass(frozen=True, slots=True)
class PlanStatus:
    shortfalls: list[Shortfall]
    errors: list[str]


class PlanChecker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._stats: dict[Path, tuple[_FileStat, _FileStat]] = {}
        self._plans: dict[Path, Plan] = {}

    def check_plans(self, now: float) -> PlanStatus:
        """Return every proven shortfall whose last window closed in the past day. Blocks."""
        errors = []
        try:
            self._reload_plans(now)
        except OSError as error:
            errors.append(f"{error.filename}: {error.strerror}")
        if not self._plans:
            return PlanStatus([], errors)
        with open_event_log_reader(self._config.state_dir) as reader:
            shortfalls = [
                shortfall
                for path, plan in self._plans.items()
                for shortfall in _find_shortfalls(path.name, plan, reader, now)
            ]
        return PlanStatus(shortfalls, errors + [e for p in self._plans.values() for e in p.errors])

    def _reload_plans(self, now: float) -> None:
        mapping = self._config.plans and self._config.plans.mapping
        mapping_stat = _get_stat(mapping) if mapping else None
        files = {file.path: file for file in list_plan_files(self._config)}
        stats = {path: (_get_stat(path), mapping_stat) for path in files}
        plans = {path: self._plans.get(path, Plan([], [], [])) for path in stats}
        for path in stats:
            if stats[path] == self._stats.get(path):
                continue
            try:
                options = files[path].build_options(self._config)
                plans[path] = read_plan(path, options, datetime.fromtimestamp(now, UTC).date())
            except UserError as error:  # The last readable version stays in force.
                plans[path] = Plan(plans[path].bookings, [str(error)], [])
        self._stats, self._plans = stats, plans


def _get_stat(path: Path) -> _FileStat:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ctime_ns, stat.st_size


def _find_shortfalls(
    name: str, plan: Plan, reader: EventLogReader, now: float
) -> Iterator[Shortfall]:
    since = now - _REPORTED_SECONDS
    due = [
        booking
        for booking in plan.bookings
        if since - booking.tolerance_seconds <= booking.windows[-1].end <= now
    ]
    if not due:
        return
    # Rows that overlap the due ones compete for the same airings.
    start = min(booking.windows[0].start - 2 * booking.tolerance_seconds for booking in due)
    bookings = [
        booking
        for booking in plan.bookings
        if booking.windows[-1].end >= start
        and booking.windows[0].start - booking.tolerance_seconds <= now
    ]
    occurrences = Counter[str]()
    for outcome in reconcile_plan(bookings, reader, now):
        if not (outcome.missed and since <= outcome.closes_at <= now - _DETECTION_SECONDS):
            continue
        booking = outcome.booking
        window = Span(booking.windows[0].start, booking.windows[-1].end)
        key = repr((name, booking.order, booking.channel, booking.record.cells["clip"], *window))
        occurrences[key] += 1
        yield Shortfall(
            hashlib.sha256(f"{key}{occurrences[key]}".encode()).hexdigest()[:16],
            name,
            booking.line,
            booking.order,
            booking.channel,
            booking.clip,
            outcome.verdict,
            window,
            booking.ordered,
            outcome.delivered,
            outcome.credit,
        )
