"""Fit the offset and rate that map stream time to clip time, by descriptor similarity."""

from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from monitor.align.parameters import TIME_FIT
from monitor.kernels import kernel
from monitor.symbols import (
    DESCRIPTOR_NORM,
    STEP_SECONDS,
    Descriptors,
    Floats,
    Integers,
    Times,
    to_steps,
)
from monitor.times import ClipTime, StreamTime

OUTSIDE_CLIP = -2.0
"""The similarity of a sample before or after the clip."""

_REGULARISER = 0.25 * DESCRIPTOR_NORM**2
"""Added to numerator and denominator, so that two flat rows are similar despite their noise."""


@dataclass(frozen=True, slots=True)
class TimeMap:
    origin: StreamTime
    """When the clip's first frame airs."""
    rate: float = 1.0

    @overload
    def to_clip_time(self, time: StreamTime) -> ClipTime: ...
    @overload
    def to_clip_time(self, time: Times) -> Times: ...
    def to_clip_time(self, time: Any) -> Any:
        return (time - self.origin) * self.rate

    @overload
    def to_stream_time(self, position: float) -> StreamTime: ...
    @overload
    def to_stream_time(self, position: Times) -> Times: ...
    def to_stream_time(self, position: Any) -> Any:
        return self.origin + position / self.rate


@dataclass(frozen=True, slots=True)
class Samples:
    """A channel's picture or sound descriptors, at irregular times."""

    times: Times
    descriptors: Descriptors

    def __len__(self) -> int:
        return len(self.times)

    def slice_from(self, time: StreamTime) -> Samples:
        first = int(self.times.searchsorted(time))
        return Samples(self.times[first:], self.descriptors[first:])


def compute_similarity(left: Descriptors, right: Descriptors) -> Floats:
    """Row by row: 1 for equal descriptors, and about 0.1 for unrelated ones."""
    return _compute_band(left, np.arange(len(left)), np.ascontiguousarray(right), 0)[:, 0]


def compute_similarity_along(samples: Samples, clip: Descriptors, time_map: TimeMap) -> Floats:
    """Score each sample against the best of the three clip steps nearest to its mapped time."""
    centres = to_steps(time_map.to_clip_time(samples.times))
    return compute_similarity_near(samples.descriptors, centres, clip, 1)


def compute_similarity_near(
    descriptors: Descriptors, centres: Integers, clip: Descriptors, radius_steps: int
) -> Floats:
    """Score each row against the best clip row within `radius_steps` of its centre."""
    return np.asarray(_compute_band(descriptors, centres, clip, radius_steps).max(1))


def fit_time_map(
    samples: Samples,
    clip: Descriptors,
    time_map: TimeMap,
    *,
    radius_steps: int,
    neutral_score: float,
    keep_rate: bool = False,
    not_before: float = -np.inf,
    anchor: Samples | None = None,
) -> tuple[TimeMap, float]:
    """Return the best map within `radius_steps` of `time_map`, and its uncertainty in seconds.

    Samples above `neutral_score` count for a map and the others against it, so a static clip is
    located by its edges. Samples before `not_before` belong to another airing. The map must fit
    `anchor`, even if more samples would fit elsewhere, as in an edited airing.
    """

    def compute_band(subset: Samples) -> Floats:
        centres = to_steps(time_map.to_clip_time(subset.times))
        return _compute_band(subset.descriptors, centres, clip, radius_steps + 1)

    def sum_gains(subset: Samples, gains: Floats) -> Floats:
        positions = time_map.to_clip_time(subset.times) / STEP_SECONDS
        columns = positions - np.rint(positions) + radius_steps + 1
        levers = (subset.times - pivot) / STEP_SECONDS
        return _sum_along_lines(gains, columns, levers, rates - time_map.rate, shifts)

    band, is_taken = compute_band(samples), samples.times < not_before
    band[is_taken] = np.minimum(band[is_taken], 0)
    weights = np.maximum(band.max(1) - neutral_score, 0)
    if not weights.any():
        return time_map, radius_steps * STEP_SECONDS
    pivot = StreamTime(np.average(samples.times, weights=weights))
    resolution = 0.25 if radius_steps <= TIME_FIT.fine_radius_steps else 1.0
    shifts = np.arange(-radius_steps, radius_steps + 0.1, resolution)
    rates = np.array([time_map.rate])
    if not keep_rate:
        longest = max(float(np.abs(samples.times[weights > 0] - pivot).max()) / STEP_SECONDS, 1.0)
        tried = time_map.rate + np.arange(-radius_steps, radius_steps + 0.1, 0.5) / longest
        rates = np.append(1.0, tried[(tried > TIME_FIT.min_rate) & (tried < TIME_FIT.max_rate)])
    totals = sum_gains(samples, _compute_gains(band, neutral_score))
    if anchor:
        fits = sum_gains(anchor, _dilate_band(compute_band(anchor).clip(0))) / len(anchor)
        tolerance = TIME_FIT.anchor_tolerance_fraction * (1 - neutral_score)
        totals[fits < fits.max() - tolerance] -= len(samples)
    sample_penalty = TIME_FIT.rate_penalty_gain_per_sample * np.count_nonzero(weights)
    totals[1:] -= TIME_FIT.rate_penalty_gain + sample_penalty
    row = int(totals.max(1).argmax())
    peak, rate = int(totals[row].argmax()), float(rates[row])
    tied = totals[row] >= totals[row, peak] - TIME_FIT.tie_gain
    low = float(shifts[peak - int(np.append(~tied[peak::-1], True).argmax()) + 1])
    high = float(shifts[peak + int(np.append(~tied[peak:], True).argmax()) - 1])
    position = time_map.to_clip_time(pivot) + (low + high) / 2 * STEP_SECONDS
    return TimeMap(pivot - position / rate, rate), (high - low) / 2 * STEP_SECONDS


def _dilate_band(band: Floats) -> Floats:
    """Take the maximum of neighbouring columns, since a frame may fall between two steps."""
    dilated = band.copy()
    np.maximum(dilated[:, 1:], band[:, :-1], out=dilated[:, 1:])
    np.maximum(dilated[:, :-1], band[:, 1:], out=dilated[:, :-1])
    return dilated


def _compute_gains(band: Floats, neutral_score: float) -> Floats:
    """Gains are quadratic, so a short exact fit beats a long rough one across an edit."""
    excess = band - np.float32(neutral_score)
    losses = np.maximum(excess, TIME_FIT.min_sample_gain)
    gains = np.where(excess > 0, excess**2 / np.float32(1 - neutral_score), losses)
    return np.where(band == OUTSIDE_CLIP, np.float32(0), gains)


@kernel
def _compute_band(rows: Descriptors, centres: Integers, clip: Descriptors, radius: int) -> Floats:
    band = np.full((len(rows), 2 * radius + 1), OUTSIDE_CLIP, np.float32)
    for row in range(len(rows)):
        first, sample = centres[row] - radius, rows[row]
        for step in range(max(first, 0), min(first + 2 * radius + 1, len(clip))):
            other = clip[step]
            product = energy = np.float32(0)
            for term in range(len(sample)):
                left, right = np.float32(sample[term]), np.float32(other[term])
                product += left * right
                energy += left * left + right * right
            band[row, step - first] = (2 * product + _REGULARISER) / (energy + _REGULARISER)
    return band


@kernel
def _sum_along_lines(
    band: Floats, columns: Times, levers: Times, slopes: Times, shifts: Times
) -> Floats:
    width, totals = band.shape[1], np.zeros((len(slopes), len(shifts)), np.float32)
    for row, gains in enumerate(band):
        for slope in range(len(slopes)):
            centre = columns[row] + slopes[slope] * levers[row]
            for shift in range(len(shifts)):
                x = min(max(centre + shifts[shift], 0.0), width - 1.001)
                left = int(x)
                totals[slope, shift] += gains[left] + (gains[left + 1] - gains[left]) * (x - left)
    return totals
