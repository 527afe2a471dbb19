"""Detect edits to monitor.yaml, and hold back a file that may be half-written."""

import threading
from contextlib import suppress
from pathlib import Path

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.config import MAX_FILE_BYTES, Config, load_config
from monitor.daemon.supervisor.file_watcher import POLL_INTERVAL_SECONDS, FileWatcher, stat_files
from monitor.errors import UserError

_PREFIX_DELAY_SECONDS = 8.0
"""A file that is cut off between two list items is valid, and so is one whose last is deleted."""


class ConfigWatcher:
    def __init__(self, path: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self._path, self._clock = path, clock
        self._watcher = FileWatcher(clock)
        self._watcher.watch_directories([path.resolve().parent])
        self._stats = self._polled_stats = stat_files([path])
        self._change_time = clock.monotonic()
        self._loaded_text = b""

    def wait_for_edit(self, request: threading.Event) -> bool:
        """Block until `poll_edit` succeeds. Return whether `request` forced it, and clear that."""
        while True:
            self._clock.wait(threading.Event(), POLL_INTERVAL_SECONDS)
            is_forced = request.is_set()
            if self.poll_edit(is_forced):
                if is_forced:
                    request.clear()
                return is_forced

    def poll_edit(self, is_forced: bool = False) -> bool:
        """Return whether an edit is complete, or with `is_forced`, whether the file is at rest."""
        stats = stat_files([self._path])
        self._watcher.pop_has_closed_files()  # Keeps inotify's queue from overflowing.
        if stats != self._polled_stats:
            self._watcher.watch_directories([self._path.resolve().parent])
            self._polled_stats, self._change_time = stats, self._clock.monotonic()
        if stats == self._stats or self._watcher.find_unstable_files(stats, self._stats):
            return is_forced and stats == self._stats
        text = self._read_text()
        is_prefix = text != self._loaded_text and self._loaded_text.startswith(text)
        is_recent = self._clock.monotonic() - self._change_time < _PREFIX_DELAY_SECONDS
        if is_prefix and is_recent and not is_forced:
            return False
        self._stats = stats
        return True

    def load_config(self) -> Config:
        """Raises `UserError`, also if the file stops partway through a line that it had."""
        text = self._read_text()
        if _is_cut_mid_line(text, self._loaded_text):
            raise UserError(
                f"{self._path}:{len(text.splitlines())}: the file seems to be cut off; "
                "if it is complete, end it with a line break"
            )
        config = load_config(self._path)
        self._loaded_text = text
        return config

    def _read_text(self) -> bytes:
        with suppress(OSError), self._path.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
        return b""


def _is_cut_mid_line(text: bytes, previous: bytes) -> bool:
    last_line = text.rpartition(b"\n")[2].rstrip()
    if not (last_line and previous.endswith(b"\n") and len(text) < len(previous)):
        return False
    matches = [line.rstrip() for line in previous.splitlines() if line.startswith(last_line)]
    return bool(matches) and last_line not in matches
