"""Registers the entries that a user has named."""

import json
import sqlite3
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from monitor.archive import ALL_TIME, Archive, plan_searches, run_search
from monitor.catalogue import AdCatalogue, Entry, get_catalogue_directory
from monitor.discovery.log_sync import get_entry_digest
from monitor.errors import UserError
from monitor.ingest import cut_clip
from monitor.outputs import EventLog, Registration
from monitor.watchlist import Manifest, compute_file_digest, has_stored_master, store_master

_UNKNOWN_DIGEST = "unknown"

logger = structlog.get_logger()


def register_named_entries(db: sqlite3.Connection, log: EventLog, state_dir: Path) -> None:
    """Make a master of each one's copy. Without a copy, the catalogue goes on recognising it."""
    query = "SELECT id, clip, labels FROM entries WHERE clip IS NOT NULL AND NOT is_registered"
    for entry_id, clip, text in db.execute(query).fetchall():
        with AdCatalogue(state_dir) as catalogue:
            entry, labels = catalogue.get_entry(entry_id), json.loads(text)
        if not (digest := _store_copy(state_dir, entry, clip, labels)):
            tracks = entry.has_picture, entry.has_sound
            declared = Registration(
                clip, get_entry_digest(entry_id), False, *tracks, labels, entry.seconds
            )
            log.declare_clips([declared], time.time())
            statement = "INSERT OR IGNORE INTO outbox SELECT id FROM sightings WHERE entry = ?"
            db.execute(statement, [entry_id])
        statement = "UPDATE entries SET is_registered = 1, digest = ? WHERE id = ?"
        db.execute(statement, [digest, entry_id])


def search_named_clip(archive: Archive, manifest: Manifest, clip: str, log: EventLog) -> None:
    """Do at once what a daemon's look-back would do for the new master of `clip`."""
    if clip not in manifest.clips:
        raise UserError(f"the master of {clip!r} is unusable, so no airing is found")
    log.declare_clips([Registration.from_clip(manifest.clips[clip])], time.time())
    for channel in archive.list_channels():
        for task in plan_searches(archive, channel, manifest, ALL_TIME):
            if clip in task.clip_ids:
                airings, _, records = run_search(archive, manifest, task)
                with log.begin_transaction():
                    log.append_events(airings)
                    for keys, span in records:
                        log.record_search(channel, keys, *span)


def _store_copy(state_dir: Path, entry: Entry, clip: str, labels: dict[str, str]) -> str | None:
    """Return the digest of the stored master."""
    if has_stored_master(state_dir, clip):  # By an interrupted round, or by an upload since.
        return _UNKNOWN_DIGEST
    if not entry.copy:
        return None
    with TemporaryDirectory(dir=get_catalogue_directory(state_dir)) as directory:
        master = Path(directory) / "master.mp4"
        try:
            cut_clip(entry.copy.path, entry.copy.start, entry.copy.end, master)
        except UserError as error:
            logger.warning("the copy of a named entry is unusable", clip=clip, cause=str(error))
            return None
        digest = compute_file_digest(master)
        store_master(state_dir, master, clip, labels)
    return digest
