"""`monitor proof`"""

import sys
import time
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import report_options as options
from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.cli.progress import print_warning
from monitor.span import Span


@options.disable_cycle_collection()
def proof(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", description="A new or empty directory.")
    ],
    schedule: Annotated[
        Path | None, typer.Argument(description="The client's plan, as CSV or XLSX.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    label: options.Labels = None,
    start: options.Start = None,
    end: options.End = None,
    tolerance: options.Tolerance = None,
    timezone: options.Timezone = None,
    day_start: options.DayStart = None,
    date_order: options.DateOrder = None,
    mapping: options.MappingFile = None,
    max_covered: options.MaxCovered = None,
) -> None:
    """Write one client's proof of performance: a page, a workbook, excerpts and hashes."""
    from monitor import reports
    from monitor.config import load_config
    from monitor.proof import Selection, collect_proof, validate_directory, write_proof

    settings, now = load_config(config, credentials=False), time.time()
    validate_directory(output, settings.state_dir)
    calendars = options.parse_calendars(settings, timezone, day_start)
    plan_options = options.parse_plan_options(
        settings,
        calendars,
        tolerance=tolerance,
        date_order=date_order,
        mapping=mapping,
        max_covered=max_covered,
    )
    plan = reports.read_plan(schedule, plan_options) if schedule else None

    @cache
    def get_period(calendar: reports.Calendar, extent: Span) -> Span:
        with options.translate_option_errors("--from or --to"):
            return options.parse_period(calendar, start, end, extent, now)

    with reports.open_event_log_reader(settings.state_dir) as reader:
        labels = reports.LabelSelector.parse(label or (), reader)
        channels = {channel.id for channel in settings.channels}
        content = collect_proof(
            reader, Selection(labels, plan, channels, calendars, get_period), now
        )
    excerpt_count = write_proof(content, settings.state_dir, output)
    for message in (*(plan.warnings if plan else ()), *content.omissions):
        print_warning(message)
    if not (labels or plan):
        print_warning("with no --label and no plan, the proof holds every client's airings")
    counts = f"{len(content.airings):,} airings, {excerpt_count:,} with an excerpt"
    print(f"Wrote {output / 'index.html'}: {counts}.", file=sys.stderr)
    if plan and plan.errors:
        raise typer.Exit(2)
