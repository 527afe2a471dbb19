"""Discovery in air that belongs to no state directory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from monitor.archive import Block, SegmentWriter, clip_spans
from monitor.catalogue import AdCatalogue, EntryKind, open_database
from monitor.discovery.discoverer import Discoverer
from monitor.span import Span

_ORIGIN = 86_400.0
"""The Unix time that is given to each source's time 0."""


class RecordedAir(NamedTuple):
    blocks: Sequence[Block]
    registered: Sequence[tuple[Span, bool]] = ()
    """Each airing of a registered clip, and whether the clip has pictures."""


class Repeat(NamedTuple):
    kind: EntryKind
    seconds: float
    occurrences: list[tuple[int, Span]]
    """Each with the index of its source."""


def find_repeats(sources: Iterable[RecordedAir]) -> list[Repeat]:
    """Return the most frequent first. A temporary archive and catalogue do the work."""
    registered: list[Sequence[tuple[Span, bool]]] = []

    def list_registered(channel: str, span: Span, has_picture: bool) -> list[Span]:
        spans = (
            Span(start + _ORIGIN, end + _ORIGIN)
            for (start, end), is_visual in registered[int(channel)]
            if is_visual or not has_picture
        )
        return [each for each in spans if clip_spans([each], span)]

    with TemporaryDirectory() as name, open_database(root := Path(name), writable=True) as db:
        discoverer = Discoverer(db, root / "index", root / "archive", list_registered)
        for index, source in enumerate(sources):
            registered.append(source.registered)
            writer = SegmentWriter(root / "archive" / str(index))
            for block in source.blocks:
                writer.append_block(block.shift_by(_ORIGIN))
            while discoverer.run_round([str(index)], lambda _channel, _span: True):
                pass
        with AdCatalogue(root) as catalogue:
            repeats = [
                Repeat(
                    entry.kind,
                    entry.seconds,
                    sorted(
                        (int(each.channel), _to_source_span(each.start, each.end))
                        for each in catalogue.list_sightings(entry=entry.id)
                    ),
                )
                for entry in catalogue.list_entries()
            ]
    return sorted(repeats, key=lambda each: (-len(each.occurrences), each.occurrences))


def _to_source_span(start: float, end: float) -> Span:
    return Span(round(max(start - _ORIGIN, 0), 2), round(end - _ORIGIN, 2))
