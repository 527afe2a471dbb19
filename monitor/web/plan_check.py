"""Reconciles a plan into the form that its page shows."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from monitor import reports
from monitor.config import Config
from monitor.errors import UserError
from monitor.process_pool import open_process_pool
from monitor.reports import Outcome, PlanFile
from monitor.span import Span
from monitor.tables import Row
from monitor.web.query import Json, format_utc

_MAX_MESSAGE_COUNT = 100


class Selection(NamedTuple):
    window: Span
    channel: str | None
    clips: frozenset[str] | None

    def includes_outcome(self, outcome: Outcome) -> bool:
        booking = outcome.booking
        return (
            self.channel in (None, booking.channel)
            and (self.clips is None or not self.clips.isdisjoint(booking.clips))
            and booking.overlaps_period(self.window)
        )


class CheckedPlan(NamedTuple):
    summary: Json
    rows: list[tuple[str, str]]
    """The verdict and the JSON of each. As text, a large plan costs the collector nothing."""


def check_plan(config: Config, file: PlanFile, selection: Selection) -> CheckedPlan:
    try:
        plan = reports.read_plan(file.path, file.build_options(config))
    except UserError as error:
        plan = reports.Plan([], [str(error)], [])
    with reports.open_event_log_reader(config.state_dir) as reader:
        outcomes = reports.reconcile_plan(plan.bookings, reader, now := time.time())
    outcomes = list(filter(selection.includes_outcome, outcomes))
    orders = list(reports.build_order_rows(outcomes))
    summary = describe_faults(plan, file.path) | {
        "checked_at": format_utc(now),
        "totals": _to_json({name: _sum_column(orders, name) for name in reports.ORDER_COLUMNS[1:]}),
        "orders": list(map(_to_json, orders)),
        "timezones": sorted(map(str, {each.booking.calendar.zone for each in outcomes})),
        "verdicts": Counter(outcome.verdict for outcome in outcomes),
    }
    rows: list[tuple[str, str]] = []
    for outcome, row in zip(outcomes, reports.build_outcome_rows(outcomes), strict=True):
        fields = {**row, "timezone": str(outcome.booking.calendar.zone)}
        rows.append((outcome.verdict, json.dumps(fields, default=_convert_value)))
    return CheckedPlan(summary, rows)


def check_plan_in_process(config: Config, file: PlanFile, selection: Selection) -> CheckedPlan:
    """On a thread, 100,000 rows would stop the event loop for 0.5 s at each full collection."""
    with open_process_pool(1, niceness=10) as pool:
        return pool.submit(check_plan, config, file, selection).result()


def describe_faults(plan: reports.Plan, path: Path) -> Json:
    lists = {"errors": plan.errors, "warnings": plan.warnings}
    return {"error_count": len(plan.errors)} | {
        name: [each.replace(f"{path.parent}/", "") for each in messages[:_MAX_MESSAGE_COUNT]]
        for name, messages in lists.items()
    }


def _sum_column(rows: Sequence[Row], name: str) -> object:
    values = [value for row in rows if isinstance(value := row[name], int | Decimal)]
    return sum(values) if values or name not in ("cost", "credit") else None


def _to_json(row: Row) -> Json:
    return {name: _convert_value(value) for name, value in row.items()}


def _convert_value(value: object) -> object:
    if isinstance(value, datetime):
        return format_utc(value.timestamp())
    return float(value) if isinstance(value, Decimal) else value
