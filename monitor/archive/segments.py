"""Segment files: append-only sequences of blocks, in one directory for each UTC day."""

import math
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from monitor.archive.block import MAGIC, Block
from monitor.archive.parameters import RECORDING

DAY_SECONDS = 86400
SEGMENT_SUFFIX = ".air"
_DAY_FORMAT, _TIME_FORMAT = "%Y-%m-%d", "%H%M%S"


def get_day_directory(channel_directory: Path, day: int) -> Path:
    """`day` counts from the Unix epoch."""
    return channel_directory / datetime.fromtimestamp(day * DAY_SECONDS, UTC).strftime(_DAY_FORMAT)


def list_days(channel_directory: Path) -> list[int]:
    days = []
    for path in channel_directory.glob("*-*-*/"):
        with suppress(ValueError):
            start = datetime.strptime(path.name, _DAY_FORMAT).replace(tzinfo=UTC)
            days.append(int(start.timestamp()) // DAY_SECONDS)
    return sorted(days)


def get_segment_start(path: Path) -> float:
    """A file that was renamed counts from the start of its day."""
    digits = re.match(r"([01]\d|2[0-3])[0-5]\d[0-5]\d", path.name)
    text = f"{path.parent.name} {digits[0] if digits else '000000'}"
    return datetime.strptime(text, f"{_DAY_FORMAT} {_TIME_FORMAT}").replace(tzinfo=UTC).timestamp()


def read_blocks(path: Path, offset: int = 0) -> Iterator[tuple[int, Block]]:
    """Yield each valid block from `offset` on, with its offset. Damaged bytes are skipped."""
    data = read_bytes(path, offset)
    position = data.find(MAGIC)
    while position >= 0:
        if block := Block.parse(data, position):
            yield offset + position, block
        position = data.find(MAGIC, position + (block.size_bytes if block else 1))


def read_bytes(path: Path, offset: int, size: int = -1) -> bytes:
    """A file that was evicted or is unreadable reads as empty, and so as unsearched."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
    return b""


class SegmentWriter:
    """Each writer has files of its own, so the daemon and imports need no lock."""

    def __init__(
        self,
        channel_directory: Path,
        max_seconds: float = RECORDING.segment_seconds,
        max_bytes: int = 2**31,
    ) -> None:
        self._channel_directory = channel_directory
        self._max_seconds, self._max_bytes = max_seconds, min(max_bytes, 2**31)
        self._path, self._size_bytes, self._start = Path(), 0, -math.inf

    def append_block(self, block: Block) -> None:
        """`block` is in Unix time."""
        start = block.span.start
        if not self._can_append(start):
            directory = get_day_directory(self._channel_directory, int(start // DAY_SECONDS))
            directory.mkdir(parents=True, exist_ok=True)
            name = f"{datetime.fromtimestamp(start, UTC):{_TIME_FORMAT}}-{secrets.token_hex(4)}"
            self._path, self._size_bytes, self._start = (
                directory / (name + SEGMENT_SUFFIX),
                0,
                start,
            )
        with self._path.open("ab") as file:
            self._size_bytes += file.write(block.to_bytes())

    def _can_append(self, start: float) -> bool:
        """Also False after an eviction or a partial write."""
        is_near = 0 <= start - self._start < self._max_seconds
        if is_near and start // DAY_SECONDS == self._start // DAY_SECONDS:
            with suppress(FileNotFoundError):
                return self._path.stat().st_size == self._size_bytes < self._max_bytes
        return False
