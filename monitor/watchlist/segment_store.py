"""The files of the fingerprint cache: verified by checksum, merged, and evicted when unused."""

import time
from collections.abc import Collection, Mapping
from pathlib import Path

from monitor.align import IndexSegment
from monitor.symbols import ClipInfo, Fingerprint
from monitor.watchlist import segments
from monitor.watchlist.alphabets import read_alphabet
from monitor.watchlist.digests import compute_file_digest, get_file_version
from monitor.watchlist.segments import SEGMENT_SUFFIX, write_atomically

_FORMAT_VERSION = 3
"""Increment it when descriptors, symbols or segments change, which rebuilds the cache."""

_SMALL_SEGMENT_STEPS = 60_000
"""A segment up to this size is always merged, which takes a few tens of milliseconds."""
_TIER_RATIO = 4
_GRACE_SECONDS = 3600
"""A worker, or another command, may be about to open a segment that was in use this recently."""
_UNUSED_TTL_SECONDS = 30 * 86400


class SegmentStore:
    def __init__(self, directory: Path, alphabet_file: Path) -> None:
        self.alphabet = read_alphabet(alphabet_file)
        self._directory, self._alphabet_bytes = directory, alphabet_file.read_bytes()
        self._prefix = f"{_FORMAT_VERSION}-{compute_file_digest(alphabet_file)[:12]}"
        self.alphabet_file = directory / f"{self._prefix}.npz"
        self._segments: dict[Path, IndexSegment] = {}
        self._verified: dict[Path, object] = {}
        """Each file's `get_file_version` when it was known to be valid."""
        self._in_use: list[Path] = []
        self._new_paths: set[Path] = set()

    def open_segments(self) -> None:
        """Map each segment, and delete those that are damaged."""
        previous, self._segments, self._new_paths = self._segments, {}, set()
        for path in sorted(self._directory.glob(f"{self._prefix}-*{SEGMENT_SUFFIX}")):
            version = get_file_version(path)
            if path in previous and version == self._verified.get(path):
                self._segments[path] = previous[path]
            elif segments.has_valid_checksum(path):
                self._segments[path], self._verified[path] = segments.open_segment(path), version
            else:
                path.unlink()

    def get_clip_infos(self) -> dict[str, ClipInfo]:
        return {
            digest: info
            for segment in self._segments.values()
            for digest, info in zip(segment.digests, segment.clip_infos, strict=True)
        }

    def store_segment(self, fingerprints: Mapping[str, Fingerprint]) -> Path:
        path = segments.write_segment(self._directory, self._prefix, fingerprints, self.alphabet)
        self._segments[path], self._verified[path] = (
            segments.open_segment(path),
            get_file_version(path),
        )
        self._new_paths.add(path)
        return path

    def select_files(self, digests: set[str]) -> tuple[str, ...]:
        """Return the names of the alphabet, and of a few segments that contain `digests`."""
        paths = self._compact_segments(digests)
        self._evict_segments(paths)
        self._in_use = [self.copy_alphabet(), *paths]
        self._verified |= {path: get_file_version(path) for path in self._in_use}
        return tuple(path.name for path in self._in_use)

    def is_intact(self) -> bool:
        """Whether none of the files that were last selected has been changed or deleted."""
        return all(get_file_version(path) == self._verified.get(path) for path in self._in_use)

    def forget_checksums(self) -> None:
        self._verified, self._in_use = {}, []

    def copy_alphabet(self) -> Path:
        path = self.alphabet_file
        if not path.exists() or path.read_bytes() != self._alphabet_bytes:
            with write_atomically(path) as copy:
                copy.write(self._alphabet_bytes)
        return path

    def _compact_segments(self, digests: set[str]) -> list[Path]:
        remaining, dense, to_merge = set(digests), list[Path](), list[Path]()

        def rank_segment(path: Path) -> tuple[int, int]:
            contents = self._segments[path].digests
            return -len(digests.intersection(contents)), len(contents)

        for path in sorted(self._segments, key=rank_segment):
            contents = self._segments[path].digests
            if used := remaining.intersection(contents):
                (dense if len(used) >= 0.9 * len(contents) else to_merge).append(path)
                remaining -= used
        # Each segment adds to the cost of every lookup, so segments of a similar size are merged.
        dense.sort(key=self._count_steps, reverse=True)
        has_sparse = bool(to_merge)
        while dense and (
            not to_merge
            or self._count_steps(dense[-1])
            <= _TIER_RATIO * sum(map(self._count_steps, to_merge)) + _SMALL_SEGMENT_STEPS
        ):
            to_merge.append(dense.pop())
        if len(to_merge) < 2 and not has_sparse:
            return dense + to_merge
        to_copy = digests - self._collect_digests(dense)
        merged = {
            digest: segment.get_fingerprint(index)
            for segment in map(self._segments.__getitem__, to_merge)
            for index, digest in enumerate(segment.digests)
            if digest in to_copy
        }
        return [*dense, self.store_segment(dict(sorted(merged.items())))] if merged else dense

    def _count_steps(self, path: Path) -> int:
        return len(self._segments[path].arrays["pictures"])

    def _collect_digests(self, paths: Collection[Path]) -> set[str]:
        return {digest for path in paths for digest in self._segments[path].digests}

    def _evict_segments(self, in_use: list[Path]) -> None:
        for path in {*in_use, *self._in_use}.intersection(self._segments):
            path.touch()
        digests = self._collect_digests(in_use)
        for path in {*self._directory.glob(f"*{SEGMENT_SUFFIX}")}.difference(in_use):
            ttl_seconds, segment = _UNUSED_TTL_SECONDS, self._segments.get(path)
            if segment and digests.issuperset(segment.digests):
                ttl_seconds = 0 if path in self._new_paths else _GRACE_SECONDS
            if time.time() - path.stat().st_mtime >= ttl_seconds:
                path.unlink()
                self._segments.pop(path, None)
        for path in self._directory.glob(".*.draft"):  # Every writer holds the lock.
            path.unlink()
