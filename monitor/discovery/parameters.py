"""The tuning values of discovery."""

from dataclasses import dataclass
from typing import Final

from monitor.symbols import SeedParameters


@dataclass(frozen=True, slots=True)
class KeyParameters:
    """Changing one of these makes the stored keys unfindable."""

    sound: SeedParameters = SeedParameters(  # noqa: RUF009
        (
            ((0, 0), (4, 1), (8, 2), (12, 0), (16, 1), (16, 1)),
            ((0, 2), (3, 1), (6, 3), (9, 2), (12, 0), (15, 1)),
        ),
        tolerance=0,
    )
    """Five distinct symbols survive a poor codec, and six stay rare in months of air."""
    smoothing_steps: int = 5
    """Are summed, as two airings differ in noise, and are analysed up to half a step apart."""
    picture: SeedParameters = SeedParameters(  # noqa: RUF009
        tuple(tuple((0, 4 * kind + part) for part in range(4)) for kind in range(3)), tolerance=0
    )
    sound_stride_steps: int = 8
    """Of the index. A query has the keys of every step."""
    picture_slot_steps: int = 50
    """A static shot repeats its keys; one posting in this many steps is enough."""


@dataclass(frozen=True, slots=True)
class SeedingParameters:
    max_hit_count: int = 32
    """A key gives only its latest postings, which bounds the cost of a lookup."""
    bin_steps: int = 12
    min_sound_vote_count: int = 3
    min_picture_vote_count: int = 2
    max_hit_gap_seconds: float = 20.0
    max_continuous_gap_seconds: float = 4.0
    """A seed with no longer gap between hits is taken for one match until it is aligned."""
    max_seed_count: int = 40
    max_sound_failure_count: int = 6
    """Of the alignments in one window and index that find nothing."""
    seconds_per_picture_failure: float = 20.0
    """Fewer are allowed, as a fixed shot gives seeds without end."""
    max_partial_count: int = 8
    """Further matches of entries count as failures, as when many share an end card."""
    max_match_count: int = 3
    """Air that this many matches cover is not aligned again."""


@dataclass(frozen=True, slots=True)
class SoundParameters:
    min_similarity: float = 0.5
    """Two steps match above this, and so do four fifths of the steps of a repeat."""
    min_median_similarity: float = 0.65
    gain_per_similarity: float = 4.0
    min_contrast: float = 0.15
    """A repeat is this much less similar at a wrong shift."""
    quiet_range_db: float = 25.0
    """Sound this far below the loud level is too quiet to compare."""
    max_level_difference_db: float = 15.0
    min_loud_share: float = 0.25
    """Of a match's steps. With fewer, it counts as mute."""
    loud_cell_share: float = 0.12
    deficit_range_db: tuple[float, float] = (6.0, 12.0)
    """From not missing to wholly missing."""
    max_missing_share: float = 0.12
    missing_penalty: float = 3.0
    max_penalty: float = 2.0


@dataclass(frozen=True, slots=True)
class PictureParameters:
    min_similarity: float = 0.65
    """Two pictures match above this. About one unrelated pair in a thousand does."""
    exact_similarity: float = 0.93
    """The best fifth of a repeat's pictures reach this, and those of similar content do not."""
    shot_rules: tuple[tuple[int, float, float], ...] = ((3, 0.98, 0.65), (4, 0.93, 0.2))
    """Each proves a repeat: a count of pictures, their similarity to the other interval, and the
    most that they may have to each other."""
    gain_per_similarity: float = 4.0
    blank_gain: float = 0.05
    min_mismatch_weight: float = 0.15
    fade_mismatch_weight: float = 0.02
    """Between a flat picture and another, nothing can be compared."""
    veto_weight: float = 2.0
    """Of a mismatch, against sound that matches."""
    min_confirmation: float = 0.05
    """The mean squared similarity less the mismatches. Low, as sparse pictures seldom coincide."""
    max_shift_error_seconds: float = 1.2
    same_frame_seconds: float = 0.05
    motion_interval_seconds: float = 0.4
    min_motion_norm: float = 0.07
    min_motion_seconds: float = 0.8
    min_motion_count: int = 4
    min_motion_correlation: float = 0.7
    min_correlated_share: float = 0.5
    min_foreground_share: float = 0.2
    """Of the largest distance from the median picture."""
    max_foreground_error_share: float = 0.04
    """Of a picture's own distance from it."""


@dataclass(frozen=True, slots=True)
class AlignmentParameters:
    max_mismatch_seconds: float = 1.5
    max_blank_edge_seconds: float = 2.5
    max_silent_edge_seconds: float = 1.5
    context_seconds: float = 12.0


@dataclass(frozen=True, slots=True)
class JunctionParameters:
    radius_seconds: float = 0.3
    min_dip_db: float = 12.0
    window_seconds: float = 1.0
    min_spectrum_change: float = 0.55
    """One less the correlation of the mean spectral peaks before and after."""
    max_cut_similarity: float = 0.7
    standard_seconds: tuple[int, ...] = (10, 15, 20, 25, 30, 40, 45, 60, 90, 120)
    standard_tolerance_seconds: float = 0.3


@dataclass(frozen=True, slots=True)
class CatalogueParameters:
    min_seconds: float = 2.8
    """The documented 3 s, less the error of two edges."""
    min_picture_count: int = 5
    """Of an entry that no sound supports."""
    min_ad_seconds: float = 4.7
    """A shorter repeat inside another is a shot that two ads share."""
    min_dubbed_seconds: float = 9.5
    """Of an entry whose two airings differ in sound."""
    max_ad_seconds: float = 125.0
    """A longer repeat is a programme."""
    edge_tolerance_seconds: float = 1.0
    min_inexact_coverage: float = 0.8
    established_count: int = 4
    """Of sightings. One longer match does not change such an entry."""
    max_edge_count: int = 15
    """The edges are the median of this many matches, and are then fixed."""
    song_seconds: float = 300.0
    """Sound that recurs on its channel within this may be a chorus or a loop."""
    exemplar_margin_seconds: float = 3.0


@dataclass(frozen=True, slots=True)
class ScheduleParameters:
    window_seconds: float = 60.0
    overlap_seconds: float = 6.0
    """Is searched again, as a repeat that starts in it may have too few keys so far."""
    open_edge_seconds: float = 2.5
    """A match that ends this near to the newest air may continue."""
    max_open_seconds: float = 150.0
    max_postponed_seconds: float = 65.0
    """A seed that reaches the newest air is not aligned until it ends, or is this long."""
    batch_block_count: int = 75
    round_interval_seconds: float = 20.0
    idle_seconds: float = 19.0
    """Air that has not grown for this long has ended."""


KEYS: Final = KeyParameters()
SEEDING: Final = SeedingParameters()
SOUND: Final = SoundParameters()
PICTURE: Final = PictureParameters()
ALIGNMENT: Final = AlignmentParameters()
JUNCTION: Final = JunctionParameters()
CATALOGUE: Final = CatalogueParameters()
SCHEDULE: Final = ScheduleParameters()
