"""Options of the commands that read the event log."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.errors import UserError
from monitor.tables import Format

if TYPE_CHECKING:
    from monitor.config import Config
    from monitor.reports import Calendar, ChannelCalendars, PlanOptions
    from monitor.span import Span


def _define_option(metavar: str, description: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, description=description)


OutputFormat = Annotated[
    Format | None,
    typer.Option("--format", description="By default a table, or as --output's suffix."),
]
Output = Annotated[Path | None, _define_option("FILE", "Write to this file.", "--output", "-o")]
Timezone = Annotated[
    str | None, _define_option("ZONE", "In place of each channel's own zone, or UTC.")
]
DayStart = Annotated[
    str | None, _define_option("HH:MM", "In place of each channel's own broadcast day, or 00:00.")
]
Start = Annotated[str | None, _define_option("WHEN", "A first day, or a date and time.", "--from")]
End = Annotated[str | None, _define_option("WHEN", "A last day, or a date and time.", "--to")]
Labels = Annotated[
    list[str] | None, _define_option("NAME=VALUE", "Only clips with this label.", "--label")
]
Tolerance = Annotated[
    str | None, _define_option("DURATION", "How far from an exact time a spot may start (5m).")
]
MappingFile = Annotated[
    Path | None, _define_option("FILE", "YAML that translates headings, stations and ad codes.")
]
MaxCovered = Annotated[
    str | None, _define_option("SHARE", "The most that overlays may hide of a paid spot, as 20%.")
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(description="How to read a date such as 03/04/2026."),
]


@contextmanager
def disable_cycle_collection() -> Iterator[None]:
    """Rows outlive the command, and the collector would take a third of its run time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def translate_option_errors(name: str) -> Iterator[None]:
    """Turn a ValueError into a UserError that names the option."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{name}: {error}") from error


def parse_calendars(
    config: Config, timezone: str | None, day_start: str | None
) -> ChannelCalendars:
    from monitor.reports import ChannelCalendars
    from monitor.zones import parse_day_start, parse_zone

    with translate_option_errors("--timezone"):
        zone = parse_zone(timezone) if timezone else None
    with translate_option_errors("--day-start"):
        offset = parse_day_start(day_start) if day_start else None
    return ChannelCalendars.from_config(config, zone, offset)


def parse_period(
    calendar: Calendar, start: str | None, end: str | None, extent: Span, now: float
) -> Span:
    """An edge that is not given is that of `extent`, the event log's."""
    from monitor.span import Span

    first, last = (calendar.parse_span(text, now) if text else extent for text in (start, end))
    if start and end and first.start >= last.end:
        raise ValueError("the period must end after it starts")
    # The future is not unwatched time.
    is_current = first.start < now < last.end and extent.end <= now
    return Span(first.start, max(first.start, now if is_current else last.end))


def parse_duration_option(name: str, text: str, maximum: str) -> float:
    from monitor.config import parse_duration

    with translate_option_errors(name):
        if text.count(":") == 1:
            raise ValueError(f"{text} may mean minutes or hours; write a unit, as in 5m")
        if (seconds := parse_duration(text)) > parse_duration(maximum):
            raise ValueError(f"expected at most {maximum}, got {text}")
    return seconds


def parse_plan_options(
    config: Config,
    calendars: ChannelCalendars,
    *,
    tolerance: str | None = None,
    date_order: str | None = None,
    mapping: Path | None = None,
    max_covered: str | None = None,
) -> PlanOptions:
    """An option that is not given comes from the configuration's `plans`."""
    from monitor.reports import PlanOptions, parse_share

    with translate_option_errors("--max-covered"):
        share = parse_share(max_covered) if max_covered else None
    seconds = parse_duration_option("--tolerance", tolerance, "24h") if tolerance else None
    return PlanOptions.from_settings(config.plans, calendars, mapping, date_order, seconds, share)
