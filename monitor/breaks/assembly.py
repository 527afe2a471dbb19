"""Groups one channel's items and marks into breaks. docs/breaks.md states the rules."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

from monitor.breaks.marks import Spot, find_cued_spans, find_spots
from monitor.breaks.models import AdBreak, BreakItem, EdgeEvidence, Mark
from monitor.breaks.parameters import ASSEMBLY
from monitor.span import MAX_SEPARATOR_SECONDS, Span
from monitor.span_set import SpanSet

_get_start = attrgetter("start")


@dataclass(slots=True)
class _Run:
    """Evidence of a break, with no pause in it until runs are joined."""

    start: float
    end: float
    items: list[BreakItem]
    weight: float = 1.0
    """At 1 or more, it is a break."""
    starts_at_cue: bool = False
    ends_at_cue: bool = False

    def absorb_run(self, later: _Run) -> None:
        if later.start < self.start + MAX_SEPARATOR_SECONDS:
            self.starts_at_cue |= later.starts_at_cue
        if later.end > self.end + MAX_SEPARATOR_SECONDS:
            self.ends_at_cue = later.ends_at_cue
        elif later.end > self.end - MAX_SEPARATOR_SECONDS:
            self.ends_at_cue |= later.ends_at_cue
        self.end, self.weight = max(self.end, later.end), self.weight + later.weight
        self.items += later.items


class BreakAssembler:
    """`items` and `marks` are in order of start. The items' positions are set in place.

    `searched` is the air in which discovery looked for unregistered ads. With `max_gap_seconds`,
    every pause up to that length is part of a break.
    """

    def __init__(
        self,
        channel: str,
        items: Sequence[BreakItem],
        marks: Sequence[Mark],
        watched: SpanSet,
        searched: SpanSet,
        max_gap_seconds: float | None = None,
    ) -> None:
        self._channel, self._items, self._marks = channel, items, marks
        self._watched, self._searched = watched, searched
        self._bridged_seconds = (
            Span(ASSEMBLY.min_spot_seconds, ASSEMBLY.max_gap_seconds)
            if max_gap_seconds is None
            else Span(0.0, max_gap_seconds)
        )
        self._max_pause_seconds = min(MAX_SEPARATOR_SECONDS, self._bridged_seconds.end)
        self._separators = SpanSet(mark[1:3] for mark in marks if mark.kind == "separator")
        self._spots = self._select_free_spots() if marks else []

    def list_breaks(self) -> list[AdBreak]:
        joined: list[_Run] = []
        for run in self._iter_runs():
            if run.weight < 0.99:
                continue
            if joined and self._is_bridged(joined[-1], run):
                joined[-1].absorb_run(run)
            else:
                joined.append(run)
        return list(map(self._build_break, joined))

    def _select_free_spots(self) -> list[Spot]:
        """Return the spots in which no item is known."""
        starts = list(map(_get_start, self._items))
        ends = [-float("inf"), *accumulate((item.end for item in self._items), max)]
        margin = ASSEMBLY.edge_tolerance_seconds
        return [
            spot
            for spot in find_spots(self._marks)
            if ends[bisect_left(starts, spot.end - margin)] < spot.start + margin
        ]

    def _iter_runs(self) -> Iterator[_Run]:
        parts = [_Run(item.start, item.end, [item]) for item in self._items]
        if self._marks:
            parts += [_Run(*span, [], 1.0, True, True) for span in find_cued_spans(self._marks)]
            for start, end, has_standard_length, is_weak in self._spots:
                if has_standard_length:
                    count = ASSEMBLY.min_weak_spot_count if is_weak else ASSEMBLY.min_spot_count
                    item = BreakItem("unidentified", start, end)
                    parts.append(_Run(start, end, [item], 1 / count))
            parts.sort(key=_get_start)
        run = None
        for part in parts:
            if run and self._measure_pause(run.end, part.start) <= self._max_pause_seconds:
                run.absorb_run(part)
                continue
            if run:
                yield run
            run = part
        if run:
            yield run

    def _measure_pause(self, start: float, end: float) -> float:
        if not self._marks or end - start <= self._max_pause_seconds:
            return end - start
        return end - start - self._separators.measure_overlap(Span(start, end))

    def _is_bridged(self, earlier: _Run, later: _Run) -> bool:
        shortest, longest = self._bridged_seconds
        is_cued = earlier.ends_at_cue or later.starts_at_cue
        return not is_cued and shortest <= later.start - earlier.end <= longest

    def _build_break(self, run: _Run) -> AdBreak:
        margin = MAX_SEPARATOR_SECONDS
        started_by = self._get_evidence(run.start, -margin, run.starts_at_cue)
        ended_by = self._get_evidence(run.end, margin, run.ends_at_cue)
        # Without marks, only discovery can tell an unregistered ad from the programme.
        is_start_known = self._is_edge_known(started_by, run.start, -margin)
        items, count = self._number_items(run, 0 if is_start_known else None)
        size = count if self._is_edge_known(ended_by, run.end, margin) else None
        return AdBreak(self._channel, run.start, run.end, items, size, started_by, ended_by)

    def _get_evidence(self, edge: float, outward: float, is_cued: bool) -> EdgeEvidence | None:
        if is_cued:
            return "cue"
        if not self._watched.covers_span(_span_between(edge, edge + outward)):
            return None
        margin = ASSEMBLY.edge_tolerance_seconds
        if self._marks and (
            self._separators.intersect_span(Span(edge - margin, edge + margin))
            or self._find_spot(edge - outward)
        ):
            return "separator"
        return "item"

    def _is_edge_known(self, evidence: EdgeEvidence | None, edge: float, outward: float) -> bool:
        if evidence == "item":
            return self._searched.covers_span(_span_between(edge, edge + outward))
        if evidence == "separator":
            # A spot of an odd length may be an ad or a piece of programme.
            return self._find_spot(edge + outward * ASSEMBLY.min_spot_seconds / 4) is None
        return evidence == "cue"

    def _find_spot(self, time: float) -> Spot | None:
        index = bisect_right(self._spots, time, key=_get_start) - 1
        return self._spots[index] if index >= 0 and time < self._spots[index].end else None

    def _number_items(self, run: _Run, count: int | None) -> tuple[list[BreakItem], int | None]:
        """Add an item for each pause. `count` becomes None at one that may hold several ads."""
        items: list[BreakItem] = []
        end, holder = run.start, None
        for item in (*run.items, None):
            start = item.start if item else run.end
            if self._measure_pause(end, start) > MAX_SEPARATOR_SECONDS:
                spot = self._find_spot((end + start) / 2)
                if spot and start - end - (spot.end - spot.start) > 2 * MAX_SEPARATOR_SECONDS:
                    spot = None
                count = count + 1 if spot and count is not None else None
                span = spot[:2] if spot else (end, start)
                items.append(BreakItem("unidentified", *span, position=count))
            if item is None:
                break
            if holder and min(item.end - end, start - holder.start) <= ASSEMBLY.overlap_seconds:
                holder, nested = sorted((holder, item), key=_rank_holder)
                nested.is_nested = True
            else:
                holder, count = item, None if count is None else count + 1
            item.position, end = count, max(end, item.end)
            items.append(item)
        return items, count


def _span_between(first: float, second: float) -> Span:
    return Span(first, second) if first < second else Span(second, first)


def _rank_holder(item: BreakItem) -> float:
    """The longer item holds the air. Of equals, an airing does."""
    return -item.seconds - (item.kind == "airing") * ASSEMBLY.edge_tolerance_seconds
