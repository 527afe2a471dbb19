"""The stored catalogue of unregistered repeats. `monitor.discovery` fills it."""

from monitor.catalogue.database import get_catalogue_directory, open_database
from monitor.catalogue.locks import is_paused, lock_catalogue, pause_discovery
from monitor.catalogue.models import Copy, Entry, EntryFilter, EntryKind, EntryState, Link, Sighting
from monitor.catalogue.snapshot import snapshot_catalogue
from monitor.catalogue.store import AdCatalogue, get_copy_path, get_picture_path

__all__ = [
    "AdCatalogue",
    "Copy",
    "Entry",
    "EntryFilter",
    "EntryKind",
    "EntryState",
    "Link",
    "Sighting",
    "get_catalogue_directory",
    "get_copy_path",
    "get_picture_path",
    "is_paused",
    "lock_catalogue",
    "open_database",
    "pause_discovery",
    "snapshot_catalogue",
]
