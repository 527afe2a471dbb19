"""The file locks by which a daemon, imports and backups share the catalogue."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def pause_discovery(channel_directory: Path) -> Iterator[None]:
    """An import stores air before its airings, and in between its ads would seem unregistered."""
    channel_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(channel_directory, fcntl.LOCK_SH):
        yield


def is_paused(channel_directory: Path) -> bool:
    try:
        with lock_directory(channel_directory, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError, FileNotFoundError:
        return True


@contextmanager
def lock_catalogue(directory: Path) -> Iterator[None]:
    """A process that waits holds the queue's lock, so one that loops cannot starve it."""
    with (directory / "queue.lock").open("a") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        with lock_directory(directory, fcntl.LOCK_EX):
            fcntl.flock(queue, fcntl.LOCK_UN)
            yield


@contextmanager
def lock_directory(directory: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
