"""Finds what repeats on air and is not registered, and keeps it in `monitor.catalogue`."""

from monitor.catalogue import pause_discovery
from monitor.discovery.media import CopyRequest
from monitor.discovery.naming import search_named_clip
from monitor.discovery.parameters import SCHEDULE
from monitor.discovery.repeats import RecordedAir, Repeat, find_repeats
from monitor.discovery.updater import CatalogueUpdater, open_updater

__all__ = [
    "SCHEDULE",
    "CatalogueUpdater",
    "CopyRequest",
    "RecordedAir",
    "Repeat",
    "find_repeats",
    "open_updater",
    "pause_discovery",
    "search_named_clip",
]
