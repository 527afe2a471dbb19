"""Archived air, as the engine's candidates read it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monitor.align import Graphics, Samples
from monitor.archive.block import Block, Rows, concatenate_rows
from monitor.archive.intervals import ALL_TIME, merge_sorted_edges, merge_spans, subtract_spans
from monitor.archive.keys import SOUND_PREFIX
from monitor.archive.parameters import RECORDING
from monitor.archive.partition import Partition
from monitor.archive.runs import concatenate_tables
from monitor.archive.segments import read_bytes
from monitor.media import Picture
from monitor.span import Span
from monitor.symbols import (
    SOUND_ROW_BYTES,
    TERM_COUNT,
    WHOLE_FRAME,
    Bytes,
    Flags,
    Floats,
    Times,
    describe_pictures,
)
from monitor.times import StreamTime

_CACHED_BLOCK_COUNT = 256
_PICTURE_TIMEOUT_SECONDS = 15.0
_NO_PICTURES = Rows(np.zeros(0), np.zeros((0, TERM_COUNT), np.int8))
_NO_SOUND = Rows(np.zeros(0), np.zeros((0, SOUND_ROW_BYTES), np.uint8))


class ArchiveReader:
    """Implements `AirReader`, in seconds from `origin`. What is absent or corrupt is lost air."""

    def __init__(
        self, partitions: Sequence[Partition], origin: float, bounds: Span = ALL_TIME
    ) -> None:
        """Blocks outside `bounds`, which counts from `origin`, are left out."""
        self.origin, self.frame_seconds = origin, 0.0
        tables, segments, self._gaps = [], list[tuple[Path, str]](), list[Span]()
        names = {name for each in partitions for run in each.runs for name in run.tables}
        self.languages = sorted(
            int(n.removeprefix(SOUND_PREFIX)) for n in names if SOUND_PREFIX in n
        )
        for partition in partitions:
            table, shift = partition.blocks, partition.start - origin
            first, last = bounds.start - shift, bounds.end - shift
            table = table.compress((table["end"] > first) & (table["start"] < last))
            table["start"] += shift
            table["end"] += shift
            table["segment"] += len(segments)
            tables.append(table)
            segments += [(partition.directory, name) for name in partition.segment_names]
            self._gaps += [
                Span(a + shift, b + shift) for run in partition.runs for a, b in run.gaps
            ]
        table = concatenate_tables(tables)
        if (np.diff(table["start"]) < 0).any():
            table = table.take(table["start"].argsort(kind="stable"))
        self._table, self._starts, self._ends = table, table["start"].copy(), table["end"].copy()
        self._max_ends = np.maximum.accumulate(self._ends)
        self._is_valid = np.ones(len(table), np.bool_)
        self._has_picture = table["has_picture"].copy()
        # A gap between pictures may continue in the next block.
        gaps = table["picture_gap"].astype(np.float32)
        self._picture_gaps = gaps.copy()
        self._picture_gaps[1:] = np.maximum(gaps[1:], gaps[:-1])
        self._picture_gaps[:-1] = np.maximum(self._picture_gaps[:-1], gaps[1:])
        self._load_block = lru_cache(_CACHED_BLOCK_COUNT)(
            partial(_load_block, table, segments, origin)
        )
        starts, ends = self._starts[self._has_picture], self._max_ends[self._has_picture]
        self.picture_span = Span(starts.min(initial=np.inf), ends.max(initial=-np.inf))

    def list_coverage(self) -> list[Span]:
        """Return the air that was seen and is stored, less the blocks found corrupt so far."""
        return subtract_spans(self._merge_blocks(self._is_valid), merge_spans(self._gaps))

    def list_stored(self, span: Span) -> list[Span]:
        """Verify the blocks that overlap `span`, and return the time that they occupy."""
        return merge_spans([block.span for block in self._iter_blocks(*span)])

    def find_first_time(self) -> float | None:
        """Return the time of the first block's first picture, or else its start."""
        for block in self._iter_blocks(-np.inf, np.inf):
            return float(
                next(iter(block.pictures.times if block.pictures else ()), block.span.start)
            )
        return None

    def has_picture_at(self, time: float) -> bool:
        margin = _PICTURE_TIMEOUT_SECONDS
        return bool(self._has_picture[self._find_blocks(time - margin, time + margin)].any())

    def measure_picture_gap(self, span: Span) -> float:
        """Return the longest time without a picture in or beside the blocks of `span`."""
        return float(self._picture_gaps[self._find_blocks(*span)].max(initial=0))

    def list_sparse_spans(self, max_gap_seconds: float, *, unless_sound: bool) -> list[Span]:
        is_sparse = self._picture_gaps > max_gap_seconds
        if unless_sound:
            is_sparse &= ~self._table["has_sound"]
        return self._merge_blocks(is_sparse)

    def round_to_frame(self, time: StreamTime) -> StreamTime:
        times = self.read_rows(None, time - 2, time + 0.2).times
        if len(times) and (period := self.frame_seconds):
            frame_time = StreamTime(times[max(int(times.searchsorted(time)) - 1, 0)])
            time = frame_time + round((time - frame_time) / period) * period
        return StreamTime(round(time, 3))

    def read_rows(self, language: int | None, start: float, end: float) -> Rows:
        """Return a language's packed sound rows, or the picture descriptors for None."""
        if language is None:
            return self._read_track(lambda block: block.pictures, start, end) or _NO_PICTURES
        return self._read_track(lambda block: block.sounds.get(language), start, end) or _NO_SOUND

    def read_pictures(
        self, start: StreamTime, end: StreamTime, view: Floats, max_count: int
    ) -> Samples:
        if view is WHOLE_FRAME:
            return Samples(*_thin_rows(self.read_rows(None, start, end), max_count))
        if not (rows := self._read_track(lambda block: block.thumbnails, start, end)):
            return Samples(*_NO_PICTURES)
        times, lumas = _thin_rows(rows, max_count)
        return Samples(times, describe_pictures(lumas, view)[:, 0])

    def read_thumbnail(self, time: StreamTime, tolerance_seconds: float) -> Picture | None:
        start, end = time - tolerance_seconds, time + tolerance_seconds
        if not (rows := self._read_track(lambda block: block.thumbnails, start, end)):
            return None
        index = int(np.abs(rows.times - time).argmin())
        return Picture(StreamTime(rows.times[index]), self.frame_seconds, rows.values[index])

    def read_thumbnail_times(self, start: float, end: float) -> Times:
        return (self._read_track(lambda block: block.thumbnails, start, end) or _NO_PICTURES).times

    def read_graphics(self, start: StreamTime, end: StreamTime) -> Iterator[Graphics]:
        for block in self._iter_blocks(start, end):
            yield from block.iter_graphics(start, end)
            start = max(start, StreamTime(block.span.end))

    def read_sound(self, language: int, start: StreamTime, end: StreamTime) -> tuple[Times, Bytes]:
        return self.read_rows(language, start, end)

    def find_lost(self, times: Times, *, is_sound: bool = False) -> Flags:
        is_lost, margin = np.ones(len(times), np.bool_), RECORDING.join_seconds / 2
        blocks = list(self._iter_blocks(times[0] - margin, times[-1] + margin))
        for start, end in (block.span for block in blocks):
            is_lost &= (times < start - margin) | (times >= end + margin)
        for start, end in (
            gap for block in blocks for gap in (block.sound_gaps if is_sound else block.gaps)
        ):
            is_lost |= (times >= start) & (times < end)
        return is_lost

    def _merge_blocks(self, is_selected: Flags) -> list[Span]:
        return merge_sorted_edges(self._starts[is_selected], self._ends[is_selected])

    def _find_blocks(self, start: float, end: float) -> slice:
        return slice(int(self._max_ends.searchsorted(start)), int(self._starts.searchsorted(end)))

    def _iter_blocks(self, start: float, end: float) -> Iterator[Block]:
        for index in range(len(self._starts))[self._find_blocks(start, end)]:
            if block := self._load_block(index):
                self.frame_seconds = block.frame_seconds or self.frame_seconds
                yield block
            else:
                self._is_valid[index] = False

    def _read_track(
        self, select: Callable[[Block], Rows | None], start: float, end: float
    ) -> Rows | None:
        """Where blocks overlap, the one that starts first wins."""
        parts = []
        for block in self._iter_blocks(start, end):
            if rows := select(block):
                parts.append(rows.select_span(start, end))
                start = max(start, block.span.end)
        parts = [part for part in parts if len(part.times)]
        return concatenate_rows(parts) if parts else None


def _load_block(
    table: NDArray[np.void], segments: list[tuple[Path, str]], origin: float, index: int
) -> Block | None:
    _, _, segment, offset, size, *_ = table[index].item()
    block = Block.parse(read_bytes(Path(*segments[segment]), offset, size))
    return block and block.shift_by(-origin)


def _thin_rows(rows: Rows, max_count: int) -> Rows:
    stride = max(-(-len(rows.times) // max_count), 1)
    return Rows(rows.times[::stride].copy(), rows.values[::stride].copy())
