"""Compares a finished sound match with the air: a jingle, or any clip on radio."""

from copy import replace

import numpy as np

from monitor.airings.compare.sound import SoundSamples, align_sound
from monitor.airings.compare.sound_content import find_differing_steps
from monitor.airings.compare.sound_edits import align_with_cuts
from monitor.airings.compare.sound_parameters import SOUND
from monitor.airings.match import Comparison, Match, compute_logistic
from monitor.airings.parameters import VERDICT
from monitor.align import AirReader, TimeMap, compute_similarity_along
from monitor.symbols import (
    DESCRIPTOR_NORM,
    STEP_SECONDS,
    WHOLE_FRAME,
    Flags,
    Integers,
    Times,
    find_nearest,
    find_runs,
    to_steps,
    unpack_levels_db,
)
from monitor.times import StreamTime


def read_sound(match: Match, air: AirReader, start: StreamTime, end: StreamTime) -> SoundSamples:
    return SoundSamples.from_rows(*air.read_sound(match.language or 0, start, end), match.pitch)


def measure_significance(
    match: Match,
    samples: SoundSamples,
    rows: slice | Integers = slice(None),
    steps: Integers | None = None,
) -> float:
    """How far above chance `rows` of `samples` match the clip at `steps`, or on its time map.

    A step has less weight the more a voice masks it. So has a clip's stationary part, since any
    tune may share a key or a held note. A varied clip needs a lower correlation than a beep.
    """
    clip = match.clip.fingerprint
    if steps is None:
        steps = to_steps(match.time_map.to_clip_time(samples.times[rows])).clip(0, len(clip) - 1)
    distinctive = clip.distinctive_sounds[steps]
    if not distinctive.any():
        return 0.0
    master_db = unpack_levels_db(clip.sound_rows[steps])
    excess_db = unpack_levels_db(samples.rows[rows]) - master_db
    gain_db = np.sort(excess_db[distinctive])[np.count_nonzero(distinctive) // 10]
    weights = 10 ** (np.minimum(gain_db - excess_db, 0) / 7) * (master_db > master_db.max() - 50)
    total = float(weights.sum())
    aired, master = (
        (each - 0.7 * (weights @ each) / total) * np.sqrt(weights)[:, None]
        for each in np.array((samples.descriptors[rows], clip.sounds[steps]), np.float32)
    )
    steady, energy = 0.04 * DESCRIPTOR_NORM**2 * total, float(np.vdot(master, master))
    correlation = np.vdot(aired, master) / np.sqrt(
        (np.vdot(aired, aired) + steady) * (energy + steady)
    )
    covariance = master.T @ master
    variety = energy**2 / (float(np.vdot(covariance, covariance)) + 1)
    seconds = total**2 / float(weights @ weights) * STEP_SECONDS
    significance = float(np.arctanh(correlation) * min(seconds / 2, 4) ** 0.15 * variety**0.35)
    is_original_speed = match.pitch == 1 and match.time_map.rate == 1
    return significance * (1 if is_original_speed else SOUND.other_speed_factor)


def compare_sound_match(match: Match, air: AirReader) -> Comparison:
    clip, time_map = match.clip.fingerprint, match.time_map
    samples = read_sound(
        match, air, time_map.origin - STEP_SECONDS, match.padded_end + STEP_SECONDS
    )
    if not len(samples):
        return Comparison.create_empty(match)
    times, no_cuts = time_map.to_stream_time(clip.times), np.zeros(len(clip), np.bool_)
    linear = _compare_at_times(match, air, samples, times, no_cuts)
    is_whole = bool((linear.present | linear.unseen)[clip.in_body].all())
    if linear.confidence < VERDICT.min_confidence or (is_whole and time_map.rate == match.pitch):
        return linear
    # Trimmed pauses show as differences or, if they are short, as a higher rate.
    samples, (times, cut, rate, _) = align_with_cuts(match, air)
    edited = _compare_at_times(match, air, samples, times, cut)
    steps = edited.present.nonzero()[0]
    is_better = rate == match.pitch == 1 != time_map.rate or (
        not is_whole and len(steps) > linear.present.sum()
    )
    if not (is_better and len(steps) and cut[steps[0] : steps[-1]].any()):
        return linear
    # A time map through both ends gives the airing's start and end.
    start, end = map(StreamTime, times[steps[[0, -1]]])
    mean_rate = float(steps[-1] - steps[0]) * STEP_SECONDS / (end - start)
    time_map = TimeMap(start - float(clip.times[steps[0]]) / mean_rate, mean_rate)
    return replace(edited, match=replace(match, time_map=time_map, first_time=start, last_time=end))


def _compare_at_times(
    match: Match, air: AirReader, samples: SoundSamples, times: Times, cut: Flags
) -> Comparison:
    clip = match.clip.fingerprint
    aired, rows = align_sound(clip, times, samples), find_nearest(samples.times, times)
    lost = (~aired.received & clip.in_body) | air.find_lost(times, is_sound=True)
    aired = replace(aired, received=aired.received & ~cut)
    counted = clip.distinctive_sounds & aired.received
    present = aired.received & ~find_differing_steps(clip, aired)
    min_sum = SOUND.neutral_score * min(
        SOUND.min_matching_seconds / STEP_SECONDS, int(counted.sum())
    )
    for first, stop in find_runs(present):
        present[first:stop] = (aired.scores * counted)[first:stop].sum() >= min_sum
    # Padding aired if it is as silent on air, or matches.
    levels_db = unpack_levels_db(samples.rows[rows])
    is_quiet = levels_db < np.percentile(levels_db, 90) - 30
    present &= clip.in_body | is_quiet | (aired.scores > SOUND.strong_score)
    unseen = lost & ~present
    significance = measure_significance(match, samples, rows[present], present.nonzero()[0])
    confidence = compute_logistic((significance - SOUND.accepted_significance) / 0.1)
    same, other_sound = present & ~_find_other_picture(match, air), np.zeros_like(present)
    return Comparison(
        match,
        same,
        other_sound,
        present,
        unseen,
        STEP_SECONDS,
        confidence,
        significance,
        cut=cut,
        sound_score=aired.average_scores(clip.distinctive_sounds),
    )


def _find_other_picture(match: Match, air: AirReader) -> Flags:
    """Where a clip with a low-contrast picture aired under a different one."""
    clip, time_map = match.clip.fingerprint, match.time_map
    samples = air.read_pictures(time_map.origin, match.padded_end, WHOLE_FRAME, 1000)
    if not match.has_picture or not len(samples):
        return np.zeros(len(clip), np.bool_)
    rows = find_nearest(samples.times, time_map.to_stream_time(clip.times))
    return compute_similarity_along(samples, clip.pictures, time_map)[rows] < 0.35
