"""Compares the pictures of two intervals, which may be sparse and sampled at different frames."""

from typing import NamedTuple

import numpy as np

from monitor.discovery.parameters import JUNCTION, PICTURE
from monitor.discovery.tracks import Tracks
from monitor.kernels import kernel
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, Flags, Floats, Integers, Times

_MAX_SHIFT_SAMPLE_COUNT = 80
_MAX_SAMPLE_DISTANCE_SECONDS = 6.0


class PictureScores(NamedTuple):
    """For the pictures of both intervals, in the time of the new one."""

    times: Times
    similarities: Floats
    """To the best mix of the other interval's pictures before and after, as in a fade."""
    weights: Floats
    """How far a mismatch counts: less between two samples of a picture that changes."""
    is_informative: Flags

    def compute_gains(self, times: Times) -> tuple[Floats, Floats]:
        """Return a gain and a veto for each time, from -1 to 1.

        The gain is the nearest picture's, and is positive for a match. The veto is negative only
        between two mismatches: beside one, an edge may be anywhere.
        """
        margins = (self.similarities - PICTURE.min_similarity) * PICTURE.gain_per_similarity
        gains = np.where(margins > 0, np.minimum(margins, 1), margins.clip(-1) * self.weights)
        gains[~self.is_informative] = PICTURE.blank_gain
        return _sample_gains(self.times, gains, times)

    def select_span(self, span: Span) -> PictureScores:
        """Return the informative pictures in `span`."""
        is_selected = self.is_informative & (self.times >= span.start) & (self.times < span.end)
        return PictureScores._make(column[is_selected] for column in self)

    def confirms_span(self, span: Span) -> bool:
        """Whether the pictures allow that equal sound is a repeat, and not only the same music."""
        _, similarities, weights, _ = self.select_span(span)
        against = (weights - PICTURE.min_mismatch_weight).clip(0) * (similarities < 0.5) / 2
        evidence = similarities.clip(0) ** 2 - against
        return bool(evidence.sum() >= PICTURE.min_confirmation * len(evidence))

    def has_mismatch(self, span: Span) -> bool:
        """Whether a picture differs where the other interval's picture is steady."""
        _, similarities, weights, _ = self.select_span(span)
        return bool(((similarities < 0.5) & (weights > 0.5)).any())

    def has_equal_frames(self, span: Span) -> bool:
        similarities = self.select_span(span).similarities
        return bool(5 * (similarities >= PICTURE.exact_similarity).sum() > len(similarities))


def score_pictures(new: Tracks, old: Tracks, shift: float, is_shift_exact: bool) -> PictureScores:
    times = new.picture_times, old.picture_times + shift
    parts = [
        _score_one_way(new, old, times[0], times[1], is_shift_exact),
        _score_one_way(old, new, times[1], times[0], is_shift_exact),
    ]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = columns[0].argsort(kind="stable")
    scores = PictureScores(*(column[order] for column in columns))
    if not is_shift_exact:
        # Beside a cut, a picture may be compared with the wrong shot.
        weights = scores.weights
        for _ in range(2):
            pairs = np.minimum(weights[1:], weights[:-1])
            weights[1:] = pairs
            np.minimum(weights[:-1], pairs, out=weights[:-1])
    return scores


def refine_shift(new: Tracks, old: Tracks, shift: float, span: Span) -> float:
    """Return the shift at which the pictures around `span` are the most similar."""
    radius = round(PICTURE.max_shift_error_seconds / STEP_SECONDS)
    shifts = shift + STEP_SECONDS * np.arange(-radius, radius + 1)
    first, stop = new.picture_times.searchsorted((span.start - 1, span.end + 1))
    rows = np.arange(first, stop, 1 + (stop - first) // _MAX_SHIFT_SAMPLE_COUNT)
    matrix = new.pictures[rows] @ old.pictures.T
    scores = _score_shifts(matrix, new.picture_times[rows], old.picture_times, shifts)
    return float(shifts[(scores - 1e-3 * np.abs(shifts - shift)).argmax()])


def has_equal_motion(new: Tracks, old: Tracks, shift: float, span: Span) -> bool:
    """A slate or a fixed shot has similar pictures, but changes that are absent or unrelated."""
    times, new_rows, old_rows = _sample_pairs(new, old, shift, span)
    later = times.searchsorted(times + PICTURE.motion_interval_seconds - STEP_SECONDS)
    earlier = np.flatnonzero(later < len(times))
    if not len(earlier):
        return False
    new_changes, old_changes = (
        rows[later[earlier]] - rows[earlier] for rows in (new_rows, old_rows)
    )
    energies = (new_changes**2 + old_changes**2).sum(1) / 2
    is_moving = energies > PICTURE.min_motion_norm**2
    # Pairs overlap where pictures are dense, and one cut must not count for each.
    is_cut = energies > 1 - JUNCTION.max_cut_similarity
    is_moving &= ~is_cut | (earlier % (later[earlier] - earlier) == 0)
    is_equal = (new_changes * old_changes).sum(1) > PICTURE.min_motion_correlation * energies
    equal_count = np.count_nonzero(is_moving & is_equal)
    interval_seconds = np.sort(np.diff(times))[(len(times) - 1) // 2]
    return bool(
        equal_count >= max(PICTURE.min_correlated_share * is_moving.sum(), PICTURE.min_motion_count)
        and equal_count * interval_seconds >= PICTURE.min_motion_seconds
    )


def has_equal_foreground(new: Tracks, old: Tracks, shift: float, span: Span) -> bool:
    """Whether pictures that differ from the usual one are far nearer to the other interval's.

    Two people who cross one fixed shot alike share its background, and little else.
    """
    scores = _score_one_way(new, old, new.picture_times, old.picture_times + shift)
    is_used = new.is_informative & (scores.times >= span.start) & (scores.times < span.end)
    if not len(rows := new.pictures[is_used]):
        return False
    background, zeros = np.sort(rows, axis=0)[len(rows) // 2, None], np.zeros(len(rows), np.int64)
    distances = 1 - _compare_rows(rows, background, zeros, zeros)[0]
    errors = 1 - scores.similarities[is_used]
    is_foreground = distances > max(PICTURE.min_foreground_share * distances.max(), 1e-3)
    is_equal = is_foreground & (errors < PICTURE.max_foreground_error_share * distances)
    return bool(is_equal.sum() > max(is_foreground.sum() / 4, 1))


def has_equal_shots(new: Tracks, old: Tracks, shift: float, span: Span) -> bool:
    """Whether several pictures that are unlike each other are in both intervals."""
    scores = _score_one_way(new, old, new.picture_times, old.picture_times + shift)
    is_used = scores.is_informative & (scores.times >= span.start) & (scores.times < span.end)
    for count, min_similarity, max_mutual_similarity in PICTURE.shot_rules:
        rows = new.pictures[is_used & (scores.similarities > min_similarity)]
        for _ in range(count - 1):
            rows = rows[(rows @ rows[:1].T < max_mutual_similarity).all(1)]
        if len(rows):
            return True
    return False


def _sample_pairs(
    new: Tracks, old: Tracks, shift: float, span: Span
) -> tuple[Times, Floats, Floats]:
    """Return the times and pictures of the sparser interval, and the other's by interpolation."""
    if len(new.picture_times) > len(old.picture_times):
        return _sample_pairs(old, new, -shift, Span(span.start - shift, span.end - shift))
    times = new.picture_times
    is_used = (times >= span.start) & (times < span.end) & new.is_informative
    before, after, fractions = _find_neighbours(old.picture_times, times[is_used] - shift)
    rows, weights = old.pictures, fractions[:, None]
    interpolated = rows[before] * (1 - weights) + rows[after] * weights
    return times[is_used], new.pictures[is_used], interpolated


def _score_one_way(
    own: Tracks, other: Tracks, times: Times, other_times: Times, is_shift_exact: bool = False
) -> PictureScores:
    before, after, fractions = _find_neighbours(other_times, times)
    similarities, steadiness = _compare_rows(own.pictures, other.pictures, before, after)
    nearest = np.where(fractions < 0.5, before, after)
    weights = np.maximum(np.maximum(steadiness, 0) ** 2, PICTURE.min_mismatch_weight)
    is_fade = other.has_contrast[before] != other.has_contrast[after]
    weights[is_fade] = PICTURE.fade_mismatch_weight
    if is_shift_exact:
        weights[np.abs(times - other_times[nearest]) < PICTURE.same_frame_seconds] = 1
    is_informative = other.is_informative[nearest] | own.is_informative
    return PictureScores(times, similarities, weights, is_informative)


@kernel
def _find_neighbours(times: Times, query_times: Times) -> tuple[Integers, Integers, Floats]:
    """Return the indices before and after each query time, and its fraction of that interval.

    Both arrays are sorted, and `times` is not empty.
    """
    before, after = np.empty(len(query_times), np.int64), np.empty(len(query_times), np.int64)
    fractions, stop = np.empty(len(query_times), np.float32), 0
    for index, time in enumerate(query_times):
        while stop < len(times) and times[stop] < time:
            stop += 1
        low, high = max(stop - 1, 0), min(stop, len(times) - 1)
        fraction = (time - times[low]) / max(times[high] - times[low], 1e-6)
        before[index], after[index], fractions[index] = low, high, min(max(fraction, 0.0), 1.0)
    return before, after, fractions


@kernel
def _sample_gains(times: Times, values: Floats, query_times: Times) -> tuple[Floats, Floats]:
    before, after, fractions = _find_neighbours(times, query_times)
    gains, vetoes = np.zeros(len(before), np.float32), np.zeros(len(before), np.float32)
    for index, time in enumerate(query_times):
        nearest = before[index] if fractions[index] <= 0.5 else after[index]
        if abs(times[nearest] - time) < _MAX_SAMPLE_DISTANCE_SECONDS:
            gains[index] = values[nearest]
        vetoes[index] = min(max(values[before[index]], values[after[index]]), 0)
    return gains, vetoes


@kernel
def _score_shifts(matrix: Floats, times: Times, old_times: Times, shifts: Times) -> Times:
    """Sum the fourth power of the similarities, interpolated between the old pictures."""
    scores = np.zeros(len(shifts))
    for index, shift in enumerate(shifts):
        before, after, fractions = _find_neighbours(old_times, times - shift)
        for row, fraction in enumerate(fractions):
            scores[index] += max(matrix[row, before[row]], 0) ** 4 * (1 - fraction)
            scores[index] += max(matrix[row, after[row]], 0) ** 4 * fraction
    return scores


@kernel
def _compare_rows(
    rows: Floats, others: Floats, before: Integers, after: Integers
) -> tuple[Floats, Floats]:
    """Return each row's similarity to the best mix of two others, and theirs to each other.

    It is not a dot product, so that two dim pictures can be equal too.
    """
    similarities, steadiness = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for index in range(len(rows)):
        row, first, last = rows[index], others[before[index]], others[after[index]]
        change = projection = energy = np.float32(0)
        for term in range(len(row)):
            change += (last[term] - first[term]) ** 2
            projection += (last[term] - first[term]) * (row[term] - first[term])
            energy += first[term] ** 2 + last[term] ** 2
        steadiness[index] = 1 - change / (energy + 1e-3)
        share = np.float32(min(max(float(projection / (change + 1e-6)), 0.0), 1.0))
        error = energy = np.float32(0)
        for term in range(len(row)):
            mix = first[term] + share * (last[term] - first[term])
            error += (row[term] - mix) ** 2
            energy += row[term] ** 2 + mix**2
        similarities[index] = 1 - error / (energy + 1e-3)
    return similarities, steadiness
