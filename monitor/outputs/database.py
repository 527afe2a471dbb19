"""Opens, migrates and backs up the event log's SQLite file."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from monitor.errors import UserError
from monitor.outputs.backup_files import pack_files, unpack_files
from monitor.outputs.clip_names import update_names
from monitor.outputs.span_table import SpanTable

FILE_NAME = "events.db"
SCHEMA_VERSION = 2
_LOCK_BYTES = 1
"""Only the lock file of a schema 1 daemon is empty. Beside any other, a schema 1 log is a copy."""


class LogExtent(NamedTuple):
    """The log's id and its range of `seq`. In an empty log, `oldest` is `seq` + 1."""

    log: str
    oldest: int
    seq: int


def read_extent(db: sqlite3.Connection) -> LogExtent:
    log, oldest, seq = db.execute(
        """SELECT id, (SELECT min(seq) FROM events),
                  coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)
           FROM store"""
    ).fetchone()
    return LogExtent(log, oldest or seq + 1, seq)


@contextmanager
def open_log_reader(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only connection, which neither blocks a writer nor is blocked by one."""
    path = state_dir.absolute() / FILE_NAME
    with _translate_errors(path), ExitStack() as stack:
        with _translate_errors(path, OSError):
            if not path.exists():
                raise UserError(f"{path}: there is no event log yet; `monitor run` starts one")
        db = stack.enter_context(_open_connection(f"{path.as_uri()}?mode=ro"))
        if _read_version(db, path) < SCHEMA_VERSION:
            # Migrate a temporary copy, as the file may be read-only or an older daemon's.
            original, db = db, stack.enter_context(_open_connection(""))
            original.backup(db)
            _migrate_schema(db, path)
        yield db


@contextmanager
def open_log_writer(state_dir: Path, exclusive: bool) -> Iterator[sqlite3.Connection]:
    """Open a connection whose commits are durable. Only one can be `exclusive`: the daemon's."""
    path = state_dir.absolute() / FILE_NAME
    with _translate_errors(path), ExitStack() as stack:
        with _translate_errors(path, OSError):
            state_dir.mkdir(parents=True, exist_ok=True)
            has_lock = (state_dir / "lock").exists()
            lock = stack.enter_context((state_dir / "lock").open("a"))
            if not has_lock:
                lock.truncate(_LOCK_BYTES)
        closed_last = stack.enter_context(ExitStack())
        db = stack.enter_context(_open_connection(path.as_uri()))
        if exclusive or _read_version(db, path) < SCHEMA_VERSION:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                hint = "" if exclusive else "; restart it to upgrade the event log"
                message = f"{state_dir}: another monitor is already running on this state_dir"
                raise UserError(message + hint) from None
            _check_integrity(db)
        db.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                PRAGMA journal_size_limit = 64000000; PRAGMA cache_size = -16000;
                PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 10000;
                PRAGMA busy_timeout = {5000 if exclusive else 60_000}"""
        )
        _migrate_schema(db, path, is_copy=os.fstat(lock.fileno()).st_size > 0)
        with _translate_errors(path, OSError):
            _update_lock_stamp(db, lock)
            unpack_files(db, state_dir)
        if not exclusive:
            fcntl.flock(lock, fcntl.LOCK_UN)
        # A reader that closes last leaves SQLite's side files in place. Without them, a user who
        # may not write to `state_dir` could read the log only while the daemon runs.
        closed_last.enter_context(open_log_reader(state_dir))
        yield db
        with suppress(sqlite3.DatabaseError, OSError):
            _update_lock_stamp(db, lock)
            db.executescript("PRAGMA busy_timeout = 500; PRAGMA wal_checkpoint(TRUNCATE)")


def back_up_log(
    state_dir: Path, output: Path, files: Mapping[Path, Path] | None = None
) -> LogExtent:
    """Copy one snapshot to `output`, which must be absent or empty, without blocking writers.

    `files` maps paths under `state_dir` to their sources. The copy's first writer restores them.
    """
    with open_log_reader(state_dir) as db, _open_connection(output.absolute().as_uri()) as copy:
        db.backup(copy)  # In one step: an incremental backup restarts at each write to the log.
        copy.executescript("PRAGMA journal_mode = DELETE; UPDATE store SET lock_stamp = 0")
        if files:
            pack_files(copy, files)
        _check_integrity(copy)
        return read_extent(copy)


def describe_error(state_dir: Path, error: sqlite3.Error) -> str:
    path = state_dir.absolute() / FILE_NAME
    if type(error) is not sqlite3.DatabaseError:  # The base class means a corrupt file.
        return f"{path}: cannot use the event log: {error}"
    return (
        f"{path}: the event log is damaged ({error}). Stop the daemon, move {FILE_NAME}* out of "
        f"that directory, and copy the latest `monitor backup` to {FILE_NAME}; "
        "without one, the daemon starts a new log"
    )


def _open_connection(uri: str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False))


def _check_integrity(db: sqlite3.Connection) -> None:
    (result,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result.splitlines()[-1])


def _read_version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    is_foreign = not version and db.execute("SELECT 1 FROM sqlite_master").fetchone()
    if is_foreign or not 0 <= version <= SCHEMA_VERSION:
        raise UserError(
            f"{path}: the event log has schema version {version}, "
            f"and this monitor reads versions 1 to {SCHEMA_VERSION}"
        )
    return version


def _migrate_schema(db: sqlite3.Connection, path: Path, is_copy: bool = False) -> None:
    """Create or upgrade the schema, in one transaction."""
    versions = range(_read_version(db, path) + 1, SCHEMA_VERSION + 1)
    if not versions:
        return
    directory = Path(__file__).with_name("migrations")
    script = "".join((directory / f"{version}.sql").read_text("utf-8") for version in versions)
    with db:
        db.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {SCHEMA_VERSION};")
        if is_copy and versions[0] == 2:
            db.execute("UPDATE store SET lock_stamp = 0")
        update_names(db)
        query = "SELECT channel, started_at, coalesce(ended_at, 9e999) FROM lacking WHERE track = ?"
        for channel, start, end in db.execute(query, ["sound"]).fetchall():
            SpanTable(db, "sound_watched", channel=channel).remove_span(start, end)


def _update_lock_stamp(db: sqlite3.Connection, lock: IO[str]) -> None:
    """Detect a restored copy, and move its `seq` past every number that subscribers have seen.

    Each open and close touches the lock file and stores its ctime, which no copy can preserve.
    """
    db.execute("BEGIN IMMEDIATE")
    (stamp,) = db.execute("SELECT lock_stamp FROM store").fetchone()
    is_restored = stamp not in (None, os.fstat(lock.fileno()).st_ctime_ns)
    # A full disk must not prevent a start. The stamp is cleared first, so that it is never stale.
    with nullcontext() if is_restored else suppress(sqlite3.OperationalError):
        with db:
            if is_restored:
                # Unix milliseconds also exceed the numbers used after an earlier restore.
                seq = max(read_extent(db).seq, time.time_ns() // 1_000_000)
                db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
                db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [seq])
            db.execute("UPDATE store SET lock_stamp = NULL")
        db.execute("BEGIN IMMEDIATE")
        with db:
            lock.truncate(_LOCK_BYTES)  # A sparse byte needs no disk space.
            os.utime(lock.fileno())
            os.fsync(lock)
            db.execute("UPDATE store SET lock_stamp = ?", [os.fstat(lock.fileno()).st_ctime_ns])


@contextmanager
def _translate_errors(path: Path, kind: type[Exception] = sqlite3.DatabaseError) -> Iterator[None]:
    try:
        yield
    except kind as error:
        if isinstance(error, sqlite3.Error):
            raise UserError(describe_error(path.parent, error)) from None
        raise UserError(f"{path}: cannot open the event log: {error}") from None
