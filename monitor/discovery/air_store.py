"""Follows the archive's segment files, and reads any interval of them or of an exemplar."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from monitor import archive
from monitor.archive import Block
from monitor.discovery.parameters import SCHEDULE
from monitor.discovery.tracks import PICTURE_MARGIN_SECONDS, DecodedBlock, Tracks
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Flags, Integers

_MAX_BLOCK_SECONDS = 8.1
_ACTIVE_SECONDS = 7200.0
"""A segment that has not changed for this long is closed, as is one that started before."""
_CACHED_BLOCK_COUNT, _CACHED_EXEMPLAR_COUNT = 256, 16


class AirStore:
    """It has its own table of blocks, since opening a partition would index all that is new."""

    def __init__(self, db: sqlite3.Connection, directory: Path) -> None:
        self._db, self._directory = db, directory
        self._settled_days: dict[str, int] = {}
        """The modification time of each day's directory that has nothing to read."""
        self._load_block = lru_cache(_CACHED_BLOCK_COUNT)(self._read_block)
        self._load_exemplar = lru_cache(_CACHED_EXEMPLAR_COUNT)(self._read_exemplar_blocks)

    def get_channel_number(self, channel: str) -> int:
        query = "SELECT number FROM channels WHERE channel = ?"
        row = self._db.execute(query, [channel]).fetchone()
        statement = "INSERT INTO channels (channel) VALUES (?) RETURNING number"
        return int((row or self._db.execute(statement, [channel]).fetchall()[0])[0])

    def get_channel(self, number: int) -> str | None:
        row = self._db.execute("SELECT channel FROM channels WHERE number = ?", [number]).fetchone()
        return row and str(row[0])

    def read_new_blocks(self, channel: str) -> list[Block]:
        """Return and record a batch of blocks that were not read before. Live air comes first."""
        blocks: list[Block] = []
        for path, offset in self._list_unread(channel):
            if not (count := SCHEDULE.batch_block_count - len(blocks)):
                break
            if batch := list(islice(archive.read_blocks(self._directory / path, offset), count)):
                self._record_blocks(channel, path, batch)
                blocks += (block for _, block in batch)
        return blocks

    def read_blocks(self, channel: str, span: Span) -> list[Block]:
        return [each.block for each in self._load_blocks(channel, span)]

    def read_tracks(self, channel: str, span: Span) -> Tracks:
        return Tracks.from_blocks(self._load_blocks(channel, span), span)

    def store_exemplar(self, channel: str, span: Span) -> int:
        """Copy the air of `span` into the catalogue, and return its id."""
        blocks = [
            replace(block, span=part)
            for block in self.read_blocks(channel, span)
            for part in archive.clip_spans([block.span], span)
        ]
        statement = "INSERT INTO exemplars VALUES (NULL, ?) RETURNING id"
        data = b"".join(block.to_bytes() for block in blocks)
        return int(self._db.execute(statement, [data]).fetchall()[0][0])

    def read_exemplar_blocks(self, exemplar: int) -> list[Block]:
        return [each.block for each in self._load_exemplar(exemplar)]

    def read_exemplar(self, exemplar: int, span: Span) -> Tracks:
        return Tracks.from_blocks(self._load_exemplar(exemplar), span)

    def forget_evicted(self) -> None:
        """Delete the rows of the segments that the archive no longer has."""
        rows = self._db.execute("SELECT id, path FROM segments").fetchall()
        for segment, path in rows:
            if not os.path.exists(self._directory / path):  # noqa: PTH110
                start = archive.get_segment_start(Path(path))
                self._db.execute(
                    """DELETE FROM blocks WHERE segment = ? AND started_at BETWEEN ? AND ?
                       AND channel = (SELECT number FROM channels WHERE channel = ?)""",
                    [segment, start - 1, start + _ACTIVE_SECONDS, Path(path).parts[0]],
                )
                self._db.execute("DELETE FROM segments WHERE id = ?", [segment])

    def find_stored(self, channels: Integers, steps: Integers) -> Flags:
        """Return which positions are not older than the first block of their channel."""
        rows = self._db.execute(
            "SELECT number, (SELECT min(started_at) FROM blocks b WHERE b.channel = number) "
            "FROM channels ORDER BY number"
        ).fetchall()
        starts = np.full(rows[-1][0] + 2, np.inf)
        for number, start in rows:
            starts[number] = np.inf if start is None else start / STEP_SECONDS - 1
        return np.asarray(steps >= starts.take(channels, mode="clip"))

    def clear_cache(self) -> None:
        self._load_exemplar.cache_clear()
        self._settled_days.clear()

    def _load_blocks(self, channel: str, span: Span) -> list[DecodedBlock]:
        margin = PICTURE_MARGIN_SECONDS
        rows = self._db.execute(
            """SELECT path, position, size FROM blocks JOIN segments ON id = segment
               WHERE channel = (SELECT number FROM channels WHERE channel = ?)
                   AND started_at BETWEEN ? AND ? ORDER BY started_at""",
            [channel, span.start - margin - _MAX_BLOCK_SECONDS, span.end + margin],
        )
        return list(filter(None, (self._load_block(*row) for row in rows.fetchall())))

    def _list_unread(self, channel: str) -> list[tuple[str, int]]:
        unread, recent = list[tuple[str, int]](), time.time() - _ACTIVE_SECONDS
        with suppress(FileNotFoundError), os.scandir(self._directory / channel) as days:
            for day in days:
                with suppress(FileNotFoundError, NotADirectoryError):
                    unread += self._scan_day(channel, day, recent)
        starts = {path: archive.get_segment_start(Path(path)) for path, _ in unread}
        return sorted(unread, key=lambda each: (starts[each[0]] < recent, starts[each[0]]))

    def _scan_day(
        self, channel: str, day: os.DirEntry[str], recent: float
    ) -> Iterator[tuple[str, int]]:
        modified_ns, prefix = day.stat().st_mtime_ns, f"{channel}/{day.name}/"
        if self._settled_days.get(prefix) == modified_ns:
            return
        query = "SELECT path, read_bytes FROM segments WHERE path > ? AND path < ?"
        offsets = dict(self._db.execute(query, [prefix, prefix[:-1] + "0"]).fetchall())
        is_settled = modified_ns / 1e9 < recent
        with os.scandir(day) as files:
            for file in (each for each in files if each.name.endswith(archive.SEGMENT_SUFFIX)):
                stat, offset = file.stat(), offsets.get(prefix + file.name, 0)
                is_settled &= stat.st_mtime < recent and stat.st_size <= offset
                if stat.st_size > offset:
                    yield prefix + file.name, offset
        if is_settled:
            self._settled_days[prefix] = modified_ns

    def _record_blocks(self, channel: str, path: str, batch: list[tuple[int, Block]]) -> None:
        ((segment,),) = self._db.execute(
            """INSERT INTO segments VALUES (NULL, ?1, ?2)
               ON CONFLICT DO UPDATE SET read_bytes = ?2 RETURNING id""",
            [path, batch[-1][0] + batch[-1][1].size_bytes],
        ).fetchall()
        number = self.get_channel_number(channel)
        self._db.executemany(
            "REPLACE INTO blocks VALUES (?, ?, ?, ?, ?)",
            [(number, each.span.start, segment, offset, each.size_bytes) for offset, each in batch],
        )
        self._db.execute(
            "UPDATE channels SET read_until = max(read_until, ?) WHERE number = ?",
            [max(block.span.end for _, block in batch), number],
        )

    def _read_block(self, path: str, offset: int, size: int) -> DecodedBlock | None:
        block = Block.parse(archive.read_bytes(self._directory / path, offset, size))
        return DecodedBlock(block) if block else None

    def _read_exemplar_blocks(self, exemplar: int) -> list[DecodedBlock]:
        row = self._db.execute("SELECT blocks FROM exemplars WHERE id = ?", [exemplar]).fetchone()
        blocks, offset = [], 0
        while row and (block := Block.parse(row[0], offset)):
            blocks.append(DecodedBlock(block))
            offset += block.size_bytes
        return blocks
