"""Each airing's excerpt, thumbnail and metadata, evicted oldest first. Any process may add some."""

import json
import os
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import structlog

from monitor.disk import is_disk_low
from monitor.errors import UserError
from monitor.events import Evidence, get_original_id

DIRECTORY_NAME = "evidence"
RESCAN_SECONDS = 60.0
"""How long the files of another process can go uncounted."""

log = structlog.get_logger()


class EvidenceDirectory:
    """Thread-safe. Write the excerpt to `get_excerpt_path`, then call a `store_` method."""

    def __init__(self, state_dir: Path, quota_bytes: int) -> None:
        self._directory, self._quota_bytes = state_dir / DIRECTORY_NAME, quota_bytes
        self._directory.mkdir(parents=True, exist_ok=True)
        self._sizes = Counter[str]()  # Bytes by airing id, oldest first.
        self._total_bytes, self._rescan_due = 0, 0.0
        self._lock = threading.Lock()

    def get_excerpt_path(self, airing_id: str) -> Path:
        return self._get_paths(airing_id)[0]

    def get_event_paths(self, airing_id: str) -> Evidence:
        excerpt, thumbnail, _ = (f"{DIRECTORY_NAME}/{p.name}" for p in self._get_paths(airing_id))
        return Evidence(excerpt=excerpt, thumbnail=thumbnail)

    def store_result(
        self, airing_id: str, lead_seconds: float, thumbnail: bytes | None
    ) -> Evidence:
        """`lead_seconds` is the time from the excerpt's first picture to the airing's start."""
        excerpt_path, thumbnail_path, metadata_path = self._get_paths(airing_id)
        try:
            if excerpt_path.stat().st_size + len(thumbnail or b"") > self._quota_bytes:
                return self.store_failure(airing_id, "the excerpt is larger than evidence.quota")
            if thumbnail:
                thumbnail_path.write_bytes(thumbnail)
            metadata_path.write_text(json.dumps({"lead_seconds": lead_seconds}))
        except OSError as error:
            return self.store_failure(airing_id, f"it could not be saved: {error.strerror}")
        self._evict_oldest(airing_id)
        return self.get_event_paths(airing_id)

    def store_failure(self, airing_id: str, cause: str) -> Evidence:
        log.warning("an airing has no evidence", id=airing_id, cause=cause)
        self._delete_files(airing_id)
        with suppress(OSError):
            self._get_paths(airing_id)[2].write_text(json.dumps({"unavailable": cause}))
        self._evict_oldest(airing_id)
        return Evidence(unavailable=cause)

    def find_evidence(self, airing_id: str) -> tuple[Path | None, Path, float]:
        """Return the thumbnail, the excerpt and `lead_seconds`, or raise `UserError`."""
        excerpt, thumbnail, metadata_path = self._get_paths(get_original_id(airing_id))
        try:
            metadata = json.loads(metadata_path.read_text())
        except OSError, ValueError:
            raise UserError(
                "no evidence was stored, or it was evicted for quota or space"
            ) from None
        if "unavailable" in metadata:
            raise UserError(metadata["unavailable"])
        return thumbnail if thumbnail.exists() else None, excerpt, metadata["lead_seconds"]

    def _evict_oldest(self, added_id: str) -> None:
        with self._lock, suppress(OSError):
            if time.monotonic() >= self._rescan_due:
                self._rescan_due = time.monotonic() + RESCAN_SECONDS
                self._sizes = _measure_files(list(self._directory.iterdir()))
                self._total_bytes = self._sizes.total()
            size = _measure_files(self._get_paths(added_id))[added_id]
            self._total_bytes += size - self._sizes.pop(added_id, 0)
            self._sizes[added_id] = size
            while self._sizes and (
                self._total_bytes > self._quota_bytes or is_disk_low(self._directory, "evidence")
            ):
                self._delete_files(oldest := next(iter(self._sizes)))
                self._total_bytes -= self._sizes.pop(oldest)

    def _delete_files(self, airing_id: str) -> None:
        for path in self._get_paths(airing_id):
            with suppress(OSError):
                path.unlink()

    def _get_paths(self, airing_id: str) -> list[Path]:
        """Return the excerpt, thumbnail and metadata paths."""
        return [self._directory / (airing_id + suffix) for suffix in (".mp4", ".jpg", ".json")]


def _measure_files(paths: list[Path]) -> Counter[str]:
    """Return the bytes for each airing id, oldest first."""
    stats: list[tuple[os.stat_result, str]] = []
    for path in paths:
        with suppress(FileNotFoundError):
            stats.append((path.stat(), path.stem))
    sizes = Counter[str]()
    for stat, airing_id in sorted(stats, key=lambda each: each[0].st_mtime):
        sizes[airing_id] += stat.st_size
    return sizes
