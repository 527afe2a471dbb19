"""Assigns each airing to at most one spot, so that as many spots as possible are delivered."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Literal

from monitor.reports.log_queries import AiringRow
from monitor.reports.plans.booking import Booking
from monitor.reports.reconciliation.pairing import pair_times
from monitor.span import Span

type AiringVerdict = Literal["aired", "not-monitored", "partial", "wrong-version"]

# When airings compete for a spot, the one that is best for the broadcaster gets it.
_RANKS: dict[AiringVerdict, int] = {
    "aired": 4,
    "not-monitored": 3,
    "partial": 2,
    "wrong-version": 1,
}
_get_id, _get_start = attrgetter("id"), attrgetter("started_at")


@dataclass(slots=True, eq=False)
class Demand:
    booking: Booking
    windows: Sequence[Span]
    """An airing must start in one of these, both edges included."""
    is_exact: bool
    clips: frozenset[str]
    """The booked clips and their duplicates."""
    family: frozenset[str]
    """Those and their other versions."""
    airings: list[AiringRow] = field(default_factory=list)

    @property
    def unfilled_count(self) -> int:
        return self.booking.ordered - len(self.airings)

    def get_rank(self, airing: AiringRow) -> int:
        return _RANKS[classify_airing(airing, self.booking.max_covered)]


def classify_airing(airing: AiringRow, max_covered: float | None = None) -> AiringVerdict:
    """Return what an airing of the booked clip proves."""
    if airing.complete:
        return "aired" if max_covered is None or airing.covered <= max_covered else "partial"
    seconds = defaultdict[str, float](float)
    for difference in airing.differences:
        seconds[difference["kind"]] += difference["to"] - difference["from"]
    if seconds.keys() == {"unseen"} and not airing.correction_json:
        return "not-monitored"
    changed_seconds = max(seconds["picture"], seconds["sound"])
    return "wrong-version" if changed_seconds > seconds["missing"] else "partial"


def select_airings(airings: Sequence[AiringRow], window: Span) -> Sequence[AiringRow]:
    """Return those of the sorted `airings` that start in `window`, both edges included."""
    first = bisect_left(airings, window.start, key=_get_start)
    return airings[first : bisect_right(airings, window.end, first, key=_get_start)]


def assign_airings(
    demands: Sequence[Demand],
    airings: Mapping[str, Sequence[AiringRow]],
    get_clips: Callable[[Demand], frozenset[str]],
    get_priority: Callable[[Demand], tuple[float, ...]],
) -> dict[str, list[AiringRow]]:
    """Fill `demands` from `airings`, which are by clip and sorted. Return the unassigned ones."""
    holders: dict[str, Demand] = {}
    exact_groups, flexible_clips = defaultdict(list), set[str]()
    for demand in demands:
        booking = demand.booking
        if demand.is_exact and booking.ordered == len(booking.windows) == len(booking.clips) == 1:
            exact_groups[get_clips(demand)].append(demand)
        else:
            flexible_clips |= get_clips(demand)
    for clips, group in exact_groups.items():
        free = [each for clip in clips for each in airings.get(clip, ()) if each.id not in holders]
        if len(group) > 1 and len({demand.booking.max_covered for demand in group}) > 1:
            flexible_clips |= clips
        for demand, airing in _pair_exact_times(group, sorted(free, key=_get_start)):
            # Where windows compete too, inferior airings wait until all others are assigned.
            if flexible_clips.isdisjoint(clips) or demand.get_rank(airing) == _RANKS["aired"]:
                demand.airings.append(airing)
                holders[airing.id] = demand
    candidates = {
        demand: _list_candidates(demand, get_clips(demand), airings)
        for demand in demands
        if not flexible_clips.isdisjoint(get_clips(demand))
    }
    # A priority is costly, and matters only among demands that share a candidate.
    claim_counts = Counter(map(_get_id, chain.from_iterable(candidates.values())))
    shared_ids = {id for id, count in claim_counts.items() if count > 1}
    unfilled = sorted(
        (d for d, each in candidates.items() if each and d.unfilled_count),
        key=lambda d: () if shared_ids.isdisjoint(map(_get_id, candidates[d])) else get_priority(d),
    )
    for rank in _RANKS.values():
        exhausted: set[Demand] = set()
        for demand in unfilled:
            _fill_demand(demand, rank, candidates, holders, exhausted)
        unfilled = [demand for demand in unfilled if demand.unfilled_count]
    return {clip: [a for a in each if a.id not in holders] for clip, each in airings.items()}


def _pair_exact_times(
    demands: list[Demand], airings: Sequence[AiringRow]
) -> list[tuple[Demand, AiringRow]]:
    if not airings:
        return []
    demands.sort(key=lambda demand: demand.windows[0])
    pairs = pair_times(
        [demand.booking.windows[0].start for demand in demands],
        list(map(_get_start, airings)),
        list(map(demands[0].get_rank, airings)),
        demands[0].booking.tolerance_seconds,
    )
    return [(demands[demand_index], airings[index]) for demand_index, index in pairs]


def _list_candidates(
    demand: Demand, clips: frozenset[str], airings: Mapping[str, Sequence[AiringRow]]
) -> list[AiringRow]:
    candidates: list[AiringRow] = []
    for clip in sorted(clips):
        for window in demand.windows:
            candidates += select_airings(airings.get(clip, ()), window)
    if len(candidates) > 1:
        candidates.sort(key=_get_start)
    return candidates


def _fill_demand(
    demand: Demand,
    rank: int,
    candidates: Mapping[Demand, Sequence[AiringRow]],
    holders: dict[str, Demand],
    exhausted: set[Demand],
) -> None:
    """Add airings of at least `rank`, along augmenting paths once no candidate is free."""
    for airing in candidates[demand]:
        if airing.id not in holders and demand.get_rank(airing) >= rank:
            demand.airings.append(airing)
            holders[airing.id] = demand
            if not demand.unfilled_count:
                return
    while demand.unfilled_count:
        if not (path := _find_augmenting_path(demand, rank, candidates, holders, exhausted)):
            return
        for taker, airing in path:
            if holder := holders.get(airing.id):
                holder.airings.remove(airing)
            taker.airings.append(airing)
            holders[airing.id] = taker


def _find_augmenting_path(
    start: Demand,
    rank: int,
    candidates: Mapping[Demand, Sequence[AiringRow]],
    holders: Mapping[str, Demand],
    exhausted: set[Demand],
) -> list[tuple[Demand, AiringRow]]:
    """Search breadth first. After a failure, the visited demands can never reach a free airing."""
    paths: dict[Demand, list[tuple[Demand, AiringRow]]] = {start: []}
    queue = [start]
    for demand in queue:
        for airing in candidates.get(demand, ()):
            holder = holders.get(airing.id)
            if holder in paths or holder in exhausted:
                continue
            if demand.get_rank(airing) >= (holder.get_rank(airing) if holder else rank):
                if holder is None:
                    return [*paths[demand], (demand, airing)]
                paths[holder] = [*paths[demand], (demand, airing)]
                queue.append(holder)
    exhausted.update(queue)
    return []
