"""What a channel's marks delimit: single spots between separators, and cued breaks."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from monitor.breaks.models import WEAK_KINDS, Mark
from monitor.breaks.parameters import ASSEMBLY
from monitor.span import Span


class Spot(NamedTuple):
    """The air between two consecutive separators."""

    start: float
    end: float
    has_standard_length: bool
    is_weak: bool


def find_spot(left: Mark, right: Mark) -> Spot | None:
    is_weak = left.kind in WEAK_KINDS or right.kind in WEAK_KINDS
    lengths, tolerance = (
        (ASSEMBLY.weak_spot_lengths, ASSEMBLY.weak_length_tolerance_seconds)
        if is_weak
        else (ASSEMBLY.spot_lengths, ASSEMBLY.length_tolerance_seconds)
    )
    # A separator may be inserted between spots, or be part of their own length.
    inner = right.start - left.end
    outer = inner + max(left.end - left.start, right.end - right.start)
    is_standard = any(inner - tolerance <= length <= outer + tolerance for length in lengths)
    is_possible = not is_weak and ASSEMBLY.min_spot_seconds <= inner <= ASSEMBLY.max_spot_seconds
    return Spot(left.end, right.start, is_standard, is_weak) if is_standard or is_possible else None


def find_spots(marks: Sequence[Mark]) -> list[Spot]:
    """`marks` are in order. A weak separator within a spot is a pause of that spot."""
    spots: list[Spot] = []
    for kind in ("separator", *WEAK_KINDS):
        for pair in pairwise(mark for mark in marks if mark.kind in ("separator", kind)):
            if spot := find_spot(*pair):
                index = bisect_left(spots, (spot.end,))
                if index == 0 or spots[index - 1].end <= spot.start:
                    spots.insert(index, spot)
    return spots


def find_cued_spans(marks: Sequence[Mark]) -> Iterator[Span]:
    """A break ends at its return cue or, without one, after the duration that it announced."""
    cues = [mark for mark in marks if mark.kind in ("cue_out", "cue_in")]
    for index, cue in enumerate(cues):
        if cue.kind != "cue_out":
            continue
        end, limit = cue.end, cue.end + ASSEMBLY.cue_overrun_seconds
        if cue.end == cue.start:
            limit = cue.start + ASSEMBLY.max_cue_seconds
        for later in map(cues.__getitem__, range(index + 1, len(cues))):
            if later.start > limit:
                break
            is_simultaneous = later.start < cue.start + ASSEMBLY.edge_tolerance_seconds
            if later.cue_type != cue.cue_type or is_simultaneous:
                continue
            if later.kind == "cue_in":
                end = later.start
                break
            # Another out cue repeats this one, unless this one has run out.
            if later.start > cue.end - ASSEMBLY.edge_tolerance_seconds and (
                cue.end > cue.start or later.event_id != cue.event_id
            ):
                break
        if end > cue.start:
            yield Span(cue.start, end)
