"""The tagged photos in a folksonomy's directory, in either layout."""

import csv
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from monitor.errors import UserError


class Photo(NamedTuple):
    file: Path
    tags: frozenset[str]


def list_photos(directory: Path) -> list[Photo]:
    """List every photo that `directory` names, readable or not."""
    try:
        if (directory / "tags.tsv").is_file():
            return _read_tag_table(directory / "tags.tsv")
        for root in (directory, directory / "mirflickr"):
            if (root / "meta" / "tags").is_dir():
                return _read_mirflickr(root)
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}") from error
    raise UserError(
        f"{directory}: not a folksonomy. It must be a directory that holds images/ and tags.tsv, "
        "or MIRFLICKR's im1.jpg… and meta/tags/"
    )


def _read_tag_table(table: Path) -> list[Photo]:
    tags: dict[str, set[str]] = {}
    try:
        with table.open(encoding="utf-8-sig", newline="") as lines:
            rows = csv.reader(lines, delimiter="\t", strict=True)
            for name, *cells in filter(None, rows):
                if name.strip():
                    tags.setdefault(name.strip(), set()).update(
                        _normalise_tags(",".join(cells).split(","))
                    )
    except UnicodeDecodeError as error:
        raise UserError(f"{table}: not UTF-8 text; save it as UTF-8") from error
    except csv.Error as error:
        raise UserError(f"{table}:{rows.line_num}: {error}") from error
    if not any(tags.values()):
        raise UserError(
            f"{table}: no tags. Each line holds a file name, a tab, and tags separated by commas"
        )
    return [Photo(table.parent / "images" / name, frozenset(tags[name])) for name in sorted(tags)]


def _read_mirflickr(root: Path) -> list[Photo]:
    photos = []
    for listing in sorted((root / "meta" / "tags").glob("tags*.txt")):
        tags = _normalise_tags(listing.read_text("utf-8-sig", errors="replace").splitlines())
        photos.append(Photo(root / f"im{listing.stem.removeprefix('tags')}.jpg", tags))
    return photos


def normalise_tag(tag: str) -> str:
    return unicodedata.normalize("NFC", " ".join(tag.lower().split()))


def _normalise_tags(tags: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(normalise_tag, tags)))
