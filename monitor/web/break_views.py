"""Ad breaks, ad minutes and share of voice."""

import time
from functools import partial
from math import inf
from pathlib import Path

from starlette.exceptions import HTTPException

from monitor import reports
from monitor.reports import AdBreak, Calendar, EventLogReader
from monitor.span import Span
from monitor.web.filters import Filters
from monitor.web.query import Json, Query, format_span, format_utc
from monitor.web.result_cache import ResultCache

MAX_AIRING_COUNT = 100_000
MAX_DAY_COUNT = 400
_DAY_SECONDS = 86_400
_DEFAULT_LABEL = "advertiser"
_UNIT_MAX_DAYS = {"hour": 3, "day": 93, "week": inf}


class BreakViews:
    def __init__(self, state_dir: Path, filters: Filters) -> None:
        self._state_dir, self._filters = state_dir, filters
        self._results = ResultCache[tuple[list[AdBreak], Json]]()

    def list_breaks(self, query: Query) -> Json:
        channel, calendar = self._filters.parse_channel(query), Calendar(query.get_zone())
        key = query.get_window(), calendar, channel, query.get_text("by")
        measure = partial(self._measure_breaks, *key)
        if not (result := self._results.get_result(key, measure, query.timeout_seconds)):
            return {"breaks": None}
        shown, page = query.paginate(result[0], 25)
        return result[1] | page | {"breaks": [each.to_record(format_utc) for each in shown]}

    def _measure_breaks(
        self, requested: Span, calendar: Calendar, channel: str | None, by: str
    ) -> tuple[list[AdBreak], Json]:
        window = _resolve_window(requested, calendar)
        with reports.open_event_log_reader(self._state_dir) as reader:
            label = _resolve_label(reader, by)
            if reader.count_airings(window, channel=channel) > MAX_AIRING_COUNT:
                message = f"from: over {MAX_AIRING_COUNT:,} airings; shorten the period"
                raise HTTPException(400, f"{message}, or choose a channel")
            overlapping = reader.list_breaks(window, [channel] if channel else None)
            breaks = [each for each in reversed(overlapping) if each.start >= window.start]
            shares = reports.compute_share_of_voice(reader, breaks, label)
            channels = [channel] if channel else reader.list_channels()
            watched = [
                reader.get_watched_spans(id, window).measure_overlap(window) for id in channels
            ]
        unit = next(
            u for u, days in _UNIT_MAX_DAYS.items() if window.seconds <= days * _DAY_SECONDS
        )
        spans = [span for _, span in calendar.list_periods(unit, window)]
        ad_times = reports.measure_ad_seconds(overlapping, spans)
        return breaks, {
            "from": format_utc(window.start),
            "to": format_utc(window.end),
            "watched_seconds": round(sum(watched), 3),
            "unit": unit,
            "periods": [
                format_span(*s) | t._asdict() for s, t in zip(spans, ad_times, strict=True)
            ],
            "by": f"label:{label}" if label else "clip",
            "share_of_voice": [each._asdict() for each in shares],
        }


def _resolve_window(requested: Span, calendar: Calendar) -> Span:
    """By default the last 24 hours, the first of which is whole. The future is left out."""
    end = min(requested.end, time.time())
    if (start := requested.start) == -inf:
        start = calendar.get_period("hour", end - _DAY_SECONDS + 3599)[1].start
    if end - start > MAX_DAY_COUNT * _DAY_SECONDS:
        raise HTTPException(400, f"from: expected a period of at most {MAX_DAY_COUNT} days")
    return Span(start, max(start, end))


def _resolve_label(reader: EventLogReader, by: str) -> str | None:
    """`by` is `clip` or `label:NAME`, as in `monitor report`."""
    if by == "clip":
        return None
    name = by.removeprefix("label:") or _DEFAULT_LABEL
    if any(name in clip.labels for clip in reader.clips.values()):
        return name
    if by:
        raise HTTPException(400, f"by: no clip in the event log has the label {name!r}")
    return None
