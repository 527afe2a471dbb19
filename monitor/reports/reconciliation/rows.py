"""The output rows of a reconciliation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from monitor.reports.labels import LabelSelector
from monitor.reports.log_queries import EventLogReader
from monitor.reports.periods import ChannelCalendars
from monitor.reports.reconciliation.verdicts import Outcome, format_differences
from monitor.span_set import SpanSet
from monitor.tables import Row

OUTCOME_COLUMNS = (
    *("line", "time", "channel", "clip", "verdict", "started_at", "offset", "aired_clip"),
    *("airing", "note", "until", "order", "ordered", "delivered", "missed", "rate", "credit"),
    *("flags", "airings", "rejected", "outside_window", "sheet", "columns"),
)
OUTCOME_TABLE_COLUMNS = (
    *("line", "time", "channel", "clip", "verdict", "ordered", "delivered", "credit"),
    *("started_at", "offset", "aired_clip", "airing", "note"),
)
ORDER_COLUMNS = (
    *("order", "ordered", "delivered", "missed", "not_monitored", "pending"),
    *("outside_window", "cost", "credit"),
)


def build_outcome_rows(outcomes: Iterable[Outcome]) -> Iterator[Row]:
    for outcome in outcomes:
        booking = outcome.booking
        to_datetime, start = booking.calendar.to_datetime, booking.windows[0].start
        first = next(iter(outcome.airings or outcome.rejected), None)
        has_offset = first and outcome.is_exact and len(booking.windows) == 1
        end = booking.windows[-1].end
        yield {
            "line": booking.line,
            "time": to_datetime(start),
            "until": to_datetime(end) if end > start else None,
            "channel": booking.channel,
            "clip": booking.clip,
            "verdict": outcome.verdict,
            "started_at": first and to_datetime(first.started_at),
            "offset": round(first.started_at - start, 3) if first and has_offset else None,
            "aired_clip": first and first.clip,
            "airing": first and first.id,
            "note": outcome.note,
            "order": booking.order,
            "ordered": booking.ordered,
            "delivered": outcome.delivered,
            "missed": outcome.missed,
            "rate": booking.rate,
            "credit": outcome.credit,
            "flags": outcome.flags,
            "airings": [airing.id for airing in outcome.airings],
            "rejected": [airing.id for airing in outcome.rejected],
            "outside_window": [airing.id for airing in outcome.outside_window],
            "sheet": booking.sheet,
            "columns": booking.columns,
        }


def build_order_rows(outcomes: Iterable[Outcome]) -> Iterator[Row]:
    orders = defaultdict(list)
    for outcome in outcomes:
        orders[outcome.booking.order].append(outcome)
    for order, group in orders.items():
        unsettled = {"not_monitored": 0, "pending": 0}
        for each in group:
            key = "pending" if each.verdict == "pending" else "not_monitored"
            unsettled[key] += each.booking.ordered - each.delivered - each.missed
        priced = [(o.booking.rate, o) for o in group if o.booking.rate is not None]
        yield {
            "order": order,
            "ordered": sum(each.booking.ordered for each in group),
            "delivered": sum(each.delivered for each in group),
            "missed": sum(each.missed for each in group),
            **unsettled,
            "outside_window": sum(len(each.outside_window) for each in group),
            "cost": _sum_amounts([rate * each.booking.ordered for rate, each in priced]),
            "credit": _sum_amounts([rate * each.missed for rate, each in priced]),
        }


def _sum_amounts(amounts: Sequence[Decimal]) -> Decimal | None:
    return sum(amounts, Decimal(0)) if amounts else None


def build_unscheduled_rows(
    outcomes: Sequence[Outcome],
    reader: EventLogReader,
    calendars: ChannelCalendars,
    labels: LabelSelector,
) -> Iterator[Row]:
    """Yield what aired on the plan's days, on any channel, and that none of `outcomes` counts."""
    assigned = {airing.id for each in outcomes for airing in (*each.airings, *each.rejected)}
    lines = {airing.id: each.booking.line for each in outcomes for airing in each.outside_window}
    for span in SpanSet({outcome.booking.day_span for outcome in outcomes}):
        for airing in reader.query_airings(span, clips=labels.clips if labels else None):
            if airing.id in assigned:
                continue
            notes = [f"outside the window of line {lines[airing.id]}"] if airing.id in lines else []
            yield dict.fromkeys(OUTCOME_COLUMNS) | {
                "channel": airing.channel,
                "clip": airing.clip,
                "verdict": "unscheduled",
                "started_at": calendars.get_calendar(airing.channel).to_datetime(airing.started_at),
                "aired_clip": airing.clip,
                "airing": airing.id,
                "note": "; ".join(filter(None, [*notes, format_differences(airing)])),
                "flags": ["outside-window"] if notes else [],
            }
