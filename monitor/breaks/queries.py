"""Assembles breaks from the evidence in the event log, so that a correction counts at once."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any

from monitor.breaks.assembly import BreakAssembler
from monitor.breaks.models import AdBreak, BreakItem, Mark
from monitor.breaks.parameters import ASSEMBLY
from monitor.outputs import read_spans_near
from monitor.span import Span

_get_start = attrgetter("start")


def add_context(window: Span) -> Span:
    return Span(window.start - ASSEMBLY.context_seconds, window.end + ASSEMBLY.context_seconds)


def query_breaks(
    db: sqlite3.Connection,
    window: Span,
    channels: Collection[str] | None = None,
    max_gap_seconds: float | None = None,
    airings: Iterable[tuple[str, float, float, str, str]] | None = None,
) -> list[AdBreak]:
    """Return the breaks that overlap `window`, by start.

    A caller that has read the `airings` of `add_context(window)` can pass them, as channel, start,
    end, id and clip.
    """
    context = add_context(window)
    only_channel = next(iter(channels)) if channels and len(channels) == 1 else None

    def select_rows(columns: str, table: str) -> Iterable[Any]:
        condition = "channel = :channel AND" if only_channel else ""
        query = f"""SELECT channel, {columns} FROM {table}
                    WHERE {condition} started_at >= :start AND started_at < :end"""
        return db.execute(query, {**context._asdict(), "channel": only_channel})

    items, marks = defaultdict[str, list[BreakItem]](list), defaultdict[str, list[Mark]](list)
    if airings is None:
        airings = select_rows("started_at, ended_at, id, clip", "current_airings")
    for channel, start, end, id, name in airings:
        items[channel].append(BreakItem("airing", start, end, id, name))
    for channel, *row in select_rows("started_at, ended_at, id, entry", "current_sightings"):
        if (item := BreakItem("sighting", *row)).seconds >= ASSEMBLY.min_sighting_seconds:
            items[channel].append(item)
    for row in select_rows("kind, started_at, ended_at, cue_type, event_id", "break_marks"):
        marks[row[0]].append(Mark._make(row[1:]))
    breaks: list[AdBreak] = []
    for channel in sorted(items.keys() | marks.keys()):
        if channels is None or channel in channels:
            breaks += BreakAssembler(
                channel,
                sorted(items[channel], key=_get_start),
                sorted(marks[channel], key=_get_start),
                read_spans_near(db, "watched", channel, context),
                read_spans_near(db, "discovery_searches", channel, context),
                max_gap_seconds,
            ).list_breaks()
    start, end = window
    selected = [
        each for each in breaks if start <= each.start < end or each.start < start < each.end
    ]
    return sorted(selected, key=_get_start)
