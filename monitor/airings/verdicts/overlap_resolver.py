"""Of the hypotheses about the same air, accepts the one that explains it best. Pure functions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from monitor.airings.match import Match
from monitor.airings.parameters import EDGE_SECONDS, TRACKING, VERDICT
from monitor.airings.verdicts.hypotheses import Hypothesis, build_hypotheses
from monitor.span import Span
from monitor.symbols import ClipInfo
from monitor.times import StreamTime


@dataclass(frozen=True, slots=True, eq=False)
class AcceptedMatch:
    """What is remembered of an airing for as long as its air is buffered."""

    span: Span
    digest: str
    info: ClipInfo
    complete: bool
    is_interrupted: bool
    score: float

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> AcceptedMatch:
        match, span, complete = hypothesis.matches[-1], hypothesis.span, hypothesis.complete
        is_interrupted = match.is_interrupted and not complete
        return cls(span, match.clip.digest, match.info, complete, is_interrupted, hypothesis.score)


@dataclass(frozen=True, slots=True)
class Acceptance:
    hypothesis: Hypothesis
    accepted: AcceptedMatch
    replaced: list[AcceptedMatch]
    alternatives: list[Hypothesis]


@dataclass(frozen=True, slots=True)
class Resolution:
    acceptances: list[Acceptance]
    pending: list[Hypothesis]
    rejected: list[Hypothesis]
    """Those whose air no airing explains."""


def resolve_overlaps(
    hypotheses: Iterable[Hypothesis],
    accepted: Iterable[AcceptedMatch],
    tracked: Sequence[Match],
    now: StreamTime,
) -> Resolution:
    """Decide each hypothesis that no `tracked` match could still outscore."""
    queue, accepted = _sort_by_score(hypotheses), list(accepted)
    acceptances, rejected = [], []
    pending: list[Hypothesis] = []
    used: set[Match] = set()
    while queue:
        hypothesis = queue.pop(0)
        if used.intersection(hypothesis.matches):
            continue
        if _is_contested(hypothesis, pending, tracked, now):
            pending.append(hypothesis)
            continue
        match, span = hypothesis.match, hypothesis.span
        holders = find_holders(accepted, match, span)
        if hypothesis.confidence >= VERDICT.min_confidence and _can_replace(hypothesis, holders):
            winner = AcceptedMatch.from_hypothesis(hypothesis)
            alternatives = [other for other in queue if _fits_equally(hypothesis, other)]
            acceptances.append(Acceptance(hypothesis, winner, holders, alternatives))
            accepted = [each for each in accepted if each not in holders] + [winner]
            used.update(hypothesis.matches)
        elif holders:
            queue = _sort_by_score([*queue, *_build_remainders(hypothesis, holders)])
        else:
            rejected.append(hypothesis)
    return Resolution(acceptances, [h for h in pending if used.isdisjoint(h.matches)], rejected)


def find_holders(
    accepted: Iterable[AcceptedMatch], match: Match, span: Span
) -> list[AcceptedMatch]:
    return [
        each
        for each in accepted
        if each.span.end > span.start
        and _are_rivals(each.info, match.info)
        and span.is_same_air(each.span)
    ]


def are_related(left: Match, right: Match) -> bool:
    """Whether they compete for the same air, or are consecutive pieces of one clip."""
    if not _are_rivals(left.info, right.info):
        return False
    earlier, later = sorted((left, right), key=lambda match: match.first_time)
    return left.matched_span.is_same_air(right.matched_span) or (
        left.clip.digest == right.clip.digest
        and later.first_time < earlier.last_time + VERDICT.join_seconds + 0.5
        and later.time_map.to_clip_time(later.first_time)
        > earlier.time_map.to_clip_time(earlier.last_time) - VERDICT.join_seconds
    )


def _are_rivals(left: ClipInfo, right: ClipInfo) -> bool:
    """A sound-only clip competes with a picture clip only if it could be its whole sound track."""
    shorter, longer = sorted((left.body_seconds, right.body_seconds))
    return left.has_picture == right.has_picture or (
        left.has_sound and right.has_sound and shorter >= VERDICT.min_soundtrack_share * longer
    )


def _sort_by_score(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


def _is_contested(
    hypothesis: Hypothesis, better: list[Hypothesis], tracked: Sequence[Match], now: StreamTime
) -> bool:
    own, span = hypothesis.match, hypothesis.span
    if any(_are_rivals(own.info, h.match.info) and span.is_same_air(h.span) for h in better):
        return True
    if not hypothesis.complete:
        return any(are_related(match, other) for match in hypothesis.matches for other in tracked)
    # An ad outranks its own sound track, even if its picture has stopped matching.
    if not own.has_picture and any(o.language is None and are_related(own, o) for o in tracked):
        return True
    return any(
        _are_rivals(own.info, other.info)
        and other.last_time > now - TRACKING.match_lag_seconds[other.language is not None]
        and span.is_same_air(other.matched_span)
        and other.evidence_seconds >= TRACKING.min_rival_evidence_seconds
        and other.end - other.first_time > span.seconds - 1
        and (other.first_time < span.start + 1 or other.clip.digest != own.clip.digest)
        for other in tracked
    )


def _fits_equally(winner: Hypothesis, other: Hypothesis) -> bool:
    """Whether nothing that was received separates another clip from the winner."""
    own, rival = winner.comparisons[0], other.comparisons[0]
    return (
        other.match.clip.digest != winner.match.clip.digest
        and other.match.has_picture == winner.match.has_picture
        and other.confidence >= VERDICT.min_confidence
        and [each.kind for each in other.differences] == [each.kind for each in winner.differences]
        and abs(other.coverage - winner.coverage) * winner.span.seconds <= EDGE_SECONDS
        and max(abs(other.start - winner.start), abs(other.end - winner.end)) <= EDGE_SECONDS
        and rival.unexplained - own.unexplained <= VERDICT.max_unexplained_excess
        and own.sound_score - rival.sound_score <= VERDICT.max_sound_score_excess
    )


def _can_replace(hypothesis: Hypothesis, holders: list[AcceptedMatch]) -> bool:
    """A verdict yields only to what it could not consider: a new clip, or resumed input."""
    match = hypothesis.match
    return not holders or (
        all(
            h.is_interrupted or (match.look_back and h.digest != match.clip.digest) for h in holders
        )
        and hypothesis.score > sum(h.score for h in holders) + VERDICT.replacement_margin_seconds
    )


def _build_remainders(hypothesis: Hypothesis, holders: list[AcceptedMatch]) -> list[Hypothesis]:
    """A cut airing may appear to continue into the next. The part outside `holders` did air."""
    start, end = min(h.span.start for h in holders), max(h.span.end for h in holders)
    return [
        remainder
        for taken in (Span(start, inf), Span(-inf, end))
        for remainder in build_hypotheses(c.exclude_span(taken) for c in hypothesis.comparisons)
        if remainder.confidence >= VERDICT.min_confidence and remainder.score < hypothesis.score
    ]
