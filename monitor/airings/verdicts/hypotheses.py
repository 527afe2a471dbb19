"""From comparisons of one clip to a hypothesis about an airing: its times and differences."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass

import numpy as np

from monitor.airings.compare.regions import join_boxes
from monitor.airings.findings import Box, Difference, DifferenceKind
from monitor.airings.match import Comparison, Match
from monitor.airings.parameters import EDGE_SECONDS, VERDICT
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Flags, find_runs
from monitor.times import ClipTime, StreamTime

_EDGE_STEPS, _JOIN_STEPS = EDGE_SECONDS / STEP_SECONDS, round(VERDICT.join_seconds / STEP_SECONDS)


@dataclass(frozen=True, slots=True, eq=False)
class Hypothesis:
    comparisons: tuple[Comparison, ...]
    start: StreamTime
    end: StreamTime
    coverage: float
    confidence: float
    differences: tuple[Difference, ...]
    score: float
    """Seconds of air explained, with a bonus for completeness and for closeness."""

    @property
    def match(self) -> Match:
        return self.comparisons[0].match

    @property
    def matches(self) -> list[Match]:
        return [comparison.match for comparison in self.comparisons]

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)

    @property
    def complete(self) -> bool:
        return not self.differences


@dataclass(frozen=True, slots=True)
class _Piece:
    """The steps from `first` to `stop` of a comparison."""

    comparison: Comparison
    first: int
    stop: int

    @property
    def start(self) -> StreamTime:
        return self.comparison.match.get_step_time(self.first)

    @property
    def end(self) -> StreamTime:
        return self.comparison.match.get_step_time(self.stop)


def build_hypotheses(comparisons: Iterable[Comparison]) -> list[Hypothesis]:
    """One for each comparison, and one for each chain of them that continue each other."""
    pieces = sorted(filter(None, map(_find_piece, comparisons)), key=lambda piece: piece.start)
    hypotheses = [_build_hypothesis([piece]) for piece in pieces]
    edited = [
        piece
        for piece, hypothesis in zip(pieces, hypotheses, strict=True)
        if not hypothesis.complete and piece.comparison.confidence >= VERDICT.min_confidence
    ]
    joined: set[Comparison] = set()
    for index, piece in enumerate(edited):
        chain = [piece]
        for later in edited[index + 1 :] if piece.comparison not in joined else ():
            earlier = _trim_to_edit(chain[-1])
            if continuation := _find_continuation(earlier, later):
                chain[-1:] = earlier, continuation
                joined.add(later.comparison)
        if len(chain) > 1:
            hypotheses.append(_build_hypothesis(chain))
    return hypotheses


def _find_piece(comparison: Comparison) -> _Piece | None:
    in_body = comparison.match.clip.fingerprint.in_body
    if not (comparison.same & in_body).any():
        return None
    steps = (comparison.present & in_body).nonzero()[0]
    return _Piece(comparison, int(steps[0]), int(steps[-1]) + 1)


def _trim_to_edit(piece: _Piece) -> _Piece:
    """A slow shot continues to match briefly after an edit. Its sound does not."""
    overrun = _count_leading(piece.comparison.other_sound[piece.first : piece.stop][::-1])
    return replace(piece, stop=piece.stop - overrun) if overrun < _JOIN_STEPS else piece


def _find_continuation(earlier: _Piece, later: _Piece) -> _Piece | None:
    match = later.comparison.match
    first = max(later.first, match.get_step(earlier.end))
    unseen_seconds = int(later.comparison.unseen[:first].sum()) * STEP_SECONDS
    if (
        match.clip.digest != earlier.comparison.match.clip.digest
        or later.start > earlier.end + VERDICT.join_seconds + unseen_seconds
        or later.end < earlier.end + EDGE_SECONDS
        or first < earlier.stop - _EDGE_STEPS
    ):
        return None
    return replace(later, first=min(max(first, earlier.stop + 1), later.stop))


def _build_hypothesis(chain: list[_Piece]) -> Hypothesis:
    head, tail = chain[0].comparison, chain[-1].comparison
    clip = head.match.clip.fingerprint
    same, other_sound, spanned, unseen = _merge_flags(chain)
    body_first, body_stop = clip.info.body
    body = same[body_first:body_stop]
    # An edge that lost no more than the tolerance counts as aired.
    is_mostly_aired = float((same | unseen)[clip.in_body].mean()) >= VERDICT.min_complete_share
    tolerance = round((EDGE_SECONDS + head.edge_error_seconds) / STEP_SECONDS) * is_mostly_aired
    judged, first, stop = clip.in_body.copy(), chain[0].first, chain[-1].stop
    if (lost_steps := _count_leading(~body)) <= tolerance:
        judged[: body_first + lost_steps] = False
        first = body_first - _count_aired_padding(head.same[:body_first][::-1], tolerance)
    if (lost_steps := _count_leading(~body[::-1])) <= tolerance:
        judged[body_stop - lost_steps :] = False
        stop = body_stop + _count_aired_padding(tail.same[body_stop:], tolerance)
    is_picture = head.match.language is None or head.present[~same].any()
    kinds = _classify_steps(
        "picture" if is_picture else "sound", spanned, same, other_sound, unseen
    )

    def to_clip_time(step: int) -> ClipTime:
        return ClipTime(round(min(step * STEP_SECONDS, clip.info.seconds), 2))

    differences = [
        Difference(
            kind,
            to_clip_time(run_first),
            to_clip_time(run_stop),
            _find_box(chain, run_first, run_stop) if kind == "picture" else None,
        )
        for kind, flags in kinds.items()
        for run_first, run_stop in find_runs(flags & judged)
        if run_stop - run_first >= _EDGE_STEPS or not same[run_first:run_stop].all()
    ]
    seconds, min_seconds = float(body.sum()) * STEP_SECONDS, head.match.min_partial_seconds
    confidence = max(piece.comparison.confidence for piece in chain)
    if differences and seconds + head.edge_error_seconds < min_seconds:
        confidence *= VERDICT.min_confidence * seconds / min_seconds
    penalty = VERDICT.other_sound_weight * float(other_sound.sum()) * STEP_SECONDS
    score = seconds - penalty + VERDICT.closeness_seconds * head.closeness
    if not differences:
        score = VERDICT.complete_factor * score + VERDICT.complete_bonus_seconds
    if head.match.language is not None:
        score *= VERDICT.soundtrack_weight if clip.info.has_picture else VERDICT.sound_clip_weight
    return Hypothesis(
        tuple(piece.comparison for piece in chain),
        head.match.get_step_time(first),
        tail.match.padded_end if stop == len(clip) else tail.match.get_step_time(stop),
        float(body.mean()) if differences else 1.0,
        confidence,
        tuple(sorted(differences, key=lambda difference: difference.start)),
        score,
    )


def _find_box(chain: list[_Piece], first: int, stop: int) -> Box:
    """Where the picture differs during these steps. Another shot differs everywhere."""
    changes = (change for piece in chain for change in piece.comparison.changed_boxes)
    boxes = [box for steps, box in changes if steps.start < stop and steps.stop > first]
    return join_boxes(boxes or [Box(0, 0, 1, 1)])


def _merge_flags(chain: list[_Piece]) -> tuple[Flags, Flags, Flags, Flags]:
    same, other_sound, spanned, unseen = np.zeros((4, len(chain[0].comparison.same)), np.bool_)
    previous_stop = 0
    for piece in chain:
        steps = slice(piece.first, piece.stop)
        spanned[steps], same[steps] = True, piece.comparison.same[steps]
        if piece.comparison.cut is not None:
            spanned[steps] = ~piece.comparison.cut[steps]
        other_sound[steps] = piece.comparison.other_sound[steps]
        unseen[previous_stop:], previous_stop = piece.comparison.unseen[previous_stop:], piece.stop
        if piece.comparison.match.time_map.rate != 1 and unseen[steps].any():
            # The length of a gap may be an estimate. Its error looks like another speed, at which
            # neither side quite matches.
            unseen[steps] |= other_sound[steps] | ~same[steps]
    # If the airing's start or cut was received, the rest of the clip did not air. If it was lost,
    # the rest may have aired at another offset.
    for outward in (unseen[: chain[0].first][::-1], unseen[chain[-1].stop :]):
        outward[:] = np.logical_or.accumulate(outward) & outward[:_JOIN_STEPS].any()
    return same, other_sound, spanned, unseen


def _classify_steps(
    changed_kind: DifferenceKind, spanned: Flags, same: Flags, other_sound: Flags, unseen: Flags
) -> dict[DifferenceKind, Flags]:
    changed, missing, unseen = spanned & ~same & ~unseen, ~spanned & ~unseen, unseen.copy()
    # Few pictures are decoded, so a short run beside a gap or a cut is part of that.
    for short, neighbour in ((changed, unseen), (changed, missing), (missing, unseen)):
        for start, stop in find_runs(short):
            if stop - start < _EDGE_STEPS and neighbour[max(start - 1, 0) : stop + 1].any():
                neighbour[start:stop], short[start:stop] = True, False
    kinds: dict[DifferenceKind, Flags] = {"unseen": unseen, "missing": missing}
    kinds[changed_kind] = changed
    kinds["sound"] = (kinds.get("sound", False) | other_sound) & ~unseen & ~missing
    return kinds


def _count_aired_padding(same: Flags, tolerance_steps: int) -> int:
    """`same` runs outward from the body."""
    aired = _count_leading(same)
    return len(same) if len(same) - aired <= (tolerance_steps if aired else 2) else aired


def _count_leading(flags: Flags) -> int:
    return int(np.append(~flags, True).argmax())
