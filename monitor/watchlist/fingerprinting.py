"""Decode masters into fingerprints, in a process pool that survives a crash."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

from monitor.errors import UserError
from monitor.ingest import Master
from monitor.media import SAMPLE_RATE, Picture, Sound
from monitor.process_pool import open_process_pool
from monitor.symbols import Alphabet, Fingerprint, compute_fingerprint, is_steady_tone
from monitor.watchlist.clips import Clip, ClipError
from monitor.watchlist.detail_file import record_detail
from monitor.watchlist.segments import write_atomically

_MIN_PICTURE_SECONDS, _MIN_SOUND_SECONDS = 0.6, 0.4
_MIN_POOL_CLIP_COUNT = 24
"""For fewer clips, starting the processes takes longer than they save."""


type Job = tuple[Clip, Path]
"""A clip, and where to write its detail file."""


def fingerprint_clips(
    jobs: Sequence[Job], alphabet: Alphabet, *, isolate: bool = False
) -> Generator[Fingerprint | ClipError]:
    """Yield one result for each job, in order. With `isolate`, decode none in this process."""
    run_job, pending = partial(_run_job, alphabet=alphabet), deque(jobs)
    is_small = len(jobs) < _MIN_POOL_CLIP_COUNT
    if is_small and not isolate:
        yield from map(run_job, jobs)
        return
    # A bulk load yields the cores to the channels. A single new clip may be about to air.
    worker_count, niceness = (1, 0) if is_small else (os.process_cpu_count() or 1, 10)
    while pending:
        with suppress(BrokenExecutor), open_process_pool(worker_count, niceness=niceness) as pool:
            # Not `map`, which cancels its futures when it is closed: loky then fails to shut down.
            futures = deque(pool.submit(run_job, job) for job in pending)
            while futures:
                result = futures.popleft().result()
                pending.popleft()
                yield result
        if pending:
            # A crash fails every pending clip, so one is blamed only if it crashes on its own.
            clip, _ = job = pending.popleft()
            result = ClipError(clip.id, clip.file, "decoding it crashes the process")
            with suppress(BrokenExecutor), open_process_pool(1, niceness=niceness) as pool:
                result = pool.submit(run_job, job).result()
            yield result


def _run_job(job: Job, alphabet: Alphabet) -> Fingerprint | ClipError:
    (clip, detail_path), detail = job, BytesIO()
    result = _fingerprint_clip(clip, alphabet, detail)
    if isinstance(result, Fingerprint) and result.info.has_picture:
        with write_atomically(detail_path) as file:
            file.write(detail.getbuffer())
    return result


def _fingerprint_clip(clip: Clip, alphabet: Alphabet, detail: BytesIO) -> Fingerprint | ClipError:
    try:
        master = Master.open(clip.file, clip.tracks)
        media = record_detail(_trim_media(master.read_media(), clip), detail)
        fingerprint = compute_fingerprint(media, alphabet)
    except (UserError, OSError) as error:
        is_transient = isinstance(error.__cause__ or error, OSError)
        return ClipError(clip.id, clip.file, str(error), is_transient=is_transient)
    if fingerprint is None:
        cause = "it ends before its 'in' point" if clip.trim_in else "it has no picture or sound"
        return ClipError(clip.id, clip.file, cause)
    if defect := _find_defect(fingerprint):
        return ClipError(clip.id, clip.file, defect)
    if not (mix := master.mix):
        return fingerprint
    info = replace(fingerprint.info, tracks=mix.tracks, alternative_tracks=mix.alternative_tracks)
    return replace(fingerprint, info=info)


def _find_defect(fingerprint: Fingerprint) -> str | None:
    info = fingerprint.info
    has_picture = info.distinctive_picture_seconds >= _MIN_PICTURE_SECONDS
    if not has_picture and info.distinctive_sound_seconds < _MIN_SOUND_SECONDS:
        return (
            "it is too short or too plain to recognise, so it would never be reported; "
            "register a clip with 1 s of picture that is not blank, or 1.5 s of sound"
        )
    if info.is_matched_by_sound and is_steady_tone(fingerprint.sound_rows[slice(*info.body)]):
        return "it is only a steady tone, which any such tone on air would match"
    return None


def _trim_media(master: Iterable[Picture | Sound], clip: Clip) -> Iterator[Picture | Sound]:
    length_seconds = float("inf") if clip.trim_out is None else clip.trim_out - clip.trim_in
    for item in master:
        time = item.time - clip.trim_in
        if isinstance(item, Picture):
            if -item.duration / 2 < time < length_seconds - item.duration / 2:
                yield replace(item, time=time)
        elif time < length_seconds and item.end > clip.trim_in:
            first = max(round(-time * SAMPLE_RATE), 0)
            stop = round(min(length_seconds - time, item.end - item.time) * SAMPLE_RATE)
            yield replace(item, time=time + first / SAMPLE_RATE, samples=item.samples[first:stop])
