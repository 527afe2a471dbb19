"""The files that a backup carries in a table of the event log, until a writer opens it."""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path

_CHUNK_BYTES = 2**24
"""SQLite limits a value to 1 GB, which a master may exceed."""


def pack_files(db: sqlite3.Connection, files: Mapping[Path, Path]) -> None:
    """`files` maps each path under `state_dir` to the file that has its content."""
    db.execute("BEGIN")
    with db:
        db.execute("CREATE TABLE IF NOT EXISTS backup_files (path TEXT, data BLOB)")
        db.execute("CREATE INDEX IF NOT EXISTS backup_files_by_path ON backup_files (path)")
        for path, source in files.items():
            with suppress(FileNotFoundError), source.open("rb") as file:
                db.execute("DELETE FROM backup_files WHERE path = ?", [str(path)])
                while data := file.read(_CHUNK_BYTES):
                    db.execute("INSERT INTO backup_files VALUES (?, ?)", [str(path), data])


def read_packed_file(db: sqlite3.Connection, path: Path) -> Iterator[bytes]:
    """Yield the chunks of `path`, or nothing if the log does not carry it."""
    if _has_files(db):
        query = "SELECT data FROM backup_files WHERE path = ? ORDER BY rowid"
        yield from (data for (data,) in db.execute(query, [str(path)]))


def unpack_files(db: sqlite3.Connection, state_dir: Path) -> None:
    """Restore each directory that is missing or empty. One that has files is newer, and is kept."""
    if not _has_files(db):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        if not _has_files(db):  # Another writer was first.
            return
        rows = db.execute("SELECT DISTINCT path FROM backup_files ORDER BY path").fetchall()
        paths = [Path(text) for (text,) in rows]
        if any(path.is_absolute() or ".." in path.parts or not path.parent.name for path in paths):
            raise sqlite3.DatabaseError("backup_files has an invalid path")
        for name, group in groupby(paths, lambda path: path.parts[0]):
            if not any((state_dir / name).glob("*")):
                _unpack_directory(db, state_dir / name, list(group))
        db.execute("DROP TABLE backup_files")


def _unpack_directory(db: sqlite3.Connection, directory: Path, paths: list[Path]) -> None:
    draft = directory.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    for path in paths:
        target = draft / path.relative_to(directory.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            file.writelines(read_packed_file(db, path))
            file.flush()
            os.fsync(file)
    draft.rename(directory)


def _has_files(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'backup_files'").fetchone())
