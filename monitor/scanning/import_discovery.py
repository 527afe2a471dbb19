"""Discovery in recordings: in those that were imported, and in those that were only named."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.archive import clip_spans, merge_spans
from monitor.config import Config
from monitor.discovery import CopyRequest, RecordedAir, Repeat, find_repeats, open_updater
from monitor.errors import UserError
from monitor.ingest import Recording, spool_ranges
from monitor.outputs import EventLog
from monitor.scanning.chunks import ChunkResult, merge_blocks, merge_chunks, record_chunk
from monitor.scanning.dispatcher import map_chunks
from monitor.scanning.recording_times import TimedRecording
from monitor.span import Span
from monitor.times import StreamTime
from monitor.watchlist import Manifest

_MAX_MISSING_MARGIN_SECONDS = 2.0
"""A copy may lack its margin at the edge of a file, but none of the ad."""


def update_catalogue(
    config: Config, log: EventLog, channel: str, recordings: Sequence[TimedRecording]
) -> None:
    """Search the channel's new air. What a daemon is appending live is left for it to finish."""
    imported = merge_spans([each.span for each in recordings])

    def has_ended(_channel: str, span: Span) -> bool:
        return bool(clip_spans(imported, span))

    with open_updater(config, log) as updater:
        while updater.run_round([channel], has_ended, partial(_write_copies, channel, recordings)):
            pass


def find_recording_repeats(
    paths: Sequence[Path],
    manifest: Manifest,
    program: int | None,
    on_progress: Callable[[float], None],
) -> list[Repeat]:
    def read_air(outcome: list[ChunkResult] | UserError) -> RecordedAir:
        if isinstance(outcome, UserError):
            raise outcome
        registered = [
            (Span(each.start, each.end), manifest.clips[each.clip].has_picture)
            for each in merge_chunks(outcome, manifest)
        ]
        return RecordedAir(merge_blocks(outcome), registered)

    recordings = [Recording.open(path, program) for path in paths]
    with closing(map_chunks(record_chunk, recordings, manifest, None, on_progress)) as outcomes:
        return find_repeats(map(read_air, outcomes))


def _write_copies(
    channel: str, recordings: Sequence[TimedRecording], requests: Sequence[CopyRequest]
) -> Iterator[tuple[CopyRequest, float]]:
    margin = _MAX_MISSING_MARGIN_SECONDS
    remaining = sorted((r for r in requests if r.channel == channel), key=lambda r: r.span.end)
    for recording, (start, end) in recordings:
        own = [r for r in remaining if start - margin < r.span.start and r.span.end < end + margin]
        remaining = [each for each in remaining if each not in own]
        ranges = [Span(max(each.span.start - start, 0), each.span.end - start) for each in own]
        with TemporaryDirectory() as scratch:
            spools = spool_ranges(recording, ranges, Path(scratch)) if own else ()
            for request, span, spool in zip(own, ranges, spools, strict=True):
                try:
                    first = spool.export_range(
                        StreamTime(span.start), StreamTime(span.end), request.path
                    )
                except UserError:
                    continue
                yield request, start + first
