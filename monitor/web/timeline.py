"""One channel's lane of the timeline."""

from collections.abc import Iterable
from heapq import nlargest

from monitor.reports import AiringRow, EventLogReader
from monitor.span import Span
from monitor.web.query import Json, format_span

_MARKS_PER_LANE = 150
_MAX_GAPS_PER_LANE = 200
_MAX_AIRING_SECONDS = 1900.0  # A clip of 30 minutes, played slowly.


def choose_default_hours(log_seconds: float) -> float:
    """Choose a shorter window while the log covers less than an hour."""
    return next((hours for hours in (0.05, 0.25) if log_seconds <= 3600 * hours), 1)


def build_lane(reader: EventLogReader, channel: str, window: Span, monitored: Span) -> Json:
    """`monitored` is the part of `window` in which the channel could have been watched."""
    watched = reader.get_watched_spans(channel, window)
    gaps = watched.find_gaps(monitored) if monitored.seconds > 0 else []
    longest = nlargest(_MAX_GAPS_PER_LANE, gaps, key=lambda gap: gap.seconds)
    share = watched.measure_overlap(monitored) / monitored.seconds if monitored.seconds > 0 else 0
    starts = Span(window.start - _MAX_AIRING_SECONDS, window.end)
    airings = reader.query_airings(starts, channel=channel)
    visible = (airing for airing in airings if airing.ended_at > window.start)
    return {
        "channel": channel,
        "watched": int(1000 * share) / 1000,
        "blind": [format_span(*gap) for gap in sorted(longest)],
        "blind_count": len(gaps),
        "marks": _build_marks(visible, window.seconds / _MARKS_PER_LANE),
    }


def _build_marks(airings: Iterable[AiringRow], resolution: float) -> list[Json]:
    """Merge airings within `resolution` seconds into one mark, with the first one's id."""
    groups: list[list[AiringRow]] = []
    for airing in airings:
        if groups and airing.ended_at - groups[-1][0].started_at < resolution:
            groups[-1].append(airing)
        else:
            groups.append([airing])
    return [
        {
            "id": group[0].id,
            "clip": group[0].clip,
            **format_span(group[0].started_at, max(each.ended_at for each in group)),
            "count": len(group),
            "complete": all(each.complete for each in group),
        }
        for group in groups
    ]
