"""Immutable segment files: concatenated arrays, a JSON footer, its length, and a CRC-32."""

import hashlib
import json
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import IO
from uuid import uuid4

import numpy as np

from monitor.align import IndexSegment, build_segment_arrays
from monitor.symbols import Alphabet, ClipInfo, Fingerprint

SEGMENT_SUFFIX = ".segment"
_ALIGNMENT_BYTES = 64


@contextmanager
def write_atomically(path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
    temporary = path.with_name(f".{uuid4().hex}.draft")
    try:
        with temporary.open("w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_segment(
    directory: Path, prefix: str, clips: Mapping[str, Fingerprint], alphabet: Alphabet
) -> Path:
    name_hash = hashlib.sha256(" ".join(clips).encode()).hexdigest()[:24]
    path = directory / f"{prefix}-{name_hash}{SEGMENT_SUFFIX}"
    layout = {}
    with write_atomically(path, durable=True) as file:
        for name, parts in build_segment_arrays(list(clips.values()), alphabet):
            file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
            shape = (sum(map(len, parts)), *parts[0].shape[1:])
            layout[name] = (file.tell(), parts[0].dtype.str, shape)
            file.writelines(part.tobytes() for part in parts)
        infos = [astuple(clip.info) for clip in clips.values()]
        footer = json.dumps({"arrays": layout, "digests": list(clips), "outlines": infos})
        file.write(footer.encode() + len(footer).to_bytes(8))
        file.write(_compute_checksum(file, file.tell()))
    return path


def has_valid_checksum(path: Path) -> bool:
    with path.open("rb") as file:
        byte_count = path.stat().st_size - 4
        return byte_count > 0 and _compute_checksum(file, byte_count) == file.read()


def _compute_checksum(file: IO[bytes], byte_count: int) -> bytes:
    """Read the first `byte_count` bytes, and leave `file` positioned after them."""
    file.seek(0)
    checksum = 0
    for offset in range(0, byte_count, 2**20):
        checksum = zlib.crc32(file.read(min(2**20, byte_count - offset)), checksum)
    return checksum.to_bytes(4)


def open_segment(path: Path) -> IndexSegment:
    """Raises OSError or ValueError. The cache verifies the checksum once for all processes."""
    with path.open("rb") as file:
        # The pages stay shared, as nothing writes. numba recompiles for read-only arrays.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    footer = json.loads(mapped[-12 - int.from_bytes(mapped[-12:-4]) : -12])
    arrays = {
        name: np.frombuffer(mapped, dtype, int(np.prod(shape)), offset).reshape(shape)
        for name, (offset, dtype, shape) in footer["arrays"].items()
    }
    infos = [ClipInfo(seconds, tuple(body), *rest) for seconds, body, *rest in footer["outlines"]]
    return IndexSegment(footer["digests"], infos, arrays)
