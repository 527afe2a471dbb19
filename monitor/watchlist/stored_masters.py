"""Masters that are kept in the state directory, and registered beside those of monitor.yaml.

Each has a directory with its media file and `clip.json`. That file is written last and deleted
first, so a master is never listed in part.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from monitor.config import WatchlistEntry
from monitor.errors import UserError
from monitor.tables import translate_write_errors
from monitor.watchlist.clips import ClipError
from monitor.watchlist.segments import write_atomically

_ENTRY_FILE_NAME = "clip.json"
_MAX_STEM_LENGTH = 60  # At four bytes a character, the name stays within 255 bytes.


def get_masters_directory(state_dir: Path) -> Path:
    return state_dir / "masters"


def has_stored_master(state_dir: Path, clip_id: str) -> bool:
    return (_get_clip_directory(state_dir, clip_id) / _ENTRY_FILE_NAME).exists()


def store_master(
    state_dir: Path, file: Path, clip_id: str, labels: Mapping[str, str], *, replace: bool = False
) -> None:
    """Move `file` into the store. `clip_id` must be a valid id."""
    if has_stored_master(state_dir, clip_id) and not replace:
        raise UserError(f"a master with the id {clip_id!r} is already stored")
    directory = _get_clip_directory(state_dir, clip_id)
    name = clip_id[:_MAX_STEM_LENGTH] + file.suffix.lower()
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        file.move(directory / name)
        with write_atomically(directory / _ENTRY_FILE_NAME, durable=True) as output:
            output.write(json.dumps({"id": clip_id, "file": name, "labels": dict(labels)}).encode())
        for path in directory.iterdir():
            if path.name not in (name, _ENTRY_FILE_NAME):
                path.unlink()
        directory.parent.touch()  # The daemon rescans when this directory changes.


def remove_master(state_dir: Path, clip_id: str) -> None:
    if not has_stored_master(state_dir, clip_id):
        raise UserError(f"no master with the id {clip_id!r} is stored in the state directory")
    with translate_write_errors(directory := _get_clip_directory(state_dir, clip_id)):
        (directory / _ENTRY_FILE_NAME).unlink()
        shutil.rmtree(directory)


def list_stored_entries(state_dir: Path) -> tuple[list[WatchlistEntry], list[ClipError]]:
    entries, errors = [], []
    for path in sorted(get_masters_directory(state_dir).glob(f"*/{_ENTRY_FILE_NAME}")):
        try:
            context = {"directory": path.parent}
            entries.append(WatchlistEntry.model_validate_json(path.read_bytes(), context=context))
        except OSError, ValueError:
            errors.append(ClipError("", path, "it is unreadable; upload the master again"))
    return entries, errors


def _get_clip_directory(state_dir: Path, clip_id: str) -> Path:
    """An id may be longer than a file name."""
    return get_masters_directory(state_dir) / hashlib.sha256(clip_id.encode()).hexdigest()[:16]
