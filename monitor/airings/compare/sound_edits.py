"""Aligns a clip with air from which passages were cut, as when a station trims pauses."""

from typing import NamedTuple

import numpy as np

from monitor.airings.compare.sound import SoundSamples
from monitor.airings.compare.sound_parameters import SOUND
from monitor.airings.match import Match
from monitor.align import AirReader, TimeMap, compute_similarity_near
from monitor.kernels import kernel
from monitor.symbols import STEP_SECONDS, Flags, Floats, Integers, Times, to_steps


class EditedAlignment(NamedTuple):
    times: Times
    """When each step of the clip aired."""
    cut: Flags
    rate: float
    gain: float


def align_with_cuts(match: Match, air: AirReader) -> tuple[SoundSamples, EditedAlignment]:
    """The fitted rate may be an average over the cuts, so the pitch is also tried as the rate."""
    clip_seconds = match.clip.fingerprint.info.seconds
    radius_seconds = min(SOUND.max_cut_share * clip_seconds, SOUND.max_cut_seconds)
    start, end = match.time_map.origin - radius_seconds, match.padded_end + radius_seconds
    samples = SoundSamples.from_rows(*air.read_sound(match.language or 0, start, end), match.pitch)
    alignments = (
        _align_at_rate(match, samples, rate, round(radius_seconds / STEP_SECONDS))
        for rate in {match.pitch, match.time_map.rate}
    )
    return samples, max(alignments, key=lambda alignment: alignment.gain)


def _align_at_rate(
    match: Match, samples: SoundSamples, rate: float, radius_steps: int
) -> EditedAlignment:
    clip, time_map = match.clip.fingerprint, TimeMap(match.time_map.origin, rate)
    centres = to_steps(time_map.to_clip_time(samples.times))
    offsets = np.arange(-radius_steps, radius_steps + 1)
    scores = np.column_stack(
        [compute_similarity_near(samples.descriptors, centres + d, clip.sounds, 0) for d in offsets]
    )
    # Gains are quadratic, since the music under a voice also resembles itself at other offsets.
    path, gain = find_best_path(scores.clip(0) ** 2, SOUND.cut_penalty_gain)
    steps, all_steps = centres + offsets[path], np.arange(len(clip))
    rows = np.maximum(steps.searchsorted(all_steps, "right") - 1, 0)
    cut = (np.diff(path, append=path[-1]) > 0)[rows] & (all_steps > steps[rows])
    times = time_map.to_stream_time(clip.times - offsets[path[rows]] * STEP_SECONDS)
    return EditedAlignment(times, cut, rate, gain)


@kernel
def find_best_path(gains: Floats, cut_penalty: float) -> tuple[Integers, float]:
    """Viterbi search for each row's column in `gains`. A cut moves to any later column."""
    totals = np.zeros(gains.shape[1], np.float32)
    sources = np.empty(gains.shape, np.int16)
    for row in range(len(gains)):
        best_total, best_column = np.float32(-1e9), 0
        for column in range(len(totals)):
            total, sources[row, column] = totals[column], column
            if best_total - cut_penalty > total:
                totals[column], sources[row, column] = best_total - cut_penalty, best_column
            if total > best_total:
                best_total, best_column = total, column
            totals[column] += gains[row, column]
    path, column = np.empty(len(gains), np.int64), int(totals.argmax())
    for row in range(len(gains) - 1, -1, -1):
        path[row], column = column, int(sources[row, column])
    return path, float(totals.max())
