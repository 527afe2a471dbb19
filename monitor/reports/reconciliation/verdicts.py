"""Gives each booking a verdict and a credit."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import Literal

from monitor.reports.coverage import Coverage
from monitor.reports.labels import LabelSelector
from monitor.reports.log_queries import AiringRow, EventLogReader
from monitor.reports.plans.booking import Booking
from monitor.reports.reconciliation.assignment import (
    AiringVerdict,
    Demand,
    assign_airings,
    classify_airing,
    select_airings,
)
from monitor.reports.reconciliation.blind_spots import EDGE_ERROR_SECONDS, BlindSpots
from monitor.sheets import NameResolver
from monitor.span import Span

type Verdict = AiringVerdict | Literal["short", "not-aired", "pending"]

_LENGTH_TOLERANCE_SECONDS = 1.0
_LOG_RESOLUTION_SECONDS = 0.001
_MARGIN_SECONDS = 26 * 3600.0
"""More than the longest day and the largest tolerance."""


@dataclass(slots=True)
class Outcome:
    booking: Booking
    is_exact: bool
    closes_at: float
    verdict: Verdict = "aired"
    airings: list[AiringRow] = field(default_factory=list)
    """The delivered spots."""
    rejected: list[AiringRow] = field(default_factory=list)
    """Airings in the window that are incomplete, too covered, or of another version."""
    outside_window: list[AiringRow] = field(default_factory=list)
    missed: int = 0
    """The spots that provably were not delivered."""
    flags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def delivered(self) -> int:
        return len(self.airings)

    @property
    def credit(self) -> Decimal | None:
        return None if self.booking.rate is None else self.booking.rate * self.missed

    @property
    def note(self) -> str:
        return "; ".join(filter(None, self.notes))


def reconcile_plan(
    bookings: Sequence[Booking], reader: EventLogReader, now: float
) -> list[Outcome]:
    """Return an outcome for each booking, in order, with names resolved to the log's ids."""
    if not bookings:
        return []
    reconciler = _Reconciler(bookings, reader, now)
    by_channel = defaultdict(list)
    for demand in (demands := list(map(reconciler.create_demand, bookings))):
        by_channel[demand.booking.channel].append(demand)
    outcomes: dict[Demand, Outcome] = {}
    for channel, group in by_channel.items():
        outcomes |= reconciler.reconcile_channel(channel, group)
    return [outcomes[demand] for demand in demands]


def select_outcomes(outcomes: Iterable[Outcome], labels: LabelSelector) -> list[Outcome]:
    """Select after reconciling, so that a selection changes no verdict."""
    return [o for o in outcomes if not labels or not labels.clips.isdisjoint(o.booking.clips)]


def format_differences(airing: AiringRow) -> str:
    return ", ".join(
        f"{each['kind']} {each['from']:.1f} to {each['to']:.1f} s" for each in airing.differences
    )


def _get_extent(window_lists: Iterable[Sequence[Span]]) -> Span:
    starts, ends = zip(*((each[0].start, each[-1].end) for each in window_lists), strict=True)
    return Span(min(starts) - _MARGIN_SECONDS, max(ends) + _MARGIN_SECONDS)


class _Reconciler:
    def __init__(self, bookings: Sequence[Booking], reader: EventLogReader, now: float) -> None:
        self._reader = reader
        self._now = max(now, reader.get_extent().end)
        self._duplicates = reader.get_related_clips(duplicates=True)
        self._versions = reader.get_related_clips(duplicates=False)
        self._channel_resolver = NameResolver({id: id for id in reader.list_channels()})
        self._clip_resolver = NameResolver(reader.clip_ids)
        self._get_clips = cache(self._resolve_clips)
        clips = {id for each in bookings for id in self._get_clips(each.clip, each.clips)[1]}
        self._coverage = Coverage(reader, _get_extent(each.windows for each in bookings), clips)
        self._count_hidden_spots = cache(BlindSpots(reader, self._coverage).count_hidden_spots)

    def create_demand(self, booking: Booking) -> Demand:
        clip, clips, same, family = self._get_clips(booking.clip, booking.clips)
        channel = self._channel_resolver.resolve_name(booking.channel)
        if (channel, clip, clips) != (booking.channel, booking.clip, booking.clips):
            booking = booking._replace(channel=channel, clip=clip, clips=clips)
        # An end time that leaves no room to move is the end of the spot, not of a window.
        row = self._reader.clips.get(clips[0])
        spot_seconds = booking.seconds or (row and row.seconds) or 0
        is_exact = booking.windows[0].seconds <= spot_seconds + _LENGTH_TOLERANCE_SECONDS
        tolerance = booking.tolerance_seconds
        windows = [
            Span(start - tolerance, start + tolerance)
            if is_exact
            else Span(start - EDGE_ERROR_SECONDS, end - _LOG_RESOLUTION_SECONDS)
            for start, end in booking.windows
        ]
        return Demand(booking, windows, is_exact, same, family)

    def _resolve_clips(
        self, text: str, codes: tuple[str, ...]
    ) -> tuple[str, tuple[str, ...], frozenset[str], frozenset[str]]:
        """The whole cell is one clip if the log knows it as one, and otherwise a rotation."""
        clip = self._clip_resolver.resolve_name(text)
        is_known = clip in self._reader.clips
        clips = (clip,) if is_known else tuple(map(self._clip_resolver.resolve_name, codes))
        same = frozenset(clips).union(*(self._duplicates.get(id, ()) for id in clips))
        family = same.union(*(self._versions.get(id, ()) for id in same))
        return ", ".join(clips), clips, same, family

    def reconcile_channel(self, channel: str, demands: list[Demand]) -> dict[Demand, Outcome]:
        airings: dict[str, list[AiringRow]] = defaultdict(list)
        for airing in self._reader.query_airings(
            _get_extent(demand.windows for demand in demands),
            channel=channel,
            clips=frozenset[str]().union(*(demand.family for demand in demands)),
        ):
            airings[airing.clip].append(airing)
        # Every spot gets its chance of its own clip before any takes another version.
        airings = assign_airings(demands, airings, attrgetter("clips"), self._get_priority)
        unfilled = [each for each in demands if each.unfilled_count and each.family != each.clips]
        if unfilled:
            airings = assign_airings(unfilled, airings, attrgetter("family"), self._get_priority)
        outcomes = {demand: self._judge_demand(demand) for demand in demands}
        _attribute_outside_airings(outcomes, airings)
        return outcomes

    def _get_priority(self, demand: Demand) -> tuple[float, ...]:
        """An airing that fits several rows goes where its absence would claim a credit."""
        can_hide = self._count_hidden_spots(demand).spot_count > 0
        return can_hide, demand.windows[-1].end, -demand.windows[0].start

    def _judge_demand(self, demand: Demand) -> Outcome:
        booking = demand.booking
        outcome = Outcome(booking, demand.is_exact, demand.windows[-1].end)
        verdicts = []
        for airing in sorted(demand.airings, key=attrgetter("started_at")):
            verdict, note = self._judge_airing(demand, airing)
            if verdict == "aired":
                outcome.airings.append(airing)
            else:
                outcome.rejected.append(airing)
                outcome.notes.append(note)
                verdicts.append(verdict)
        _flag_airings(outcome)
        if len(booking.clips) > 1 and booking.shares:
            self._check_rotation(outcome)
        if not (undelivered_count := booking.ordered - outcome.delivered):
            return outcome
        outcome.missed = undelivered_count - verdicts.count("not-monitored")
        # At an exact time a faulty airing is the spot. In a window, another airing can replace it.
        open_count = demand.unfilled_count if demand.is_exact else undelivered_count
        if open_count and self._now < outcome.closes_at:
            outcome.verdict, outcome.missed = "pending", 0
            return outcome
        hidden_count, reason = self._count_hidden_spots(demand) if open_count else (0, "")
        outcome.missed = max(0, outcome.missed - min(hidden_count, open_count))
        outcome.notes.append(reason)
        if not outcome.missed:
            outcome.verdict = "not-monitored"
        elif not demand.airings and not hidden_count:
            outcome.verdict = "not-aired"
        else:
            outcome.verdict = verdicts[0] if booking.ordered == 1 else "short"
        return outcome

    def _check_rotation(self, outcome: Outcome) -> None:
        """Flag a clip that took more of the ordered spots than its share, rounded up."""
        booking, shares = outcome.booking, outcome.booking.shares
        if len(shares) != len(booking.clips) or not math.isclose(sum(shares), 1, abs_tol=0.025):
            outcome.notes.append("rotation not checked: give each clip a share, 100% in all")
            return
        counts = Counter(airing.clip for airing in outcome.airings)
        excesses = []
        for clip, share in zip(booking.clips, shares, strict=True):
            count = sum(counts[each] for each in {clip, *self._duplicates.get(clip, ())})
            if count > math.ceil(round(share / sum(shares) * booking.ordered, 6)):
                excesses.append(f"{clip} took {count} of {booking.ordered} spots, over {share:.0%}")
        if excesses:
            outcome.flags.append("wrong-rotation")
            outcome.notes.append(f"wrong rotation: {', '.join(excesses)}")

    def _judge_airing(self, demand: Demand, airing: AiringRow) -> tuple[AiringVerdict, str]:
        booking = demand.booking
        verdict = classify_airing(airing, booking.max_covered)
        if airing.clip in demand.clips:
            if airing.complete and verdict != "aired":
                return verdict, f"{airing.covered:.1%} covered, over {booking.max_covered:.1%}"
            return verdict, format_differences(airing)
        if verdict == "not-monitored":
            return verdict, f"a version aired, but partly unseen: {format_differences(airing)}"
        if not demand.clips.isdisjoint(airing.alternatives):
            return "not-monitored", f"the airing fits {airing.clip} and the booked clip equally"
        span = Span(airing.started_at, airing.ended_at)
        find_unsearched = self._coverage.find_unsearched_spans
        if airing.complete or not any(
            find_unsearched(airing.channel, c, span) for c in booking.clips
        ):
            return "wrong-version", f"{airing.clip} aired instead"
        return "not-monitored", "a version aired while the clip was not searched for"


def _flag_airings(outcome: Outcome) -> None:
    booking = outcome.booking
    for airing in outcome.airings if booking.seconds else ():
        if abs(airing.seconds - (booking.seconds or 0)) > _LENGTH_TOLERANCE_SECONDS:
            outcome.flags.append("wrong-length")
            outcome.notes.append(
                f"wrong length: booked {booking.seconds:g} s, aired {airing.seconds:.1f} s"
            )
            break
    if others := {id for each in outcome.airings for id in each.alternatives} - {*booking.clips}:
        outcome.flags.append("ambiguous-version")
        outcome.notes.append(f"{', '.join(sorted(others))} fits equally")


def _attribute_outside_airings(
    outcomes: Mapping[Demand, Outcome], unassigned: Mapping[str, Sequence[AiringRow]]
) -> None:
    """Give each unassigned airing to the nearest row of its clip and days that lacks a spot."""
    candidates = []
    for demand, outcome in outcomes.items():
        if outcome.verdict == "aired":
            continue
        for airings in filter(None, map(unassigned.get, demand.clips)):
            for airing in select_airings(airings, demand.booking.day_span):
                time = airing.started_at
                distance = min(max(start - time, time - end) for start, end in demand.windows)
                if distance > 0:
                    candidates.append((distance, airing, outcome))
    attributed = set()
    for _, airing, outcome in sorted(candidates, key=lambda candidate: candidate[:2]):
        listed_count = outcome.delivered + len(outcome.outside_window)
        if airing.id not in attributed and listed_count < outcome.booking.ordered:
            attributed.add(airing.id)
            if not outcome.outside_window:
                outcome.flags.append("outside-window")
            outcome.outside_window.append(airing)
            time_text = outcome.booking.calendar.to_datetime(airing.started_at)
            outcome.notes.append(f"aired outside the window at {time_text:%Y-%m-%d %H:%M:%S}")
