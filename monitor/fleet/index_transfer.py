"""Copies a watchlist's index to the nodes. Files are content-addressed, so each is sent once."""

import time
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

import ray

from monitor.fleet.node import claim_directory, lock_shared_directory
from monitor.watchlist import Manifest, write_atomically

PART_BYTES = 64_000_000
UNUSED_FILE_TTL_SECONDS = 600.0

type _Parts = list[ray.ObjectRef[bytes]]


@dataclass(frozen=True, slots=True)
class IndexRef:
    contents: ray.ObjectRef[tuple[Manifest, dict[str, _Parts]]]

    def load_manifest(self) -> Manifest:
        manifest, files = ray.get(self.contents)
        with lock_shared_directory("index") as directory:
            for name, parts in files.items():
                if not (directory / name).exists():
                    _download_file(parts, directory / name)
                (directory / name).touch()
            _claim_lease().write_text("\n".join(files))
            _delete_unused_files(directory)
        return replace(manifest, directory=directory)


class IndexUploader:
    def __init__(self) -> None:
        self._stored: dict[str, _Parts] = {}

    def upload_index(self, manifest: Manifest) -> IndexRef:
        self._stored = files = {
            name: self._stored.get(name) or _upload_file(manifest.directory / name)
            for name in (*manifest.files, *manifest.detail_files)
        }
        return IndexRef(ray.put((manifest, files)))


@cache
def _claim_lease() -> Path:
    """Return the list of files that this process needs. Workers open detail files at any time."""
    return claim_directory("leases") / "files"


def _delete_unused_files(directory: Path) -> None:
    with lock_shared_directory("leases") as leases:
        names = [lease.read_text().splitlines() for lease in leases.glob("*/files")]
    for file in set(directory.rglob("*")) - {directory / name for name in chain(*names)}:
        if file.is_file() and file.stat().st_mtime < time.time() - UNUSED_FILE_TTL_SECONDS:
            file.unlink()


def _upload_file(path: Path) -> _Parts:
    with path.open("rb") as file:
        return [ray.put(part) for part in iter(lambda: file.read(PART_BYTES), b"")]


def _download_file(parts: _Parts, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path, durable=True) as file:
        file.writelines(map(ray.get, parts))
