"""Judges past air of which few pictures were kept. Between them, the sound decides."""

import numpy as np

from monitor.airings.compare.samples import SampleScores
from monitor.airings.compare.sound import SoundComparison
from monitor.airings.match import Match
from monitor.airings.parameters import PICTURE, SPARSE
from monitor.align import OUTSIDE_CLIP, Samples, compute_similarity, compute_similarity_near
from monitor.symbols import (
    STEP_SECONDS,
    Flags,
    Floats,
    Times,
    find_nearest,
    find_runs,
    to_steps,
)


def forgive_mismatches(
    match: Match, samples: Samples, scored: SampleScores
) -> tuple[Floats, Flags]:
    """Rescore the mismatches that a cut or an overlay explains, and flag the samples that count."""
    (scores, _, occluded), clip = scored, match.clip.fingerprint
    is_mismatch = (scores < PICTURE.match_score) & (scores != OUTSIDE_CLIP)
    if not is_mismatch.any():
        return scores, scores != OUTSIDE_CLIP
    steps, radius = to_steps(match.time_map.to_clip_time(samples.times)), SPARSE.cut_tolerance_steps
    nearby = compute_similarity_near(samples.descriptors, steps, clip.pictures, radius)
    is_covered, is_beside_mismatch = np.pad(occluded, 1), np.pad(is_mismatch, 1)
    for first, stop in find_runs(is_mismatch):
        # An overlay can hide too much of the master to compare. If so, the air does not change.
        if stop - first <= SPARSE.max_covered_count and is_covered[[first, stop + 1]].all():
            aired = samples.descriptors[first - 1 : stop + 1]
            nearby[first:stop] = compute_similarity(aired[:-1], aired[1:]).min()
    # A lone picture that falls on a flash or a fade of the master is mostly noise.
    is_noise = ~is_beside_mismatch[:-2] & ~is_beside_mismatch[2:]
    is_noise &= _flag_brief_runs(~clip.distinctive_pictures).take(steps, mode="clip")
    is_at_edge = (steps < radius) | (steps >= len(clip) - radius)
    inside = (scores != OUTSIDE_CLIP) & ~(is_mismatch & (is_at_edge | is_noise))
    return np.where(is_mismatch & (nearby >= PICTURE.strong_score), nearby, scores), inside


def _flag_brief_runs(flags: Flags) -> Flags:
    brief = np.zeros_like(flags)
    for first, stop in find_runs(flags):
        brief[first:stop] = (stop - first) * STEP_SECONDS < PICTURE.min_run_seconds
    return brief


def infer_between_pictures(
    step_times: Times,
    picture_times: Times,
    scores: Floats,
    similar: Flags,
    sound: SoundComparison | None,
) -> tuple[Flags, Flags]:
    """Return the steps that are similar, and those of which nothing is known.

    On entry, `similar` gives each step the state of its nearest picture.
    """
    rows = find_nearest(picture_times, step_times)
    distances = np.abs(picture_times[rows] - step_times)
    if not sound or not sound.matching.any():
        is_unknown = distances > SPARSE.max_inferred_seconds
        return similar & ~is_unknown, is_unknown
    is_heard, steps = ~sound.differs & ~sound.unreceived, find_nearest(step_times, picture_times)
    # Under the clip's own sound, a weak likeness is an overlay, and none is another version.
    is_similar = similar[steps] | (is_heard[steps] & (scores >= PICTURE.low_contrast_score))
    is_changed = is_heard[steps] & ~is_similar
    states, following = np.pad(is_similar, 1), picture_times.searchsorted(step_times)
    before, after = states[following], states[following + 1]
    inferred = ((before & after) | ((before | after) & is_heard)) & ~is_changed[rows]
    inferred = np.where(distances > SPARSE.near_seconds, inferred, is_similar[rows])
    return inferred, np.zeros_like(similar)
