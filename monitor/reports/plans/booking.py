"""What a plan orders."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from monitor.reports.periods import Calendar
from monitor.reports.plans.cells import parse_order, parse_rotation_shares
from monitor.sheets import Record
from monitor.span import Span


class Booking(NamedTuple):
    """A row of a plan, or one day or week of it where the plan has a count for each."""

    record: Record
    calendar: Calendar
    channel: str
    clip: str
    """The whole cell, which may be a rotation."""
    clips: tuple[str, ...]
    windows: tuple[Span, ...]
    """In order of time. An exact time is a window of no length."""
    ordered: int
    rate: Decimal | None
    seconds: float | None
    max_covered: float | None
    tolerance_seconds: float
    """For exact times only."""

    @property
    def line(self) -> int:
        return self.record.line

    @property
    def sheet(self) -> str:
        return self.record.table.sheet

    @property
    def order(self) -> str:
        return parse_order(self.record.cells.get("order", ""))

    @property
    def shares(self) -> list[float]:
        """Of a rotation's clips, where the plan states them."""
        return parse_rotation_shares(self.record.cells["clip"])

    @property
    def columns(self) -> dict[str, str]:
        return self.record.columns

    @property
    def day_span(self) -> Span:
        """From the start of the first broadcast day to the end of the last."""
        first, last = self.windows[0], self.windows[-1]
        times = first.start, max(last.start, last.end - 1)
        first_day, last_day = map(self.calendar.get_broadcast_date, times)
        return self.calendar.get_day_span(first_day, (last_day - first_day).days + 1)

    def overlaps_period(self, period: Span) -> bool:
        """A window may be an instant."""
        start, end = period
        return any(w.start < end and (w.end > start or w.start >= start) for w in self.windows)


@dataclass(frozen=True, slots=True)
class Plan:
    bookings: list[Booking]
    errors: list[str]
    """The rows, cells and worksheets that are unreadable."""
    warnings: list[str]
