"""Sets of time intervals."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from monitor.span import Span


class SpanSet:
    """The union of `spans`."""

    def __init__(self, spans: Iterable[tuple[float, float]]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted(spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(end, self._ends[-1])
            else:
                self._starts.append(start)
                self._ends.append(end)

    def __iter__(self) -> Iterator[Span]:
        return map(Span, self._starts, self._ends, strict=True)

    def covers_span(self, window: Span) -> bool:
        last = bisect_right(self._starts, window.start) - 1
        return last >= 0 and self._ends[last] >= window.end

    def intersect_span(self, window: Span) -> list[Span]:
        indexes = range(
            bisect_right(self._ends, window.start), bisect_left(self._starts, window.end)
        )
        return [
            Span(max(self._starts[index], window.start), min(self._ends[index], window.end))
            for index in indexes
        ]

    def measure_overlap(self, window: Span) -> float:
        return sum(span.seconds for span in self.intersect_span(window))

    def find_gaps(self, window: Span) -> list[Span]:
        edges = [
            window.start,
            *(edge for span in self.intersect_span(window) for edge in span),
            window.end,
        ]
        return [Span(*gap) for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1]]

    def subtract_spans(self, other: SpanSet) -> SpanSet:
        return SpanSet(gap for span in self for gap in other.find_gaps(span))


class SpanSum:
    """Measures spans that may overlap, counting each of them, in logarithmic time."""

    def __init__(self, spans: Iterable[Span], origin: float) -> None:
        """Sums are relative to `origin`, as sums of Unix times would lose precision."""
        spans = list(spans)
        self._origin = origin
        self._edges = [sorted(span[side] - origin for span in spans) for side in (0, 1)]
        self._sums = [[0.0, *accumulate(edges)] for edges in self._edges]

    def measure_overlap(self, window: Span) -> float:
        return self._measure_before(window.end) - self._measure_before(window.start)

    def _measure_before(self, time: float) -> float:
        time -= self._origin
        started, ended = (bisect_right(edges, time) for edges in self._edges)
        return (started - ended) * time - self._sums[0][started] + self._sums[1][ended]
