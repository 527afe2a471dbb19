"""A clip is its content: maps each stored id and digest to the id that the content has now."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from monitor.watchlist import IndexedClip

type Relation = tuple[str, str, bool]
"""Two digests, and whether they are the same content rather than versions of one clip."""


class Registration(NamedTuple):
    clip: str
    digest: str
    found_by_look_back: bool
    has_picture: bool = True
    has_sound: bool = True
    labels: Mapping[str, str] | None = None
    seconds: float | None = None

    @classmethod
    def from_clip(cls, indexed: IndexedClip) -> Self:
        clip, tracks = indexed.clip, (indexed.has_picture, indexed.has_sound)
        details = clip.labels, indexed.info.body_seconds
        return cls(clip.id, indexed.digest, indexed.found_by_look_back, *tracks, *details)


class _ClipRow(NamedTuple):
    clip: str
    digest: str
    registered_at: float
    name: str
    labels: str | None
    seconds: float | None
    is_listed: bool


def store_clips(
    db: sqlite3.Connection, clips: Iterable[Registration], at: float, *, is_watchlist: bool
) -> None:
    """Store ids and labels. With `is_watchlist`, only `clips` are looked for from `at` on."""
    query = "SELECT clip, digest FROM registrations WHERE removed_at IS NULL"
    listed = set(db.execute(query))
    by_key = {(each.clip, each.digest): each for each in clips}
    if is_watchlist:
        db.executemany(
            """UPDATE registrations SET removed_at = max(?, registered_at)
               WHERE clip = ? AND removed_at IS NULL""",
            [(at, clip) for clip, _ in listed - by_key.keys()],
        )
    removed_at = None if is_watchlist else at
    db.executemany(
        "INSERT OR REPLACE INTO registrations VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (each.clip, at, removed_at, *each[1:5])
            for key, each in by_key.items()
            if key not in listed
        ],
    )
    # One statement, because `executemany` would wait for the GIL after each unchanged clip.
    rows = [(*key, key in listed, each.labels, each.seconds) for key, each in by_key.items()]
    db.execute(
        """INSERT INTO clips SELECT value ->> 0, value ->> 1, iif(value ->> 2, 0, :at),
                                    value ->> 0, value ->> 3, value ->> 4
           FROM json_each(:rows) WHERE true
           ON CONFLICT DO UPDATE SET labels = excluded.labels, seconds = excluded.seconds,
               registered_at = max(registered_at, excluded.registered_at)""",
        {"rows": json.dumps(rows, default=dict), "at": at},
    )
    update_names(db)


def store_relations(db: sqlite3.Connection, relations: Iterable[Relation]) -> None:
    rows = [(*sorted(digests), is_duplicate) for *digests, is_duplicate in relations]
    db.execute(
        """INSERT OR REPLACE INTO relations
           SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?)""",
        [json.dumps(rows)],
    )
    update_names(db)


def update_names(db: sqlite3.Connection) -> None:
    """Give each unlisted row of `clips` the id, labels and length that its content has now."""
    (rows_json,) = db.execute(
        """SELECT json_group_array(json_array(c.clip, c.digest, c.registered_at, name, labels,
                                              seconds, r.clip IS NOT NULL))
           FROM clips c LEFT JOIN registrations r
               ON r.clip = c.clip AND r.digest = c.digest AND removed_at IS NULL"""
    ).fetchone()
    rows = sorted(map(_ClipRow._make, json.loads(rows_json)), key=lambda row: row.registered_at)
    latest = {row.clip: row for row in rows}
    duplicates = db.execute("SELECT digest, other FROM relations WHERE duplicate").fetchall()
    updates = []
    for group in _group_by_content(rows, duplicates):
        # The first listed id wins, so a newcomer never takes the airings of a working clip.
        listed = {row.clip: row for row in group if row.is_listed}
        named = [*listed.values(), *(row for row in reversed(group) if latest[row.clip] is row)]
        for row in group:
            source = listed.get(row.clip) or (named[0] if named else group[-1])
            name = source.clip if named else f"{source.clip}@{source.digest[:8]}"
            if (row.name, row.labels, row.seconds) != (name, source.labels, source.seconds):
                updates.append((name, source.labels, source.seconds, row.clip, row.digest))
    statement = "UPDATE clips SET name = ?, labels = ?, seconds = ? WHERE clip = ? AND digest = ?"
    db.executemany(statement, updates)


def _group_by_content(
    rows: Sequence[_ClipRow], duplicates: Iterable[tuple[str, str]]
) -> Iterable[list[_ClipRow]]:
    """Group rows whose digests are equal or transitively duplicates, by union-find."""
    parents: dict[str, str] = {}

    def find_root(digest: str) -> str:
        while digest in parents:
            digest = parents[digest]
        return digest

    for pair in duplicates:
        first, second = map(find_root, pair)
        if first != second:
            parents[second] = first
    groups = defaultdict(list)
    for row in rows:
        groups[find_root(row.digest)].append(row)
    return groups.values()
