"""An index run: the block table and posting tables of some byte ranges of a day's segments.

Runs are derived data. One that is missing, corrupt or of another version is built again.
"""

import json
import mmap
import struct
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monitor.archive.block import Block
from monitor.archive.keys import compute_block_entries
from monitor.archive.postings import CorruptIndexError, PostingTable
from monitor.archive.segments import read_blocks
from monitor.span import Span
from monitor.symbols import STEP_SECONDS
from monitor.watchlist import DEFAULT_ALPHABET, compute_file_digest

_VERSION = 2
"""Raise it when keys or the file layout change."""
_PREFIX = struct.Struct("<III")
"""The CRC-32 of the metadata and the block table, and the size of each."""
BLOCK_ROW = np.dtype(
    [
        ("start", "<f8"),
        ("end", "<f8"),
        ("segment", "<u4"),
        ("offset", "<u4"),
        ("size", "<u4"),
        ("picture_gap", "<f2"),
        ("has_picture", "?"),
        ("has_sound", "?"),
    ]
)


@dataclass(frozen=True, eq=False)
class IndexRun:
    """Times count from the start of the day."""

    byte_ranges: dict[str, tuple[int, int]]
    """By segment name. A block's `segment` is an index into these keys."""
    blocks: NDArray[np.void]
    gaps: list[Span]
    tables: dict[str, PostingTable]

    @classmethod
    def build(cls, directory: Path, offsets: Mapping[str, int], day_start: float) -> IndexRun:
        """Index each named segment from its offset on."""
        byte_ranges: dict[str, tuple[int, int]] = {}
        rows, gaps, entries = [], [], defaultdict(list)
        for name, first_offset in offsets.items():
            for offset, stored in read_blocks(directory / name, first_offset):
                block = stored.shift_by(-day_start)
                byte_ranges[name] = first_offset, offset + block.size_bytes
                location = len(byte_ranges) - 1, offset, block.size_bytes
                rows.append((*block.span, *location, *_describe_tracks(block)))
                gaps += block.gaps
                for table, part in compute_block_entries(block):
                    entries[table].append(part)
        tables = {
            name: PostingTable.from_entries(np.concatenate(parts))
            for name, parts in entries.items()
        }
        return cls(byte_ranges, np.array(rows, BLOCK_ROW), gaps, tables)

    @classmethod
    def merge(cls, runs: Sequence[IndexRun]) -> IndexRun:
        byte_ranges: dict[str, tuple[int, int]] = {}
        blocks, parts = [], defaultdict(list)
        for run in runs:
            for name, (start, end) in run.byte_ranges.items():
                byte_ranges[name] = byte_ranges.get(name, (start, end))[0], end
            indices = np.array([list(byte_ranges).index(name) for name in run.byte_ranges])
            blocks.append(run.blocks.copy())
            blocks[-1]["segment"] = indices[run.blocks["segment"]]
            for name, table in run.tables.items():
                parts[name].append(table)
        tables = {
            name: PostingTable.from_entries(np.concatenate([each.to_entries() for each in inputs]))
            for name, inputs in parts.items()
        }
        gaps = [gap for run in runs for gap in run.gaps]
        return cls(byte_ranges, concatenate_tables(blocks), gaps, tables)

    @classmethod
    def open(cls, path: Path) -> IndexRun:
        try:
            with path.open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            checksum, text_size, table_size = _PREFIX.unpack_from(data)
            offset = _PREFIX.size + text_size + table_size
            if zlib.crc32(head := data[_PREFIX.size : offset]) != checksum:
                raise CorruptIndexError
            metadata, tables = json.loads(head[:text_size]), {}
            if metadata["version"] != _get_version():
                raise CorruptIndexError
            for name, (directory_count, entry_count) in metadata["tables"].items():
                words = np.frombuffer(data, np.uint32, directory_count + entry_count, offset)
                tables[name] = PostingTable(words[:directory_count], words[directory_count:])
                offset += words.nbytes
        except (ValueError, struct.error) as error:
            raise CorruptIndexError from error
        blocks = np.frombuffer(head, BLOCK_ROW, offset=text_size)
        return cls(
            metadata["byte_ranges"], blocks, [Span(*gap) for gap in metadata["gaps"]], tables
        )

    def write_file(self, path: Path) -> None:
        sizes = {
            name: (len(each.directory), len(each.entries)) for name, each in self.tables.items()
        }
        metadata = {"byte_ranges": self.byte_ranges, "gaps": self.gaps, "tables": sizes}
        text = json.dumps({"version": _get_version(), **metadata}).encode()
        text += b" " * (-len(text) % 4)
        head, draft = text + self.blocks.tobytes(), path.with_suffix(".draft")
        try:
            with draft.open("wb") as file:
                file.write(_PREFIX.pack(zlib.crc32(head), len(text), self.blocks.nbytes) + head)
                for table in self.tables.values():
                    file.writelines((table.directory.data, table.entries.data))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def concatenate_tables(tables: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    """As bytes, since NumPy would copy the rows field by field."""
    return np.frombuffer(bytearray().join(table.data for table in tables), BLOCK_ROW)


def _describe_tracks(block: Block) -> tuple[float, bool, bool]:
    """Return the longest time without a picture, and which tracks the block has."""
    (start, end), times = block.span, block.pictures.times if block.pictures else ()
    row_count = max((len(rows.times) for rows in block.sounds.values()), default=0)
    has_sound = row_count * STEP_SECONDS > 0.9 * (end - start) and not any(
        gap not in block.gaps for gap in block.sound_gaps
    )
    gap_seconds = float(np.diff(np.concatenate(([start], times, [end]))).max())
    return gap_seconds, len(times) > 0, has_sound


@cache
def _get_version() -> str:
    return f"{_VERSION}-{compute_file_digest(DEFAULT_ALPHABET)}"
