"""The engine's tuning values. A score is a similarity: 1 for equal, about 0.1 for unrelated."""

from dataclasses import dataclass

EDGE_SECONDS = 0.3
"""This much may be lost at an edge of a complete airing."""


@dataclass(frozen=True, slots=True)
class DecodeParameters:
    tracking_spacing_seconds: float = 0.2
    key_gap_seconds: float = 1.3  # While a clip matches cleanly, the end of each GOP is skipped.
    silence_key_gap_seconds: float = 0.51  # Discovery has nothing else of a mute ad.
    dense_margin_seconds: float = 0.8  # Except around a mismatch, and for half of it at the end.
    mismatch_join_seconds: float = 4.0  # Longer than one batch of pictures.
    max_idle_spacing_seconds: float = 2.5
    min_pictures_per_clip: float = 2.5
    view_search_interval_seconds: float = 0.45
    sound_hint_seconds: float = 2.0  # Of pictures, after a clip's sound track is recognised.
    refuting_margin_seconds: float = 1.1  # A mismatch nearer to a clip's start may be a dissolve.
    refuting_tie_margin: float = 0.05
    hint_ttl_seconds: float = 3.0
    min_sound_hint_score: float = 0.8
    min_sound_hint_significance: float = 1.2
    head_hint_steps: tuple[int, int] = (3, 25)  # How many rows from a clip's start make a hint.
    min_head_hint_score: float = 0.75
    blank_hint_seconds: float = 0.7
    max_blank_hint_seconds: float = 5.0
    min_silence_seconds: float = 0.6
    min_open_silence_seconds: float = 2.0  # A shorter one is decoded only once it has ended.
    max_silence_seconds: float = 240.0
    idle_block_seconds: float = 1.0
    prompt_block_seconds: float = 0.39  # For clips that are found by their sound, and for verdicts.
    min_search_steps: int = 9  # Jingles are searched once this many new rows have arrived.


@dataclass(frozen=True, slots=True)
class SeedFilterParameters:
    max_tentative_count: int = 2  # In a large watchlist, most pictures resemble some clip.
    tie_margin: float = 0.015  # Versions of a clip score within this of each other.
    settled_seconds: float = 2.0
    confirmed_score: float = 0.9
    tracked_score: float = 0.85
    rejected_ttl_seconds: float = 2.0
    rejected_margin: float = 0.03


@dataclass(frozen=True, slots=True)
class TrackingParameters:
    timeout_seconds: float = 5.0  # A replaced passage must not split one airing in two.
    tentative_timeout_seconds: float = 0.6
    established_seconds: float = 1.0  # Of evidence, from which the longer timeout applies.
    min_evidence_seconds: float = 0.3
    min_rival_evidence_seconds: float = 0.5
    head_tolerance_seconds: float = 0.5
    sound_lag_seconds: float = 2.3  # How long a verdict waits for sound that trails the picture.
    sound_timeout_seconds: float = 3.0
    changed_picture_count: int = 12
    wide_radius_steps: int = 250
    # How far the last matched time may trail the present: by picture, and by sound.
    match_lag_seconds: tuple[float, float] = (1.0, 3.5)


@dataclass(frozen=True, slots=True)
class PictureParameters:
    low_contrast_score: float = 0.45
    match_score: float = 0.7
    neutral_score: float = 0.75
    strong_score: float = 0.86
    static_score: float = 0.9
    min_seed_score: float = 0.92
    min_view_seed_score: float = 0.935
    explained_score: float = 0.95
    clean_score: float = 0.96
    exact_score: float = 0.975
    # The mean score that confirms a candidate, from each number of seconds of evidence.
    confirmation_scores: tuple[tuple[float, float], ...] = ((0, 0.975), (0.5, 0.95), (1.5, 0.92))
    min_unbroken_share: float = 0.85
    narrow_radius_steps: int = 6
    thumbnail_tolerance_seconds: float = 0.3
    min_run_seconds: float = 0.3
    max_fit_error_seconds: float = 0.03  # Above this, every frame at the edges is decoded.
    min_occluded_score: float = 0.92
    max_unoccluded_mismatch_share: float = 0.25
    occlusion_penalty: float = 0.01
    occluded_time_weight: float = 0.4  # Less of the picture is compared, so it proves less.
    min_occluded_seed_score: float = 0.96
    min_second_view_distance: float = 0.08
    squeeze_view_count: int = 7
    max_hold_seconds: float = 120.0


@dataclass(frozen=True, slots=True)
class RegionParameters:
    min_single_still_share: float = 0.02  # A smaller region may be a coding fault unless it lasts.
    min_certain_share: float = 0.002  # A smaller region may be missed in a still.
    min_overlap_share: float = 0.04
    max_link_count: int = 5  # Of intervals between stills.
    box_tolerance_share: float = 0.01
    min_outline_pixels: int = 16
    text_outline_share: float = 0.35
    text_colour_share: float = 0.82
    text_weight: float = 0.01
    foreign_outline_share: float = 0.1
    recoloured_outline_share: float = 0.8
    recoloured_colour_share: float = 0.4
    # In archived graphics, a thinner region is the edge of an overlay that grazes the kept tiles.
    min_text_height_share: float = 0.013
    min_same_luma_share: float = 0.6  # Of a box: what differs, but only in colour.
    same_luma_difference: int = 6


@dataclass(frozen=True, slots=True)
class StillParameters:
    """Residuals and contrasts are in luma levels."""

    fit_iteration_count: int = 3
    max_fitted_motion: float = 12.0
    max_shift_pixels: float = 0.4  # A smaller shift is modelled, and needs no resampling.
    displaced_share: float = 0.35  # A region with less of its residual before the shift is intact.
    max_drifted_view: float = 0.03
    border_share: float = 0.015  # Blanking, and whatever surrounds an inset.
    max_saturation_gain: float = 1.6
    max_hue_tangent: float = 0.5
    saturation_tolerance_share: float = 0.25
    chroma_weight: float = 1.5
    motion_weight: float = 1.5
    min_contrast: float = 12.0
    noise_residual: float = 6.0
    noise_floor_weight: float = 3.0  # Of the median residual, on a noisy channel.
    max_graphics_noise: float = 4.0
    max_equal_graphics_difference: float = 18.0  # Coding noise: no fit is needed.
    max_chroma_noise_ratio: float = 4.0
    default_noise_share: float = 0.15
    noise_weight: float = 2.0
    max_noise_share: float = 0.3  # Above this, a resolution is too fine for the channel.
    min_texture_energy: float = 100.0
    min_sharpness: float = 0.5  # Likewise below this.
    max_contrast_share: float = 0.8
    min_unreduced_view_share: float = 0.8  # A smaller inset has lost a thumbnail's finest detail.
    min_detail_width_pixels: int = 320
    max_steady_distance: float = 12.0
    max_reuse_count: int = 2
    steady_motion: float = 4.0
    min_new_content_difference: float = 30.0  # More than `steady_motion` adds up to between stills.
    max_region_count: int = 16
    min_region_pixels: int = 3  # A thinner region is an edge that is slightly misaligned.
    min_outline_residual: float = 10.0
    foreign_edge_ratio: float = 0.4
    # Without colour, it takes more to tell a change from an overlay.
    max_signed_share: float = 0.7
    min_steady_share: float = 0.75


@dataclass(frozen=True, slots=True)
class SparseParameters:
    """For past air of which only key frames were decoded."""

    min_distance_seconds: float = 0.3  # Pictures are sparse if a step is this far from them all.
    near_seconds: float = 0.1
    max_inferred_seconds: float = 2.0  # Without sound, a picture stands for the steps this near.
    max_edge_error_seconds: float = 0.2
    cut_tolerance_steps: int = 3  # No neighbour outvotes a picture that falls on a cut.
    max_covered_count: int = 2  # Of mismatching pictures between two that an overlay covers.
    max_score_loss: float = 0.01  # Of the pictures, for taking the sound's time map.


@dataclass(frozen=True, slots=True)
class DissolveParameters:
    max_seconds: float = 1.05
    min_weight: float = 0.15
    max_unexplained_share: float = 0.35


@dataclass(frozen=True, slots=True)
class VerdictParameters:
    min_confidence: float = 0.5
    min_partial_seconds: float = 3.0
    min_partial_share: float = 0.2
    min_complete_share: float = 0.65
    join_seconds: float = 1.0  # Pieces of a clip that are this close are one edited airing.
    other_sound_weight: float = 0.25
    closeness_seconds: float = 0.2
    complete_factor: float = 1.05
    complete_bonus_seconds: float = 0.75
    max_unexplained_excess: float = 0.003  # Share of the picture, of an alternative.
    replacement_margin_seconds: float = 0.02
    max_sound_score_excess: float = 0.03  # Above it, the winner explains what covers its rival.
    min_soundtrack_share: float = 0.8  # A shorter sound-only clip is a jingle inside the ad.
    # Of an ad and its own sound track, the picture wins where it matches, and else the sound clip.
    sound_clip_weight: float = 0.1
    soundtrack_weight: float = 0.095


DECODE = DecodeParameters()
SEED_FILTER = SeedFilterParameters()
TRACKING = TrackingParameters()
PICTURE = PictureParameters()
DISSOLVE = DissolveParameters()
SPARSE = SparseParameters()
STILLS = StillParameters()
REGIONS = RegionParameters()
VERDICT = VerdictParameters()
