"""Queries of the catalogue, and the edits that a user makes."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from monitor.catalogue.database import get_catalogue_directory, open_database
from monitor.catalogue.models import Copy, Entry, EntryFilter, EntryKind, Link, Sighting
from monitor.config import validate_id
from monitor.errors import UserError
from monitor.outputs import open_log_reader
from monitor.span import Span

_CUT_DOWN_FRACTION = 0.85
"""Of two linked entries, one that is shorter than this fraction of the other is its cut-down."""
_STATE = "iif(clip IS NOT NULL, 'named', iif(is_ignored, 'ignored', 'new'))"
_ORDERS = {"last_seen": "last_seen DESC, id", "count": "sighting_count DESC, first_seen, id"}


class SightingSelectors(TypedDict, total=False):
    entry: str | None
    channel: str | None
    period: Span | None
    kind: EntryKind | None
    with_airings: bool


def get_picture_path(state_dir: Path, entry_id: str) -> Path:
    return get_catalogue_directory(state_dir) / "media" / f"{entry_id}.jpg"


def get_copy_path(state_dir: Path, entry_id: str) -> Path:
    return get_picture_path(state_dir, entry_id).with_suffix(".mp4")


class AdCatalogue:
    """A context manager for one thread at a time. It is safe beside a running daemon."""

    def __init__(self, state_dir: Path, *, writable: bool = False) -> None:
        self._state_dir, self._resources = state_dir, ExitStack()
        self._db = self._resources.enter_context(open_database(state_dir, writable=writable))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    def list_entries(
        self,
        selection: EntryFilter = EntryFilter(),  # noqa: B008
        *,
        order: Literal["last_seen", "count"] = "last_seen",
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Entry]:
        condition, values = _build_entry_condition(selection)
        page = [-1 if limit is None else limit, offset]
        clauses = f"{condition} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
        return self._select_entries(clauses, [*values, *page])

    def count_entries(self, selection: EntryFilter = EntryFilter()) -> int:  # noqa: B008
        condition, values = _build_entry_condition(selection)
        query = f"SELECT count(*) FROM entries WHERE {condition}"
        return int(self._db.execute(query, values).fetchone()[0])

    def get_entry(self, entry_id: str) -> Entry:
        """The id of a merged entry gives the entry that absorbed it."""
        clauses = "id = (SELECT coalesce(merged_into, id) FROM entries WHERE id = ?)"
        for entry in self._select_entries(f"{clauses} AND NOT is_retired", [entry_id]):
            return entry
        raise UserError(f"the catalogue has no entry {entry_id!r}")

    def list_links(self, entry_id: str) -> list[Link]:
        """Each relation says what the other entry is to this one."""
        rows = self._db.execute(
            """SELECT other, (b.ended_at - b.started_at) / (a.ended_at - a.started_at)
               FROM links JOIN entries a ON a.id = entry JOIN entries b ON b.id = other
               WHERE entry = ? AND NOT b.is_retired""",
            [entry_id],
        )
        return [
            Link(other, "version")
            if min(ratio, 1 / ratio) >= _CUT_DOWN_FRACTION
            else Link(other, "cut-down" if ratio < 1 else "long-form")
            for other, ratio in rows
        ]

    def list_sightings(
        self,
        *,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
        **selectors: Unpack[SightingSelectors],
    ) -> list[Sighting]:
        condition, values = _build_sighting_condition(selectors)
        column = "started_at" if selectors.get("entry") else "ended_at"
        rows = self._db.execute(
            f"""SELECT id, entry, kind, channel, started_at, ended_at, airing FROM sightings
                WHERE {condition} ORDER BY {column} {"DESC" if newest_first else ""}
                LIMIT ? OFFSET ?""",
            [*values, -1 if limit is None else limit, offset],
        )
        return list(map(Sighting._make, rows))

    def count_sightings(self, **selectors: Unpack[SightingSelectors]) -> int:
        condition, values = _build_sighting_condition(selectors)
        query = f"SELECT count(*) FROM sightings WHERE {condition}"
        return int(self._db.execute(query, values).fetchone()[0])

    def get_processed_until(self, channel: str) -> float | None:
        """Return the end of the channel's newest air whose search is finished."""
        row = self._db.execute(
            """SELECT coalesce((SELECT min(started_at) FROM pending
                                WHERE channel = ?1 AND ended_at >= read_until), read_until)
               FROM channels WHERE channel = ?1""",
            [channel],
        ).fetchone()
        return float(row[0]) if row else None

    def is_processed(self, channel: str, span: Span) -> bool:
        query = "SELECT 1 FROM pending WHERE channel = ? AND ended_at > ? AND started_at < ?"
        is_pending = self._db.execute(query, [channel, *span]).fetchone()
        return not is_pending and span.end <= (self.get_processed_until(channel) or 0)

    def name_entry(self, entry_id: str, clip: str, labels: Mapping[str, str] | None = None) -> None:
        """Record the name. Discovery's next pass registers the clip and publishes its airings."""
        try:
            clip = validate_id(clip)
        except ValueError as error:
            raise UserError(f"clip id {clip!r}: {error}") from None
        entry = self.get_entry(entry_id)
        if entry.clip == clip:
            return
        if entry.clip:
            raise UserError(f"entry {entry.id} is already named {entry.clip!r}")
        if entry.kind != "ad":
            raise UserError(f"entry {entry.id} is a programme, and only an ad can be named")
        with open_log_reader(self._state_dir) as log:
            is_taken = log.execute("SELECT 1 FROM clips WHERE name = ?", [clip]).fetchone()
        statement = """UPDATE entries SET clip = ?1, labels = ?2, is_ignored = 0
            WHERE id = ?3 AND clip IS NULL AND NOT EXISTS (SELECT 1 FROM entries WHERE clip = ?1)"""
        values = [clip, json.dumps(dict(labels or {})), entry.id]
        if is_taken or not self._db.execute(statement, values).rowcount:
            raise UserError(f"the clip id {clip!r} is already in use")

    def ignore_entry(self, entry_id: str, ignored: bool = True) -> None:
        entry = self.get_entry(entry_id)
        if entry.clip:
            raise UserError(f"entry {entry.id} is registered as {entry.clip!r}")
        self._db.execute("UPDATE entries SET is_ignored = ? WHERE id = ?", [ignored, entry.id])

    def list_unannotated(self, limit: int) -> list[Entry]:
        condition = "kind = 'ad' AND annotation IS NULL AND NOT (is_retired OR is_media_due)"
        return self._select_entries(f"{condition} AND has_picture ORDER BY rowid LIMIT ?", [limit])

    def annotate_entry(
        self,
        entry_id: str,
        *,
        tags: Mapping[str, float],
        category: str | None,
        labels: Mapping[str, str],
        embedding: bytes | None = None,
    ) -> None:
        ranked = dict(sorted(tags.items(), key=lambda tag: -tag[1]))
        annotation = json.dumps({"tags": ranked, "category": category, "labels": dict(labels)})
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            statement = "UPDATE entries SET annotation = ? WHERE id = ?"
            self._db.execute(statement, [annotation, entry_id])
            if embedding is not None:
                self._db.execute("REPLACE INTO embeddings VALUES (?, ?)", [entry_id, embedding])

    def list_embeddings(self) -> list[tuple[str, bytes]]:
        query = """SELECT entry, embedding FROM embeddings JOIN entries ON id = entry
                   WHERE NOT is_retired"""
        return self._db.execute(query).fetchall()

    def _select_entries(self, clauses: str, values: list[Any]) -> list[Entry]:
        cursor = self._db.cursor()
        cursor.row_factory = sqlite3.Row
        rows = cursor.execute(f"SELECT *, {_STATE} AS state FROM entries WHERE {clauses}", values)
        return list(map(self._build_entry, rows.fetchall()))

    def _build_entry(self, row: sqlite3.Row) -> Entry:
        entry_id, start, end, origin = (
            row[name] for name in ("id", "started_at", "ended_at", "copy_origin")
        )
        annotation = json.loads(row["annotation"] or "{}")
        picture = get_picture_path(self._state_dir, entry_id)
        query = "SELECT DISTINCT channel FROM sightings WHERE entry = ? ORDER BY channel"
        return Entry(
            id=entry_id,
            kind=row["kind"],
            state=row["state"],
            clip=row["clip"],
            seconds=round(end - start, 2),
            has_picture=bool(row["has_picture"]),
            has_sound=bool(row["has_sound"]),
            sighting_count=row["sighting_count"],
            first_seen=row["first_seen"],
            last_seen=row["last_seen"],
            channels=tuple(channel for (channel,) in self._db.execute(query, [entry_id])),
            tags=annotation.get("tags", {}),
            suggested_category=annotation.get("category"),
            suggested_labels=annotation.get("labels", {}),
            picture=picture if picture.exists() else None,
            copy=None
            if origin is None
            else Copy(
                get_copy_path(self._state_dir, entry_id), max(start - origin, 0), end - origin
            ),
        )


def _build_entry_condition(selection: EntryFilter) -> tuple[str, list[Any]]:
    conditions = ["NOT is_retired", f"{_STATE} IN (SELECT value FROM json_each(?))"]
    values: list[Any] = [json.dumps(list(selection.states))]
    if selection.kind:
        conditions.append("kind = ?")
        values.append(selection.kind)
    if selection.ids is not None:
        conditions.append("id IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(list(selection.ids)))
    if selection.channel or selection.period:
        inner, inner_values = _build_sighting_condition(
            {"channel": selection.channel, "period": selection.period, "with_airings": True}
        )
        # A channel has few of the sightings, but a period may have them all.
        if selection.channel:
            conditions.append(f"id IN (SELECT entry FROM sightings WHERE {inner})")
        else:
            sightings = "sightings INDEXED BY sightings_by_entry"
            conditions.append(
                f"EXISTS (SELECT 1 FROM {sightings} WHERE entry = entries.id AND {inner})"
            )
        values += inner_values
    return " AND ".join(conditions), values


def _build_sighting_condition(selectors: SightingSelectors) -> tuple[str, list[Any]]:
    conditions = ["true" if selectors.get("with_airings") else "airing IS NULL"]
    values: list[Any] = []
    for name in ("entry", "channel", "kind"):
        if value := selectors.get(name):
            conditions.append(f"{name} = ?")
            values.append(value)
    if period := selectors.get("period"):
        conditions.append("ended_at > ? AND started_at < ?")
        values += period
    return " AND ".join(conditions), values
