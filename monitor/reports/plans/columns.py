"""The columns of a plan, and what the header of one table says about its rows."""

import re
from dataclasses import dataclass
from datetime import date

from monitor.reports.plans.dates import parse_date_range
from monitor.reports.plans.weekdays import is_weekday_name, resolve_weekdays
from monitor.sheets import CLIP_COLUMN, Column, Table, normalise_heading


def _define_column(headings: str, *, required: bool = False, fills_merged: bool = True) -> Column:
    return Column(tuple(map(normalise_heading, headings.split(","))), required, fills_merged)


_WEEK_HEADINGS = "week of, week commencing, week starting, week start, w/c, wk of"

COLUMNS = {
    "time": _define_column(
        "time, scheduled time, scheduled at, scheduled, air time, airtime, start time, times,"
        "time period, time window, time range, time band, window, start/end time, from time,"
        "time from, window start, start, tx time, date time, datetime, timestamp, from, daypart",
        required=True,
    ),
    "channel": _define_column(
        "channel, channel id, station, network, service, call letters", required=True
    ),
    "clip": CLIP_COLUMN,
    "date": _define_column(
        "date, air date, broadcast date, tx date, dates, air dates, date range, flight dates,"
        f"flight, start date, flight start, from date, date from, {_WEEK_HEADINGS},"
        "start, from, day"
    ),
    "end date": _define_column("end date, flight end, to date, date to, stop date"),
    "end time": _define_column("end time, time to, to time, window end, stop time, end, to, until"),
    "am/pm": _define_column("am/pm, ampm, a/p, start am/pm"),
    "end am/pm": _define_column("end am/pm, am/pm, ampm, a/p"),
    "days": _define_column("days, weekdays, days of week, day of week, weekday, dow, day"),
    "time zone": _define_column("time zone, timezone, tz"),
    "spots per week": _define_column(
        "spots per week, spots/week, spots/wk, per week, weekly spots", fills_merged=False
    ),
    "spots per day": _define_column(
        "spots per day, spots/day, per day, daily spots", fills_merged=False
    ),
    "spots": _define_column(
        "spots, spot count, no of spots, number of spots, of spots, total spots, spots ordered,"
        "ordered, units, qty, quantity, count",
        fills_merged=False,
    ),
    "rate": _define_column(
        "rate, spot rate, unit rate, rate per spot, cost per spot, unit cost, unit price, price,"
        "gross rate, net rate"
    ),
    "length": _define_column("length, len, spot length, duration, dur, seconds, secs, sec"),
    "order": _define_column(
        "order, order id, order no, order number, contract, contract no, estimate"
    ),
    "max covered": _define_column("max covered, maximum covered, largest covered, covered"),
}
_WEEK_PREFIX = re.compile(
    r"(?P<ending>w/?e|(week|wk) end(ing)?)\b|(w/?c|(week|wk)( of| commencing| starting| start)?)\b"
)


@dataclass(frozen=True, slots=True)
class DateColumn:
    """A column of spot counts whose heading is a day or a week."""

    index: int
    text: str
    is_week: bool
    is_week_end: bool


@dataclass(frozen=True, slots=True)
class Layout:
    date_columns: list[DateColumn]
    weekday_columns: dict[int, int]
    """By column index, the weekday that heads it."""
    is_date_week: bool
    is_end_date: bool
    """Whether a bare `End` heading is the last date, and not the end of the window."""
    unread_headings: list[str]


def detect_layout(table: Table, today: date) -> Layout:
    names = {name: normalise_heading(table.header[index]) for name, index in table.indexes.items()}
    date_columns, weekday_names, unread_headings = [], {}, []
    for index in sorted(table.headings.keys() - table.indexes.values()):
        heading = " ".join(table.header[index].lower().split())
        prefix = _WEEK_PREFIX.match(heading)
        text = heading[prefix.end() :].strip(" :.") if prefix else heading
        if is_weekday_name(heading.rstrip(".")):
            weekday_names[index] = heading.rstrip(".")
        elif any(parse_date_range(text, order, today) for order in ("dmy", "mdy")):
            is_week_end = bool(prefix and prefix["ending"])
            date_columns.append(DateColumn(index, text, bool(prefix), is_week_end))
        else:
            unread_headings.append(table.header[index])
    weekdays = resolve_weekdays(list(weekday_names.values())) if len(weekday_names) > 1 else []
    if not weekdays:
        unread_headings += [table.header[index] for index in weekday_names]
    starts = ("start", "from")
    return Layout(
        date_columns,
        dict(zip(weekday_names, weekdays, strict=False)),
        is_date_week=names.get("date") in _define_column(_WEEK_HEADINGS).headings,
        is_end_date=names.get("end time") in ("end", "to", "until")
        and "end date" not in names
        and names.get("date", "").startswith(starts)
        and not names["time"].startswith(starts),
        unread_headings=unread_headings,
    )
