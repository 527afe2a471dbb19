"""Opens the catalogue's SQLite file."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from monitor import outputs
from monitor.errors import UserError

DATABASE_PATH = Path("catalogue/catalogue.db")
"""Under `state_dir`."""
_SCHEMA_VERSION = 1
_BUSY_TIMEOUT_SECONDS = 60.0


def get_catalogue_directory(state_dir: Path) -> Path:
    return state_dir / DATABASE_PATH.parent


@contextmanager
def open_database(state_dir: Path, *, writable: bool) -> Iterator[sqlite3.Connection]:
    """Open in autocommit mode. A missing catalogue is that of a restored backup, or is empty."""
    path = state_dir.absolute() / DATABASE_PATH
    backup = b"" if path.exists() else _read_backup(state_dir)
    if backup and writable:
        with outputs.EventLog(state_dir, exclusive=False):  # A writer unpacks the backup's files.
            pass
    try:
        with ExitStack() as stack:
            if writable and not path.exists():
                _create_file(path)
            if not path.exists():
                db = stack.enter_context(_connect_uri(":memory:"))
                if backup:
                    db.deserialize(backup)
                else:
                    _create_schema(db)
            else:
                db = stack.enter_context(_connect_uri(f"{path.as_uri()}?mode=ro"))
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) != _SCHEMA_VERSION:
                raise UserError(
                    f"{path}: the catalogue has schema version {version}, "
                    f"and this monitor reads version {_SCHEMA_VERSION}"
                )
            if writable:
                # The reader closes last and leaves the side files, which read-only users need.
                db = stack.enter_context(_connect_uri(path.as_uri()))
                db.executescript(
                    """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                       PRAGMA temp_store = MEMORY"""
                )
            yield db
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        is_corrupt = type(error) is sqlite3.DatabaseError
        hint = "; delete its directory, and restore a backup if there is one" if is_corrupt else ""
        raise UserError(f"{path}: cannot use the catalogue: {error}{hint}") from error


def _connect_uri(uri: str) -> closing[sqlite3.Connection]:
    return closing(
        sqlite3.connect(
            uri,
            timeout=_BUSY_TIMEOUT_SECONDS,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
    )


def _read_backup(state_dir: Path) -> bytes:
    """Without a readable event log there is none."""
    with suppress(UserError), outputs.open_log_reader(state_dir) as log:
        return b"".join(outputs.read_packed_file(log, DATABASE_PATH))
    return b""


def _create_schema(db: sqlite3.Connection) -> None:
    script = Path(__file__).with_name("schema.sql").read_text("utf-8")
    db.executescript(f"BEGIN; {script} PRAGMA user_version = {_SCHEMA_VERSION}; COMMIT")


def _create_file(path: Path) -> None:
    """Build under another name, so that no reader sees the file without its tables."""
    draft = path.with_suffix(".draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                draft.unlink(missing_ok=True)
                with _connect_uri(draft.as_uri()) as db:
                    _create_schema(db)
                    db.execute("PRAGMA journal_mode = WAL")
                draft.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot create the catalogue: {error.strerror}") from error
