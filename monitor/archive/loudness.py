"""The loudness of archived air. It reads segments directly, so that no index is built."""

import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from monitor.airings import Verdict
from monitor.archive.parameters import RECORDING
from monitor.archive.partition import list_segment_sizes
from monitor.archive.segments import DAY_SECONDS, get_day_directory, get_segment_start, read_blocks
from monitor.event_builder import add_loudness
from monitor.loudness import HISTORY_SECONDS, LoudnessSeries
from monitor.span import Span


def read_loudness(channel_directory: Path, span: Span) -> LoudnessSeries:
    earliest = span.start - RECORDING.segment_seconds - RECORDING.block_seconds - 1
    parts = []
    for day in range(int(earliest // DAY_SECONDS), int(span.end // DAY_SECONDS) + 1):
        directory = get_day_directory(channel_directory, day)
        for name, size_bytes in list_segment_sizes(directory).items():
            if earliest <= get_segment_start(directory / name) <= span.end:
                parts.append(_read_segment(directory / name, size_bytes).select_span(*span))
    return LoudnessSeries.concatenate(parts)


def add_archived_loudness(
    db: sqlite3.Connection, channel_directory: Path, verdicts: Iterable[Verdict]
) -> list[Verdict]:
    """`verdicts` are in Unix time. The airings in the event log `db` are not programme either."""
    verdicts, measured = list(verdicts), []
    query = """SELECT started_at, ended_at FROM airings
               WHERE channel = ? AND replaced_by IS NULL AND started_at BETWEEN ? AND ?"""
    spans = [Span(each.start, each.end) for each in verdicts]
    for verdict in verdicts:
        span = Span(verdict.start - HISTORY_SECONDS, verdict.end + 1)
        stored = map(Span._make, db.execute(query, [channel_directory.name, *span]))
        series = read_loudness(channel_directory, span)
        measured.append(add_loudness(verdict, series, [*stored, *spans]))
    return measured


@lru_cache(maxsize=8)
def _read_segment(path: Path, size_bytes: int) -> LoudnessSeries:
    """`size_bytes` invalidates the cache entry of a segment that has grown."""
    return LoudnessSeries.concatenate(block.loudness for _, block in read_blocks(path))
