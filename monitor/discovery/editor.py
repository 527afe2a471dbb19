"""The edits that discovery makes to entries and sightings. The caller holds the transaction."""

import json
import secrets
import sqlite3
from itertools import pairwise
from statistics import median_high, median_low
from typing import NamedTuple

from monitor.catalogue import EntryKind
from monitor.discovery.parameters import CATALOGUE
from monitor.discovery.tracks import Tracks
from monitor.span import Span

_MIN_EDGE_CHANGE_SECONDS = 0.05


class EntryRow(NamedTuple):
    id: str
    exemplar: int
    start: float
    end: float
    sighting_count: int
    is_named: bool
    is_retired: bool

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)

    @property
    def is_established(self) -> bool:
        return self.sighting_count >= CATALOGUE.established_count


class SightingRow(NamedTuple):
    id: str
    entry: str
    start: float
    end: float
    shift: float
    is_exact: bool
    similarity: float

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)


class CatalogueEditor:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get_entry(self, entry_id: str) -> EntryRow:
        return self._select_entries("id = ?", entry_id)[0]

    def list_exemplar_entries(self, exemplar: int) -> list[EntryRow]:
        return self._select_entries("exemplar = ? AND NOT is_retired", exemplar)

    def list_sightings(self, channel: str, span: Span, kind: EntryKind = "ad") -> list[SightingRow]:
        """Return those that overlap `span`."""
        # Sightings of one kind do not overlap, so the index gives them in order of start too.
        rows = self._db.execute(
            """SELECT id, entry, started_at, ended_at, shift, is_exact, similarity FROM sightings
               WHERE channel = ? AND kind = ? AND ended_at > ? ORDER BY ended_at""",
            [channel, kind, span.start],
        )
        sightings = []
        for sighting in map(SightingRow._make, rows):
            if sighting.start >= span.end:
                break
            sightings.append(sighting)
        rows.close()
        return sightings

    def create_entry(self, span: Span, exemplar: int | None, tracks: Tracks) -> str:
        """An entry with no exemplar is a programme."""
        entry_id, has_sound = _generate_id(), tracks.is_audible[tracks.get_steps(span)].any()
        kind, edges = "ad" if exemplar else "programme", json.dumps([span])
        self._db.execute(
            """INSERT INTO entries
               (id, kind, exemplar, started_at, ended_at, has_picture, has_sound, edges)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            [entry_id, kind, exemplar, *span, tracks.has_picture, bool(has_sound), edges],
        )
        return entry_id

    def add_sighting(
        self,
        entry_id: str,
        channel: str,
        span: Span,
        shift: float,
        similarity: float,
        *,
        is_exact: bool = True,
        kind: EntryKind = "ad",
    ) -> None:
        """The sighting is shortened so that it overlaps no other of its kind."""
        start, end = span
        for other in self.list_sightings(channel, span, kind):
            if other.start + other.end < span.start + span.end:
                start = max(start, other.end)
            else:
                end = min(end, other.start)
        if start < end:
            self._db.execute(
                "INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL)",
                [_generate_id(), entry_id, kind, channel, start, end, shift, is_exact, similarity],
            )

    def move_sighting(self, sighting_id: str, span: Span) -> None:
        statement = "UPDATE sightings SET started_at = ?, ended_at = ? WHERE id = ?"
        self._db.execute(statement, [*span, sighting_id])

    def extend_programme(self, channel: str, sighting: SightingRow, span: Span) -> None:
        others = self.list_sightings(channel, Span(sighting.end, span.end), "programme")
        end = min([span.end, *(each.start for each in others if each.id != sighting.id)])
        if end > sighting.end + CATALOGUE.edge_tolerance_seconds:
            self.move_sighting(sighting.id, Span(sighting.start, end))
            statement = "UPDATE entries SET ended_at = max(ended_at, ?) WHERE id = ?"
            self._db.execute(statement, [end - sighting.shift, sighting.entry])

    def link_entries(self, entry_id: str, other_id: str) -> None:
        if entry_id != other_id:
            statement = "INSERT OR IGNORE INTO links VALUES (?1, ?2), (?2, ?1)"
            self._db.execute(statement, [entry_id, other_id])

    def record_edges(self, entry: EntryRow, span: Span) -> None:
        """Add what one more match gave as the edges. In a tie, the shorter extent wins."""
        (text,) = self._db.execute("SELECT edges FROM entries WHERE id = ?", [entry.id]).fetchone()
        if len(edges := [*json.loads(text), span]) > CATALOGUE.max_edge_count or entry.is_named:
            return
        self._db.execute("UPDATE entries SET edges = ? WHERE id = ?", [json.dumps(edges), entry.id])
        starts, ends = zip(*edges, strict=True)
        better = Span(median_high(starts), median_low(ends))
        change = max(abs(better.start - entry.start), abs(better.end - entry.end))
        if change > _MIN_EDGE_CHANGE_SECONDS and better.seconds >= CATALOGUE.min_seconds:
            self._move_edges(entry, better)

    def split_entry(self, entry: EntryRow, cuts: list[float]) -> None:
        """The longest part keeps the id. A part that is too short is dropped."""
        parts = [Span(*each) for each in pairwise([entry.start, *cuts, entry.end])]
        longest = max(parts, key=lambda part: part.seconds)
        query = """SELECT channel, started_at, ended_at, shift, similarity, is_exact
                   FROM sightings WHERE entry = ?"""
        sightings = self._db.execute(query, [entry.id]).fetchall()
        self._move_edges(entry, longest)
        statement = """UPDATE entries SET edges = ?, annotation = NULL, is_media_due = 2
                       WHERE id = ?"""
        self._db.execute(statement, [json.dumps([longest]), entry.id])
        for part in parts:
            if part is longest or part.seconds < CATALOGUE.min_seconds:
                continue
            self._db.execute(
                """INSERT INTO entries (id, kind, exemplar, started_at, ended_at, edges,
                                        has_picture, has_sound, split_from, is_ignored)
                   SELECT ?, kind, exemplar, ?, ?, ?, has_picture, has_sound, id, is_ignored
                   FROM entries WHERE id = ?""",
                [part_id := _generate_id(), *part, json.dumps([part]), entry.id],
            )
            for channel, start, end, shift, similarity, is_exact in sightings:
                span = Span(max(start, part.start + shift), min(end, part.end + shift))
                if span.seconds > part.seconds / 2:
                    self.add_sighting(part_id, channel, span, shift, similarity, is_exact=is_exact)

    def merge_entries(self, removed: EntryRow, kept: EntryRow, offset: float) -> None:
        """Both are one ad. `offset` is the time in `kept` less the same moment in `removed`."""
        # By way of `started_at`, so that the triggers copy the change to the event log.
        count = self._db.execute(
            """UPDATE sightings SET entry = ?, shift = shift - ?, started_at = started_at
               WHERE entry = ?""",
            [kept.id, offset, removed.id],
        ).rowcount
        statement = "UPDATE entries SET sighting_count = sighting_count + ? WHERE id = ?"
        self._db.execute(statement, [count, kept.id])
        self._retire_entry(removed.id, kept.id)

    def delete_sighting(self, sighting: SightingRow, successor_id: str | None) -> None:
        """An entry that is left with one sighting does not repeat, and is retired."""
        self._db.execute("DELETE FROM sightings WHERE id = ?", [sighting.id])
        entry = self.get_entry(sighting.entry)
        if entry.sighting_count < 2 and not entry.is_named and entry.id != successor_id:
            self._db.execute("DELETE FROM sightings WHERE entry = ?", [entry.id])
            self._retire_entry(entry.id, successor_id)

    def _retire_entry(self, entry_id: str, successor_id: str | None) -> None:
        self._db.execute(
            """UPDATE entries SET is_retired = 1, merged_into = ?2, is_media_due = 1
               WHERE id = ?1 OR merged_into = ?1""",
            [entry_id, successor_id],
        )
        self._db.execute(
            """DELETE FROM exemplars WHERE id = (SELECT exemplar FROM entries WHERE id = ?)
               AND NOT EXISTS (SELECT 1 FROM entries
                               WHERE exemplar = exemplars.id AND NOT is_retired)""",
            [entry_id],
        )

    def _move_edges(self, entry: EntryRow, span: Span) -> None:
        statement = "UPDATE entries SET started_at = ?, ended_at = ? WHERE id = ?"
        self._db.execute(statement, [*span, entry.id])
        query = "SELECT id, channel, started_at, ended_at, shift FROM sightings WHERE entry = ?"
        for key, channel, start, end, shift in self._db.execute(query, [entry.id]).fetchall():
            # A sighting grows only where it has the entry's own edge, and only up to its neighbour.
            tolerance = CATALOGUE.edge_tolerance_seconds / 2
            low = start if start > entry.start + shift + tolerance else -float("inf")
            high = end if end < entry.end + shift - tolerance else float("inf")
            moved = Span(max(low, span.start + shift), min(high, span.end + shift))
            for other in self.list_sightings(channel, moved):
                if other.id != key and other.start < start:
                    moved = Span(max(moved.start, other.end), moved.end)
                elif other.id != key:
                    moved = Span(moved.start, min(moved.end, other.start))
            if moved.seconds > 0:
                self.move_sighting(key, moved)
            else:
                self._db.execute("DELETE FROM sightings WHERE id = ?", [key])

    def _select_entries(self, condition: str, value: object) -> list[EntryRow]:
        query = f"""SELECT id, exemplar, started_at, ended_at, sighting_count, clip IS NOT NULL,
                           is_retired
                    FROM entries WHERE {condition}"""
        return list(map(EntryRow._make, self._db.execute(query, [value])))


def _generate_id() -> str:
    return secrets.token_hex(6)
