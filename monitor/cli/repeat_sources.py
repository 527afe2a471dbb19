"""The rows of `monitor discover`: the repeats of recordings, or the entries of a catalogue."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from monitor.catalogue import AdCatalogue, Entry, EntryFilter
from monitor.config import derive_clip_id
from monitor.errors import UserError
from monitor.events import format_rfc3339
from monitor.tables import write_atomically

if TYPE_CHECKING:
    from monitor.watchlist import Manifest

type Json = dict[str, Any]

_MAX_LISTED_COUNT = 5
"""Of the occurrences in `where`. JSON lines have them all."""


class RepeatRow(NamedTuple):
    fields: Json
    copy: tuple[Path, float, float] | None
    """A file, and the start and end of one occurrence in it."""


def list_recording_repeats(
    paths: Sequence[Path], manifest: Manifest, program: int | None, show: Callable[[float], None]
) -> list[RepeatRow]:
    from monitor.scanning import find_recording_repeats, format_path, remove_duplicates

    paths, rows = remove_duplicates(paths), []
    for kind, seconds, found in find_recording_repeats(paths, manifest, program, show):
        occurrences = [{"recording": format_path(paths[i]), **span._asdict()} for i, span in found]
        index, span = found[-1]
        rows.append(RepeatRow(_build_fields(kind, seconds, occurrences), (paths[index], *span)))
    return rows


def list_catalogue_entries(state_dir: Path, selection: EntryFilter) -> Iterator[RepeatRow]:
    with AdCatalogue(state_dir) as catalogue:
        for entry in catalogue.list_entries(selection, order="count"):
            yield build_entry_row(catalogue, entry)


def build_entry_row(catalogue: AdCatalogue, entry: Entry) -> RepeatRow:
    occurrences = [
        {
            "channel": each.channel,
            "start": round(each.start, 3),
            "end": round(each.end, 3),
            "started_at": format_rfc3339(datetime.fromtimestamp(each.start, UTC)),
            "ended_at": format_rfc3339(datetime.fromtimestamp(each.end, UTC)),
        }
        for each in catalogue.list_sightings(entry=entry.id, with_airings=True)
    ]
    fields = {
        "id": entry.id,
        **_build_fields(entry.kind, entry.seconds, occurrences),
        "state": entry.state,
        "clip": entry.clip,
        "links": [link._asdict() for link in catalogue.list_links(entry.id)],
        "picture": entry.picture and str(entry.picture),
        "copy": entry.copy and str(entry.copy.path),
        "tags": list(entry.tags),
        "suggested_category": entry.suggested_category,
        "suggested_labels": entry.suggested_labels,
    }
    return RepeatRow(fields, entry.copy)


def save_repeat(row: RepeatRow, output_directory: Path, program: int | None) -> Path:
    from monitor.ingest import cut_clip

    if not row.copy or not row.fields["occurrences"]:
        raise UserError("it has no playable copy: of live ads, only 'evidence' keeps the packets")
    first = row.fields["occurrences"][0]
    timestamp = first.get("started_at", "")[:19].replace(":", "") or f"{first['start']:.1f}s"
    name = derive_clip_id(Path(f"{_get_source_name(first)}.mp4"))
    target = output_directory / f"{name}-{timestamp}.mp4"
    with write_atomically(target) as temporary_path:
        cut_clip(*row.copy, temporary_path, program)
    return target


def _get_source_name(occurrence: Json) -> str:
    return str(occurrence.get("channel") or Path(occurrence["recording"]).stem)


def _build_fields(kind: str, seconds: float, occurrences: list[Json]) -> Json:
    where = [
        f"{_get_source_name(each)} {each.get('started_at') or format(each['start'], '.1f')}"
        for each in occurrences[-_MAX_LISTED_COUNT:]
    ]
    return {
        "kind": kind,
        "seconds": seconds,
        "count": len(occurrences),
        "where": "; ".join(["…", *where] if len(where) < len(occurrences) else where),
        "occurrences": occurrences,
    }
