"""A node's address, and the directories on its local disk."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ray

from monitor.watchlist import get_user_cache_directory


def get_node_address() -> str:
    return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]


@contextmanager
def lock_shared_directory(name: str) -> Iterator[Path]:
    """Lock a directory that the node's workers share."""
    directory = get_user_cache_directory() / "fleet" / name
    directory.mkdir(parents=True, exist_ok=True)
    lock = _lock_directory(directory)
    try:
        yield directory
    finally:
        os.close(lock)


def claim_directory(parent_name: str) -> Path:
    """Create a directory that is locked until this process exits, and delete unlocked ones."""
    with lock_shared_directory(parent_name) as parent:
        for other in parent.iterdir():
            with suppress(OSError):
                os.close(_lock_directory(other, fcntl.LOCK_NB))
                shutil.rmtree(other)
        directory = parent / secrets.token_hex(6)
        directory.mkdir()
        _lock_directory(directory)
    return directory


def _lock_directory(directory: Path, flags: int = 0) -> int:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
