"""Each entry's picture and playable copy."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.catalogue import get_copy_path, get_picture_path
from monitor.discovery.air_store import AirStore
from monitor.disk import is_disk_low
from monitor.errors import UserError
from monitor.ingest import encode_jpeg, render_still
from monitor.span import Span

_MARGIN_SECONDS = 1.5
"""Around a copy, as the edges may still move."""


class CopyRequest(NamedTuple):
    channel: str
    span: Span
    path: Path


type CopyWriter = Callable[[Sequence[CopyRequest]], Iterator[tuple[CopyRequest, float]]]
"""Remuxes the requests that it can, and yields each with the Unix time of its first picture."""


class _DueEntry(NamedTuple):
    id: str
    exemplar: int
    start: float
    end: float
    copy_origin: float | None
    is_split: bool


class MediaStore:
    def __init__(
        self, db: sqlite3.Connection, air: AirStore, state_dir: Path, quota_bytes: int
    ) -> None:
        self._db, self._air, self._state_dir, self._quota_bytes = db, air, state_dir, quota_bytes

    def update_media(self, write_copies: CopyWriter) -> None:
        """Serve the entries that are new, split or retired, or were sighted and have no copy."""
        query = "SELECT id FROM entries WHERE is_media_due AND is_retired"
        for (entry_id,) in self._db.execute(query).fetchall():
            self._delete_copy(entry_id)
            get_picture_path(self._state_dir, entry_id).unlink(missing_ok=True)
        rows = self._db.execute(
            """SELECT id, exemplar, started_at, ended_at, copy_origin, is_media_due = 2
               FROM entries WHERE is_media_due AND NOT is_retired"""
        )
        if entries := list(map(_DueEntry._make, rows)):
            get_picture_path(self._state_dir, "").parent.mkdir(exist_ok=True)
            lacking = [each for each in entries if each.exemplar and each.copy_origin is None]
            origins = {each.id: each.copy_origin for each in entries}
            origins |= self._write_copies(lacking, write_copies)
            for entry in entries:
                has_picture = get_picture_path(self._state_dir, entry.id).exists()
                if entry.is_split or not has_picture or origins[entry.id] != entry.copy_origin:
                    self._write_picture(entry, origins[entry.id])
            if any(origins[entry.id] is not None for entry in lacking):
                self._evict_copies()
        self._db.execute("UPDATE entries SET is_media_due = 0 WHERE is_media_due")

    def _write_copies(
        self, entries: list[_DueEntry], write_copies: CopyWriter
    ) -> dict[str, float | None]:
        origins: dict[str, float | None] = {}
        requests: dict[CopyRequest, tuple[str, float]] = {}
        for entry in entries if not is_disk_low(self._state_dir, "spool") else ():
            path = get_copy_path(self._state_dir, entry.id)
            if (origin := self._link_copy(entry, path)) is not None:
                origins[entry.id] = origin
                continue
            # The sighting that was added last is in the air that has just been read.
            for channel, shift in self._db.execute(
                """SELECT channel, shift FROM sightings
                   WHERE entry = ? AND is_exact AND ended_at - started_at > ?
                   ORDER BY rowid DESC LIMIT 1""",
                [entry.id, entry.end - entry.start - 1],
            ).fetchall():
                span = Span(entry.start - _MARGIN_SECONDS, entry.end + _MARGIN_SECONDS)
                request = CopyRequest(channel, Span(span.start + shift, span.end + shift), path)
                requests[request] = entry.id, shift
        for request, first_time in write_copies(list(requests)):
            entry_id, shift = requests.pop(request)
            origins[entry_id] = first_time - shift
        for request in requests:
            request.path.unlink(missing_ok=True)
        for entry_id, origin in origins.items():
            self._db.execute(
                "UPDATE entries SET copy_origin = ?, copy_bytes = ? WHERE id = ?",
                [origin, get_copy_path(self._state_dir, entry_id).stat().st_size, entry_id],
            )
        return origins

    def _link_copy(self, entry: _DueEntry, path: Path) -> float | None:
        """A part of a split entry is in that entry's copy. Return the copy's origin."""
        query = """SELECT parent.id, parent.copy_origin
                   FROM entries part JOIN entries parent ON parent.id = part.split_from
                   WHERE part.id = ? AND NOT part.is_published AND parent.copy_bytes"""
        for parent_id, origin in self._db.execute(query, [entry.id]).fetchall():
            with suppress(OSError):
                path.hardlink_to(get_copy_path(self._state_dir, parent_id))
                return float(origin)
        return None

    def _write_picture(self, entry: _DueEntry, copy_origin: float | None) -> None:
        """Take the thumbnail with the most contrast near the middle, or that frame in colour."""
        quarter = (entry.end - entry.start) / 4
        span = Span(entry.start + quarter, entry.end - quarter)
        if entry.exemplar:
            blocks = self._air.read_exemplar_blocks(entry.exemplar)
        else:
            query = "SELECT channel, started_at FROM sightings WHERE entry = ? ORDER BY rowid DESC"
            channel, start = self._db.execute(query, [entry.id]).fetchall()[0]
            blocks = self._air.read_blocks(channel, span := Span(start + 60, start + 68))
        # Decoding thumbnails is slow, so only the block nearest to the middle is read.
        blocks.sort(key=lambda block: abs(sum(block.span) - sum(span)))
        parts = (block.thumbnails.select_span(*span) for block in blocks if block.thumbnails)
        if not (rows := next((each for each in parts if len(each.times)), None)):
            return
        best = rows.values.std(axis=(1, 2), dtype=np.float32).argmax()
        time, luma = float(rows.times[best]), rows.values[best]
        path, jpeg = get_picture_path(self._state_dir, entry.id), None
        if copy_origin is not None:
            with suppress(UserError):
                jpeg = render_still(get_copy_path(self._state_dir, entry.id), time - copy_origin)
        (draft := path.with_suffix(".draft")).write_bytes(jpeg or encode_jpeg(luma))
        draft.replace(path)

    def _evict_copies(self) -> None:
        rows = self._db.execute(
            """SELECT id FROM (SELECT id, sum(copy_bytes) OVER (ORDER BY last_seen DESC) AS total
                               FROM entries WHERE copy_bytes) WHERE total > ?""",
            [self._quota_bytes],
        )
        for (entry_id,) in rows.fetchall():
            self._delete_copy(entry_id)

    def _delete_copy(self, entry_id: str) -> None:
        statement = "UPDATE entries SET copy_origin = NULL, copy_bytes = 0 WHERE id = ?"
        self._db.execute(statement, [entry_id])
        get_copy_path(self._state_dir, entry_id).unlink(missing_ok=True)
