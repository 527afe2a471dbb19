"""Where the archive is, and how it is kept within its age and size limits."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from monitor.archive.parameters import RECORDING
from monitor.archive.partition import open_partition
from monitor.archive.segments import (
    DAY_SECONDS,
    SEGMENT_SUFFIX,
    SegmentWriter,
    get_day_directory,
    get_segment_start,
    list_days,
)
from monitor.config import Config
from monitor.disk import is_disk_low

_MIN_SEGMENT_COUNT = 16
"""Whole segments are evicted, so one is at most this fraction of either limit."""


@dataclass(frozen=True, slots=True)
class Archive:
    state_dir: Path
    retention_seconds: float
    quota_bytes: int

    @classmethod
    def from_config(cls, config: Config) -> Archive:
        return cls(config.state_dir, max(config.archive, config.buffer), config.archive_quota)

    @property
    def segment_seconds(self) -> float:
        return min(RECORDING.segment_seconds, self.retention_seconds / _MIN_SEGMENT_COUNT)

    @property
    def segment_bytes(self) -> int:
        return self.quota_bytes // _MIN_SEGMENT_COUNT

    @property
    def directory(self) -> Path:
        return self.state_dir / "archive"

    def get_directory(self, channel: str) -> Path:
        return self.directory / channel

    def list_channels(self) -> list[str]:
        return sorted(path.name for path in self.state_dir.glob("archive/*/") if list_days(path))

    def create_writer(self, channel: str) -> SegmentWriter:
        return SegmentWriter(self.get_directory(channel), self.segment_seconds, self.segment_bytes)

    def update_indexes(self, now: float) -> None:
        """Index new blocks, and merge each finished day into one run."""
        for directory in map(self.get_directory, self.list_channels()):
            for day in list_days(directory):
                open_partition(directory, day, compact=(day + 1) * DAY_SECONDS < now)

    def evict_segments(self, now: float) -> int:
        """Delete the oldest segments of any channel while a limit is exceeded. Return how many."""
        directories = [
            get_day_directory(channel, day)
            for channel in map(self.get_directory, self.list_channels())
            for day in list_days(channel)
        ]
        segments = sorted(each for path in directories for each in _list_segments(path))
        total_bytes = sum(size for _, size, _ in segments)
        cutoff = now - self.retention_seconds - self.segment_seconds - RECORDING.block_seconds
        evicted = []
        for start, size, path in segments:
            is_over_quota = total_bytes > self.quota_bytes
            if not (start < cutoff or is_over_quota or is_disk_low(self.state_dir, "archive")):
                break
            path.unlink(missing_ok=True)
            total_bytes -= size
            evicted.append(path)
        for directory in {path.parent for path in evicted}:
            _delete_stale_index(directory)
        return len(evicted)


def _list_sizes(directory: Path) -> tuple[dict[Path, int], dict[Path, int]]:
    """Return the sizes of a day's segments, and of its other files."""
    segments: dict[Path, int] = {}
    others: dict[Path, int] = {}
    for path in directory.glob("*"):
        with suppress(FileNotFoundError):
            (segments if path.suffix == SEGMENT_SUFFIX else others)[path] = path.stat().st_size
    return segments, others


def _list_segments(directory: Path) -> list[tuple[float, float, Path]]:
    """Return each segment's start, its size with its share of the index, and its path."""
    segments, others = _list_sizes(directory)
    factor = 1 + sum(others.values()) / (sum(segments.values()) or 1)
    return [(get_segment_start(path), size * factor, path) for path, size in segments.items()]


def _delete_stale_index(directory: Path) -> None:
    segments, others = _list_sizes(directory)
    if not segments:
        shutil.rmtree(directory, ignore_errors=True)
    elif sum(others.values()) > sum(segments.values()):
        for path in others:
            path.unlink(missing_ok=True)
