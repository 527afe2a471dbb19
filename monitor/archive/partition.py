"""One UTC day of a channel: its segments, and index runs that are kept up to date with them."""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monitor.archive.postings import CorruptIndexError
from monitor.archive.runs import BLOCK_ROW, IndexRun, concatenate_tables
from monitor.archive.segments import DAY_SECONDS, SEGMENT_SUFFIX, get_day_directory
from monitor.span import Span

_RUN_SUFFIX = ".index"


@dataclass(frozen=True, eq=False)
class Partition:
    start: float
    """In Unix time. All other times count from it."""
    directory: Path
    runs: list[IndexRun]
    segment_names: list[str]
    blocks: NDArray[np.void]
    """Those that are still on disk. `segment` is an index into `segment_names`."""

    @cached_property
    def run_spans(self) -> list[Span]:
        return [Span(run.blocks["start"].min(), run.blocks["end"].max()) for run in self.runs]


def open_partition(
    channel_directory: Path, day: int, *, compact: bool = False, rebuild: bool = False
) -> Partition:
    """Index whatever is new. `compact` merges all runs, and `rebuild` discards them first."""
    directory, start = get_day_directory(channel_directory, day), float(day * DAY_SECONDS)
    try:
        lock = os.open(directory, os.O_RDONLY)
    except FileNotFoundError:
        return Partition(start, directory, [], [], np.zeros(0, BLOCK_ROW))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        sizes = list_segment_sizes(directory)
        try:
            runs = _update_runs(directory, start, sizes, compact, rebuild)
        except CorruptIndexError:
            runs = _update_runs(directory, start, sizes, compact, rebuild=True)
    finally:
        os.close(lock)
    names = [name for run in runs for name in run.byte_ranges]
    return Partition(start, directory, runs, names, _list_stored_blocks(runs, sizes))


def _list_stored_blocks(runs: list[IndexRun], sizes: dict[str, int]) -> NDArray[np.void]:
    tables, segment_count = [], 0
    for run in runs:
        table = run.blocks
        if any(sizes.get(name, 0) < end for name, (_, end) in run.byte_ranges.items()):
            limits = np.array([sizes.get(name, 0) for name in run.byte_ranges])
            table = table.compress(table["offset"] + table["size"] <= limits[table["segment"]])
        if segment_count:
            table = table.copy()
            table["segment"] += segment_count
        tables.append(table)
        segment_count += len(run.byte_ranges)
    return tables[0] if len(tables) == 1 else concatenate_tables(tables)


def list_segment_sizes(directory: Path) -> dict[str, int]:
    sizes = {}
    with suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith(SEGMENT_SUFFIX):
                with suppress(FileNotFoundError):
                    sizes[entry.name] = entry.stat().st_size
    return dict(sorted(sizes.items()))


def _update_runs(
    directory: Path, start: float, sizes: dict[str, int], compact: bool, rebuild: bool
) -> list[IndexRun]:
    """A log-structured merge: each run has more than twice the blocks of the next."""
    runs = [] if rebuild else _load_runs(directory)
    stored = list(runs)
    indexed = {name: end for run in runs for name, (_, end) in run.byte_ranges.items()}
    offsets = {name: indexed.get(name, 0) for name in sizes if sizes[name] > indexed.get(name, 0)}
    if len((new := IndexRun.build(directory, offsets, start)).blocks):
        runs.append(new)
    first = max(len(runs) - 1, 0)
    while first and (compact or len(runs[first - 1].blocks) <= 2 * _count_blocks(runs[first:])):
        first -= 1
    if len(runs[first:]) > 1:
        runs[first:] = [IndexRun.merge(runs[first:])]
    if runs != stored:
        # On a read-only or full disk, the run still serves this search from memory.
        with suppress(OSError):
            runs[-1].write_file(_get_run_path(directory, first))
            for path in directory.glob(f"*{_RUN_SUFFIX}"):
                if path.name > _get_run_path(directory, first).name:
                    path.unlink()
    return runs


def _load_runs(directory: Path) -> list[IndexRun]:
    """Return the longest valid chain, in which each run continues the byte ranges before it."""
    runs: list[IndexRun] = []
    ends: dict[str, int] = {}
    with suppress(OSError, CorruptIndexError):
        while True:
            run = IndexRun.open(_get_run_path(directory, len(runs)))
            if any(start != ends.get(name, 0) for name, (start, _) in run.byte_ranges.items()):
                break
            ends |= {name: end for name, (_, end) in run.byte_ranges.items()}
            runs.append(run)
    return runs


def _count_blocks(runs: list[IndexRun]) -> int:
    return sum(len(run.blocks) for run in runs)


def _get_run_path(directory: Path, index: int) -> Path:
    return directory / f"{index:02}{_RUN_SUFFIX}"
