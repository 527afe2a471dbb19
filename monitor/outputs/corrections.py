"""A person's corrections. Each appends an event, and no stored event changes."""

import json
import secrets
import sqlite3
from datetime import UTC, datetime, timedelta
from typing import Any

from monitor.errors import UserError
from monitor.events import Airing, Correction, Withdrawn, get_original_id
from monitor.outputs.event_log import EventLog
from monitor.span import Span

MAX_TEXT_LENGTH = 1000


def validate_text(name: str, text: str) -> str:
    """Return a correction's reason or author as it is stored. `name` is for the error."""
    text = text.strip().encode(errors="replace").decode()
    if not 0 < len(text) <= MAX_TEXT_LENGTH:
        raise UserError(f"{name} must have 1 to {MAX_TEXT_LENGTH} characters, not {len(text)}")
    return text


def correct_airing(
    log: EventLog,
    airing_id: str,
    correction: Correction,
    clip: str | None = None,
    complete: bool | None = None,
) -> Airing | Withdrawn:
    """Reject an airing, change its `clip` or `complete`, or undo its latest correction."""
    with log.begin_transaction() as db:
        log.index_airings()
        airing, replaced_by = _read_airing(db, airing_id)
        original_id = get_original_id(airing_id)
        query = "SELECT id, action, target FROM corrections WHERE original = ? ORDER BY seq"
        history = db.execute(query, [original_id]).fetchall()
        if correction.action == "undo":
            restored_id = _find_undo_target(airing_id, history)
            airing, _ = _read_airing(db, history[-1][0])
            template = _read_airing(db, restored_id)[0] if restored_id else None
        elif replaced_by == airing_id:
            raise UserError(f"airing {airing_id} was withdrawn; --undo restores it")
        elif replaced_by:
            raise UserError(f"airing {airing_id} was replaced by {replaced_by}; correct that one")
        else:
            is_rejected = correction.action == "reject"
            template = None if is_rejected else _change_airing(db, airing, clip, complete)
        event: Airing | Withdrawn
        if template is None:
            fields = airing.model_dump(include={"id", "channel", "clip", "labels"})
            event = Withdrawn(**fields, correction=correction)
        else:
            new_id = f"{original_id}.{len(history) + 1}"
            changes = {"id": new_id, "time": datetime.now(UTC), "replaces": (airing.id,)}
            event = template.model_copy(update=changes | {"correction": correction})
        return _append_correction(log, db, event, correction, airing)


def add_airing(
    log: EventLog,
    correction: Correction,
    channel: str,
    clip: str,
    started_at: datetime,
    seconds: float | None = None,
    complete: bool = True,
) -> Airing | Withdrawn:
    """Add an airing that the monitor missed. `seconds` defaults to the clip's length."""
    with log.begin_transaction() as db:
        log.index_airings()
        identity, clip_seconds = _read_clip(db, clip)
        if not (seconds := seconds or clip_seconds):
            raise UserError(f"the length of clip {clip!r} is not stored; give --seconds")
        airing = Airing(
            id=f"{secrets.token_hex(6)}-1",
            channel=channel,
            **identity,
            start=0,
            end=seconds,
            started_at=started_at,
            ended_at=started_at + timedelta(seconds=seconds),
            complete=complete,
            coverage=min(1, seconds / (clip_seconds or seconds)),
            confidence=1,
            correction=correction,
        )
        return _append_correction(log, db, airing, correction, airing)


def _read_airing(db: sqlite3.Connection, airing_id: str) -> tuple[Airing, str | None]:
    """Return the airing, with its clip's current id and labels, and its `replaced_by`."""
    row = db.execute(
        """SELECT json_set(body, '$.digest', d.digest, '$.clip', coalesce(name, a.clip),
                           '$.labels', json(coalesce(c.labels, a.labels))), replaced_by
           FROM airings a JOIN events USING (seq) LEFT JOIN airing_details d USING (seq)
           LEFT JOIN clips c ON c.clip = a.clip AND c.digest = d.digest WHERE id = ?""",
        [airing_id],
    ).fetchone()
    if not row:
        raise UserError(f"the event log has no airing with the id {airing_id!r}")
    return Airing.model_validate_json(row[0]), row[1]


def _read_clip(db: sqlite3.Connection, clip: str) -> tuple[dict[str, Any], float | None]:
    """Return the event fields that identify `clip`, and its length in seconds."""
    query = """SELECT name, digest, labels, seconds FROM clips
               WHERE :id IN (clip, name) ORDER BY clip = :id DESC, registered_at DESC"""
    if not (row := db.execute(query, {"id": clip}).fetchone()):
        raise UserError(f"no clip with the id {clip!r} was ever registered")
    name, digest, labels, seconds = row
    return {"clip": name, "digest": digest, "labels": json.loads(labels or "{}")}, seconds


def _change_airing(
    db: sqlite3.Connection, airing: Airing, clip: str | None, complete: bool | None
) -> Airing:
    changes = _read_clip(db, clip)[0] if clip else {}
    if complete is not None:
        changes |= {"complete": complete, "differences": () if complete else airing.differences}
    if clip:
        changes["alternatives"] = ()
    changed = airing.model_copy(update=changes)
    if changed == airing:
        raise UserError(f"airing {airing.id} already has these values")
    return changed


def _find_undo_target(airing_id: str, history: list[tuple[str, str, str | None]]) -> str | None:
    """Return the airing that the latest correction in force replaced, or None if it added one."""
    targets: list[str | None] = []
    for _, action, target in history:
        targets = targets[:-1] if action == "undo" else [*targets, target]
    if not targets:
        raise UserError(f"airing {airing_id} has no correction to undo")
    return targets[-1]


def _append_correction(
    log: EventLog,
    db: sqlite3.Connection,
    event: Airing | Withdrawn,
    correction: Correction,
    target: Airing,
) -> Airing | Withdrawn:
    assert target.span
    if isinstance(event, Airing):
        query = """SELECT id, started_at, ended_at FROM current_airings WHERE channel = ?
                   AND clip = ? AND id != ? AND started_at BETWEEN ? - 86400 AND ?"""
        for other_id, *span in db.execute(
            query, [event.channel, event.clip, target.id, *target.span]
        ):
            if target.span.is_same_air(Span(*span)):
                raise UserError(f"airing {other_id} already counts {event.clip} at that time")
    ((seq, *_),) = log.append_events([event])
    row = [seq, event.time.timestamp(), event.id, event.channel, event.clip, target.span.start]
    row += [correction.action, correction.reason, correction.author, get_original_id(target.id)]
    row += [None if event is target else target.id]
    db.execute("INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    return event.model_copy(update={"seq": seq})
