"""monitor.yaml. docs/configuration.md describes each key."""

from monitor.config.document import MAX_FILE_BYTES
from monitor.config.loader import load_config
from monitor.config.models import (
    DEFAULT_TAG_MODEL,
    MAX_CLIP_COUNT,
    Channel,
    Config,
    EvidenceSettings,
    PlanSettings,
    WatchlistEntry,
    ZeroMQ,
)
from monitor.config.values import Address, derive_clip_id, parse_duration, validate_id

__all__ = [
    "DEFAULT_TAG_MODEL",
    "MAX_CLIP_COUNT",
    "MAX_FILE_BYTES",
    "Address",
    "Channel",
    "Config",
    "EvidenceSettings",
    "PlanSettings",
    "WatchlistEntry",
    "ZeroMQ",
    "derive_clip_id",
    "load_config",
    "parse_duration",
    "validate_id",
]
