"""Plan the searches that the event log lacks, and turn their verdicts into events."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NamedTuple

from monitor.airings import Verdict
from monitor.archive.intervals import clip_spans, merge_spans, subtract_spans
from monitor.archive.loudness import add_archived_loudness
from monitor.archive.retention import Archive
from monitor.archive.search import ChannelArchive, SearchResult
from monitor.archive.seeds import ClipQuery, build_queries
from monitor.event_builder import EventBuilder
from monitor.events import Airing
from monitor.outputs import open_log_reader
from monitor.span import Span
from monitor.times import UnixTime
from monitor.watchlist import IndexedClip, Manifest

_TASK_JOIN_SECONDS = 600.0
_MAX_AIRING_SECONDS = 3600.0
_MARGIN_SECONDS = 0.5
_NO_SPAN = Span(0, 0)

_query_cache: dict[tuple[object, ...], list[ClipQuery]] = {}
"""The last task's queries: consecutive tasks are mostly for the same clips."""


@dataclass(frozen=True, slots=True)
class SearchTask:
    path: Path
    """The channel's directory."""
    day: int
    span: Span
    clip_ids: tuple[str, ...]

    @property
    def channel(self) -> str:
        return self.path.name


class SearchRecord(NamedTuple):
    """What the event log stores of a search."""

    keys: list[str]
    span: Span


class SearchOutcome(NamedTuple):
    airings: list[Airing]
    searched: list[Span]
    records: list[SearchRecord]


class _Holder(NamedTuple):
    """An airing in the event log."""

    id: str
    digest: str | None
    start: float
    end: float
    complete: bool
    coverage: float
    compared: str
    differences: str


def plan_searches(
    archive: Archive, channel: str, manifest: Manifest, bounds: Span, unmatched: Span = _NO_SPAN
) -> list[SearchTask]:
    """Return tasks for the archived air in `bounds` that some clip was never matched against.

    For the clips that were registered at its start, `unmatched` counts as not matched live.
    """
    stored = ChannelArchive(archive.get_directory(channel))
    coverage = {
        day: clip_spans(stored.open_reader(day, day).list_coverage(), bounds)
        for day in reversed(stored.list_days(bounds))
    }
    with open_log_reader(archive.state_dir) as db:
        imports = _read_spans(
            db, "SELECT '', started_at, ended_at FROM imports WHERE channel = ?", channel
        )[""]
        searches = _read_spans(
            db, "SELECT digest, started_at, ended_at FROM searches WHERE channel = ?", channel
        )
        live = _read_spans(
            db, "SELECT digest, registered_at, coalesce(removed_at, ?) FROM registrations", inf
        )
    groups = defaultdict[tuple[Span, ...], list[str]](list)
    for clip_id, clip in manifest.clips.items():
        periods = [
            Span(unmatched.end if a == unmatched.start else a, b) for a, b in live[clip.digest]
        ]
        done = subtract_spans(periods, sorted(imports))
        groups[*done, *searches[clip.digest], *searches[_get_attempt_key(clip.digest)]].append(
            clip_id
        )
    # Clips that lack the same span share a task, in which they compete for the air.
    tasks = defaultdict[tuple[int, Span], list[str]](list)
    for done_spans, clip_ids in groups.items():
        holes = merge_spans(list(done_spans))
        for day, spans in coverage.items():
            for span in merge_spans(subtract_spans(spans, holes), _TASK_JOIN_SECONDS):
                tasks[day, span] += clip_ids
    return [SearchTask(stored.directory, *key, tuple(ids)) for key, ids in tasks.items()]


def search_task(
    manifest: Manifest, task: SearchTask, stored: ChannelArchive | None = None
) -> SearchResult:
    """Tasks that share `stored` open each partition once."""
    clips = {clip_id: manifest.clips[clip_id] for clip_id in task.clip_ids}
    key = (*manifest.files, *clips, *(clip.digest for clip in clips.values()))
    if key not in _query_cache:
        _query_cache.clear()
        _query_cache[key] = build_queries(replace(manifest, clips=clips))
    return (stored or ChannelArchive(task.path)).search_day(task.day, _query_cache[key], task.span)


def run_search(
    archive: Archive, manifest: Manifest, task: SearchTask, live_edge: float = inf
) -> SearchOutcome:
    """Return the airings that improve on the log, and the spans searched.

    An airing that reaches `live_edge` may be unfinished, so its air counts as not searched yet.
    """
    result = search_task(manifest, task)
    verdicts = [each for each in result.verdicts if each.end < live_edge]
    end = min((each.start for each in result.verdicts if each.end >= live_edge), default=inf)
    with open_log_reader(archive.state_dir) as db:
        verdicts = add_archived_loudness(db, task.path, verdicts)
        airings = list(build_airings(db, task.channel, manifest, verdicts))
    searched = clip_spans(result.searched, Span(-inf, end))
    digests = defaultdict[tuple[Span, ...], list[str]](list)
    for clip_id in task.clip_ids:
        digests[*result.blind.get(clip_id, ())].append(manifest.clips[clip_id].digest)
    records = []
    for blind, keys in digests.items():
        records += [SearchRecord(keys, span) for span in subtract_spans(searched, list(blind))]
        attempts = [*map(_get_attempt_key, keys)]
        records += [SearchRecord(attempts, span) for span in searched if blind]
    return SearchOutcome(airings, searched, records)


def build_airings(
    db: sqlite3.Connection, channel: str, manifest: Manifest, verdicts: Iterable[Verdict]
) -> Iterator[Airing]:
    """Yield an event for each verdict in Unix time, unless the log explains its air better."""
    builder = EventBuilder(channel, UnixTime)
    has_picture = {clip.digest: clip.has_picture for clip in manifest.clips.values()}
    for verdict in verdicts:
        clip = manifest.clips[verdict.clip]
        holders = _find_holders(db, channel, verdict)
        event = builder.build_event(replace(verdict, look_back=True), clip.clip.labels)
        event = event.model_copy(update={"digest": clip.digest})
        holders = [each for each in holders if _is_same_track(each, clip, has_picture)]
        if not holders or (len(holders) == 1 and _is_same_slot(holders[0], verdict)):
            yield event  # The log drops the second, and relates the two clips.
        elif _is_improvement(verdict, clip, holders):
            yield event.model_copy(update={"replaces": tuple(each.id for each in holders)})


def _get_attempt_key(digest: str) -> str:
    """Only a search under the digest itself vouches for the air in reports."""
    return f"{digest}/best-effort"


def _read_spans(db: sqlite3.Connection, query: str, value: object) -> dict[str, list[Span]]:
    spans = defaultdict(list)
    for key, start, end in db.execute(query, [value]):
        spans[key].append(Span(start, end))
    return spans


def _find_holders(db: sqlite3.Connection, channel: str, verdict: Verdict) -> list[_Holder]:
    rows = db.execute(
        """SELECT id, digest, started_at, ended_at, complete, coverage, compared, differences
           FROM current_airings WHERE channel = ? AND started_at BETWEEN ? AND ?""",
        [channel, verdict.start - _MAX_AIRING_SECONDS, verdict.end],
    )
    span, holders = Span(verdict.start, verdict.end), map(_Holder._make, rows)
    return [each for each in holders if span.is_same_air(Span(each.start, each.end))]


def _is_same_track(holder: _Holder, clip: IndexedClip, has_picture: Mapping[str, bool]) -> bool:
    """A jingle may air inside an ad. `has_picture` is by digest."""
    is_pictured = has_picture.get(holder.digest or "", json.loads(holder.compared) != ["sound"])
    return is_pictured == clip.has_picture


def _is_same_slot(holder: _Holder, verdict: Verdict) -> bool:
    error = max(abs(holder.start - verdict.start), abs(holder.end - verdict.end))
    return bool(holder.complete and verdict.complete and error < _MARGIN_SECONDS)


def _is_improvement(verdict: Verdict, clip: IndexedClip, holders: list[_Holder]) -> bool:
    """A second look at the same clip can only fill in what was unseen: it has no more detail."""
    if any(each.digest == clip.digest and '"unseen"' not in each.differences for each in holders):
        return False
    return _score_airing(verdict) > sum(map(_score_airing, holders)) + _MARGIN_SECONDS


def _score_airing(airing: Verdict | _Holder) -> float:
    """Return the seconds of air that it explains, and one more if it is complete."""
    return (airing.end - airing.start) * airing.coverage + airing.complete
