"""Expands a row's dates, weekdays and counts into the days on which its spots may air."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from datetime import date, timedelta
from itertools import batched, pairwise

from monitor.reports.plans.cells import parse_count
from monitor.reports.plans.columns import Layout
from monitor.reports.plans.dates import parse_date, parse_date_range
from monitor.reports.plans.times import Times
from monitor.reports.plans.weekdays import ALL_WEEKDAYS, parse_weekdays
from monitor.sheets import Record

MAX_FLIGHT_DAYS = 1000

_EMPTY_COUNTS = ("", "0", "-", "–", ".", "n", "no", "false")
_MARKS = ("x", "y", "yes", "true", "✓")
_COUNT_PERIOD_DAYS = {"spots per day": 1, "spots per week": 7, "spots": 0}

type Flight = tuple[Sequence[date], int]
"""Days, and the number of spots that are ordered over all of them."""


def get_date_texts(record: Record, layout: Layout, times: Times) -> tuple[str, str]:
    """Return the text of the row's date or date range, and of its last date."""
    end_text = record.cells.get("end time" if layout.is_end_date else "end date", "")
    return times.date or record.cells.get("date", ""), end_text


def list_flights(
    record: Record, layout: Layout, times: Times, date_order: str, today: date
) -> list[Flight]:
    cells = record.cells
    days = _list_days(*get_date_texts(record, layout, times), date_order)
    weekday_cells = {
        weekday: record.row[index].lower()
        for index, weekday in layout.weekday_columns.items()
        if record.row[index].lower() not in _EMPTY_COUNTS
    }
    weekdays = ALL_WEEKDAYS
    if layout.weekday_columns:
        weekdays = frozenset(weekday_cells)
    elif text := times.weekdays or cells.get("days"):
        is_one_day = len(days) == 1 and not (layout.is_date_week or layout.date_columns)
        # Beside one date, the weekday is only a cross-check, and may be in any language.
        with suppress(ValueError) if is_one_day else nullcontext():
            weekdays = ALL_WEEKDAYS if is_one_day and times.date else parse_weekdays(text)
    if layout.date_columns:
        flights = list(_read_date_columns(record, layout, days, date_order, today))
    elif not days:
        raise ValueError(f"the time {cells['time']!r} has no date, and no date column gives one")
    else:
        if len(days) == 1 and (layout.is_date_week or layout.weekday_columns):
            days = _list_range(days[0], 7)
        flights = _read_counts(record, times, days, weekday_cells)
    if weekdays is not ALL_WEEKDAYS:
        flights = [([day for day in days if day.weekday() in weekdays], n) for days, n in flights]
    if any(count and not days for days, count in flights) and (
        layout.date_columns or not any(days for days, _ in flights)
    ):
        raise ValueError("spots are ordered for dates that are on none of the row's days")
    return [(days, count) for days, count in flights if days and count]


def _list_range(first: date, day_count: int) -> list[date]:
    if not 0 < day_count <= MAX_FLIGHT_DAYS:
        raise ValueError(f"expected 1 to {MAX_FLIGHT_DAYS:,} days from {first}, got {day_count}")
    return [first + timedelta(offset) for offset in range(day_count)]


def _list_days(text: str, end_text: str, date_order: str) -> list[date]:
    if not text:
        return []
    edges = parse_date_range(text, date_order)
    last = parse_date(end_text, date_order) if end_text else edges and edges[1]
    if not edges or not last:
        unreadable = end_text if edges else text
        raise ValueError(f"cannot read the date {unreadable[:80]!r}; write it as 2026-03-14")
    return [last] if edges[0] == last else _list_range(edges[0], (last - edges[0]).days + 1)


def _parse_count_cell(text: str) -> int:
    return 1 if text.lower() in _MARKS else parse_count(text)[0]


def _read_counts(
    record: Record, times: Times, days: list[date], weekday_cells: dict[int, str]
) -> list[Flight]:
    names = [name for name in _COUNT_PERIOD_DAYS if name in record.cells]
    name = next((name for name in names if record.cells[name]), None)
    # Under weekday headings, numbers are counts. Marks only select days for a count elsewhere.
    if weekday_cells and not (name and all(cell in _MARKS for cell in weekday_cells.values())):
        return [([day], _parse_count_cell(weekday_cells.get(day.weekday(), "0"))) for day in days]
    if name is None:
        if names and (times.end is not None or len(days) > 1):
            raise ValueError("the spot count is empty")
        return [(days, 1)]
    count, period_days = parse_count(record.cells[name])
    period_days = period_days or _COUNT_PERIOD_DAYS[name] or len(days)
    return [(period, count) for period in batched(days, period_days, strict=False)]


def _read_date_columns(
    record: Record, layout: Layout, row_days: list[date], date_order: str, today: date
) -> Iterator[Flight]:
    near = row_days[0] if row_days else today
    ranges = []
    for column in layout.date_columns:
        if not (edges := parse_date_range(column.text, date_order, near)):
            raise ValueError(f"cannot read the heading {column.text!r} as a date in {date_order}")
        ranges.append(edges)
        near = edges[0]
    steps = [(later[0] - earlier[0]).days for earlier, later in pairwise(ranges)]
    has_weekdays = bool(layout.weekday_columns or record.cells.get("days"))
    is_weekly = all(step % 7 == 0 for step in steps) if steps else has_weekdays
    for column, (first, last) in zip(layout.date_columns, ranges, strict=True):
        if record.row[column.index].lower() in _EMPTY_COUNTS:
            continue
        if first == last and (column.is_week or is_weekly):
            days = _list_range(first - timedelta(6 * column.is_week_end), 7)
        else:
            days = _list_range(first, (last - first).days + 1)
        if len(row_days) > 1:
            days = [day for day in days if row_days[0] <= day <= row_days[-1]]
        yield days, _parse_count_cell(record.row[column.index])
