"""Search one channel's archive for clips, a partition at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

from monitor.airings import Verdict, resolve_past_comparisons
from monitor.archive.intervals import ALL_TIME, clip_spans, merge_spans, subtract_spans
from monitor.archive.matching import compare_clip, get_max_picture_gap, is_found_by_sound
from monitor.archive.parameters import RECORDING
from monitor.archive.partition import Partition, open_partition
from monitor.archive.postings import CorruptIndexError
from monitor.archive.reader import ArchiveReader
from monitor.archive.seeds import ClipQuery
from monitor.archive.segments import DAY_SECONDS, list_days
from monitor.span import Span

_MARGIN_SECONDS = 300.0
"""Of the neighbouring days, for an airing across midnight."""


@dataclass(frozen=True, slots=True)
class SearchResult:
    """In Unix time."""

    verdicts: list[Verdict]
    searched: list[Span]
    blind: dict[str, list[Span]]
    """By clip id, the searched air whose pictures are too few to rule an airing out."""


class ChannelArchive:
    """A snapshot: it does not see blocks that are appended to a partition that it has opened."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._open_partition = lru_cache(4)(partial(open_partition, directory))

    def list_days(self, span: Span = ALL_TIME) -> list[int]:
        """A day's last block may end in the next day, hence the margin."""
        days = list_days(self.directory)
        return [
            day
            for day in days
            if span.start - RECORDING.block_seconds < (day + 1) * DAY_SECONDS
            and day * DAY_SECONDS < span.end
        ]

    def open_reader(self, first_day: int, last_day: int, origin: float = 0.0) -> ArchiveReader:
        return ArchiveReader([*map(self._open_partition, range(first_day, last_day + 1))], origin)

    def open_span(self, span: Span) -> ArchiveReader:
        """Return a reader in Unix time."""
        first_day = int((span.start - RECORDING.block_seconds) // DAY_SECONDS)
        return self.open_reader(first_day, int(span.end // DAY_SECONDS))

    def search_day(
        self, day: int, queries: Sequence[ClipQuery], span: Span = ALL_TIME
    ) -> SearchResult:
        """Return the airings that overlap `span`. One across midnight is found in both days."""
        try:
            return self._search_partition(self._open_partition(day), day, queries, span)
        except CorruptIndexError:
            partition = open_partition(self.directory, day, rebuild=True)
            self._open_partition.cache_clear()
            return self._search_partition(partition, day, queries, span)

    def _search_partition(
        self, partition: Partition, day: int, queries: Sequence[ClipQuery], span: Span
    ) -> SearchResult:
        origin = partition.start
        longest = max((query.clip.fingerprint.info.seconds for query in queries), default=0)
        margin = 2 * longest + _MARGIN_SECONDS
        partitions = [*map(self._open_partition, (day - 1, day, day + 1))]
        air = ArchiveReader(partitions, origin, Span(-margin, DAY_SECONDS + margin))
        bounds = Span(span.start - origin, span.end - origin)
        comparisons = [
            each for query in queries for each in compare_clip(query, partition, air, bounds)
        ]
        verdicts = [
            replace(verdict, start=verdict.start + origin, end=verdict.end + origin)
            for verdict in resolve_past_comparisons(comparisons, air.round_to_frame)
            if verdict.start < bounds.end and verdict.end > bounds.start
        ]
        own_end = partition.blocks["end"].max(initial=0)
        bounds = Span(
            max(bounds.start, partition.blocks["start"].min(initial=own_end)),
            min(bounds.end, own_end),
        )
        searched = clip_spans(air.list_coverage(), bounds)
        blind = _list_blind_spans(queries, air, searched)
        return SearchResult(verdicts, [Span(a + origin, b + origin) for a, b in searched], blind)


def merge_results(results: Iterable[SearchResult], has_picture: Mapping[str, bool]) -> SearchResult:
    """Join the results of a channel's days, in order. Each airing is kept once."""
    verdicts: list[Verdict] = []
    searched: list[Span] = []
    blind = defaultdict[str, list[Span]](list)
    for result in results:
        searched += result.searched
        for clip_id, spans in result.blind.items():
            blind[clip_id] += spans
        start = min((verdict.start for verdict in result.verdicts), default=math.inf)
        earlier = [verdict for verdict in verdicts if verdict.end > start]
        for verdict in result.verdicts:
            if not any(
                has_picture[each.clip] == has_picture[verdict.clip]
                and Span(each.start, each.end).is_same_air(Span(verdict.start, verdict.end))
                for each in earlier
            ):
                verdicts.append(replace(verdict, serial=len(verdicts) + 1))
    return SearchResult(verdicts, merge_spans(searched), dict(blind))


def _list_blind_spans(
    queries: Sequence[ClipQuery], air: ArchiveReader, searched: list[Span]
) -> dict[str, list[Span]]:
    @cache
    def list_spans(max_gap_seconds: float, by_sound: bool) -> list[Span]:
        sparse = air.list_sparse_spans(max_gap_seconds, unless_sound=by_sound)
        spans = subtract_spans(searched, subtract_spans(searched, sparse))
        return [Span(start + air.origin, end + air.origin) for start, end in spans]

    blind = {}
    for query in queries:
        info = query.clip.fingerprint.info
        # The event log already knows when the sound of a jingle could not be heard.
        if not info.is_matched_by_sound:
            max_gap_seconds = math.floor(10 * get_max_picture_gap(info)) / 10
            blind[query.clip.id] = list_spans(max_gap_seconds, is_found_by_sound(info))
    return {clip_id: spans for clip_id, spans in blind.items() if spans}
