"""Expand watchlist entries into clips: files, directories and sheets."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from monitor.config import MAX_CLIP_COUNT, WatchlistEntry, derive_clip_id
from monitor.errors import UserError
from monitor.ingest import MEDIA_SUFFIXES
from monitor.sheets import Column, Record, read_tables
from monitor.watchlist.clips import Clip, ClipError
from monitor.watchlist.stored_masters import get_masters_directory, list_stored_entries

_SHEET_COLUMNS = {
    "file": Column(("file", "file name", "filename", "path", "master")),
    "id": Column(("id", "clip id", "clip", "ad id", "isci"), required=False),
    **{key: Column((key,), required=False) for key in ("in", "out", "tracks")},
}


@dataclass(slots=True)
class Listing:
    clips: list[Clip] = field(default_factory=list)
    """Several may have the same id. Which of them gets it depends on which are usable."""
    errors: list[ClipError] = field(default_factory=list)
    skipped: list[ClipError] = field(default_factory=list)
    directories: set[Path] = field(default_factory=set)
    """Each directory that was read, or that could not be."""


def list_entries(entries: Iterable[WatchlistEntry], state_dir: Path | None = None) -> Listing:
    """A `file` entry or a sheet's row overrides a `folder` entry that contains the same file.

    With `state_dir`, the masters that are stored there follow `entries`.
    """
    listing, clips, sheets = Listing(), list[Clip](), set[Path | None]()
    if state_dir:
        listing.directories.add(get_masters_directory(state_dir))
        stored_entries, listing.errors = list_stored_entries(state_dir)
        entries = [*entries, *stored_entries]
    for entry in entries:
        sheets.add(entry.sheet)
        if entry.file:
            clips.append(_build_clip(entry, entry.file))
            continue
        files = list(_walk_directory(entry.folder, entry, listing)) if entry.folder else []
        source = entry.sheet or entry.folder
        try:
            rows = list(_read_sheet(entry.sheet, entry, files, listing)) if entry.sheet else []
        except UserError as error:
            # Without the sheet, the directory's files would get other ids and labels.
            listing.errors.append(ClipError("", entry.sheet or Path(), str(error), entry.origin))
        else:
            clips += (replace(clip, listed_in=source) for clip in rows)
            clips += (_build_clip(entry, file, listed_in=source) for file in files)
    explicit = {clip.file for clip in clips if clip.is_explicit}
    listing.clips = [clip for clip in clips if clip.is_explicit or clip.file not in explicit]
    listing.clips.sort(key=lambda clip: not clip.is_explicit)
    used = explicit | sheets | listing.directories
    listing.skipped = [each for each in listing.skipped if each.file not in used]
    if (count := len(listing.clips)) > MAX_CLIP_COUNT:
        raise UserError(f"the watchlist has {count:,} clips; the limit is {MAX_CLIP_COUNT:,}")
    return listing


def list_clips(
    entries: Iterable[WatchlistEntry], state_dir: Path | None = None
) -> tuple[list[Clip], list[ClipError]]:
    listing = list_entries(entries, state_dir)
    return listing.clips, listing.errors


def list_directory_clips(directory: Path) -> tuple[list[Clip], list[ClipError]]:
    if not directory.is_dir():
        raise UserError(f"{directory}: no such directory")
    return list_clips([WatchlistEntry.model_construct(folder=directory.absolute())])


def list_media_files(directory: Path) -> list[Path]:
    return sorted(Path(e) for e in os.scandir(directory) if not _get_skip_reason(e))


def _build_clip(entry: WatchlistEntry, file: Path, listed_in: Path | None = None) -> Clip:
    clip_id, settings = entry.id or derive_clip_id(file), (entry.trim_in, entry.trim_out)
    is_explicit = listed_in is None
    return Clip(
        clip_id, file, entry.labels, *settings, entry.tracks, entry.origin, is_explicit, listed_in
    )


def _get_skip_reason(item: os.DirEntry[str]) -> str | None:
    # A leading dot marks a copy in progress, or the resource fork that macOS leaves on a share.
    if item.name.startswith("."):
        return "its name starts with a dot"
    if item.is_dir():
        return "it is a subdirectory; set 'recursive: true' to include it"
    if f".{item.name.rpartition('.')[2].lower()}" not in MEDIA_SUFFIXES:
        return "its suffix is not a known media type; a 'file' entry can register it"
    return None


def _walk_directory(
    directory: Path, entry: WatchlistEntry, listing: Listing, ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    listing.directories.add(directory)
    try:
        # By stem, so that `ad` precedes its copy `ad (1)`.
        items = sorted(os.scandir(directory), key=lambda item: item.name.rsplit(".", 1))
    except OSError as error:
        listing.errors.append(ClipError("", directory, str(error.strerror), entry.origin, True))
        return
    ancestors = (*ancestors, directory.resolve())
    for item in items:
        path = directory / item.name
        if entry.recursive and not item.name.startswith(".") and item.is_dir():
            if path.resolve() not in ancestors:  # A symbolic link may form a cycle.
                yield from _walk_directory(path, entry, listing, ancestors)
        elif reason := _get_skip_reason(item):
            listing.skipped.append(ClipError("", path, reason, entry.origin))
        else:
            yield path


def _read_sheet(
    sheet: Path, entry: WatchlistEntry, files: list[Path], listing: Listing
) -> Iterator[Clip]:
    """A row's file is relative to the `folder` if there is one, or else to the sheet."""
    files_by_name = defaultdict(list)
    for file in files:
        files_by_name[_fold_name(file.name)].append(file)
    tables = read_tables(sheet, _SHEET_COLUMNS)
    for table in tables:
        listing.errors += (ClipError("", sheet, each, entry.origin) for each in table.errors)
    for record in (record for table in tables for record in table.records):
        origin, name = f"{record.table.origin}, line {record.line}", record.cells["file"]
        file = (entry.folder or sheet.parent) / name.replace("\\", "/")
        if len(matches := files_by_name.get(_fold_name(name), [])) == 1:
            file = matches[0]
        fields: dict[str, object] = {key: cell for key, cell in record.cells.items() if cell}
        tracks = re.findall(r"[^\s,;+&/]+", record.cells.get("tracks", "")) or entry.tracks
        fields |= {"file": file, "tracks": tracks, "labels": entry.labels | _get_labels(record)}
        try:
            yield _build_clip(WatchlistEntry.model_validate(fields | {"origin": origin}), file)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
            listing.errors.append(ClipError("", file, cause.replace("Value error, ", ""), origin))


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _get_labels(record: Record) -> dict[str, str]:
    """Return the cells of the columns that have no other meaning."""
    used = set(record.table.indexes.values())
    names = (name for index, name in record.table.headings.items() if index not in used)
    # A no-break space or a line break would make one client's label differ between rows.
    return {name: " ".join(cell.split()) for name in names if (cell := record.columns[name])}
