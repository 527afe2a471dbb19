"""Add recordings to a channel's archive and to the event log."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from typing import Literal

from monitor.airings import Verdict
from monitor.archive import (
    Archive,
    Block,
    ChannelArchive,
    SearchRecord,
    add_archived_loudness,
    build_airings,
    clip_spans,
    merge_spans,
    plan_searches,
    run_search,
    subtract_spans,
)
from monitor.breaks.publishing import parse_sections, store_marks
from monitor.breaks.separators import SeparatorDetector
from monitor.config import Config
from monitor.discovery import pause_discovery
from monitor.disk import is_disk_low
from monitor.errors import UserError
from monitor.events import Airing
from monitor.outputs import EventLog, Registration
from monitor.scanning.chunks import (
    ChunkResult,
    merge_blocks,
    merge_chunks,
    merge_cues,
    merge_dead_air,
    record_chunk,
)
from monitor.scanning.dead_air import DeadAir
from monitor.scanning.dispatcher import ChunkExecutor, map_chunks
from monitor.scanning.import_discovery import update_catalogue
from monitor.scanning.import_evidence import attach_evidence
from monitor.scanning.recording_times import TimedRecording
from monitor.span import Span
from monitor.watchlist import Manifest

_EDGE_SECONDS = 2.0
"""At each end of a file. An airing there may continue in another, so the archive decides it."""


type ImportStatus = Literal["imported", "already imported"] | UserError


class Importer:
    """Each file is one transaction, after its blocks are stored: a repeat skips or redoes it."""

    def __init__(self, config: Config, channel: str, manifest: Manifest, log: EventLog) -> None:
        self._config, self._channel, self._manifest, self._log = config, channel, manifest, log
        self._archive = Archive.from_config(config)
        self._directory = self._archive.get_directory(channel)
        self._separator_detector = SeparatorDetector()
        self.airing_count = 0
        log.declare_clips(map(Registration.from_clip, manifest.clips.values()), time.time())

    def list_imported(self) -> list[Span]:
        with self._log.begin_transaction() as db:
            query = "SELECT started_at, ended_at FROM imports WHERE channel = ? ORDER BY 1"
            return [Span(*row) for row in db.execute(query, [self._channel])]

    def import_recordings(
        self,
        recordings: Sequence[TimedRecording],
        executor: ChunkExecutor | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Iterator[tuple[TimedRecording, ImportStatus]]:
        with pause_discovery(self._directory):
            yield from self._import_pending(recordings, executor, on_progress)
            if self._config.discovery:
                update_catalogue(self._config, self._log, self._channel, recordings)
        # Only the daemon evicts by age, so that old recordings can be imported and searched.
        self._archive.evict_segments(now=-math.inf)

    def _import_pending(
        self,
        recordings: Sequence[TimedRecording],
        executor: ChunkExecutor | None,
        on_progress: Callable[[float], None] | None,
    ) -> Iterator[tuple[TimedRecording, ImportStatus]]:
        imported, pending = self.list_imported(), []
        for timed in recordings:
            if self._is_imported(timed.span, imported):
                yield timed, "already imported"
            else:
                pending.append(timed)
        sources = [each.recording for each in pending]
        outcomes = map_chunks(record_chunk, sources, self._manifest, executor, on_progress)
        for timed, outcome in zip(pending, outcomes, strict=True):
            if not isinstance(outcome, UserError):
                self._store_recording(timed, outcome)
            yield timed, outcome if isinstance(outcome, UserError) else "imported"
        self._search_remainder(recordings)

    def _list_stored(self, span: Span) -> list[Span]:
        return ChannelArchive(self._directory).open_span(span).list_stored(span)

    def _is_imported(self, span: Span, imported: list[Span]) -> bool:
        if not (overlaps := clip_spans(imported, span)):
            return False
        inner = Span(span.start + _EDGE_SECONDS / 2, span.end - _EDGE_SECONDS / 2)
        reader = ChannelArchive(self._directory).open_span(span)
        is_stored = not subtract_spans([inner], reader.list_stored(span))
        return is_stored and not subtract_spans(clip_spans(reader.list_coverage(), inner), overlaps)

    def _store_recording(self, timed: TimedRecording, results: list[ChunkResult]) -> None:
        start, end = timed.span
        blocks = [block.shift_by(start) for block in merge_blocks(results)]
        self._write_blocks(blocks, timed.span)
        gaps = merge_spans([gap for block in blocks for gap in block.gaps])
        seen = subtract_spans(merge_spans([block.span for block in blocks]), gaps)
        inner = Span(start + _EDGE_SECONDS, end - _EDGE_SECONDS)
        shifted = (
            replace(each, start=each.start + start, end=each.end + start)
            for each in merge_chunks(results, self._manifest)
        )
        verdicts = [each for each in shifted if not _may_continue(each, inner)]
        with self._log.begin_transaction() as db:
            verdicts = add_archived_loudness(db, self._directory, verdicts)
            airings = list(build_airings(db, self._channel, self._manifest, verdicts))
        airings = attach_evidence(self._config, airings, [timed])
        digests = {clip.digest for clip in self._manifest.clips.values()}
        cues = (cue._replace(time=cue.time + start) for cue in merge_cues(results))
        marks = parse_sections(self._channel, cues)
        marks += (
            mark for block in blocks for mark in self._separator_detector.process_block(block)
        )
        with self._log.begin_transaction():
            self._append_airings(airings)
            store_marks(self._log, self._channel, marks)
            self._record_coverage(timed, seen, merge_dead_air(results))
            for span in clip_spans(seen, inner):
                self._log.record_search(self._channel, digests, *span)

    def _record_coverage(self, timed: TimedRecording, seen: list[Span], dead: DeadAir) -> None:
        recording, origin = timed.recording, timed.span.start
        for span in seen:
            self._log.record_import(
                self._channel, *span, recording.has_picture, recording.has_sound, is_watched=False
            )
        faults: dict[Literal["lead", "sound"], list[Span]] = {"lead": dead.lead}
        if recording.has_sound:
            faults["sound"] = dead.sound
        for track, spans in faults.items():
            holes = merge_spans([Span(start + origin, end + origin) for start, end in spans])
            for span in subtract_spans(seen, holes):
                self._log.mark_watched(self._channel, *span, track)

    def _write_blocks(self, blocks: list[Block], span: Span) -> None:
        """Write only the air that the archive lacks."""
        if is_disk_low(self._archive.state_dir, "archive"):
            raise UserError(f"{self._archive.state_dir}: too little disk space is free")
        stored = self._list_stored(Span(span.start - _EDGE_SECONDS, span.end + _EDGE_SECONDS))
        writer = self._archive.create_writer(self._channel)
        try:
            for block in blocks:
                for part in subtract_spans([block.span], stored):
                    writer.append_block(replace(block, span=part))
        except OSError as error:
            raise UserError(f"{self._directory}: cannot write: {error.strerror}") from error

    def _search_remainder(self, recordings: Sequence[TimedRecording]) -> None:
        """Search the files' edges, and the skipped files for clips that are new since."""
        for bounds in merge_spans([each.span for each in recordings]):
            bounds = Span(bounds.start - _EDGE_SECONDS, bounds.end + _EDGE_SECONDS)
            for task in plan_searches(self._archive, self._channel, self._manifest, bounds):
                airings, searched, records = run_search(self._archive, self._manifest, task)
                airings = attach_evidence(self._config, airings, recordings)
                # The engine has matched an edge too, so there even a short clip is vouched for.
                if task.span.seconds < 5 * _EDGE_SECONDS:
                    digests = [self._manifest.clips[each].digest for each in task.clip_ids]
                    records = [SearchRecord(digests, span) for span in searched]
                with self._log.begin_transaction():
                    self._append_airings(airings)
                    for keys, span in records:
                        self._log.record_search(self._channel, keys, *span)

    def _append_airings(self, airings: list[Airing]) -> None:
        self.airing_count += len(self._log.append_events(airings))


def _may_continue(verdict: Verdict, inner: Span) -> bool:
    is_cut = any(difference.kind == "unseen" for difference in verdict.differences)
    return is_cut and (verdict.start < inner.start or verdict.end > inner.end)
