"""The one-sided sound test: is the master's own content on air, whatever was added over it?"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.airings.compare.runs import flag_positive_runs
from monitor.airings.compare.sound_parameters import CONTENT, SOUND
from monitor.symbols import BAND_COUNT, Descriptors, Fingerprint, Flags, Floats, find_runs

_CELLS_PER_STEP = CONTENT.loud_cell_share * BAND_COUNT


@dataclass(frozen=True, slots=True)
class AlignedSound:
    """The air at each step of a clip."""

    received: Flags
    scores: Floats
    descriptors: Descriptors
    spectrogram_db: Floats

    def average_scores(self, steps: Flags) -> float:
        scores = self.scores[steps & self.received]
        return float(scores.mean()) if len(scores) else 0.0


def find_differing_steps(clip: Fingerprint, aired: AlignedSound) -> Flags:
    """Where the master's loudest cells are missing, or nothing of the master can be recognised."""
    counted = clip.distinctive_sounds & aired.received
    if not counted.any():
        return counted
    master_db = clip.spectrogram_db
    loud = _select_loud_cells(clip) & counted[:, None]
    expected_db = master_db + _estimate_gain_db(clip, aired, loud)
    missing = np.interp(expected_db - aired.spectrogram_db, CONTENT.deficit_range_db, (0, 1))
    # A transient has many loud cells in one step, and must not outweigh other steps.
    weights = loud / np.maximum(loud.sum(1, keepdims=True), _CELLS_PER_STEP)
    excess = ((missing - CONTENT.tolerated_missing_share) * weights).sum(1)
    differs = flag_positive_runs(excess.astype(np.float32), CONTENT.min_missing_steps)
    # Louder, unrelated sound leaves no cell missing.
    is_masked = aired.spectrogram_db.max(1) > expected_db.max(1) + CONTENT.masking_db
    unrelated = (1 - aired.scores / SOUND.neutral_score) * counted
    unrelated[is_masked] *= CONTENT.masked_weight
    differs |= flag_positive_runs(unrelated, CONTENT.min_unrelated_steps)
    return _extend_to_edits(differs, aired.scores, counted)


@lru_cache(maxsize=16)
def _select_loud_cells(clip: Fingerprint) -> Flags:
    """Relative to the neighbouring steps, and to most of the clip's mean spectrum."""
    master_db, distinctive = clip.spectrogram_db, clip.distinctive_sounds
    relative_db = master_db - 0.7 * _smooth(master_db[distinctive].mean(0))
    window_steps, stride, kept = CONTENT.loud_window_steps, 5, BAND_COUNT // 4
    padded = np.pad(np.sort(relative_db)[:, -kept:], ((window_steps // 2,), (0,)), "symmetric")
    windows = sliding_window_view(padded, window_steps, axis=0)[::stride]
    thresholds = np.quantile(windows, 1 - _CELLS_PER_STEP / kept, axis=(1, 2), method="lower")
    return np.asarray(relative_db >= thresholds.repeat(stride)[: len(master_db), None])


def _estimate_gain_db(clip: Fingerprint, aired: AlignedSound, loud: Flags) -> Floats:
    """The chain's gain in each cell: a constant, plus an EQ curve, plus a compressor's envelope.

    It is fitted to the peaks that master and air share, in steps that match well. Neither added
    nor missing sound has those, so neither moves it.
    """
    shared_peaks = np.interp(np.minimum(clip.sounds, aired.descriptors), (0, 25), (1e-3, 1))
    weights = loud * shared_peaks * np.maximum(aired.scores, 0.05)[:, None] ** 4
    difference_db = aired.spectrogram_db - clip.spectrogram_db
    gain_db = np.full_like(difference_db, (weights * difference_db).sum() / (weights.sum() + 1e-12))
    for axis in (0, 1):
        residual = _smooth((weights * (difference_db - gain_db)).sum(axis))
        gain_db += np.expand_dims(residual / (_smooth(weights.sum(axis)) + 0.3), axis)
    return gain_db


def _smooth(values: Floats) -> Floats:
    radius = round(3 * CONTENT.gain_sigma_cells)
    taps = np.exp(-((np.arange(-radius, radius + 1) / CONTENT.gain_sigma_cells) ** 2) / 2)
    return np.convolve(np.pad(values, radius, "symmetric"), taps / taps.sum(), "valid")


def _extend_to_edits(differs: Flags, scores: Floats, counted: Flags) -> Flags:
    """A new voice may begin in a pause of the old one, where nothing is missing yet."""
    if differs.any() and (same := counted & ~differs).any():
        shortfall = (0.75 * np.median(scores[same]) - scores) * counted
        for start, stop in find_runs(differs):
            differs[start - _count_rising_steps(shortfall[:start][::-1]) : start] = True
            differs[stop : stop + _count_rising_steps(shortfall[stop:])] = True
    return differs


def _count_rising_steps(values: Floats) -> int:
    return int(np.cumsum(np.append(0, values[: CONTENT.loud_window_steps // 2])).argmax())
