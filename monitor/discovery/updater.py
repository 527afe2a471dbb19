"""Brings a state directory's catalogue up to date with its archive and event log."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from monitor.archive import Archive
from monitor.catalogue import get_catalogue_directory, is_paused, lock_catalogue, open_database
from monitor.config import Config
from monitor.discovery.discoverer import Discoverer, EndPredicate
from monitor.discovery.log_sync import LogSync
from monitor.discovery.media import CopyWriter, MediaStore
from monitor.discovery.naming import register_named_entries
from monitor.outputs import EventLog, open_log_reader
from monitor.tables import translate_write_errors


class CatalogueUpdater:
    def __init__(
        self, config: Config, db: sqlite3.Connection, reader: sqlite3.Connection, log: EventLog
    ) -> None:
        self._state_dir, self._db, self._log = config.state_dir, db, log
        self._directory, self._archive = (
            get_catalogue_directory(config.state_dir),
            Archive.from_config(config),
        )
        self._sync = LogSync(db, reader, config.state_dir)
        self._discoverer = Discoverer(
            db, self._directory / "index", self._archive.directory, self._sync.list_registered
        )
        self._media = MediaStore(db, self._discoverer.air, config.state_dir, config.discovery_quota)

    def list_channels(self) -> list[str]:
        """Return the archived channels into which nothing is being imported."""
        return [
            path.name for path in sorted(self._archive.directory.glob("*/")) if not is_paused(path)
        ]

    def run_round(
        self, channels: Sequence[str], has_ended: EndPredicate, write_copies: CopyWriter
    ) -> bool:
        """Search a batch of each channel's new air. Return whether more is waiting."""
        with translate_write_errors(self._directory), lock_catalogue(self._directory):
            is_behind = self._discoverer.run_round(channels, has_ended)
            self._media.update_media(write_copies)
            self._publish_changes()
        return is_behind

    def register_names(self) -> None:
        """Register the named entries, and apply the airings that have been found of them."""
        with lock_catalogue(self._directory):
            self._publish_changes()

    def delete_expired(self, now: float) -> None:
        """Forget evicted air, and the sightings from before the event log's retention."""
        with lock_catalogue(self._directory), self._discoverer.begin_transaction():
            self._discoverer.air.forget_evicted()
            self._sync.delete_expired(now)

    def _publish_changes(self) -> None:
        register_named_entries(self._db, self._log, self._state_dir)
        # Twice, because a named entry's sightings may be published as airings.
        for _ in range(2):
            with self._discoverer.begin_transaction():
                self._sync.apply_airings()
                self._sync.publish_changes(self._log)


@contextmanager
def open_updater(config: Config, log: EventLog) -> Iterator[CatalogueUpdater]:
    with (
        open_database(config.state_dir, writable=True) as db,
        open_log_reader(config.state_dir) as reader,
    ):
        yield CatalogueUpdater(config, db, reader, log)
