"""The event log's writer: events, watched spans and clip registrations."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import batched, chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from monitor.events import Airing, Detected, Event, Retracted, Signal, parse_event
from monitor.outputs import clip_names, retention
from monitor.outputs.clip_names import Registration, Relation
from monitor.outputs.database import LogExtent, open_log_writer, read_extent
from monitor.outputs.duplicates import resolve_duplicates
from monitor.outputs.span_table import SpanTable
from monitor.span import MAX_SEPARATOR_SECONDS, Span

BATCH_ROW_COUNT = 2000

type Track = Literal["lead", "sound"]
"""The lead track is the picture, or the sound of a channel with no picture."""

_COVERAGE_TABLES: dict[Track | None, tuple[str, ...]] = {
    "lead": ("watched",),
    "sound": ("sound_watched",),
    None: ("watched", "sound_watched"),
}


class StoredEvent(NamedTuple):
    seq: int
    event: Event
    body: str


class EventLog:
    """Times are Unix seconds. A write to a full disk raises `sqlite3.Error`.

    The daemon's writer is `exclusive`. Others work beside it, and it publishes their events.
    """

    def __init__(self, state_dir: Path, *, exclusive: bool = True) -> None:
        self._resources = ExitStack()
        self._db = self._resources.enter_context(open_log_writer(state_dir, exclusive))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    def read_extent(self) -> LogExtent:
        return read_extent(self._db)

    def read_events(self, after: int) -> list[StoredEvent]:
        rows = self._db.execute("SELECT seq, body FROM events WHERE seq > ? ORDER BY seq", [after])
        return [StoredEvent(seq, parse_event(body), body) for seq, body in rows]

    @contextmanager
    def begin_transaction(self) -> Iterator[sqlite3.Connection]:
        """A nested transaction joins the outer one."""
        if self._db.in_transaction:
            yield self._db
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    def append_events(
        self, events: Sequence[Event], *, defer_indexing: bool = False
    ) -> list[StoredEvent]:
        """Number and store the events that are new, and return those.

        With `defer_indexing`, reports do not see the airings until `index_airings` runs.
        """
        with self.begin_transaction():
            fresh = resolve_duplicates(self._db, self._filter_new_events(events))
            stored, rows = [], []
            for seq, event in enumerate(fresh, self.read_extent().seq + 1):
                event = event.model_copy(update={"seq": seq})
                body, key = event.model_dump_json(), _get_idempotency_key(event)
                stored.append(StoredEvent(seq, event, body))
                rows.append((seq, event.time.timestamp(), event.type, key, body))
            # Not `executemany`, which would wait for the GIL after each row.
            for batch in batched(rows, BATCH_ROW_COUNT, strict=False):
                values = ", ".join(["(?, ?, ?, ?, ?)"] * len(batch))
                self._db.execute(f"INSERT INTO events VALUES {values}", list(chain(*batch)))
            if not defer_indexing:
                self.index_airings()
        return stored

    def index_airings(self) -> None:
        self._db.execute("DELETE FROM unfiled")

    def checkpoint_wal(self) -> None:
        """Checkpoint between transactions, so that no commit has to."""
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()

    def _filter_new_events(self, events: Sequence[Event]) -> list[Event]:
        keys = [_get_idempotency_key(event) for event in events]
        query = "SELECT once FROM events WHERE once IN (SELECT value FROM json_each(?))"
        seen = {once for (once,) in self._db.execute(query, [json.dumps(keys)])}
        unseen = []
        for key, event in zip(keys, events, strict=True):
            if key is None or key not in seen:
                seen.add(key)
                unseen.append(event)
        return unseen

    def retract_open_detections(self, channel: str | None = None) -> list[StoredEvent]:
        """Retract the open detections of a channel, or of all, as no verdict will come.

        The clips may have aired, so their spans are marked unwatched.
        """
        with self.begin_transaction():
            query = "SELECT body FROM open_detections WHERE channel = coalesce(?, channel)"
            rows = self._db.execute(query, [channel]).fetchall()
            detections = [Detected.model_validate_json(body) for (body,) in rows]
            for each in detections:
                started, ending = each.started_at or each.time, each.expected_end_at or each.time
                self.mark_unwatched(each.channel, started.timestamp(), ending.timestamp())
            retractions = [Retracted.from_event(each, "interrupted") for each in detections]
            return self.append_events(retractions)

    def mark_watched(
        self, channel: str, start: float, end: float, track: Track | None = None
    ) -> None:
        """Record that `track`, by default every track, was analysed."""
        with self.begin_transaction() as db:
            for table in _COVERAGE_TABLES[track]:
                SpanTable(db, table, channel=channel).add_span(start, end)

    def mark_unwatched(
        self, channel: str, start: float, end: float, track: Track | None = None
    ) -> None:
        with self.begin_transaction() as db:
            for table in _COVERAGE_TABLES[track]:
                SpanTable(db, table, channel=channel).remove_span(start, end)

    def record_import(
        self,
        channel: str,
        start: float,
        end: float,
        has_picture: bool,
        has_sound: bool,
        *,
        is_watched: bool = True,
    ) -> None:
        """Record that a recording of the span was analysed. `record_search` names the clips."""
        with self.begin_transaction() as db:
            if is_watched:
                self.mark_watched(channel, start, end, None if has_sound else "lead")
            SpanTable(db, "imports", channel=channel).add_span(start, end)
            db.execute("INSERT INTO stale_breaks VALUES (NULL, ?, ?, ?)", [channel, start, end])
            for track, is_present in (("picture", has_picture), ("sound", has_sound)):
                if not is_present:
                    SpanTable(db, "lacking", channel=channel, track=track).add_span(start, end)

    def record_search(self, channel: str, digests: Iterable[str], start: float, end: float) -> None:
        """Record that past air was searched for these contents."""
        with self.begin_transaction() as db:
            for digest in digests:
                SpanTable(db, "searches", channel=channel, digest=digest).add_span(start, end)

    def record_discovery(self, channel: str, start: float, end: float) -> None:
        """Record that the span was searched for unregistered ads."""
        with self.begin_transaction() as db:
            SpanTable(db, "discovery_searches", channel=channel).add_span(start, end)
            # A published break may now have positions. One that is not yet published is stale.
            db.execute(
                """INSERT INTO stale_breaks SELECT NULL, channel, started_at, ended_at
                   FROM published_breaks WHERE channel = ? AND ended_at > ? AND started_at < ?""",
                [channel, start - MAX_SEPARATOR_SECONDS, end + MAX_SEPARATOR_SECONDS],
            )

    def read_searches(self, channel: str, digest: str) -> list[Span]:
        return SpanTable(self._db, "searches", channel=channel, digest=digest).read_spans()

    def save_checkpoint(self, channel: str, checkpoint: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?)", [channel, checkpoint])

    def read_checkpoints(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT channel, checkpoint FROM checkpoints").fetchall())

    def record_tracks(self, channel: str, at: float, picture: bool, sound: bool) -> None:
        """From `at` on, the channel has these tracks."""
        is_open = "channel = :channel AND track = :track AND ended_at IS NULL"
        end = f"UPDATE lacking SET ended_at = max(:at, started_at) WHERE {is_open}"
        begin = f"""INSERT OR REPLACE INTO lacking SELECT :channel, :track, :at, NULL
                    WHERE NOT EXISTS (SELECT 1 FROM lacking WHERE {is_open})"""
        with self.begin_transaction():
            for track, present in (("picture", picture), ("sound", sound)):
                row = {"channel": channel, "track": track, "at": at}
                self._db.execute(end if present else begin, row)

    def register_clips(self, watchlist: Iterable[Registration], at: float) -> None:
        """From `at` on, these clips and no others are looked for."""
        with self.begin_transaction() as db:
            clip_names.store_clips(db, watchlist, at, is_watchlist=True)

    def declare_clips(self, clips: Iterable[Registration], at: float) -> None:
        """Store ids and labels, without recording that the clips are looked for live."""
        with self.begin_transaction() as db:
            clip_names.store_clips(db, clips, at, is_watchlist=False)

    def record_relations(self, relations: Iterable[Relation]) -> None:
        with self.begin_transaction() as db:
            clip_names.store_relations(db, relations)

    def record_look_back(self, channel: str, at: float, start: float, end: float) -> None:
        """Record that the span was searched for the clips that were registered `at`."""
        row = [channel, at, start, end]
        self._db.execute("INSERT OR REPLACE INTO look_backs VALUES (?, ?, ?, ?)", row)

    def delete_expired(self, before: float) -> bool:
        with self.begin_transaction() as db:
            return retention.delete_expired(db, before)


def _get_idempotency_key(event: Event) -> str | None:
    """An airing and a retraction share a key, as a detection is closed by one or the other."""
    if isinstance(event, Signal):
        return None
    return f"{event.id}/{'verdict' if isinstance(event, Airing | Retracted) else event.type}"
