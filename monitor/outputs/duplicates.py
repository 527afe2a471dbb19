"""Keeps one airing for the same air, which a restart, a look-back or an import can report again."""

import json
import sqlite3
from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from monitor.events import Airing, Event, Retracted
from monitor.outputs.clip_names import store_relations
from monitor.span import Span

EDGE_TOLERANCE_SECONDS = 1.0
"""Two reports of one slot start and end within this of each other."""


@dataclass(slots=True)
class _Known:
    airing: Airing
    extent: Span
    is_current: bool = True
    is_corrected: bool = False


_get_start = attrgetter("extent.start")


def resolve_duplicates(db: sqlite3.Connection, events: Sequence[Event]) -> list[Event]:
    """Drop each airing that loses to a stored one. One that wins gets the losers in `replaces`."""
    by_channel = _load_nearby(db, [each for each in events if isinstance(each, Airing)])
    kept: list[Event] = []
    for event in events:
        if isinstance(event, Airing) and not event.correction and (extent := _get_extent(event)):
            known = by_channel[event.channel]
            first, last = (bisect(known, t, key=_get_start) for t in _get_search_range(extent))
            overlapping = [each for each in known[first:last] if each.extent.is_same_air(extent)]
            rivals = [each for each in overlapping if _is_rival(db, each, event)]
            for rival in rivals:
                _infer_relation(db, rival, event)
            if not all(_is_better(db, event, rival) for rival in rivals):
                if not event.look_back:
                    kept.append(Retracted.from_event(event, "duplicate"))
                continue
            for rival in rivals:
                rival.is_current = False
                if rival.airing.id not in event.replaces:
                    replaces = (*event.replaces, rival.airing.id)
                    event = event.model_copy(update={"replaces": replaces})
            insort(known, _Known(event, extent), key=_get_start)
        kept.append(event)
    return kept


def _get_search_range(extent: Span) -> Span:
    """Return where a rival can start. A partial airing is at least a fifth of its clip."""
    return Span(extent.start - max(120, 5 * extent.seconds), extent.end)


def _load_nearby(db: sqlite3.Connection, airings: Sequence[Airing]) -> dict[str, list[_Known]]:
    """Return the current airings, and those that a correction in force replaced, by channel."""
    targets = [
        (each.channel, extent.start, *_get_search_range(extent))
        for each in airings
        if (extent := _get_extent(each))
    ]
    rows = db.execute(
        """WITH targets (channel, first, earliest, last) AS (
               SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM json_each(?)),
           nearby_corrections AS (
               SELECT DISTINCT c.* FROM targets CROSS JOIN corrections c USING (channel)
               WHERE started_at BETWEEN earliest AND last),
           in_force AS (
               SELECT id, target FROM nearby_corrections WHERE original IN (
                   SELECT original FROM nearby_corrections
                   GROUP BY original HAVING sum(iif(action = 'undo', -1, 1)) > 0)),
           nearby (seq, is_current, is_corrected) AS (
               SELECT seq, true, false FROM targets
               CROSS JOIN airings INDEXED BY airings_by_channel USING (channel)
               WHERE replaced_by IS NULL AND ended_at > first
                   AND started_at BETWEEN earliest AND last
               UNION ALL SELECT seq, true, false FROM unfiled
               WHERE channel IN (SELECT channel FROM targets)
               UNION ALL SELECT seq, replaced_by IS NULL, true FROM airings
               WHERE id IN (SELECT id FROM in_force UNION SELECT target FROM in_force))
           SELECT json_set(body, '$.digest', coalesce(digest, body ->> 'digest')),
                  max(is_current), max(is_corrected)
           FROM nearby CROSS JOIN events USING (seq) LEFT JOIN airing_details USING (seq)
           GROUP BY seq""",
        [json.dumps(targets)],
    )
    by_channel = defaultdict[str, list[_Known]](list)
    for body, *flags in rows:
        airing = Airing.model_validate_json(body)
        if extent := _get_extent(airing):
            insort(by_channel[airing.channel], _Known(airing, extent, *flags), key=_get_start)
    return by_channel


def _get_extent(airing: Airing) -> Span | None:
    """Return the airing's span, extended by what was unseen at its start and end."""
    if not (span := airing.span):
        return None
    unseen = [Span(each.start, each.end) for each in airing.differences if each.kind == "unseen"]
    before = sum(each.seconds for each in unseen if each.start < 0.1)
    after = sum(
        each.seconds for each in unseen if each.start > max(0.1, before + span.seconds - 0.5)
    )
    return Span(span.start - before, span.end + after)


def _is_same_slot(first: Airing, second: Airing) -> bool:
    edges = zip(first.span or (), second.span or (), strict=True)
    return all(abs(one - other) < EDGE_TOLERANCE_SECONDS for one, other in edges)


def _read_relation(db: sqlite3.Connection, first: Airing, second: Airing) -> bool | None:
    """Return True for the same content, False for versions, and None if unrelated."""
    if not (first.digest and second.digest):
        return first.clip == second.clip or None
    query = "SELECT duplicate FROM relations WHERE digest = ? AND other = ?"
    row = db.execute(query, sorted([first.digest, second.digest])).fetchone()
    return first.digest == second.digest or (bool(row[0]) if row else None)


def _is_rival(db: sqlite3.Connection, known: _Known, new: Airing) -> bool:
    old = known.airing
    relation = _read_relation(db, old, new)
    if not known.is_current:
        return known.is_corrected and relation is True
    if old.id in new.replaces:
        return True
    if old.run_id == new.run_id and not old.correction:
        return False  # An engine resolves the overlaps among its own airings.
    # A mute clip and a jingle can fill one slot.
    is_other_track = old.compared and new.compared and not {*old.compared} & {*new.compared}
    return relation is not None or (_is_same_slot(old, new) and not is_other_track)


def _is_better(db: sqlite3.Connection, new: Airing, rival: _Known) -> bool:
    old = rival.airing
    if rival.is_corrected or old.id in new.replaces:
        return not rival.is_corrected
    # A difference in one content stands against a report that did not make that comparison.
    for airing, other in (new, old), (old, new):
        is_changed = any(each.kind in ("picture", "sound") for each in airing.differences)
        has_more = other.compared and {*airing.compared} > {*other.compared}
        if is_changed and has_more and _read_relation(db, old, new):
            return airing is new
    if old.complete and new.complete:
        return (new.end - new.start) > (old.end - old.start) + EDGE_TOLERANCE_SECONDS
    return (new.complete, new.coverage) > (old.complete, old.coverage)


def _infer_relation(db: sqlite3.Connection, rival: _Known, new: Airing) -> None:
    """Relate two contents that both fill one slot completely, unless the lint already has."""
    old = rival.airing
    if rival.is_corrected or not (old.complete and new.complete and old.digest and new.digest):
        return
    if _is_same_slot(old, new) and _read_relation(db, old, new) is None:
        # Without detail, or under an overlay, two versions can both be complete.
        lacks_detail = "picture" in new.compared and "detail" not in new.compared
        is_exact = {*old.compared} <= {*new.compared} and not (lacks_detail or new.covered)
        store_relations(db, [(old.digest, new.digest, is_exact and not new.alternatives)])
