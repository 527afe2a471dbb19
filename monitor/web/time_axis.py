"""The geometry of the timeline's lanes."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import pairwise
from math import ceil, inf

from monitor.span import Span
from monitor.web.query import Json

_TICK_SECONDS = (10, 30, 60, 120, 300, 600, 1800, 3600, 10_800)
_TOUCH_MARGIN_PERCENT = 4.0  # About 14 px at phone width.


class TimeAxis:
    """Maps RFC 3339 times to percentages of a lane's width."""

    def __init__(self, start: str, end: str) -> None:
        self._window = Span(*(datetime.fromisoformat(each).timestamp() for each in (start, end)))

    def to_percent(self, time: str) -> float:
        return min(100, max(0, self._to_percent(datetime.fromisoformat(time).timestamp())))

    def get_extent(self, item: Json) -> Span:
        return Span(self.to_percent(item["started_at"]), self.to_percent(item["ended_at"]))

    def list_touch_areas(self, marks: Sequence[Json]) -> Iterator[Span]:
        """Widen each mark, at most half-way to its neighbours."""
        extents = list(map(self.get_extent, marks))
        middles = [-inf, *((left.end + right.start) / 2 for left, right in pairwise(extents)), inf]
        for extent, (left, right) in zip(extents, pairwise(middles), strict=False):
            yield Span(
                min(extent.start, max(left, extent.start - _TOUCH_MARGIN_PERCENT)),
                max(extent.end, min(right, extent.end + _TOUCH_MARGIN_PERCENT)),
            )

    def list_ticks(self, zone: tzinfo) -> Iterator[tuple[str, str]]:
        start, end = self._window
        step = next(each for each in _TICK_SECONDS if self._window.seconds / each <= 9)
        margin = self._window.seconds / 15
        style = "%H:%M" if step >= 60 else "%H:%M:%S"
        offset = (datetime.fromtimestamp(start, zone).utcoffset() or timedelta()).total_seconds()
        first = step * ceil((start + margin + offset) / step) - int(offset)
        for time in range(first, int(end - margin), step):
            yield f"{self._to_percent(time):.2f}%", f"{datetime.fromtimestamp(time, zone):{style}}"

    def _to_percent(self, time: float) -> float:
        return 100 * (time - self._window.start) / self._window.seconds
