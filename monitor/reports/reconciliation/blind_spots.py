"""Counts the spots that could have aired unnoticed."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from monitor.reports.coverage import Coverage
from monitor.reports.log_queries import EventLogReader
from monitor.reports.reconciliation.assignment import Demand
from monitor.span import Span
from monitor.span_set import SpanSet

EDGE_ERROR_SECONDS = 0.5
"""The error of a measured air time, which must not decide a verdict at a window's edge."""
_MAX_UNNOTICED_SECONDS = 4.0
"""So much of a spot can air outside a gap without being reported as a partial airing."""
_DEFAULT_SPOT_SECONDS = 1.0


class HiddenSpots(NamedTuple):
    spot_count: int
    reason: str


_NO_HIDDEN_SPOTS = HiddenSpots(0, "")


class BlindSpots:
    def __init__(self, reader: EventLogReader, coverage: Coverage) -> None:
        self._reader, self._coverage = reader, coverage
        self._channels = set(reader.list_channels())
        self._undecided = defaultdict(list)
        for event in reader.list_undecided_events():
            start = datetime.fromisoformat(event["started_at"]).timestamp()
            self._undecided[event["channel"]].append((event["clip"], start))

    def count_hidden_spots(self, demand: Demand) -> HiddenSpots:
        booking = demand.booking
        channel, clips = booking.channel, self._reader.clips
        if channel not in self._channels:
            return HiddenSpots(booking.ordered, f"no channel {channel!r} was ever watched")
        for clip in booking.clips:
            if clip not in clips:
                return HiddenSpots(booking.ordered, f"no clip {clip!r} was ever on the watchlist")
        seconds = min(
            clips[clip].seconds or booking.seconds or _DEFAULT_SPOT_SECONDS
            for clip in booking.clips
        )
        gaps = [
            gap for window in demand.windows for gap in self._find_gaps(demand, window, seconds)
        ]
        if not (gaps or self._undecided[channel]):
            return _NO_HIDDEN_SPOTS
        count = sum(max(1, int((gap.seconds + _MAX_UNNOTICED_SECONDS) / seconds)) for gap in gaps)
        reasons = [self._describe_gaps(demand, SpanSet(gaps))] if gaps else []
        for clip, start in self._undecided[channel]:
            if clip in demand.family and any(w.start <= start <= w.end for w in demand.windows):
                count += 1
                reasons.append(f"{clip} is on air, and has no verdict yet")
        return HiddenSpots(count, "; ".join(reasons))

    def _find_gaps(self, demand: Demand, window: Span, spot_seconds: float) -> list[Span]:
        """Return the unsearched spans that could hide a spot which starts in `window`."""
        booking, extended = demand.booking, Span(window.start, window.end + spot_seconds)
        gaps = [
            gap
            for clip in booking.clips
            for gap in self._coverage.find_unsearched_spans(booking.channel, clip, extended)
        ]
        if not gaps:
            return gaps
        last_start = max(window.end - EDGE_ERROR_SECONDS, window.start)
        min_seconds = max(spot_seconds - _MAX_UNNOTICED_SECONDS, spot_seconds / 2)
        merged = SpanSet(gaps) if len(booking.clips) > 1 else gaps
        return [gap for gap in merged if gap.start <= last_start and gap.seconds >= min_seconds]

    def _describe_gaps(self, demand: Demand, gaps: SpanSet) -> str:
        channel, find_unreceived = demand.booking.channel, self._coverage.find_unreceived_spans
        parts = [part for window in demand.windows for part in gaps.intersect_span(window)]
        share = (
            f"{sum(part.seconds for part in parts):.0f} s"
            f" of {sum(window.seconds for window in demand.windows):.0f} s"
        )
        if any(
            find_unreceived(channel, clip, gap) for clip in demand.booking.clips for gap in gaps
        ):
            return f"the channel, or the track that the clip needs, was unwatched for {share}"
        return f"the clip was not searched for during {share}"
