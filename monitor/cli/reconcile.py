"""`monitor reconcile`"""

import sys
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli import report_options as options
from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.cli.progress import print_warning
from monitor.clock import SYSTEM_CLOCK
from monitor.errors import UserError
from monitor.tables import Format, resolve_format, validate_output, write_rows

if TYPE_CHECKING:
    from monitor.reports import Outcome


@options.disable_cycle_collection()
def reconcile(
    schedule: Annotated[Path, typer.Argument(description="The plan, as CSV or XLSX.")],
    config: ConfigFile = DEFAULT_CONFIG,
    tolerance: options.Tolerance = None,
    timezone: options.Timezone = None,
    day_start: options.DayStart = None,
    date_order: options.DateOrder = None,
    mapping: options.MappingFile = None,
    max_covered: options.MaxCovered = None,
    label: options.Labels = None,
    by: Annotated[Literal["order"] | None, typer.Option(description="Print totals.")] = None,
    unscheduled: Annotated[
        bool, typer.Option("--unscheduled", description="Add the airings that no row accounts for.")
    ] = False,
    fail_on_shortfall: Annotated[
        bool, typer.Option("--fail-on-shortfall", description="Exit with 1 if a spot was missed.")
    ] = False,
    format: options.OutputFormat = None,
    output: options.Output = None,
) -> None:
    """Check each row of a plan against what aired, and compute the credit that is due."""
    from monitor import reports
    from monitor.config import load_config

    if by and unscheduled:
        raise UserError("give either --by or --unscheduled")
    settings = load_config(config, credentials=False)
    format = resolve_format(format, output)
    validate_output(output, [schedule, config, mapping], settings.state_dir)
    calendars = options.parse_calendars(settings, timezone, day_start)
    plan_options = options.parse_plan_options(
        settings,
        calendars,
        tolerance=tolerance,
        date_order=date_order,
        mapping=mapping,
        max_covered=max_covered,
    )
    plan = reports.read_plan(schedule, plan_options)
    with reports.open_event_log_reader(settings.state_dir) as reader:
        labels = reports.LabelSelector.parse(label or (), reader)
        all_outcomes = reports.reconcile_plan(plan.bookings, reader, SYSTEM_CLOCK.now())
        outcomes = reports.select_outcomes(all_outcomes, labels)
        rows = reports.build_outcome_rows(outcomes)
        columns = (
            reports.OUTCOME_TABLE_COLUMNS if format is Format.TABLE else reports.OUTCOME_COLUMNS
        )
        if unscheduled:
            extra_rows = reports.build_unscheduled_rows(all_outcomes, reader, calendars, labels)
            rows = chain(rows, extra_rows)
        if by:
            write_rows(reports.build_order_rows(outcomes), reports.ORDER_COLUMNS, format, output)
        else:
            write_rows(rows, columns, format, output)
    for message in (*plan.warnings, *plan.errors):
        print_warning(message)
    print(_summarise_outcomes(outcomes, len(all_outcomes), len(plan.errors)), file=sys.stderr)
    if plan.errors:
        raise typer.Exit(2)
    if fail_on_shortfall and any(outcome.missed for outcome in outcomes):
        raise typer.Exit(1)


def _summarise_outcomes(outcomes: list[Outcome], row_count: int, error_count: int) -> str:
    counts = [
        *Counter[str](outcome.verdict for outcome in outcomes).most_common(),
        ("without the label", row_count - len(outcomes)),
        ("unreadable", error_count),
    ]
    text = ", ".join(f"{count:,} {name}" for name, count in counts if count)
    sentences = [text or "The plan is empty"]
    if credits := [outcome.credit for outcome in outcomes if outcome.credit is not None]:
        sentences.append(f"The credit is {sum(credits):,.2f}")
    if zones := {outcome.booking.calendar.zone for outcome in outcomes}:
        names = " or ".join(sorted(map(str, zones)))
        sentences.append(f"Times that name no zone were read as {names}")
    return ". ".join(sentences) + "."
