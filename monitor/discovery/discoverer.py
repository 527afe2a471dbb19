"""Reads new air from the archive, indexes it and searches it, one transaction at a time."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monitor.archive import Block, merge_spans
from monitor.discovery.air_matches import AirMatcher
from monitor.discovery.air_store import AirStore
from monitor.discovery.editor import CatalogueEditor
from monitor.discovery.entry_matches import EntryMatcher
from monitor.discovery.key_index import KeyIndex
from monitor.discovery.keys import Keys, compute_keys
from monitor.discovery.parameters import SCHEDULE
from monitor.discovery.window import RegisteredLister, Window
from monitor.outputs import SpanTable
from monitor.span import Span

_JOIN_SECONDS = 1.0
_KEY_CONTEXT_SECONDS = 0.72
"""Before new blocks, for the keys that span the boundary."""
_MAX_CHANGE_COUNT = 32
"""Of the catalogue, by one window. It ends a cycle of edits that undo each other."""
_CHANNELS_PER_TRANSACTION = 16
_EXEMPLAR_QUERY = """SELECT exemplar, started_at, ended_at FROM entries
                     WHERE exemplar IS NOT NULL AND NOT is_retired"""

type EndPredicate = Callable[[str, Span], bool]
"""Whether no more air will be appended to this span of the channel."""


class Discoverer:
    """All state is in `db` and `index_directory`, so several processes can take turns."""

    def __init__(
        self,
        db: sqlite3.Connection,
        index_directory: Path,
        archive_directory: Path,
        list_registered: RegisteredLister,
    ) -> None:
        self._db, self._list_registered = db, list_registered
        self.air, self.editor = AirStore(db, archive_directory), CatalogueEditor(db)
        self._air_index = KeyIndex(db, index_directory, "air")
        self._entry_index = KeyIndex(db, index_directory, "entries")
        self._searched: dict[tuple[str, float], float] = {}
        """By the channel and start of a pending span: how far it has been searched."""

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            with self._db:
                yield
        except BaseException:
            # The ids of the rolled-back rows will be used again.
            for each in (self.air, self._air_index, self._entry_index):
                each.clear_cache()
            raise

    def run_round(self, channels: Sequence[str], has_ended: EndPredicate) -> bool:
        """Read a batch of each channel and search it. Return whether more is waiting."""
        behind = set[str]()
        with self.begin_transaction():
            if self._entry_index.reset_if_damaged():
                for exemplar, *span in self._db.execute(_EXEMPLAR_QUERY).fetchall():
                    keys = compute_keys(
                        self.air.read_exemplar(exemplar, Span(*span)), is_query=False
                    )
                    self._entry_index.add_keys([(exemplar, keys)])
        for first in range(0, len(channels), _CHANNELS_PER_TRANSACTION):
            with self.begin_transaction():
                parts: list[tuple[int, Keys]] = []
                for channel in channels[first : first + _CHANNELS_PER_TRANSACTION]:
                    blocks = self.air.read_new_blocks(channel)
                    parts += self._accept_blocks(channel, blocks)
                    if len(blocks) == SCHEDULE.batch_block_count:
                        behind.add(channel)
                self._air_index.add_keys(parts, self.air.find_stored)
        for channel in channels:
            spans = self._get_pending(channel).read_spans()
            for span in spans:
                is_final = channel not in behind and has_ended(channel, span)
                self._search_span(channel, span, is_final)
        with self.begin_transaction():
            self._air_index.delete_unlisted()
            self._entry_index.delete_unlisted()
        return bool(behind)

    def _get_pending(self, channel: str) -> SpanTable:
        return SpanTable(self._db, "pending", channel=channel)

    def _accept_blocks(self, channel: str, blocks: list[Block]) -> Iterator[tuple[int, Keys]]:
        """Mark the blocks as pending, and yield their keys."""
        for span in merge_spans([block.span for block in blocks], _JOIN_SECONDS):
            self._get_pending(channel).add_span(span.start - _JOIN_SECONDS, span.end)
            tracks = self.air.read_tracks(
                channel, Span(span.start - _KEY_CONTEXT_SECONDS, span.end)
            )
            yield self.air.get_channel_number(channel), compute_keys(tracks, is_query=False)

    def _search_span(self, channel: str, span: Span, is_final: bool) -> None:
        start = span.start
        end = self._searched.pop((channel, start), start)
        while end < span.end or (is_final and start < span.end):
            end = min(end + SCHEDULE.window_seconds, span.end)
            is_last = is_final and end == span.end
            with self.begin_transaction():
                window = Window(
                    self.air,
                    self.editor,
                    self._list_registered,
                    channel,
                    Span(start, end),
                    span.end,
                    is_last,
                )
                self._search_window(window)
                finished = Span(start, start := window.get_next_start())
                self._get_pending(channel).remove_span(*finished)
                SpanTable(self._db, "finished", channel=channel).add_span(*finished)
        if not is_final:
            self._searched[channel, start] = end

    def _search_window(self, window: Window) -> None:
        entries = EntryMatcher(window, self._entry_index)
        air = AirMatcher(window, self._air_index, self._entry_index, self._is_pending_end)
        for _ in range(_MAX_CHANGE_COUNT):
            window.open_spans.clear()
            if not (entries.match_entries() or air.match_air()):
                entries.finish_partial_matches()
                return

    def _is_pending_end(self, channel: str, time: float) -> bool:
        query = "SELECT 1 FROM pending WHERE channel = ? AND abs(ended_at - ?) < ?"
        return bool(self._db.execute(query, [channel, time, SCHEDULE.open_edge_seconds]).fetchone())
