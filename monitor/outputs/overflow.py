"""A preallocated file that keeps events across a restart while the event log cannot be written."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monitor.events import Event, parse_event

FILE_NAME = "overflow"
RESERVED_BYTES = 1_000_000


class OverflowFile:
    """JSON lines, followed by zeros. Writes within `RESERVED_BYTES` succeed on a full disk."""

    def __init__(self, state_dir: Path) -> None:
        self._descriptor = os.open(state_dir / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(OSError):
            os.posix_fallocate(self._descriptor, 0, RESERVED_BYTES)
        data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        self._offset = data.rfind(b"\n") + 1
        self.recovered_events: list[Event] = []
        for line in data[: self._offset].splitlines():
            with suppress(ValueError):  # A line that a crash left incomplete.
                self.recovered_events.append(parse_event(line))

    def append_events(self, events: Iterable[Event]) -> bool:
        """Return whether all of `events` reached the disk."""
        data = "".join(f"{event.model_dump_json()}\n" for event in events).encode()
        with suppress(OSError):
            if not data or os.pwrite(self._descriptor, data, self._offset) == len(data):
                os.fdatasync(self._descriptor)
                self._offset += len(data)
                return True
        return False

    def clear(self) -> None:
        with suppress(OSError):
            if self._offset or os.pread(self._descriptor, 1, 0).strip(b"\0"):
                os.pwrite(self._descriptor, bytes(os.fstat(self._descriptor).st_size), 0)
                self._offset = 0

    def close(self) -> None:
        os.close(self._descriptor)
