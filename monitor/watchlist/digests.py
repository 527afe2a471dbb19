"""Content digests, cached by inode, size and timestamps."""

import gzip
import hashlib
import json
import stat
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from monitor.watchlist.segments import write_atomically

_MAX_ENTRY_COUNT = 20_000


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def get_file_version(path: Path) -> object:
    """Return a value that any write to `path` changes, or None if it is missing."""
    with suppress(OSError):
        return (status := path.stat()).st_ino, status.st_size, status.st_ctime_ns
    return None


class DigestCache:
    def __init__(self, path: Path, compute: Callable[[Path], str] = compute_file_digest) -> None:
        self._compute = compute
        self._path = path
        self._stored: dict[str, str] = {}
        self._used: dict[str, str] = {}
        # gzip has a checksum, and a wrong digest would separate a clip from its history.
        with suppress(OSError, EOFError, ValueError, zlib.error):
            self._stored = json.loads(gzip.decompress(path.read_bytes()))

    def get_digest(self, path: Path) -> str:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "not a regular file")
        key = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        self._used[key] = self._stored.get(key) or self._compute(path)
        return self._used[key]

    def clear(self) -> None:
        self._stored = {}

    def save(self) -> None:
        if not self._used.keys() <= self._stored.keys():
            self._stored = dict(list(self._stored.items())[-_MAX_ENTRY_COUNT:]) | self._used
            with write_atomically(self._path) as file:
                file.write(gzip.compress(json.dumps(self._stored).encode(), 1))
        self._used = {}
