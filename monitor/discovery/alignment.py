"""Aligns new air with earlier air at a seed, and finds how far the two are equal.

Sound gives the shift and the edges, and pictures confirm. In silence, pictures do both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.discovery import picture_scores
from monitor.discovery.parameters import ALIGNMENT, CATALOGUE, PICTURE, SOUND
from monitor.discovery.seeds import Seed
from monitor.discovery.sound_scores import SoundScores, find_best_lag
from monitor.discovery.tracks import TrackReader, Tracks
from monitor.kernels import kernel
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Flags, Floats, Integers, find_runs

_SEED_MARGIN_SECONDS = 0.5
_EDGE_STEPS = 2


@dataclass(frozen=True, eq=False)
class Alignment:
    """`new` and `old` have the same number of steps, and `old` is `shift` seconds earlier."""

    new: Tracks
    old: Tracks
    shift: float
    is_shift_exact: bool
    """True if the sound gave it. Pictures give it only to the interval between them."""
    seed: Seed

    @cached_property
    def exact_spans(self) -> list[Span]:
        """Where the sound and the pictures both agree."""
        return [
            span
            for span in self._raw_exact_spans
            if self.is_repeat(span, is_exact=True) and self._is_confirmed(span)
        ]

    @cached_property
    def picture_spans(self) -> list[Span]:
        """Where the pictures agree, whatever the sound."""
        return [span for span in self._raw_picture_spans if self.is_repeat(span, is_exact=False)]

    @property
    def raw_spans(self) -> list[Span]:
        """Both kinds, before they are validated."""
        return self._raw_exact_spans + self._raw_picture_spans

    @cached_property
    def unknown_spans(self) -> list[Span]:
        return [self.new.get_span(slice(*run)) for run in find_runs(~self.new.is_known)]

    @cached_property
    def old_blank_spans(self) -> list[Span]:
        is_blank = self.old.find_blank() & self.old.is_known
        return [self.new.get_span(slice(*run)) for run in find_runs(is_blank)]

    @property
    def edge_tolerance_seconds(self) -> float:
        """Without sound, an edge is known only to the interval between pictures."""
        count = min(len(self.new.picture_times), len(self.old.picture_times))
        if self.is_shift_exact or not count:
            return CATALOGUE.edge_tolerance_seconds
        interval = min(len(self.new.times) * STEP_SECONDS / count, ALIGNMENT.max_blank_edge_seconds)
        return max(interval, CATALOGUE.edge_tolerance_seconds)

    def is_repeat(self, span: Span, *, is_exact: bool) -> bool:
        if is_exact and len(rows := self._select_sound_steps(span)):
            if self._sound.is_different(rows):
                return False
            if self._sound.is_distinctive(rows):
                return True
        if not self._pictures:
            return False
        # Under different sound, equal shots are no proof: a studio has the same few each day.
        arguments = self.new, self.old, self.shift, span
        if is_exact and picture_scores.has_equal_shots(*arguments):
            return True
        return (
            self._pictures.has_equal_frames(span)
            and picture_scores.has_equal_motion(*arguments)
            and picture_scores.has_equal_foreground(*arguments)
        )

    def is_unrelated(self, span: Span) -> bool:
        """Whether `span` was seen, and neither of its tracks agrees."""
        steps = self.new.get_steps(span)
        flags = ~self._is_known, self._sound_gains > 0, self._picture_gains > 0.5
        return all(2 * each[steps].sum() < len(each[steps]) for each in flags)

    def measure_similarity(self, span: Span) -> float:
        """Return the median, from 0 to 1, of the sound or else of the pictures."""
        values = self._sound.similarities[self._select_sound_steps(span)]
        if self._pictures and not len(values):
            values = self._pictures.select_span(span).similarities
        return float(np.median(values).clip(0, 1)) if len(values) else 0.0

    @cached_property
    def _is_known(self) -> Flags:
        return self.new.is_known & self.old.is_known

    @cached_property
    def _is_blank(self) -> Flags:
        return self.new.find_blank() & self.old.find_blank()

    @cached_property
    def _sound(self) -> SoundScores:
        return SoundScores(self.new, self.old, _get_seed_steps(self.new, self.seed))

    @cached_property
    def _pictures(self) -> picture_scores.PictureScores | None:
        if not (self.new.has_picture and self.old.has_picture):
            return None
        return picture_scores.score_pictures(self.new, self.old, self.shift, self.is_shift_exact)

    @cached_property
    def _sound_gains(self) -> Floats:
        return self._sound.compute_gains()

    @cached_property
    def _picture_values(self) -> tuple[Floats, Floats]:
        if not self._pictures:
            zeros = np.zeros(len(self.new.times), np.float32)
            return zeros, zeros
        return self._pictures.compute_gains(self.new.times)

    @property
    def _picture_gains(self) -> Floats:
        return self._picture_values[0]

    @cached_property
    def _raw_exact_spans(self) -> list[Span]:
        quiet, vetoes = self._picture_values
        quiet = quiet if self._pictures else quiet - PICTURE.blank_gain
        loud = self._sound_gains + PICTURE.veto_weight * vetoes
        # Quiet sound that matches counts too, as in a fade.
        is_heard = self._sound.is_loud | self._sound.is_one_sided | (self._sound_gains > 0)
        gains = np.where(is_heard, loud, quiet)
        spans = self._find_spans(np.maximum(gains, -SOUND.max_penalty))
        return list(map(self._include_silent_edges, spans))

    def _include_silent_edges(self, span: Span) -> Span:
        """Sparse pictures miss an ad's silent head or tail, but the neighbours' sound bounds it."""
        if not self._pictures:
            return span
        steps, flags = self.new.get_steps(span), (self.new.is_audible, self.old.is_audible)
        head = _measure_common_silence(*(each[: steps.start][::-1] for each in flags))
        tail = _measure_common_silence(*(each[steps.stop :] for each in flags))
        margin = 2 * STEP_SECONDS
        if head and self._pictures.has_mismatch(Span(span.start - head + margin, span.start)):
            head = 0.0
        if tail and self._pictures.has_mismatch(Span(span.end, span.end + tail - margin)):
            tail = 0.0
        return Span(span.start - head, span.end + tail)

    @cached_property
    def _raw_picture_spans(self) -> list[Span]:
        return self._find_spans(self._picture_gains) if self._pictures else []

    def _is_confirmed(self, span: Span) -> bool:
        has_same_tracks = self.new.has_picture == self.old.has_picture
        return self._pictures.confirms_span(span) if self._pictures else has_same_tracks

    def _select_sound_steps(self, span: Span) -> Integers:
        """Return the steps whose sound can be compared, or none if `span` is nearly mute."""
        steps = self.new.get_steps(span)
        rows: Integers = steps.start + np.flatnonzero(self._sound.is_loud[steps])
        return rows if len(rows) >= SOUND.min_loud_share * (steps.stop - steps.start) else rows[:0]

    def _find_spans(self, gains: Floats) -> list[Span]:
        gains = np.where(self._is_known, gains, np.float32(-1))
        hits = self.new.times.searchsorted(self.seed.times)
        max_drop = ALIGNMENT.max_mismatch_seconds / STEP_SECONDS
        spans = [
            self.new.get_span(self._trim_blank(slice(start, stop)))
            for start, stop in _extend_hits(gains, hits, max_drop).tolist()
        ]
        return [span for span in spans if span.seconds >= CATALOGUE.min_seconds / 2]

    def _trim_blank(self, steps: slice) -> slice:
        """Remove long black or silence from the edges. A short fade belongs to the ad."""
        start, stop = steps.start, steps.stop
        if start == stop or not (self._is_blank[start] or self._is_blank[stop - 1]):
            return steps
        for first, last in find_runs(self._is_blank[steps]):
            if (last - first) * STEP_SECONDS > ALIGNMENT.max_blank_edge_seconds:
                start = steps.start + last if first == 0 else start
                stop = steps.start + first if steps.start + last == steps.stop else stop
        return slice(start, max(start, stop))


def align_seed(seed: Seed, read_new: TrackReader, read_old: TrackReader, limits: Span) -> Alignment:
    """Read more air around the seed, up to `limits`, for as long as a match reaches the edge."""
    margins = [ALIGNMENT.context_seconds] * 2
    refined: tuple[float, bool] | None = None
    while True:
        start = max(seed.span.start - margins[0], min(limits.start, seed.span.start))
        step_count = (min(seed.span.end + margins[1], limits.end) - start) // STEP_SECONDS + 1
        span = Span(start, start + max(step_count, 1) * STEP_SECONDS)
        shift = refined[0] if refined else seed.shift
        new, old = read_new(span), read_old(Span(span.start - shift, span.end - shift))
        refined = refined or _refine_shift(new, old, seed)
        if refined[0] != shift:
            old = read_old(Span(span.start - refined[0], span.end - refined[0]))
        alignment = Alignment(new, old, *refined, seed)
        reach = ALIGNMENT.max_blank_edge_seconds + ALIGNMENT.max_mismatch_seconds
        spans = alignment.raw_spans
        is_short = (
            span.start > limits.start and any(a < span.start + reach for a, _ in spans),
            span.end < limits.end and any(b > span.end - reach for _, b in spans),
        )
        if not any(is_short):
            return alignment
        margins = [4 * m if short else m for m, short in zip(margins, is_short, strict=True)]


def _measure_common_silence(new_audible: Flags, old_audible: Flags) -> float:
    """Return the seconds of a short silence that leads both, if it ends in both at once."""
    limit = round(ALIGNMENT.max_silent_edge_seconds / STEP_SECONDS)
    # The sound of the match itself reaches into its first steps.
    first, last = sorted(
        int(np.append(each[_EDGE_STEPS:limit], True).argmax()) + _EDGE_STEPS
        for each in (new_audible, old_audible)
    )
    is_bounded = last < min(limit, len(new_audible)) and last - first <= 2 * _EDGE_STEPS
    return first * STEP_SECONDS if is_bounded and first > _EDGE_STEPS else 0.0


def _get_seed_steps(tracks: Tracks, seed: Seed) -> slice:
    start, end = seed.span
    return tracks.get_steps(Span(start - _SEED_MARGIN_SECONDS, end + _SEED_MARGIN_SECONDS))


def _refine_shift(new: Tracks, old: Tracks, seed: Seed) -> tuple[float, bool]:
    """Return the shift, and whether the sound gave it."""
    shift = seed.shift
    if new.has_picture and old.has_picture and not seed.is_sound:
        shift = picture_scores.refine_shift(new, old, shift, seed.span)
    lag = round((shift - seed.shift) / STEP_SECONDS)
    lag, similarity = find_best_lag(new, old, _get_seed_steps(new, seed), lag)
    is_exact = seed.is_sound or similarity > SOUND.min_median_similarity
    return (seed.shift + lag * STEP_SECONDS if is_exact else shift), is_exact


@kernel
def _extend_hits(gains: Floats, hits: Integers, max_drop: float) -> Integers:
    """Extend each way until the sum is `max_drop` below its maximum (X-drop). Return ranges."""
    ranges, count, stop = np.empty((len(hits), 2), np.int64), 0, 0
    for hit in hits:
        if hit < stop or hit >= len(gains) or gains[hit] <= 0:
            continue
        for side, (direction, limit) in enumerate(((-1, stop - 1), (1, len(gains)))):
            total = best = 0.0
            for step in range(hit, limit, direction):
                total += gains[step]
                if total > best:
                    best, ranges[count, side] = total, step + side
                elif best - total > max_drop:
                    break
        stop, count = ranges[count, 1], count + 1
    return ranges[:count]
