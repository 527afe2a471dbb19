"""Deletes history that is older than `retention`. A shortened `retention` waits for a day."""

import sqlite3
from typing import NamedTuple

GRACE_SECONDS = 86_400.0
BATCH_ROW_COUNT = 2000


class PendingDeletion(NamedTuple):
    """At `due_at`, history from before `cutoff` will be deleted."""

    due_at: float
    cutoff: float
    airing_count: int


def update_retention(
    db: sqlite3.Connection, configured: float, now: float
) -> tuple[float, PendingDeletion | None]:
    """Return the retention in force, and what `configured` will delete if it has to wait."""
    query = "SELECT retention, pending_retention, pending_since FROM store"
    effective, pending, since = db.execute(query).fetchone()
    if pending != configured:
        since = now
    due_at = since + GRACE_SECONDS
    statement = "UPDATE store SET retention = ?, pending_retention = ?, pending_since = ?"
    if configured >= effective or now >= due_at:
        db.execute(statement, [configured, None, None])
        return configured, None
    db.execute(statement, [effective, configured, since])
    query = "SELECT count(*) FROM airings WHERE replaced_by IS NULL AND started_at < ?"
    (airing_count,) = db.execute(query, [due_at - configured]).fetchone()
    return effective, PendingDeletion(due_at, due_at - configured, airing_count)


def delete_expired(db: sqlite3.Connection, before: float) -> bool:
    """Delete one batch of rows older than `before`, and return whether more may remain."""
    # A span whose airings expired must not count as watched with no airing.
    for table in ("watched", "sound_watched", "imports", "searches", "lacking", "look_backs"):
        db.execute(f"DELETE FROM {table} WHERE ended_at <= ?", [before])
    # `stale_breaks` comes last: evidence that expires must not revise a break.
    for table in ("current_sightings", "break_marks", "stale_breaks"):
        db.execute(f"DELETE FROM {table} WHERE started_at < ?", [before])
    db.execute("DELETE FROM discovery_searches WHERE ended_at <= ?", [before])
    for table in ("watched", "sound_watched"):
        db.execute(f"UPDATE {table} SET started_at = ?1 WHERE started_at < ?1", [before])
    db.execute("DELETE FROM registrations WHERE removed_at <= ?", [before])
    # Only a prefix is deleted, so that replay can tell a subscriber what expired.
    deleted = db.execute(
        """WITH oldest AS (SELECT seq, time FROM events ORDER BY seq LIMIT :count)
           DELETE FROM events WHERE seq < coalesce(
               (SELECT min(seq) FROM oldest WHERE time >= :before),
               (SELECT max(seq) + 1 FROM oldest))
           RETURNING seq""",
        {"before": before, "count": BATCH_ROW_COUNT},
    )
    return len(deleted.fetchall()) == BATCH_ROW_COUNT
