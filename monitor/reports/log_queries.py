"""Queries on one snapshot of the event log. Times are Unix seconds."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from monitor.breaks import AdBreak, query_breaks
from monitor.outputs import open_log_reader, read_spans_near
from monitor.span import Span
from monitor.span_set import SpanSet

type OnlyTrack = Literal["picture", "sound"] | None
"""The track of a clip that lacks the other."""

_parse_json = lru_cache(maxsize=4096)(json.loads)
_get_item_columns = attrgetter("channel", "started_at", "ended_at", "id", "clip")


class AiringRow(NamedTuple):
    """A row of `current_airings`, whose JSON is parsed on access."""

    id: str
    channel: str
    clip: str
    started_at: float
    ended_at: float
    complete: int
    coverage: float
    confidence: float
    covered: float
    labels_json: str
    differences_json: str
    alternatives_json: str
    compared_json: str
    correction_json: str | None
    loudness_lufs: float | None = None
    programme_loudness_lufs: float | None = None

    @property
    def seconds(self) -> float:
        return self.ended_at - self.started_at

    @property
    def labels(self) -> dict[str, str]:
        return dict(_parse_json(self.labels_json))

    @property
    def differences(self) -> list[dict[str, Any]]:
        return [] if self.differences_json == "[]" else list(json.loads(self.differences_json))

    @property
    def alternatives(self) -> list[str]:
        return list(_parse_json(self.alternatives_json))

    def to_record(self, format_time: Callable[[float], object]) -> dict[str, Any]:
        return {
            "id": self.id,
            "channel": self.channel,
            "clip": self.clip,
            "started_at": format_time(self.started_at),
            "ended_at": format_time(self.ended_at),
            "seconds": round(self.seconds, 3),
            "complete": bool(self.complete),
            "coverage": self.coverage,
            "confidence": self.confidence,
            "covered": self.covered,
            "differences": self.differences,
            "alternatives": self.alternatives,
            "compared": list(_parse_json(self.compared_json)),
            "correction": self.correction_json and json.loads(self.correction_json),
            "labels": self.labels,
            "loudness_lufs": self.loudness_lufs,
            "programme_loudness_lufs": self.programme_loudness_lufs,
        }


class ClipRow(NamedTuple):
    labels: dict[str, str]
    seconds: float | None


class RegistrationInterval(NamedTuple):
    registered_at: float
    removed_at: float
    only_track: OnlyTrack


@contextmanager
def open_event_log_reader(state_dir: Path) -> Iterator[EventLogReader]:
    with open_log_reader(state_dir) as db:
        # Channels share pages, so a large plan reads each many times. This is a limit, in KiB.
        db.execute("PRAGMA cache_size = -250000")
        db.execute("BEGIN")  # One snapshot, or time could count as watched without its airings.
        yield EventLogReader(db)


class EventLogReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def query_airings(
        self,
        window: Span,
        *,
        channel: str | None = None,
        clips: Collection[str] | None = None,
        latest_first: bool = False,
    ) -> Iterator[AiringRow]:
        """Return those that start in `window`, its end excluded, with corrections applied."""
        is_selective = clips is not None and len(clips) == 1
        condition, values = _build_condition(window, channel, clips, use_clip_index=is_selective)
        columns = ", ".join(name.removesuffix("_json") for name in AiringRow._fields)
        direction = "DESC" if latest_first else "ASC"
        query = f"""SELECT {columns} FROM current_airings
                    WHERE {condition} ORDER BY started_at {direction}"""
        return map(AiringRow._make, self._db.execute(query, values))

    def count_airings(
        self, window: Span, *, channel: str | None = None, clips: Collection[str] | None = None
    ) -> int:
        condition, values = _build_condition(window, channel, clips, use_clip_index=True)
        # SQLite would run the view's joins even where a count needs none of their columns.
        source = (
            "airings WHERE replaced_by IS NULL AND" if clips is None else "current_airings WHERE"
        )
        query = f"SELECT count(*) FROM {source} {condition}"
        return int(self._db.execute(query, values).fetchone()[0])

    def list_breaks(
        self,
        window: Span,
        channels: Collection[str] | None = None,
        max_gap_seconds: float | None = None,
        airings: Iterable[AiringRow] | None = None,
    ) -> list[AdBreak]:
        """Return those that overlap `window`, by start. `query_breaks` describes `airings`."""
        rows = None if airings is None else map(_get_item_columns, airings)
        return query_breaks(self._db, window, channels, max_gap_seconds, rows)

    def get_programme_loudness(self, ad_break: AdBreak) -> float | None:
        """Return the figure of the `break` event that has the same start, if one was published."""
        query = """SELECT programme_loudness_lufs, started_at FROM published_breaks
                   WHERE channel = ? AND ended_at > ? ORDER BY ended_at LIMIT 1"""
        row = self._db.execute(query, [ad_break.channel, ad_break.start + 1]).fetchone()
        return row[0] if row and abs(row[1] - ad_break.start) < 1 else None

    def get_airing_event(self, airing_id: str) -> dict[str, Any] | None:
        """Return an airing's event under its clip's current id and labels, and `replaced_by`."""
        query = """SELECT body, replaced_by, name, clips.labels
                   FROM airings JOIN events USING (seq) LEFT JOIN airing_details USING (seq)
                   LEFT JOIN clips USING (clip, digest) WHERE id = ?"""
        if not (row := self._db.execute(query, [airing_id]).fetchone()):
            return None
        event, (replaced_by, clip, labels) = json.loads(row[0]), row[1:]
        labels = json.loads(labels) if labels else event["labels"]
        return {
            **event,
            "clip": clip or event["clip"],
            "labels": labels,
            "replaced_by": replaced_by,
        }

    def list_corrections(self, airing_id: str) -> list[dict[str, Any]]:
        """Return the corrections in the chain that `airing_id` belongs to, oldest first."""
        names = ("time", "id", "clip", "action", "reason", "author")
        query = f"""SELECT {", ".join(names)} FROM corrections
                    WHERE original = coalesce((SELECT original FROM corrections WHERE id = ?1), ?1)
                    ORDER BY seq"""
        return [dict(zip(names, row, strict=True)) for row in self._db.execute(query, [airing_id])]

    def list_undecided_events(self) -> list[dict[str, Any]]:
        """Return the open detections, and the airings that are stored but not yet indexed."""
        query = """SELECT body FROM open_detections
                   UNION ALL SELECT body FROM events WHERE seq IN (SELECT seq FROM unfiled)"""
        return [json.loads(body) for (body,) in self._db.execute(query)]

    def get_extent(self) -> Span:
        """Return the span that contains all watched time and the start of every airing."""
        start, end = self._db.execute(
            """SELECT min(first), max(last) FROM (
                   SELECT min(started_at) AS first, max(ended_at) AS last FROM watched
                   UNION SELECT min(started_at), NULL FROM airings WHERE replaced_by IS NULL
                   UNION SELECT NULL, max(started_at) + 0.001 FROM airings
                         WHERE replaced_by IS NULL)"""
        ).fetchone()
        return Span(start or 0.0, end or 0.0)

    def list_channels(self) -> list[str]:
        return [channel for (channel,) in self._db.execute("SELECT DISTINCT channel FROM watched")]

    def get_watched_spans(self, channel: str, window: Span, track: OnlyTrack = None) -> SpanSet:
        """Return when the channel, or one track of it, was received, in and around `window`."""
        table = "sound_watched" if track == "sound" else "watched"
        spans = read_spans_near(self._db, table, channel, window)
        if track is None:
            return spans
        query = """SELECT started_at, coalesce(ended_at, ?) FROM lacking
                   WHERE channel = ? AND track = ?"""
        return spans.subtract_spans(SpanSet(self._db.execute(query, [inf, channel, track])))

    def get_searches(
        self, window: Span, clips: Collection[str] | None
    ) -> dict[str, dict[str, SpanSet]]:
        """Return what look-backs and imports searched in `window`, by clip and channel."""
        rows = self._db.execute(
            """SELECT clip, channel, started_at, ended_at FROM current_searches
               WHERE ended_at > ?1 AND started_at < ?2
                   AND (?3 IS NULL OR +clip IN (SELECT value FROM json_each(?3)))""",
            [*window, None if clips is None else json.dumps(list(clips))],
        )
        by_clip = defaultdict(list)
        for row in rows:
            by_clip[row[0]].append(row[1:])
        return {clip: _group_spans(spans) for clip, spans in by_clip.items()}

    @cached_property
    def imports(self) -> dict[str, SpanSet]:
        return _group_spans(self._db.execute("SELECT channel, started_at, ended_at FROM imports"))

    @cached_property
    def clips(self) -> dict[str, ClipRow]:
        """Every clip that was ever registered. For a migrated one, its airings fill the gaps."""
        latest = """FROM airings WHERE airings.clip = current_clips.clip AND replaced_by IS NULL
                    {} ORDER BY started_at DESC LIMIT 1""".format
        query = f"""SELECT clip, coalesce(labels, (SELECT labels {latest("")}), '{{}}'),
                        coalesce(seconds, (SELECT ended_at - started_at {latest("AND complete")}))
                    FROM current_clips"""
        rows = self._db.execute(query)
        return {clip: ClipRow(_parse_json(labels), seconds) for clip, labels, seconds in rows}

    @cached_property
    def clip_ids(self) -> dict[str, str]:
        """The current id for each current or former one."""
        aliases = dict(self._db.execute("SELECT alias, clip FROM clip_aliases"))
        return aliases | {clip: clip for clip in self.clips}

    @cached_property
    def registrations(self) -> dict[str, list[RegistrationInterval]]:
        registrations = defaultdict(list)
        for clip, *interval in self._db.execute(
            """SELECT clip, registered_at, coalesce(removed_at, ?),
                      CASE WHEN NOT has_sound THEN 'picture' WHEN NOT has_picture THEN 'sound' END
               FROM current_registrations ORDER BY registered_at""",
            [inf],
        ):
            registrations[clip].append(RegistrationInterval(*interval))
        return dict(registrations)

    def get_related_clips(self, *, duplicates: bool) -> dict[str, set[str]]:
        """Return each clip's duplicates under other ids, or else its other versions."""
        related = defaultdict(set)
        query = "SELECT clip, other FROM relatives WHERE duplicate = ?"
        for clip, other in self._db.execute(query, [duplicates]):
            related[clip].add(other)
            related[other].add(clip)
        return dict(related)


def _build_condition(
    window: Span, channel: str | None, clips: Collection[str] | None, *, use_clip_index: bool
) -> tuple[str, dict[str, object]]:
    conditions = ["started_at >= :start", "started_at < :end"]
    if channel is not None:
        conditions.append("channel = :channel")
    if clips is not None:
        # `stored_clip` filters before the view's joins. With `+`, SQLite keeps to a time index.
        conditions.append("+clip IN (SELECT value FROM json_each(:clips))")
        conditions.append(f"""{"" if use_clip_index else "+"}stored_clip IN (
            SELECT clip FROM json_each(:clips) JOIN clips ON name = value
            UNION ALL SELECT value FROM json_each(:clips))""")
    values = {**window._asdict(), "channel": channel, "clips": json.dumps(list(clips or ()))}
    return " AND ".join(conditions), values


def _group_spans(rows: Iterable[tuple[str, float, float]]) -> dict[str, SpanSet]:
    groups = defaultdict(list)
    for key, start, end in rows:
        groups[key].append((start, end))
    return {key: SpanSet(spans) for key, spans in groups.items()}
