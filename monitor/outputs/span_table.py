"""A set of time spans, stored as rows that neither overlap nor touch."""

import sqlite3
from itertools import chain

from monitor.span import Span
from monitor.span_set import SpanSet

MERGE_GAP_SECONDS = 0.05
"""Spans separated by less than this, about one frame, are merged."""


def read_spans_near(db: sqlite3.Connection, table: str, channel: str, window: Span) -> SpanSet:
    """Return the channel's spans that overlap `window`, and perhaps the one before."""
    query = f"""SELECT started_at, ended_at FROM {table}
                WHERE channel = ?1 AND started_at <= ?3 AND started_at >= coalesce(
                    (SELECT max(started_at) FROM {table} WHERE channel = ?1 AND started_at <= ?2),
                    ?2)"""
    return SpanSet(db.execute(query, [channel, *window]))


class SpanTable:
    """The rows of `table` that match `key`. Its columns are the key's, `started_at`, `ended_at`."""

    def __init__(self, db: sqlite3.Connection, table: str, **key: str) -> None:
        self._db, self._table, self._key = db, table, key
        self._rows = f"FROM {table} WHERE " + " AND ".join(f"{name} = :{name}" for name in key)

    def read_spans(self) -> list[Span]:
        query = f"SELECT started_at, ended_at {self._rows} ORDER BY started_at"
        return list(map(Span._make, self._db.execute(query, self._key)))

    def add_span(self, start: float, end: float) -> None:
        if start < end:
            spans = self._pop_spans(start - MERGE_GAP_SECONDS, end + MERGE_GAP_SECONDS)
            edges = [start, end, *chain(*spans)]
            self._insert_span(min(edges), max(edges))

    def remove_span(self, start: float, end: float) -> None:
        if start < end:
            for span_start, span_end in self._pop_spans(start, end):
                self._insert_span(span_start, start)
                self._insert_span(end, span_end)

    def _pop_spans(self, start: float, end: float) -> list[tuple[float, float]]:
        statement = f"""DELETE {self._rows} AND ended_at >= :start AND started_at <= :end
            AND started_at >= coalesce(
                (SELECT max(started_at) {self._rows} AND started_at <= :start), :start)
            RETURNING started_at, ended_at"""
        return self._db.execute(statement, {**self._key, "start": start, "end": end}).fetchall()

    def _insert_span(self, start: float, end: float) -> None:
        if start < end:
            row = [*self._key.values(), start, end]
            self._db.execute(f"INSERT INTO {self._table} VALUES ({', '.join('?' * len(row))})", row)
