"""Collects what a proof states, from one snapshot of the event log."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from operator import attrgetter

from monitor import reports
from monitor.proof.blind_spots import BlindSpotFinder, Row
from monitor.proof.client import Client
from monitor.proof.reasons import explain_airing
from monitor.reports import AiringRow, Calendar, ChannelCalendars, EventLogReader, Outcome
from monitor.span import Span


@dataclass(frozen=True, slots=True)
class Selection:
    labels: reports.LabelSelector
    plan: reports.Plan | None
    configured_channels: Collection[str]
    calendars: ChannelCalendars
    get_period: Callable[[Calendar, Span], Span]
    """The period on a channel's calendar, given the span that supplies an omitted edge."""


@dataclass(frozen=True, slots=True)
class Proof:
    labels: Mapping[str, Collection[str]]
    periods: Sequence[Sequence[datetime]]  # One for each calendar.
    created_at: datetime
    airings: Sequence[Row]
    bookings: Sequence[Row] | None  # None without a plan.
    orders: Sequence[Row]
    blind_spots: Sequence[Row]
    watched: Mapping[str, float]  # The share of the elapsed period, by channel.
    omissions: Sequence[str]  # Plan rows that may be the client's. Not for the client to read.


def collect_proof(reader: EventLogReader, selection: Selection, now: float) -> Proof:
    outcomes, omissions = _reconcile_plan(reader, selection, now)
    client = Client(reader, selection.labels, outcomes if selection.plan else None)
    get_calendar, extent = selection.calendars.get_calendar, reader.get_extent()
    if days := [outcome.booking.day_span for outcome in outcomes]:
        extent = Span(min(day.start for day in days), max(day.end for day in days))
    booked_channels = {outcome.booking.channel for outcome in outcomes}
    known = sorted({*selection.configured_channels, *reader.list_channels(), *booked_channels})
    periods = {id: selection.get_period(get_calendar(id), extent) for id in known}
    lines = {
        airing: outcome.booking.line
        for outcome in outcomes
        for airing in (*outcome.airings, *outcome.rejected)
        if airing.clip in client.clips
    }
    airings = set(lines)  # A booking may extend past the period.
    for period in set(periods.values()):
        found = reader.query_airings(period, clips=client.clips)
        airings.update(each for each in found if periods.get(each.channel, period) == period)
    finder = BlindSpotFinder(reader, client.clips, outcomes, now)
    channels = booked_channels | {airing.channel for airing in airings}
    watched = {id: finder.measure_watched(id, periods[id]) for id in known}
    if not selection.plan:
        channels |= {id for id in known if watched[id] or id in selection.configured_channels}
    calendars = {id: get_calendar(id) for id in known if id in channels}
    shown_periods = {calendar: periods[id] for id, calendar in calendars.items()}
    return Proof(
        selection.labels.values,
        [list(map(calendar.to_datetime, span)) for calendar, span in shown_periods.items()],
        next(iter(shown_periods), selection.calendars.default).to_datetime(now),
        [
            _describe_airing(each, reader, selection.calendars, client) | {"line": lines.get(each)}
            for each in sorted(airings, key=attrgetter("started_at", "channel", "id"))
        ],
        list(_describe_bookings(outcomes, client)) if selection.plan else None,
        list(map(dict, reports.build_order_rows(outcomes))),
        [row for id in calendars for row in finder.list_spots(id, periods[id], calendars[id])],
        {id: watched[id] for id in calendars},
        omissions,
    )


def _reconcile_plan(
    reader: EventLogReader, selection: Selection, now: float
) -> tuple[list[Outcome], list[str]]:
    """Return the client's outcomes in the period, and the rows that could not be attributed."""
    if not selection.plan:
        return [], []
    outcomes, omissions = [], list(selection.plan.errors)
    for outcome in reports.reconcile_plan(selection.plan.bookings, reader, now):
        booking = outcome.booking
        period = selection.get_period(booking.calendar, booking.day_span)
        if not booking.overlaps_period(period):
            continue
        if reports.select_outcomes([outcome], selection.labels):
            outcomes.append(outcome)
        elif reader.clips.keys().isdisjoint(booking.clips):
            omissions.append(f"line {booking.line}: {booking.clip!r} is unknown, so has no label")
    return outcomes, omissions


def _describe_airing(
    airing: AiringRow, reader: EventLogReader, calendars: ChannelCalendars, client: Client
) -> Row:
    started_at = calendars.get_calendar(airing.channel).to_datetime(airing.started_at)
    clip = reader.clips.get(airing.clip)
    event = reader.get_airing_event(airing.id) or {}
    return {
        "id": airing.id,
        "started_at": started_at,
        "zone": started_at.tzname(),
        "channel": airing.channel,
        "clip": airing.clip,
        "seconds": round(airing.seconds, 3),
        "verdict": reports.classify_airing(airing),
        "reason": " ".join(explain_airing(airing, clip and clip.seconds, client)),
        "covered": airing.covered,
        "evidence": event.get("evidence") or {},
    }


def _describe_bookings(outcomes: Sequence[Outcome], client: Client) -> Iterator[Row]:
    for outcome, row in zip(outcomes, reports.build_outcome_rows(outcomes), strict=True):
        booking = outcome.booking
        rejected = [airing for airing in outcome.rejected if airing.clip in client.clips]
        # The first notes are those of `outcome.rejected`. A listed airing has its own reason.
        notes = (
            note
            for note, airing in zip_longest(outcome.notes, outcome.rejected)
            if note
            and (airing not in rejected or airing.complete or airing.clip not in booking.clips)
        )
        yield {
            **row,
            "clip": ", ".join(clip for clip in booking.clips if clip in client.clips),
            "note": client.redact_note("; ".join(notes), outcome),
            "rejected": [airing.id for airing in rejected],
            "airings": [airing.id for airing in outcome.airings if airing.clip in client.clips],
            "windows": [tuple(map(booking.calendar.to_datetime, each)) for each in booking.windows],
        }
