"""Turns the rows of a plan into bookings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from pathlib import Path

from monitor.config import PlanSettings
from monitor.errors import UserError
from monitor.reports.periods import Calendar, ChannelCalendars
from monitor.reports.plans import cells
from monitor.reports.plans.booking import Booking, Plan
from monitor.reports.plans.columns import Layout, detect_layout
from monitor.reports.plans.dates import infer_date_order, parse_date, split_date_words
from monitor.reports.plans.flights import get_date_texts, list_flights
from monitor.reports.plans.mapping import PlanMapping, read_mapping
from monitor.reports.plans.times import DAY_SECONDS, Times, parse_times
from monitor.sheets import NameResolver, Record, read_tables
from monitor.span import Span
from monitor.zones import parse_zone

MAX_WINDOW_COUNT = 2_000_000


@dataclass(frozen=True, slots=True)
class PlanOptions:
    calendars: ChannelCalendars
    mapping: PlanMapping = field(default_factory=PlanMapping)
    date_order: str | None = None
    tolerance_seconds: float = 300.0
    max_covered: float | None = None
    """For the rows that set none."""

    @classmethod
    def from_settings(
        cls,
        settings: PlanSettings | None,
        calendars: ChannelCalendars,
        mapping: Path | None = None,
        date_order: str | None = None,
        tolerance_seconds: float | None = None,
        max_covered: float | None = None,
    ) -> PlanOptions:
        """Each argument that is not None overrides its setting."""
        settings = settings or PlanSettings.model_construct(folder=Path())
        return cls(
            calendars,
            read_mapping(mapping or settings.mapping),
            date_order or settings.date_order,
            settings.tolerance if tolerance_seconds is None else tolerance_seconds,
            settings.max_covered if max_covered is None else max_covered,
        )


def read_plan(path: Path, options: PlanOptions, today: date | None = None) -> Plan:
    """Raise UserError only if no row is readable, or if the fault affects every row."""
    return _PlanReader(options, today or date.today()).read_file(path)


class _PlanReader:
    def __init__(self, options: PlanOptions, today: date) -> None:
        self._options, self._today = options, today
        self._plan = Plan([], [], [])
        self._resolve_channel = cache(NameResolver(options.mapping.channels).resolve_name)
        self._resolve_clip = cache(NameResolver(options.mapping.clips).resolve_name)
        self._split_clips = cache(
            lambda text: tuple(map(self._resolve_clip, cells.split_rotation(text)))
        )

    def read_file(self, path: Path) -> Plan:
        rows = list(self._read_times(path))
        date_order = self._options.date_order or self._infer_date_order(rows)
        window_count = 0
        for record, layout, times in rows:
            try:
                bookings = self._build_bookings(record, layout, times, date_order)
            except ValueError as error:
                self._plan.errors.append(str(record.build_error(str(error))))
                continue
            self._plan.bookings.extend(bookings)
            window_count += sum(len(booking.windows) for booking in bookings)
            if window_count > MAX_WINDOW_COUNT:
                raise record.build_error(f"more than {MAX_WINDOW_COUNT:,} windows; split the file")
        if self._plan.errors and not self._plan.bookings:
            raise UserError(self._plan.errors[0])
        return self._plan

    def _read_times(self, path: Path) -> Iterator[tuple[Record, Layout, Times]]:
        for table in read_tables(path, self._options.mapping.build_columns()):
            self._plan.errors.extend(table.errors)
            self._plan.warnings.extend(f"{warning}; skipped" for warning in table.warnings)
            if not table.records:
                continue
            layout = detect_layout(table, self._today)
            if layout.unread_headings:
                headings = ", ".join(map(repr, layout.unread_headings))
                self._plan.warnings.append(f"{table.origin}: columns not interpreted: {headings}")
            if any(len(split_date_words(column.text)) == 2 for column in layout.date_columns):
                self._plan.warnings.append(
                    f"{table.origin}: the date headings have no year, so they were read as"
                    " the nearest to the row's date, or else to today"
                )
            for record in table.records:
                get_cell = record.cells.get
                end_text = "" if layout.is_end_date else get_cell("end time", "")
                meridiems = get_cell("am/pm", ""), get_cell("end am/pm", "")
                try:
                    yield record, layout, parse_times(record.cells["time"], end_text, *meridiems)
                except ValueError as error:
                    self._plan.errors.append(str(record.build_error(str(error))))

    def _infer_date_order(self, rows: list[tuple[Record, Layout, Times]]) -> str:
        records: dict[tuple[str, date | None], Record] = {}
        for record, layout, times in rows:
            for text in (*get_date_texts(record, layout, times), times.end_date):
                records.setdefault((text, None), record)
            for column in layout.date_columns:
                records.setdefault((column.text, self._today), record)
        return infer_date_order(records)

    def _build_bookings(
        self, record: Record, layout: Layout, times: Times, date_order: str
    ) -> list[Booking]:
        options, plan = self._options, self._plan
        channel = self._resolve_channel(record.cells["channel"])
        clip = self._resolve_clip(record.cells["clip"])
        calendar = options.calendars.get_calendar(channel)
        zone_name = record.cells.get("time zone")
        zone = times.zone or (parse_zone(zone_name) if zone_name else calendar.zone)
        share = record.cells.get("max covered")
        max_covered = cells.parse_share(share) if share else options.max_covered
        flights = list_flights(record, layout, times, date_order, self._today)
        rate = _parse_optional(record, "rate", cells.parse_rate, plan.errors)
        seconds = _parse_optional(record, "length", cells.parse_length, plan.warnings)
        return [
            Booking(
                record,
                calendar,
                channel,
                clip,
                self._split_clips(clip),
                tuple([_build_window(d, count, times, calendar, zone, date_order) for d in days]),
                count,
                rate,
                seconds,
                max_covered,
                options.tolerance_seconds,
            )
            for days, count in flights
        ]


def _parse_optional[T](
    record: Record, name: str, parse: Callable[[str], T], messages: list[str]
) -> T | None:
    """An unreadable rate or length does not prevent the row's check."""
    try:
        return parse(text) if (text := record.cells.get(name)) else None
    except ValueError as error:
        messages.append(str(record.build_error(f"{error} (the row is checked without it)")))
        return None


@lru_cache(maxsize=2**14)
def _build_window(
    day: date, count: int, times: Times, calendar: Calendar, zone: tzinfo, date_order: str
) -> Span:
    start, end = times.start, times.end
    day_start = calendar.day_start.total_seconds()
    if end is not None and times.end_date:
        if not (last := parse_date(times.end_date, date_order)):
            raise ValueError(f"cannot read the date {times.end_date!r}; write it as 2026-03-14")
        end += (last - day).days * DAY_SECONDS
    elif end is not None and (end < start or (end == start and (count > 1 or end == day_start))):
        end += DAY_SECONDS
    # A time before the day's start is at its end. A full timestamp names its own day.
    is_next_day = not times.date and start < day_start and (end is None or end <= day_start)
    midnight = datetime(day.year, day.month, day.day, 0, 0, 0, 0, zone) + timedelta(is_next_day)
    earlier = midnight + timedelta(0, start)
    later = earlier.replace(fold=1)
    time = earlier.timestamp()
    if end is not None:
        wall_end = midnight + timedelta(seconds=end)
        end_time = max(
            wall_end.replace(tzinfo=times.end_zone or zone, fold=fold).timestamp()
            for fold in (0, 1)
        )
        if end_time < time:
            raise ValueError(
                f"the window ends at {wall_end:%F %T}, before its start at {earlier:%F %T}"
            )
        return Span(min(time, later.timestamp()), end_time)
    if time < later.timestamp():
        raise ValueError(
            f"{earlier:%F %T} is ambiguous in {zone}, where the clocks went back:"
            f" add {earlier:%z} for the first or {later:%z} for the second"
        )
    if time > later.timestamp():
        raise ValueError(f"{earlier:%F %T} does not exist in {zone}: the clocks went forward")
    return Span(time, time)
