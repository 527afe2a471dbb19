"""Finds the times at which an airing of the client's would not have been seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from itertools import product
from typing import Any

from monitor.reports import Calendar, Coverage, EventLogReader, Outcome
from monitor.span import Span

type Row = dict[str, Any]

_MIN_BLIND_SECONDS = 0.05  # Below this, a gap is rounding.


class BlindSpotFinder:
    """Only the elapsed part of a period counts."""

    def __init__(
        self,
        reader: EventLogReader,
        clips: Collection[str],
        outcomes: Iterable[Outcome],
        now: float,
    ) -> None:
        self._reader, self._clips = reader, sorted(clips)
        self._booked_clips = {clip for outcome in outcomes for clip in outcome.booking.clips}
        self._now = max(now, reader.get_extent().end)  # A source's clock may be ahead of ours.
        self._get_coverage = cache(partial(Coverage, reader, clips=clips))

    def measure_watched(self, channel: str, period: Span) -> float:
        """Return a share, from 0 to 1."""
        past = self._clip_to_now(period)
        seconds = self._reader.get_watched_spans(channel, past).measure_overlap(past)
        return seconds and seconds / past.seconds

    def list_spots(self, channel: str, period: Span, calendar: Calendar) -> Iterator[Row]:
        """Yield the outages, and the watched spans in which a clip was not searched for."""
        past = self._clip_to_now(period)
        received = self._reader.get_watched_spans(channel, past)
        spots = defaultdict[Span, list[str]](list, {gap: [] for gap in received.find_gaps(past)})
        clips = [clip for clip in self._clips if self._is_current(clip, past)]
        for watched, clip in product(received.intersect_span(past), clips):
            for gap in self._get_coverage(past).find_unsearched_spans(channel, clip, watched):
                spots[gap].append(clip)
        for span, omitted in sorted(spots.items()):
            if span.seconds < _MIN_BLIND_SECONDS:
                continue
            started_at, ended_at = map(calendar.to_datetime, span)
            yield {
                "channel": channel,
                "started_at": started_at,
                "ended_at": ended_at,
                "zone": started_at.tzname(),
                "seconds": round(span.seconds, 3),
                "cause": f"Not searched for {', '.join(omitted)}" if omitted else "Not monitored",
            }

    def _clip_to_now(self, period: Span) -> Span:
        return Span(period.start, max(period.start, min(period.end, self._now)))

    def _is_current(self, clip: str, period: Span) -> bool:
        """An unbooked clip that left the watchlist before `period` is of an earlier campaign."""
        intervals = self._reader.registrations.get(clip)
        was_removed = intervals and intervals[-1].removed_at <= period.start
        return clip in self._booked_clips or not was_removed
