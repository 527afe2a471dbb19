"""Detect that files have changed, and that their writers have finished.

It polls, as inotify misses changes on a network share. inotify shows local writes sooner.
"""

import fcntl
import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags

from monitor.clock import SYSTEM_CLOCK, Clock

POLL_INTERVAL_SECONDS = 0.5
DEBOUNCE_SECONDS = 0.5
_STABLE_AGE_SECONDS = 600.0
_WATCH_MASK = flags.MODIFY | flags.CLOSE_WRITE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO


class FileStat(NamedTuple):
    inode: int
    size: int
    modified: float
    changed: float
    device: int


type FileStats = Mapping[Path, FileStat | None]


def stat_file(path: Path) -> FileStat | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return FileStat(status.st_ino, status.st_size, status.st_mtime, status.st_ctime, status.st_dev)


def stat_files(paths: Iterable[Path]) -> FileStats:
    return {path: stat_file(path) for path in paths}


class FileWatcher:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._inotify = INotify() if sys.platform == "linux" else None
        self._directories: dict[int, Path] = {}
        self._open_files: set[Path] = set()
        self._has_closed_files = False
        if self._inotify:
            weakref.finalize(self, self._inotify.close)

    def watch_directories(self, directories: Iterable[Path]) -> None:
        """From now on, track which files in `directories` are written to and not yet closed."""
        if self._inotify:
            for directory in directories:
                with suppress(OSError):
                    descriptor = self._inotify.add_watch(directory, _WATCH_MASK)
                    self._directories[descriptor] = directory.resolve()
            self._read_events()

    def pop_has_closed_files(self) -> bool:
        """Whether a file in a watched directory was written and closed since the previous call."""
        self._read_events()
        has_closed_files, self._has_closed_files = self._has_closed_files, False
        return has_closed_files

    def find_unstable_files(self, current: FileStats, previous: FileStats) -> set[Path]:
        """Return the files that are still being written. Blocks briefly if any has changed."""
        cutoff = self._clock.now() - _STABLE_AGE_SECONDS
        changed = [
            path
            for path, stat in current.items()
            if stat != previous.get(path) and (stat is None or stat.changed > cutoff)
        ]
        if changed:
            self._clock.wait(threading.Event(), DEBOUNCE_SECONDS)
            self._read_events()
        return {p for p in changed if stat_file(p) != current[p] or self._is_open_for_writing(p)}

    def _read_events(self) -> None:
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            path = self._directories.get(event.wd, Path()) / event.name
            if event.mask & flags.Q_OVERFLOW:
                self._open_files.clear()
            elif event.mask & flags.MODIFY:
                self._open_files.add(path)
            else:
                self._open_files.discard(path)
                self._has_closed_files = True

    def _is_open_for_writing(self, path: Path) -> bool:
        """Linux refuses a read lease on such a file, but only the file's owner may request one."""
        if sys.platform != "linux":
            return False
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # noqa: PTH123
                # Breaking the lease sends a signal, and SIGURG is ignored by default.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            is_refused = isinstance(error, BlockingIOError) and not _is_on_network_share(path)
            return is_refused or path.resolve() in self._open_files
        return False


def _is_on_network_share(path: Path) -> bool:
    """NFS and SMB refuse a lease whenever their server has granted none, writer or not."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    shares = [mount[1] for mount in mounts if mount[2].startswith(("nfs", "cifs", "smb"))]
    return any(path.resolve().is_relative_to(share.replace("\\040", " ")) for share in shares)
