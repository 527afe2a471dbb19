"""`monitor report`"""

import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Annotated, Any, cast

import typer

from monitor.cli import report_options as options
from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.clock import SYSTEM_CLOCK
from monitor.errors import UserError
from monitor.tables import Format, Row, resolve_format, validate_output, write_rows


@options.disable_cycle_collection()
def report(
    config: ConfigFile = DEFAULT_CONFIG,
    day: Annotated[
        str | None, typer.Option(metavar="DATE", description="One day: a date, today or yesterday.")
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY,...",
            description="Total by hour, day, week, month, channel, clip or label:NAME.",
        ),
    ] = None,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="ID", description="Only these channels.")
    ] = None,
    clip: Annotated[
        list[str] | None, typer.Option(metavar="ID", description="Only these clips.")
    ] = None,
    label: options.Labels = None,
    breaks: Annotated[
        bool, typer.Option("--breaks", description="List ad breaks in place of airings.")
    ] = False,
    break_gap: Annotated[
        str | None,
        typer.Option(metavar="DURATION", description="Every pause up to this is part of a break."),
    ] = None,
    timezone: options.Timezone = None,
    day_start: options.DayStart = None,
    format: options.OutputFormat = None,
    output: options.Output = None,
) -> None:
    """List or total the stored airings and ad breaks, with the share of time watched."""
    from monitor import reports
    from monitor.config import load_config

    if day and (start or end):
        raise UserError("give either --day, or --from and --to")
    if breaks and by:
        raise UserError("give either --breaks or --by; the totals include ad minutes")
    gap_seconds = None
    if break_gap is not None:
        gap_seconds = options.parse_duration_option("--break-gap", break_gap, maximum="30m")
    keys = list(dict.fromkeys(key.strip() for each in by or () for key in each.split(",")))
    settings = load_config(config, credentials=False)
    validate_output(output, [config], settings.state_dir)
    calendars, now = options.parse_calendars(settings, timezone, day_start), SYSTEM_CLOCK.now()
    with reports.open_event_log_reader(settings.state_dir) as reader:
        configured = {each.id for each in settings.channels}
        known = configured.union(reader.list_channels())
        groups = defaultdict(list)
        for id in _validate_ids("--channel", channel or (), known) or sorted(known):
            groups[calendars.get_calendar(id)].append(id)
        scopes, extent = [], reader.get_extent()
        for calendar, ids in groups.items():
            with options.translate_option_errors("--day" if day else "--from or --to"):
                window = options.parse_period(calendar, day or start, day or end, extent, now)
            # A channel that is not configured counts only where the log has air for it.
            if channels := frozenset(
                id
                for id in ids
                if channel
                or id in configured
                or reader.get_watched_spans(id, window).measure_overlap(window)
            ):
                scopes.append(reports.Scope(calendar, window, channels))
        clip_ids = _validate_ids("--clip", clip, reader.clip_ids) if clip else ()
        clips = frozenset(reader.clip_ids[id] for id in clip_ids)
        labels = reports.LabelSelector.parse(label or (), reader)
        summary = reports.Summary(reader, scopes, clips, labels, gap_seconds)
        if keys:
            rows = list(summary.compute_totals(keys))
            write_rows(rows, (*keys, *reports.TOTAL_COLUMNS), format, output)
        elif breaks:
            listed = summary.list_breaks()
            if resolve_format(format, output) is not Format.JSONL:
                listed = map(_abbreviate_items, listed)
            write_rows(listed, reports.BREAK_COLUMNS, format, output)
        else:
            write_rows(summary.list_airings(), reports.LIST_COLUMNS, format, output)
        share = summary.compute_watched_share({})
    periods = " and ".join(scope.format_period() for scope in scopes if scope.window.seconds)
    note = f"Watched {share:.1%} of {periods}." if periods else "The event log has no such period."
    print(note, file=sys.stderr)


def _abbreviate_items(row: Row) -> Row:
    items = cast("list[dict[str, Any]]", row["items"])
    texts = [f"{item['name'] or item['kind']} {item['seconds']:.1f} s" for item in items]
    return {**row, "items": texts}


def _validate_ids(option: str, ids: Sequence[str], known: Collection[str]) -> Sequence[str]:
    """A misspelt id would give an empty report that looks like an answer."""
    for id in ids:
        if id not in known:
            raise UserError(f"{option}: {id!r} is not in the event log")
    return ids
