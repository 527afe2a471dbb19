"""The detail files of the fingerprint cache, one for each clip with a picture."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

from monitor.watchlist.digests import DigestCache, get_file_version

_SUFFIX = ".detail"


def get_detail_path(alphabet_file: Path, digest: str) -> Path:
    """Named like the segments, after the format version and the alphabet."""
    return alphabet_file.with_name(f"{alphabet_file.stem}-{digest}{_SUFFIX}")


class DetailStore:
    def __init__(self, alphabet_file: Path) -> None:
        self._alphabet_file = alphabet_file
        # Together the files may be gigabytes, so each is read again only after it changes.
        self._checks = DigestCache(alphabet_file.with_name("details.json.gz"), _test_checksums)
        self._in_use: dict[Path, object] = {}

    def get_path(self, digest: str) -> Path:
        return get_detail_path(self._alphabet_file, digest)

    def is_valid(self, digest: str) -> bool:
        with suppress(OSError):
            return bool(self._checks.get_digest(self.get_path(digest)))
        return False

    def select_files(self, digests: Iterable[str], cached: Collection[str]) -> tuple[str, ...]:
        """Return the names of the valid files of `digests`. Delete those not `cached` any more."""
        paths = [self.get_path(digest) for digest in digests if self.is_valid(digest)]
        self._in_use = {path: get_file_version(path) for path in paths}
        self._checks.save()
        directory, kept = self._alphabet_file.parent, set(map(self.get_path, cached))
        prefixes = {path.name.rpartition("-")[0] for path in directory.glob("*.segment")}
        for path in directory.glob(f"*{_SUFFIX}"):
            prefix = "-".join(path.name.split("-")[:2])
            if path not in kept and (prefix == self._alphabet_file.stem or prefix not in prefixes):
                path.unlink()
        return tuple(path.name for path in self._in_use)

    def is_intact(self) -> bool:
        return all(get_file_version(path) == version for path, version in self._in_use.items())

    def forget_checksums(self) -> None:
        self._checks.clear()


def _test_checksums(path: Path) -> str:
    """Return an empty string if the archive is damaged."""
    with suppress(Exception), ZipFile(path) as archive:  # zipfile has no single exception type.
        return "" if archive.testzip() else "valid"
    return ""
