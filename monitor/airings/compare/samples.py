"""Reads the pictures of a match through its views, and scores them against the clip."""

from typing import NamedTuple

import numpy as np

from monitor.airings.match import Match
from monitor.airings.parameters import PICTURE
from monitor.align import OUTSIDE_CLIP, AirReader, Samples, compute_similarity_along
from monitor.symbols import Flags, Floats, compute_occluded_similarity, to_steps
from monitor.times import StreamTime


class SampleScores(NamedTuple):
    scores: Floats
    distinctive: Flags
    """The sample falls on a distinctive step of the clip."""
    occluded: Flags
    """Its score ignores a rectangle that accounts for nearly all of the mismatch."""


def read_samples(
    match: Match, air: AirReader, now: StreamTime, max_count: int, margin_seconds: float = 0.4
) -> Samples:
    end = min(now + 1e-3, match.padded_end + margin_seconds)
    return _read_best_views(match, air, match.time_map.origin - margin_seconds, end, max_count)[0]


def read_sample(match: Match, air: AirReader, time: StreamTime) -> tuple[Samples, Floats]:
    """The picture at exactly `time`, and the view that fits it."""
    samples, views = _read_best_views(match, air, time - 1e-3, time + 1e-3, 1)
    return samples, views if len(views) else match.view


def find_view(match: Match, air: AirReader, time: StreamTime) -> Floats:
    return match.view if match.second_view is None else read_sample(match, air, time)[1]


def score_samples(match: Match, samples: Samples) -> SampleScores:
    clip = match.clip.fingerprint
    scores = compute_similarity_along(samples, clip.pictures, match.time_map)
    steps = to_steps(match.time_map.to_clip_time(samples.times))
    distinctive = clip.distinctive_pictures.take(steps, mode="clip") & (scores != OUTSIDE_CLIP)
    occluded = distinctive & (scores < PICTURE.explained_score)
    if len(rows := occluded.nonzero()[0]):
        masters = clip.pictures.take(steps[rows, None] + (-1, 0, 1), 0, mode="clip")
        aired = samples.descriptors[rows].repeat(3, 0)
        visible = compute_occluded_similarity(aired, masters.reshape(aired.shape))
        visible = visible.max(0).reshape(-1, 3).max(1)
        max_mismatch = PICTURE.max_unoccluded_mismatch_share * (1 - scores[rows])
        occluded[rows] = (1 - visible < max_mismatch) & (visible >= PICTURE.min_occluded_score)
        scores[rows] = np.where(occluded[rows], visible - PICTURE.occlusion_penalty, scores[rows])
    return SampleScores(scores, distinctive, occluded)


def _read_best_views(
    match: Match, air: AirReader, start: StreamTime, end: StreamTime, max_count: int
) -> tuple[Samples, Floats]:
    if match.second_view is None:
        return air.read_pictures(start, end, match.view, max_count), match.view
    # A squeeze-back moves from one view to the other, so the views between them are tried too.
    views = np.linspace(match.view, match.second_view, PICTURE.squeeze_view_count, dtype=np.float32)
    attempts = [air.read_pictures(start, end, view, max_count) for view in views]
    master = match.clip.fingerprint.pictures
    best = np.argmax([compute_similarity_along(a, master, match.time_map) for a in attempts], 0)
    descriptors = np.array([each.descriptors for each in attempts])[best, np.arange(len(best))]
    return Samples(attempts[0].times, descriptors), views[best, 0]
