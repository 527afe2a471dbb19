"""A JSON Lines file whose last line is the resume position, so a crash cannot desync them."""

import fcntl
import json
import mmap
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from monitor.errors import UserError

_LINE_START = b'{"type": '


class JsonlWriter:
    """JSON lines, each with the `log` that its `seq` belongs to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with ExitStack() as stack:
                self._file = stack.enter_context(path.open("a+b"))
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.position = self._recover_position() if self._file.tell() else None
                """The `seq` and `log` of the last line."""
                stack.pop_all()
        except BlockingIOError:
            raise UserError(f"{path}: another `monitor tail` is writing to it") from None
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # `write_events` has already reported a full disk.
            self._file.close()

    def write_events(self, events: Sequence[dict[str, Any]], log: str | None) -> None:
        try:
            self._file.writelines(
                f"{json.dumps(each | {'log': log})}\n".encode() for each in events
            )
            self._file.flush()
        except OSError as error:
            raise UserError(f"{self._path}: {error.strerror}") from None

    def _recover_position(self) -> tuple[int, str | None] | None:
        """Truncate a partial last line, but only if the file contains events."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end = text.rfind(b"\n") + 1
            last = text[text.rfind(b"\n", 0, max(0, end - 1)) + 1 : end]
            fragment = text[end : end + len(_LINE_START)]
        with suppress(ValueError, KeyError, TypeError):
            event = json.loads(last) if end else None
            position = (int(event["seq"]), event.get("log")) if end and event is not None else None
            if _LINE_START.startswith(fragment) and (position or not end):
                self._file.truncate(end)
                return position
        raise UserError(f"{self._path}: its last line is not an event, so it was not modified")
