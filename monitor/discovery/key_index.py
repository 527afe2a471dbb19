"""An index from keys to positions: a log-structured merge of sorted, memory-mapped runs.

There are O(log n) runs. They are listed in the catalogue's database, so that they change with its
transactions. A run whose files are damaged is dropped, which loses only the chance of a match.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.discovery.keys import Keys
from monitor.discovery.parameters import SEEDING
from monitor.symbols import Flags, Integers

_STEP_BITS = 38
_GROWTH_FACTOR = 6
_MIN_DURABLE_COUNT = 20_000
"""A smaller run, under half an hour of air, is not worth a wait for the disk."""
_MERGE_POSTING_COUNT = 200_000
"""Are in memory at a time."""


class Hits(NamedTuple):
    query_indices: Integers
    sources: Integers
    steps: Integers


class _Run(NamedTuple):
    keys: NDArray[np.uint32]
    positions: Integers


type PostingFilter = Callable[[Integers, Integers], Flags]
"""Takes sources and steps, and returns which postings to keep."""


class KeyIndex:
    def __init__(self, db: sqlite3.Connection, directory: Path, name: str) -> None:
        self._db, self._directory, self._name = db, directory / name, name
        self._runs: dict[int, _Run] = {}
        self._has_lost_run, self._has_unlisted = False, True

    def add_keys(
        self, parts: Sequence[tuple[int, Keys]], is_current: PostingFilter | None = None
    ) -> None:
        """Add each source's keys, within a transaction. Merged postings pass `is_current`."""
        if not any(len(keys.values) for _, keys in parts):
            return
        values = np.concatenate([keys.values for _, keys in parts]).astype(np.uint32)
        positions = np.concatenate([source << _STEP_BITS | keys.steps for source, keys in parts])
        order = values.argsort(kind="stable")
        merged, runs = [_Run(values[order], positions[order])], self._load_runs()
        for run_id, run in reversed(runs.items()):
            if len(run.keys) > _GROWTH_FACTOR * sum(len(each.keys) for each in merged):
                break
            merged.insert(0, run)
            self._db.execute("DELETE FROM runs WHERE id = ?", [run_id])
        self._has_unlisted = True
        statement = "INSERT INTO runs VALUES (NULL, ?, 0) RETURNING id"
        ((run_id,),) = self._db.execute(statement, [self._name]).fetchall()
        self._directory.mkdir(parents=True, exist_ok=True)
        key_path, position_path = self._get_paths(run_id)
        with key_path.open("wb") as key_file, position_path.open("wb") as position_file:
            for keys, positions in _merge_runs(merged):
                if is_current:
                    is_kept = is_current(*_unpack_positions(positions))
                    keys, positions = keys[is_kept], positions[is_kept]
                key_file.write(keys.data)
                position_file.write(positions.data)
            if (count := key_file.tell() // 4) >= _MIN_DURABLE_COUNT:
                for file in (key_file, position_file):
                    file.flush()
                    os.fsync(file)
        self._db.execute("UPDATE runs SET posting_count = ? WHERE id = ?", [count, run_id])

    def find_hits(self, values: Integers) -> Hits:
        """Return the latest `max_hit_count` postings of each key."""
        order = values.argsort()
        keys, budgets = values[order].astype(np.uint32), np.full(len(values), SEEDING.max_hit_count)
        indices, positions = [order[:0]], [order[:0]]
        for run in reversed(self._load_runs().values()):
            stops = run.keys.searchsorted(keys, "right")
            present = np.flatnonzero((run.keys[stops - 1] == keys) & (budgets > 0))
            stops = stops[present]
            counts = np.minimum(stops - run.keys.searchsorted(keys[present]), budgets[present])
            budgets[present] -= counts
            rows = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
            indices.append(np.repeat(order[present], counts))
            positions.append(run.positions[rows])
        return Hits(np.concatenate(indices), *_unpack_positions(np.concatenate(positions)))

    def delete_unlisted(self) -> None:
        """Delete the files of merged runs, once the merge is committed."""
        if not self._has_unlisted:
            return
        self._has_unlisted = False
        listed = {path.name for run_id in self._load_runs() for path in self._get_paths(run_id)}
        for path in self._directory.glob("*"):
            if path.name not in listed:
                path.unlink()

    def reset_if_damaged(self) -> bool:
        """If a run has been lost, drop them all and return True: the caller adds all again."""
        self._load_runs()
        if is_damaged := self._has_lost_run:
            self._has_lost_run = False
            self._db.execute("DELETE FROM runs WHERE name = ?", [self._name])
        return is_damaged

    def clear_cache(self) -> None:
        self._runs = {}

    def _get_paths(self, run_id: int) -> tuple[Path, Path]:
        return self._directory / f"{run_id}.keys", self._directory / f"{run_id}.positions"

    def _map_run(self, run_id: int, count: int) -> _Run:
        key_path, position_path = self._get_paths(run_id)
        return _Run(
            np.asarray(np.memmap(key_path, np.uint32, "r", shape=count)),
            np.asarray(np.memmap(position_path, np.int64, "r", shape=count)),
        )

    def _load_runs(self) -> dict[int, _Run]:
        query = "SELECT id, posting_count FROM runs WHERE name = ? ORDER BY id"
        runs = {}
        for run_id, count in self._db.execute(query, [self._name]).fetchall():
            try:
                runs[run_id] = self._runs.get(run_id) or self._map_run(run_id, count)
            except FileNotFoundError, ValueError:
                self._has_lost_run = True
                self._db.execute("DELETE FROM runs WHERE id = ?", [run_id])
        self._runs = runs
        return runs


def _unpack_positions(positions: Integers) -> tuple[Integers, Integers]:
    return positions >> _STEP_BITS, positions & 2**_STEP_BITS - 1


def _merge_runs(runs: Sequence[_Run]) -> Iterator[_Run]:
    """Yield the postings by ranges of keys. Those of one key stay in the order of `runs`."""
    largest = max(runs, key=lambda run: len(run.keys))
    limits = largest.keys[_MERGE_POSTING_COUNT::_MERGE_POSTING_COUNT]
    ranges = [pairwise([0, *run.keys.searchsorted(limits), len(run.keys)]) for run in runs]
    for bounds in zip(*ranges, strict=True):
        keys, positions = (
            np.concatenate([array[a:b] for array, (a, b) in zip(arrays, bounds, strict=True)])
            for arrays in zip(*runs, strict=True)
        )
        order = keys.argsort(kind="stable")
        yield _Run(keys[order], positions[order])
