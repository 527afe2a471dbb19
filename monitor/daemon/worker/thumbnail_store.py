"""Stores a channel's old thumbnails on disk. In memory they would be half of its buffer."""

import os
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path

_CHUNK_FILE_BYTES = 4_000_000


class _ChunkFile:
    """An unlinked file, closed when the last reference to a thumbnail in it is dropped."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._descriptor, name = tempfile.mkstemp(dir=directory)
        weakref.finalize(self, os.close, self._descriptor)
        Path(name).unlink()
        self.size_bytes = 0

    def append_data(self, data: bytes) -> Callable[[], bytes]:
        if os.pwrite(self._descriptor, data, self.size_bytes) < len(data):
            raise OSError("the disk is full")
        self.size_bytes += len(data)
        return partial(self._read_data, len(data), self.size_bytes - len(data))

    def _read_data(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


class ThumbnailStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._chunk_file: _ChunkFile | None = None

    def store_data(self, data: bytes) -> Callable[[], bytes]:
        """Store `data` and return a callable that loads it. After a write error it stays in RAM."""
        try:
            if self._chunk_file is None or self._chunk_file.size_bytes > _CHUNK_FILE_BYTES:
                self._chunk_file = _ChunkFile(self._directory)
            return self._chunk_file.append_data(data)
        except OSError:
            return lambda: data
