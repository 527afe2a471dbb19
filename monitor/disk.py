"""Free-space thresholds, so that evictable stores never fill the event log's disk."""

import shutil
from pathlib import Path
from typing import Literal

RESERVE_BYTES = 200_000_000
"""Kept free for the event log, or a fifth of the file system if that is less."""

_RESERVE_FACTORS = {"evidence": 1.0, "archive": 1.5, "spool": 2.0}
"""The store with the largest factor is evicted first."""


def is_disk_low(directory: Path, store: Literal["evidence", "archive", "spool"]) -> bool:
    """While true, `store` must delete its oldest files and add none. `directory` must exist."""
    usage = shutil.disk_usage(directory)
    return usage.free < _RESERVE_FACTORS[store] * min(RESERVE_BYTES, usage.total / 5)
