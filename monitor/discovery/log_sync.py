"""Exchanges changes with the event log: airings come from it, and events go to it."""

import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from monitor import events
from monitor.catalogue import get_picture_path
from monitor.discovery.editor import CatalogueEditor
from monitor.discovery.parameters import CATALOGUE
from monitor.discovery.window import is_same_span
from monitor.outputs import EventLog
from monitor.span import Span

_MAX_AIRING_SECONDS = 600.0
_SOUND_ONLY = '["sound"]'
"""On television, a jingle does not explain the pictures that it airs under."""


class LogSync:
    def __init__(self, db: sqlite3.Connection, reader: sqlite3.Connection, state_dir: Path) -> None:
        self._db, self._reader, self._state_dir = db, reader, state_dir

    def list_registered(self, channel: str, span: Span, has_picture: bool) -> list[Span]:
        """Return the airings that overlap `span`, and the detections that await a verdict."""
        rows = self._reader.execute(
            """SELECT started_at, ended_at FROM airings LEFT JOIN airing_details USING (seq)
               WHERE channel = :channel AND replaced_by IS NULL AND ended_at > :start
                   AND started_at BETWEEN :start - :reach AND :end
                   AND (compared IS NOT :sound_only OR NOT :has_picture)
               UNION ALL
               SELECT unixepoch(body ->> 'started_at'), unixepoch(body ->> 'expected_end_at') + 1
               FROM open_detections WHERE channel = :channel""",
            {
                "channel": channel,
                "reach": _MAX_AIRING_SECONDS,
                "sound_only": _SOUND_ONLY,
                "has_picture": has_picture,
                **span._asdict(),
            },
        )
        return [Span(*row) for row in rows if None not in row]

    def apply_airings(self) -> None:
        """Give up the sightings that later airings explain, as when their ad is registered."""
        (seq,) = self._db.execute("SELECT seq FROM progress").fetchone()
        (newest,) = self._reader.execute("SELECT coalesce(max(seq), 0) FROM airings").fetchone()
        if newest == seq:
            return
        editor = CatalogueEditor(self._db)
        # With no sighting there is nothing to check, and a lower `newest` means a restored log.
        has_sightings = self._db.execute("SELECT 1 FROM sightings").fetchone()
        rows = self._reader.execute(
            """SELECT seq, id, channel, clip, started_at, ended_at, complete, digest, compared
               FROM current_airings WHERE seq > ? AND seq <= ? ORDER BY seq""",
            [seq if has_sightings else newest, newest],
        )
        for _, airing_id, channel, clip, start, end, complete, digest, compared in rows:
            span = Span(start, end)
            for sighting in editor.list_sightings(channel, span):
                query = "SELECT has_picture FROM entries WHERE id = ?"
                (has_picture,) = self._db.execute(query, [sighting.entry]).fetchone()
                if not span.is_same_air(sighting.span) or (has_picture and compared == _SOUND_ONLY):
                    continue
                statement = "UPDATE sightings SET airing = ? WHERE id = ?"
                self._db.execute(statement, [airing_id, sighting.id])
                if complete and is_same_span(span, sighting.span):
                    self._db.execute(
                        """UPDATE entries SET clip = ?, digest = coalesce(?, ''), is_registered = 1
                           WHERE id = ? AND clip IS NULL""",
                        [clip, digest, sighting.entry],
                    )
        self._db.execute("UPDATE progress SET seq = ?", [newest])

    def publish_changes(self, log: EventLog) -> None:
        """The log drops an event that it already has, so a crash between the commits is safe."""
        finished = self._db.execute("SELECT * FROM finished").fetchall()
        changed = self._db.execute("SELECT sighting FROM outbox").fetchall()
        pending = [*self._list_discoveries(), *self._list_sightings()]
        if not (finished or changed or pending):
            return
        current = self._db.execute(
            """SELECT id, channel, entry, started_at, ended_at
               FROM outbox CROSS JOIN sightings ON id = sighting
               WHERE kind = 'ad' AND airing IS NULL"""
        ).fetchall()
        with log.begin_transaction() as log_db:
            log.append_events(pending)
            log_db.executemany("DELETE FROM current_sightings WHERE id = ?", changed)
            # The rows of a catalogue that was deleted give way to those that rebuild it.
            log_db.executemany(
                """DELETE FROM current_sightings WHERE channel = ?1
                   AND started_at BETWEEN 2 * ?2 - ?3 AND ?3
                   AND (started_at + ended_at) / 2 BETWEEN ?2 AND ?3""",
                [(channel, start, end) for _, channel, _, start, end in current],
            )
            log_db.executemany("INSERT INTO current_sightings VALUES (?, ?, ?, ?, ?)", current)
            for channel, start, end in finished:
                log.record_discovery(channel, start, end)
        self._db.execute("UPDATE entries SET is_published = 1 WHERE NOT is_published")
        self._db.execute(
            """UPDATE sightings SET is_published = 1 WHERE id IN (SELECT sighting FROM outbox)"""
        )
        self._db.execute("DELETE FROM outbox")
        self._db.execute("DELETE FROM finished")

    def delete_expired(self, now: float) -> None:
        """An entry stays, so that it keeps its id when it airs again."""
        (retention,) = self._reader.execute("SELECT retention FROM store").fetchone()
        if retention:
            self._db.execute("DELETE FROM sightings WHERE ended_at < ?", [now - retention])

    def _list_discoveries(self) -> Iterator[events.Discovered]:
        rows = self._db.execute(
            """SELECT id, kind, ended_at - started_at, split_from FROM entries
               WHERE NOT is_published AND NOT (is_retired OR is_ignored) AND clip IS NULL"""
        )
        for entry_id, kind, seconds, split_from in rows:
            path = get_picture_path(self._state_dir, entry_id)
            yield events.Discovered(
                id=entry_id,
                kind=kind,
                seconds=round(seconds, 2),
                picture=str(path.relative_to(self._state_dir)) if path.exists() else None,
                split_from=split_from,
            )

    def _list_sightings(self) -> Iterator[events.Event]:
        """A named entry with no master cannot be watched for, so its sightings are its airings."""
        rows = self._db.cursor()
        rows.row_factory = sqlite3.Row
        rows.execute(
            """SELECT s.*, e.ended_at - e.started_at AS seconds, clip, labels, has_picture,
                      has_sound, is_registered AND digest IS NULL AS lacks_master
               FROM outbox CROSS JOIN sightings s ON s.id = sighting
               CROSS JOIN entries e ON e.id = entry
               WHERE airing IS NULL AND NOT is_ignored ORDER BY s.started_at"""
        )
        for row in rows:
            span = Span(row["started_at"], row["ended_at"])
            started_at, ended_at = (datetime.fromtimestamp(each, UTC) for each in span)
            common = {"channel": row["channel"], "started_at": started_at, "ended_at": ended_at}
            is_whole = span.seconds > row["seconds"] - CATALOGUE.edge_tolerance_seconds
            if row["lacks_master"] and row["is_exact"] and is_whole:
                yield events.Airing(
                    id=f"{row['id']}-1",
                    clip=row["clip"],
                    labels=json.loads(row["labels"]),
                    start=round(span.start, 3),
                    end=round(span.end, 3),
                    complete=True,
                    coverage=round(min(span.seconds / row["seconds"], 1), 3),
                    confidence=round(row["similarity"], 3),
                    look_back=True,
                    digest=get_entry_digest(row["entry"]),
                    compared=[each for each in ("picture", "sound") if row[f"has_{each}"]],
                    **common,
                )
            elif not row["is_published"]:
                yield events.Sighting(id=row["id"], entry=row["entry"], kind=row["kind"], **common)


def get_entry_digest(entry_id: str) -> str:
    return f"entry-{entry_id}"
