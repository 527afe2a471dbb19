"""The interval of one channel that is being searched, and what its stages share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

from monitor.discovery.air_store import AirStore
from monitor.discovery.alignment import Alignment, align_seed
from monitor.discovery.editor import CatalogueEditor
from monitor.discovery.keys import Keys, compute_keys
from monitor.discovery.parameters import CATALOGUE, SCHEDULE
from monitor.discovery.seeds import Seed
from monitor.discovery.tracks import TrackReader, Tracks
from monitor.span import Span
from monitor.symbols import Times

type RegisteredLister = Callable[[str, Span, bool], list[Span]]
"""Takes a channel, a span and whether it has pictures. Returns the airings that overlap it."""


@dataclass(eq=False)
class Window:
    air: AirStore
    editor: CatalogueEditor
    list_registered: RegisteredLister
    channel: str
    span: Span
    pending_end: float
    """The end of the indexed air that is still to be searched, from `span` on."""
    is_final: bool
    """No air will follow `span`, so no match needs to wait."""
    open_spans: list[Span] = field(default_factory=list)
    """The matches that may still grow. The next window includes them."""
    _alignments: dict[tuple[object, ...], Alignment] = field(default_factory=dict)

    @cached_property
    def tracks(self) -> Tracks:
        return self.air.read_tracks(self.channel, self.span)

    @cached_property
    def keys(self) -> Keys:
        return compute_keys(self.tracks, is_query=True)

    @cached_property
    def registered(self) -> list[Span]:
        return self.list_registered(self.channel, self._limits, self.tracks.has_picture)

    @cached_property
    def _limits(self) -> Span:
        start, end = self.span.start - CATALOGUE.max_ad_seconds, self.span.end
        # A programme is extended window by window, so its past is not aligned again.
        for each in self.editor.list_sightings(self.channel, self.span, "programme"):
            if each.start < start and each.end < end:
                start = self.span.start - SCHEDULE.overlap_seconds
        return Span(start, end + CATALOGUE.max_ad_seconds * self.is_final)

    def align_seed(self, seed: Seed, read_old: TrackReader, source: str | int) -> Alignment:
        key = source, seed.shift, *seed.span
        if key not in self._alignments:
            read_new = partial(self.air.read_tracks, self.channel)
            self._alignments[key] = align_seed(seed, read_new, read_old, self._limits)
        return self._alignments[key]

    def may_continue(self, end: float) -> bool:
        return not self.is_final and end > self.span.end - SCHEDULE.open_edge_seconds

    def postpone_seed(self, seed: Seed) -> bool:
        """Return True if the seed's match is still on air. A later window aligns it, once."""
        is_postponed = (
            self.may_continue(seed.span.end)
            and seed.span.seconds < SCHEDULE.max_postponed_seconds
            and seed.is_continuous
        )
        if is_postponed:
            self.open_spans.append(Span(seed.span.start, self.span.end))
        return is_postponed

    def is_waiting(self, span: Span) -> bool:
        return any(map(span.is_same_air, self.open_spans))

    def get_next_start(self) -> float:
        end = self.span.end if self.is_final else self.span.end - SCHEDULE.overlap_seconds
        start = min((each.start for each in self.open_spans), default=math.inf)
        earliest = max(self.span.start, end - 2 * SCHEDULE.max_open_seconds)
        return end if self.is_final else max(min(start, end), earliest)


def shift_span(span: Span, seconds: float) -> Span:
    return Span(span.start + seconds, span.end + seconds)


def contains_span(outer: Span, inner: Span) -> bool:
    tolerance = CATALOGUE.edge_tolerance_seconds
    return outer.start - tolerance <= inner.start and inner.end <= outer.end + tolerance


def is_same_span(left: Span, right: Span) -> bool:
    return contains_span(left, right) and contains_span(right, left)


def covers_times(spans: Iterable[Span], times: Times) -> bool:
    """A key reaches a little beyond its time, hence the margin."""
    covered_count = 0
    for start, end in sorted(spans):
        if covered_count == len(times) or times[covered_count] < start - 0.5:
            break
        covered_count = max(covered_count, int(times.searchsorted(end + 0.5)))
    return covered_count == len(times)
