"""What was really searched, for each channel, track and clip."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from monitor.reports.log_queries import EventLogReader, OnlyTrack
from monitor.span import Span
from monitor.span_set import SpanSet, SpanSum

type Channels = frozenset[str]

_NO_SPANS = SpanSet(())


class _ClipSearch(NamedTuple):
    track: OnlyTrack
    registered: SpanSet


class Coverage:
    """A clip is searched while its track is received, and either live air meets its registration
    or a look-back or an import searched for it. Answers hold only for `window`, and for `clips`
    where they are given.
    """

    def __init__(
        self, reader: EventLogReader, window: Span, clips: Collection[str] | None = None
    ) -> None:
        self._reader, self._window = reader, window
        self._get_clip = cache(self._load_clip)
        self._get_searches = cache(lambda: reader.get_searches(window, clips))
        self._get_received = cache(
            lambda channel, track: reader.get_watched_spans(channel, window, track)
        )
        self._get_live = cache(self._load_live)
        self._get_live_sum = cache(self._load_live_sum)

    def find_unreceived_spans(self, channel: str, clip: str, span: Span) -> list[Span]:
        """Return when the track that `clip` needs was absent."""
        return self._get_received(channel, self._get_clip(clip).track).find_gaps(span)

    def find_unsearched_spans(self, channel: str, clip: str, span: Span) -> list[Span]:
        track, registered = self._get_clip(clip)
        live = self._get_live(channel, track)
        if registered.covers_span(span) and live.covers_span(span):
            return []
        searched = [
            part for each in registered.intersect_span(span) for part in live.intersect_span(each)
        ]
        if channel in self._reader.imports or not registered.covers_span(span):
            received = self._get_received(channel, track)
            searches = self._get_searches().get(clip, {}).get(channel, _NO_SPANS)
            for search in searches.intersect_span(span):
                searched += received.intersect_span(search)
        return SpanSet(searched).find_gaps(span)

    def measure_searched(self, channels: Channels, clip: str | None, span: Span) -> float:
        """Return the seconds summed over `channels`. With no `clip`, all received time counts."""
        if clip is None:
            return sum(self._get_received(each, None).measure_overlap(span) for each in channels)
        track, registered = self._get_clip(clip)
        parts = registered.intersect_span(span)
        seconds = sum(map(self._get_live_sum(channels, track).measure_overlap, parts))
        if parts != [span] or self._reader.imports:
            for channel in channels.intersection(self._get_searches().get(clip, ())):
                gaps = self.find_unsearched_spans(channel, clip, span)
                seconds += span.seconds - sum(gap.seconds for gap in gaps)
                seconds -= sum(map(self._get_live(channel, track).measure_overlap, parts))
        return seconds

    def remove_equivalent_clips(self, clips: Sequence[str]) -> list[str]:
        """Of the clips that were registered throughout, keep one for each track."""
        representatives: dict[object, str] = {}
        for clip in clips:
            track, registered = self._get_clip(clip)
            is_constant = registered.covers_span(self._window) and not self._reader.imports
            representatives[(track,) if is_constant else clip] = clip
        return list(representatives.values())

    def _load_clip(self, clip: str) -> _ClipSearch:
        intervals = self._reader.registrations.get(clip, ())
        spans = SpanSet((each.registered_at, each.removed_at) for each in intervals)
        return _ClipSearch(intervals[-1].only_track if intervals else None, spans)

    def _load_live(self, channel: str, track: OnlyTrack) -> SpanSet:
        received, imported = self._get_received(channel, track), self._reader.imports.get(channel)
        return received.subtract_spans(imported) if imported else received

    def _load_live_sum(self, channels: Channels, track: OnlyTrack) -> SpanSum:
        spans = (span for channel in channels for span in self._get_live(channel, track))
        return SpanSum(spans, self._window.start)
