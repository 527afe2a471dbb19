"""`monitor.scan`, the Python API."""

import os
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from monitor.errors import UserError
from monitor.event_builder import EventBuilder
from monitor.events import Airing
from monitor.scanning.dispatcher import ChunkExecutor, remove_duplicates, scan_recordings
from monitor.times import UnixTime
from monitor.watchlist import (
    FingerprintCache,
    Manifest,
    get_user_cache_directory,
    list_directory_clips,
)


class ScannedAiring(Airing):
    recording: str


def scan(
    *recordings: str | os.PathLike[str],
    clips: str | os.PathLike[str] | Manifest,
    program: int | None = None,
    recorded_at: datetime | None = None,
    executor: ChunkExecutor | None = None,
    on_progress: Callable[[float], None] | None = None,
    on_error: Callable[[UserError], None] | None = None,
) -> Iterator[ScannedAiring]:
    """Yield the airings of the media files in the directory `clips`, by recording and start.

    `recorded_at` is the air time of the first picture, and `on_progress` gets the fraction done.
    An unreadable recording raises `UserError`, unless `on_error` takes it.
    """
    if recorded_at and (len(recordings) > 1 or recorded_at.tzinfo is None):
        raise UserError("recorded_at needs a time zone, and applies to only one recording")
    manifest = clips if isinstance(clips, Manifest) else _index_directory(Path(clips))
    to_unix_time = UnixTime(recorded_at.timestamp()).__add__ if recorded_at else None
    paths = remove_duplicates(map(Path, recordings))
    for path, verdicts in scan_recordings(paths, manifest, program, executor, on_progress):
        if isinstance(verdicts, UserError):
            if on_error is None:
                raise verdicts
            on_error(verdicts)
            continue
        name = format_path(path)
        builder = EventBuilder(Path(name).stem, to_unix_time)
        for verdict in verdicts:
            event = builder.build_event(verdict, manifest.clips[verdict.clip].clip.labels)
            yield ScannedAiring(**dict(event), recording=name)


def format_path(path: Path) -> str:
    """Escape the bytes of a name that are not UTF-8, as no output format can hold them."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _index_directory(directory: Path) -> Manifest:
    clips, unlisted = list_directory_clips(directory)
    manifest, unusable = FingerprintCache(get_user_cache_directory()).index_clips(clips)
    for error in (*unlisted, *unusable):
        warnings.warn(f"skipped {error}", stacklevel=3)
    return manifest
