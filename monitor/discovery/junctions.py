"""Tells the junction of two ads from a moment inside one."""

import numpy as np

from monitor.discovery.parameters import CATALOGUE, JUNCTION
from monitor.discovery.tracks import Tracks
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, scale_descriptors


def is_standard_length(seconds: float) -> bool:
    error = min(abs(seconds - each) for each in JUNCTION.standard_seconds)
    return error <= JUNCTION.standard_tolerance_seconds


def is_junction(tracks: Tracks, span: Span, time: float) -> bool:
    """Whether `span` can be two items that meet at `time`."""
    shorter, longer = sorted((time - span.start, span.end - time))
    is_tag = (
        shorter < CATALOGUE.min_ad_seconds
        and is_standard_length(span.seconds)
        and not is_standard_length(longer)
    )
    return not is_tag and is_discontinuous(tracks, time)


def is_discontinuous(tracks: Tracks, time: float) -> bool:
    """Whether neither the sound nor the picture runs on through `time`."""
    return _has_sound_change(tracks, time) and _has_picture_change(tracks, time)


def _has_sound_change(tracks: Tracks, time: float) -> bool:
    radius, reach = JUNCTION.radius_seconds, JUNCTION.radius_seconds + JUNCTION.window_seconds
    near, around = (tracks.get_steps(Span(time - each, time + each)) for each in (radius, reach))
    width, levels_db = round(JUNCTION.window_seconds / STEP_SECONDS), tracks.levels_db
    if (
        near.start < width
        or near.stop > len(levels_db) - width
        or not tracks.is_audible[near].all()
    ):
        return True
    if np.percentile(levels_db[around], 80) - levels_db[near].min() >= JUNCTION.min_dip_db:
        return True
    return measure_spectrum_change(tracks, near, width) >= JUNCTION.min_spectrum_change


def measure_spectrum_change(tracks: Tracks, steps: slice, width: int) -> float:
    rows = scale_descriptors(tracks.sounds[steps.start - width : steps.stop + width])
    means = np.lib.stride_tricks.sliding_window_view(rows, width, axis=0).mean(2)
    means /= np.linalg.norm(means, axis=1, keepdims=True) + 1e-6
    return float(1 - (means[width:] * means[:-width]).sum(1).min())


def _has_picture_change(tracks: Tracks, time: float) -> bool:
    times, radius = tracks.picture_times, JUNCTION.radius_seconds
    first, last = times.searchsorted((time - radius, time + radius))
    if first == 0 or last == len(times):
        return True
    rows = tracks.pictures[first - 1 : last + 1]
    has_cut = (rows @ rows.T).min() < JUNCTION.max_cut_similarity
    return bool(has_cut or not tracks.is_informative[first - 1 : last + 1].all())
