"""Split recordings into chunks, and distribute the chunks over processes."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing
from copy import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from monitor.airings import Verdict
from monitor.errors import UserError
from monitor.ingest import Recording, Timeline
from monitor.process_pool import open_process_pool, send_progress
from monitor.scanning.chunks import Chunk, ChunkResult, compute_overlap, merge_chunks, scan_chunk
from monitor.watchlist import Manifest

_MIN_CHUNK_OVERLAPS, _TARGET_CHUNK_OVERLAPS = 3, 30
"""Chunk lengths, in multiples of the overlap that is read twice."""
_MIN_POOL_SECONDS = 200.0
_SAMPLE_SECONDS, _SAMPLE_BYTES = 30.0, 4_000_000


class ChunkExecutor(Protocol):
    workers: int

    def submit[T, R](
        self, function: Callable[[Manifest, T], R], manifest: Manifest, task: T, /
    ) -> Future[R]:
        """`task.path` must exist, and be absolute, wherever `function` runs."""


def scan_recordings(
    paths: Sequence[Path],
    manifest: Manifest,
    program: int | None = None,
    executor: ChunkExecutor | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[tuple[Path, list[Verdict] | UserError]]:
    """Yield each recording's verdicts, or the reason that it is unreadable."""
    opened = [_open_recording(path, program) for path in paths]
    readable = [each for each in opened if isinstance(each, Recording)]
    with closing(map_chunks(scan_chunk, readable, manifest, executor, on_progress)) as outcomes:
        for path, recording in zip(paths, opened, strict=True):
            outcome = recording if isinstance(recording, UserError) else next(outcomes)
            yield (
                path,
                outcome if isinstance(outcome, UserError) else merge_chunks(outcome, manifest),
            )


def map_chunks(
    function: Callable[..., ChunkResult],
    recordings: Sequence[Recording],
    manifest: Manifest,
    executor: ChunkExecutor | None,
    on_progress: Callable[[float], None] | None,
) -> Generator[list[ChunkResult] | UserError]:
    """Yield the results of each recording's chunks. `function` takes `scan_chunk`'s arguments."""
    durations = {recording: _estimate_duration(recording) for recording in recordings}
    total_bytes = sum(recording.size_bytes for recording in durations)
    worker_count = executor.workers if executor else os.process_cpu_count() or 1
    plans = _split_recordings(durations, worker_count, compute_overlap(manifest))
    chunks = [chunk for plan in plans.values() for chunk in plan]
    done_bytes = [0.0] * len(chunks)

    def record_progress(chunk_index: int, fraction: float) -> None:
        chunk = chunks[chunk_index]
        fraction = min(fraction, chunk.end_fraction, 1) - chunk.start_fraction
        done_bytes[chunk_index] = chunk.recording.size_bytes * fraction
        if on_progress:
            on_progress(sum(done_bytes) / total_bytes)

    with ExitStack() as stack:
        pool, worker_count = None, min(worker_count, len(chunks))
        if not executor and worker_count > 1 and sum(durations.values()) > _MIN_POOL_SECONDS:
            pool = stack.enter_context(open_process_pool(worker_count, on_progress=record_progress))

        def start_chunk(index: int, chunk: Chunk) -> Callable[[], ChunkResult]:
            if executor:
                recording = replace(chunk.recording, path=chunk.path.absolute())
                future = executor.submit(function, manifest, replace(chunk, recording=recording))
                future.add_done_callback(lambda _: record_progress(index, 1.0))
                return future.result
            if pool:
                return pool.submit(function, manifest, chunk, partial(send_progress, index)).result
            return partial(function, manifest, chunk, partial(record_progress, index))

        pending = {chunk: start_chunk(index, chunk) for index, chunk in enumerate(chunks)}
        for recording in recordings:
            try:
                yield [pending.pop(chunk)() for chunk in plans[recording]]
            except UserError as error:
                yield error
            except BrokenExecutor:
                yield UserError(
                    f"{recording.path}: a scanning process was killed; is memory short?"
                )


def remove_duplicates(paths: Iterable[Path]) -> list[Path]:
    """Keep the first name of each file, as overlapping shell patterns can name one twice."""
    unique: dict[object, Path] = {}
    for path in paths:
        unique.setdefault(path.stat()[1:3] if path.exists() else path, path)
    return list(unique.values())


def _open_recording(path: Path, program: int | None) -> Recording | UserError:
    try:
        return Recording.open(path, program)
    except UserError as error:
        return error


def _estimate_duration(recording: Recording) -> float:
    """Extrapolate from the bit rate where timestamp jumps falsify the container's duration."""
    stated_seconds = recording.duration_seconds
    if not recording.is_byte_stream:
        return stated_seconds
    timeline, fraction = Timeline(origin=recording.origin), 0.0
    for packet in recording.read_packets():
        timeline.assign_times(packet)
        fraction = max(fraction, recording.get_fraction(packet))
        if timeline.end > _SAMPLE_SECONDS or fraction * recording.size_bytes > _SAMPLE_BYTES:
            break
    estimate = timeline.end / (fraction or 1)
    return stated_seconds if estimate / 3 < stated_seconds < 3 * estimate else estimate


def _split_recordings(
    durations: dict[Recording, float], worker_count: int, overlap_seconds: float
) -> dict[Recording, list[Chunk]]:
    total_seconds, plans = sum(durations.values()), {}
    round_count = math.ceil(total_seconds / worker_count / _TARGET_CHUNK_OVERLAPS / overlap_seconds)
    for recording, seconds in durations.items():
        count = 1
        if worker_count > 1 and recording.is_seekable and seconds:
            even_count = round(round_count * worker_count * seconds / total_seconds)
            count = max(1, min(even_count, int(seconds / _MIN_CHUNK_OVERLAPS / overlap_seconds)))
        edges = [*(index / count for index in range(count)), math.inf]
        plans[recording] = [Chunk(recording, *fractions) for fractions in pairwise(edges)]
    return plans
