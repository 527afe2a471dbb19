"""The catalogue's part of a backup."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fcntl import LOCK_SH
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.catalogue.database import DATABASE_PATH, get_catalogue_directory, open_database
from monitor.catalogue.locks import lock_directory

# The index of the air and the playable copies are large, and are made again.
_PRUNING_SCRIPT = """
    PRAGMA journal_mode = DELETE;
    DELETE FROM runs WHERE name = 'air';
    DELETE FROM blocks;
    DELETE FROM segments;
    DELETE FROM pending;
    UPDATE entries SET copy_origin = NULL, copy_bytes = 0;
    VACUUM;
"""


@contextmanager
def snapshot_catalogue(state_dir: Path, scratch_directory: Path) -> Iterator[dict[Path, Path]]:
    """Yield the source of each file, by its path under `state_dir`.

    Discovery waits meanwhile, so a copy of the event log agrees with the snapshot.
    """
    if not (state_dir / DATABASE_PATH).exists():
        yield {}
        return
    directory = get_catalogue_directory(state_dir)
    with (
        lock_directory(directory, LOCK_SH),
        TemporaryDirectory(prefix=".", dir=scratch_directory) as name,
    ):
        path = Path(name) / DATABASE_PATH.name
        with (
            open_database(state_dir, writable=False) as db,
            closing(sqlite3.connect(path)) as copy,
        ):
            db.backup(copy)
            copy.executescript(_PRUNING_SCRIPT)
        pictures = {each.relative_to(state_dir): each for each in directory.glob("media/*.jpg")}
        yield {DATABASE_PATH: path, **pictures}
