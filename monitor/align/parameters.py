"""The aligner's tuning values. Scores are descriptor similarities, of which 1 is identical."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SeedSelection:
    min_score: float
    rival_margin_score: float
    """Clips that score within this of the best clip are seeded too."""
    max_offset_count: int
    """How many of the most voted offsets are aligned, for each picture or sound row."""
    max_clip_count: int = 48


@dataclass(frozen=True, slots=True)
class TimeFit:
    min_rate: float = 0.945
    max_rate: float = 1.055
    rate_penalty_gain: float = 0.1
    rate_penalty_gain_per_sample: float = 0.002
    """Nearly everything airs at rate 1, so another rate must gain this much more."""
    anchor_tolerance_fraction: float = 0.12
    tie_gain: float = 0.01
    min_sample_gain: float = -0.2
    fine_radius_steps: int = 8
    """Up to this radius, shifts are tried in quarter steps."""


@dataclass(frozen=True, slots=True)
class ViewFit:
    """Sizes are fractions of the frame."""

    centre_delta: float = 0.012
    size_delta: float = 0.03
    min_size: float = 0.34
    max_size: float = 1.45
    max_stretch_ratio: float = 1.4
    max_iterations: int = 3
    whole_frame_bias_score: float = 0.012
    """Motion within a shot can pass for a change of view, so the whole frame is preferred."""
    exact_score: float = 0.99


PICTURE_SEEDS = SeedSelection(min_score=0.8, rival_margin_score=0.03, max_offset_count=256)
SOUND_SEEDS = SeedSelection(min_score=0.3, rival_margin_score=0.2, max_offset_count=6)
TIME_FIT, VIEW_FIT = TimeFit(), ViewFit()
PITCHES = (1.0, 1.022, 1.043, 0.978, 0.958)
"""Frequency ratios. Resampled sound changes pitch, and therefore symbols."""
