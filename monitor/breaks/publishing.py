"""Stores marks, and keeps the published `break` events in step with the log's evidence."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from math import inf
from typing import NamedTuple

import structlog

from monitor.archive import Archive, merge_spans, read_loudness
from monitor.breaks.models import AdBreak, Mark
from monitor.breaks.parameters import ASSEMBLY
from monitor.breaks.queries import query_breaks
from monitor.breaks.scte35 import parse_cues
from monitor.events import Break, get_original_id
from monitor.ingest import CueSection
from monitor.loudness import PROGRAMME_SECONDS
from monitor.outputs import EventLog, StoredEvent
from monitor.span import Span

_SETTLING_SECONDS = 10.0
"""The delay of verdicts, marks and coverage behind the air."""
_INFLUENCE_SECONDS = ASSEMBLY.max_gap_seconds + 4 * ASSEMBLY.max_spot_seconds
"""How far from a change a break can be affected."""
_EDGE_TOLERANCE_SECONDS = 0.25
"""A smaller move of an edge is not worth another event."""

_to_datetime = partial(datetime.fromtimestamp, tz=UTC)


class BreakUpdate(NamedTuple):
    channel: str
    stale_ids: list[int]
    events: list[Break]
    unsettled: list[Span]
    """To be examined again when their end is `_SETTLING_SECONDS` old."""


def parse_sections(channel: str, sections: Iterable[CueSection]) -> list[Mark]:
    marks = []
    for section in sections:
        try:
            marks += parse_cues(*section)
        except ValueError as error:
            structlog.get_logger().debug("a cue is ignored", channel=channel, cause=str(error))
    return marks


def store_marks(log: EventLog, channel: str, marks: Iterable[Mark]) -> None:
    with log.begin_transaction() as db:
        for kind, start, end, cue_type, event_id in marks:
            if kind == "cue_cancel":
                db.execute(
                    """DELETE FROM break_marks WHERE channel = ? AND started_at >= ?
                       AND kind IN ('cue_out', 'cue_in') AND event_id = ?""",
                    [channel, start, event_id],
                )
            else:
                row = [channel, round(start, 2), kind, cue_type, round(end, 2), event_id]
                db.execute("INSERT OR IGNORE INTO break_marks VALUES (?, ?, ?, ?, ?, ?)", row)


def select_due_channels(db: sqlite3.Connection, horizons: Mapping[str, float]) -> dict[str, float]:
    """Return the horizon of each channel that `plan_updates` has work for. A missing one is inf."""
    rows = db.execute("SELECT channel, min(ended_at) FROM stale_breaks GROUP BY channel")
    return {
        channel: horizon
        for channel, end in rows.fetchall()
        if end < (horizon := horizons.get(channel, inf)) - _SETTLING_SECONDS
    }


def plan_updates(
    db: sqlite3.Connection, archive: Archive, channel: str, horizon: float = inf
) -> Iterator[BreakUpdate]:
    """Compare the breaks around each change with those that were published.

    `horizon` is the end of the air whose evidence is complete. A break that could still grow waits.
    """
    query = """SELECT started_at, ended_at, id FROM stale_breaks
               WHERE channel = ? AND ended_at < ? ORDER BY started_at"""
    rows = db.execute(query, [channel, horizon - _SETTLING_SECONDS]).fetchall()
    index = 0
    # Windows are far enough apart that no break is in two of them.
    for start, end in merge_spans([Span(*row[:2]) for row in rows], 2 * ASSEMBLY.context_seconds):
        first = index
        while index < len(rows) and rows[index][0] <= end:
            index += 1
        window = Span(start - _INFLUENCE_SECONDS, end + _INFLUENCE_SECONDS)
        update = BreakUpdate(channel, [row[2] for row in rows[first:index]], [], [])
        _compare_breaks(db, archive, update, window, horizon)
        yield update


def apply_update(log: EventLog, update: BreakUpdate) -> list[StoredEvent]:
    """Do nothing if another writer has handled any of the same changes since the plan."""
    rows, ids = "stale_breaks WHERE id IN (SELECT value FROM json_each(?))", update.stale_ids
    with log.begin_transaction() as db:
        if db.execute(f"SELECT count(*) FROM {rows}", [json.dumps(ids)]).fetchone()[0] < len(ids):
            return []
        db.execute(f"DELETE FROM {rows}", [json.dumps(ids)])
        for span in update.unsettled:
            db.execute("INSERT INTO stale_breaks VALUES (NULL, ?, ?, ?)", [update.channel, *span])
        return log.append_events(update.events)


def publish_breaks(
    log: EventLog, archive: Archive, channel: str, horizon: float = inf
) -> list[StoredEvent]:
    with log.begin_transaction() as db:
        log.index_airings()
    updates = plan_updates(db, archive, channel, horizon)
    return [stored for update in updates for stored in apply_update(log, update)]


def _compare_breaks(
    db: sqlite3.Connection, archive: Archive, update: BreakUpdate, window: Span, horizon: float
) -> None:
    while True:  # Until the window contains each version of every break that it touches.
        breaks = query_breaks(db, window, [update.channel])
        published = _read_published(db, update.channel, window)
        spans = [window, *(Span(each.start, each.end) for each in breaks), *published.values()]
        bounds = Span(min(each.start for each in spans), max(each.end for each in spans))
        if bounds.seconds < window.seconds + 0.01:
            break
        window = bounds
    remaining = dict(published)
    for ad_break in breaks:
        earlier = [
            each
            for each, span in remaining.items()
            if span.start < ad_break.end and ad_break.start < span.end
        ]
        for each in earlier:
            del remaining[each]
        due = ad_break.end + (0 if ad_break.ended_by == "cue" else ASSEMBLY.max_gap_seconds)
        if due >= horizon - _SETTLING_SECONDS:
            update.unsettled.append(Span(ad_break.start, due))
            continue
        old = [Break.model_validate_json(body) for body in earlier]
        event = Break.model_validate({**ad_break.to_record(_to_datetime), **_name_revision(old)})
        if len(old) != 1 or not _is_equivalent(old[0], event):
            lufs = _measure_programme(db, archive, ad_break)
            if lufs is None and old and not _has_moved(old[0].started_at, event.started_at):
                lufs = old[0].programme_loudness_lufs  # The archive may have evicted that air.
            update.events.append(event.model_copy(update={"programme_loudness_lufs": lufs}))
    for gone in map(Break.model_validate_json, remaining):
        changes = {**_name_revision([gone]), "time": datetime.now(UTC), "withdrawn": True}
        update.events.append(gone.model_copy(update=changes))


def _read_published(db: sqlite3.Connection, channel: str, window: Span) -> dict[str, Span]:
    """Return the spans by JSON body."""
    rows = db.execute(
        """SELECT body, started_at, ended_at FROM published_breaks JOIN events USING (seq)
           WHERE channel = ? AND ended_at > ? AND started_at < ? ORDER BY ended_at""",
        [channel, *window],
    )
    return {body: Span(start, end) for body, start, end in rows}


def _name_revision(old: Sequence[Break]) -> Mapping[str, object]:
    """A revision has the id of the first break that it replaces, with the next `.N`."""
    if not old:
        return {"id": secrets.token_hex(8)}
    revision = int(old[0].id.partition(".")[2] or 0) + 1
    replaces = tuple(each.id for each in old)
    return {"id": f"{get_original_id(old[0].id)}.{revision}", "replaces": replaces}


def _has_moved(old: datetime, new: datetime) -> bool:
    return abs((new - old).total_seconds()) > _EDGE_TOLERANCE_SECONDS


def _is_equivalent(old: Break, new: Break) -> bool:
    def describe_content(event: Break) -> object:
        items = [(item.kind, item.id, item.name, item.position) for item in event.items]
        return items, event.size, event.started_by, event.ended_by

    has_moved = _has_moved(old.started_at, new.started_at) or _has_moved(old.ended_at, new.ended_at)
    return not has_moved and describe_content(old) == describe_content(new)


def _measure_programme(db: sqlite3.Connection, archive: Archive, ad_break: AdBreak) -> float | None:
    span = Span(ad_break.start - PROGRAMME_SECONDS, ad_break.start)
    earlier = [Span(each.start, each.end) for each in query_breaks(db, span, [ad_break.channel])]
    series = read_loudness(archive.get_directory(ad_break.channel), span)
    return series.measure_programme(ad_break.start, earlier)
