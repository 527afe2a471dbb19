"""A channel whose source is a directory into which a logger writes recordings."""

import json
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from monitor.archive import Archive
from monitor.config import Channel, Config
from monitor.errors import UserError
from monitor.ingest import MEDIA_SUFFIXES
from monitor.outputs import EventLog
from monitor.scanning.importer import Importer
from monitor.scanning.recording_times import place_recordings
from monitor.watchlist import Manifest

_SETTLE_SECONDS = 10.0


def is_drop_directory(channel: Channel) -> bool:
    return bool(channel.time_in_name) or Path(channel.source).is_dir()


class DropDirectory:
    """A ledger of imported files spares a restart from reading them all again."""

    def __init__(self, archive: Archive, channel: Channel) -> None:
        self.channel, self._root = channel, Path(channel.source)
        self._ledger_path = archive.get_directory(channel.id) / "imported.json"
        self._imported: dict[str, list[int]] = {}
        self._failed: dict[str, list[int]] = {}
        self._unsettled: dict[str, tuple[list[int], float]] = {}
        with suppress(OSError, ValueError):
            self._imported = json.loads(self._ledger_path.read_text())

    def list_ready(self, now: float) -> list[Path]:
        """Return the new or changed files whose size and time have stopped changing."""
        previous, self._unsettled = self._unsettled, {}
        for directory, subdirectories, names in self._root.walk():
            subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
            for path in (directory / name for name in names if not name.startswith(".")):
                with suppress(OSError):
                    key, stat = str(path), path.stat()
                    stamp = [stat.st_size, stat.st_mtime_ns]
                    is_handled = stamp in (self._imported.get(key), self._failed.get(key))
                    if path.suffix.lower() in MEDIA_SUFFIXES and not is_handled:
                        seen = previous.get(key)
                        self._unsettled[key] = seen if seen and seen[0] == stamp else (stamp, now)
        ready = (
            key for key, (_, since) in self._unsettled.items() if now - since >= _SETTLE_SECONDS
        )
        return sorted(map(Path, ready))

    def record_outcome(self, path: Path, *, is_imported: bool) -> None:
        """A file that failed is tried again when it changes, or after a restart."""
        stamp, _ = self._unsettled.pop(str(path))
        (self._imported if is_imported else self._failed)[str(path)] = stamp
        self._ledger_path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._ledger_path.with_suffix(".draft")
        draft.write_text(json.dumps(self._imported))
        draft.replace(self._ledger_path)


def import_dropped_file(
    config: Config, channel: Channel, manifest: Manifest, path: Path
) -> UserError | None:
    """Return what is wrong with the file. A failure of the state directory is raised."""
    with EventLog(config.state_dir, exclusive=False) as log:
        importer, zone = Importer(config, channel.id, manifest, log), channel.timezone or UTC
        known = importer.list_imported()
        timed, errors = place_recordings([path], channel.time_in_name, zone, known, channel.program)
        statuses = [status for _, status in importer.import_recordings(timed)]
    return next((each for each in (*errors, *statuses) if isinstance(each, UserError)), None)
