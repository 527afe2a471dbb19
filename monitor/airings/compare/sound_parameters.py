"""The tuning values of sound matching."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SoundParameters:
    """A significance is as `measure_significance` gives it. Chance seldom reaches 0.6."""

    min_seed_significance: float = 0.42
    min_evidence_significance: float = 0.525
    accepted_significance: float = 0.75
    confirmed_significance: float = 0.9
    other_speed_factor: float = 0.9  # Trying other speeds raises the best chance result.
    neutral_score: float = 0.3
    strong_score: float = 0.6
    min_matching_seconds: float = 1.0
    narrow_radius_steps: int = 4
    max_lip_sync_seconds: float = 1.08
    min_synced_share: float = 0.1  # Of the rows, that must score strongly at a lip-sync offset.
    max_fitted_rows: int = 250
    max_estimated_rows: int = 60
    seed_context_seconds: float = 1.5
    min_head_evidence_seconds: float = 0.7
    max_jingle_seconds: float = 8.0
    max_cut_share: float = 0.2  # Of a clip, that the pauses trimmed from one airing may sum to.
    max_cut_seconds: float = 6.0
    cut_penalty_gain: float = 2.0  # An equal row has a gain of 1.


@dataclass(frozen=True, slots=True)
class ContentParameters:
    """Of the test for the master's own content. A cell is one band at one step."""

    loud_cell_share: float = 0.08
    loud_window_steps: int = 51
    deficit_range_db: tuple[float, float] = (7.0, 14.0)  # From not missing to wholly missing.
    tolerated_missing_share: float = 0.08
    min_missing_steps: float = 2.0  # Fewer could be a transient that a codec or limiter smeared.
    min_unrelated_steps: float = 4.0
    masking_db: float = 12.0  # Sound that is this much louder can hide every peak of the master.
    masked_weight: float = 0.4
    gain_sigma_cells: float = 3.0  # In steps and in bands: compressors and EQ vary this smoothly.


SOUND = SoundParameters()
CONTENT = ContentParameters()
