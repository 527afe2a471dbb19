"""The archive's tuning values."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RecordingParameters:
    block_seconds: float = 8.0
    """With the lag between tracks, this bounds the air that a crash loses."""
    max_track_lag_seconds: float = 5.0
    """A track that is further behind than this no longer delays a block."""
    max_sparse_lag_seconds: float = 1.2
    """Likewise for sparse pictures, of which the next may be many seconds away."""
    sparse_seconds: float = 0.6
    """Pictures that are further apart are sparse, and the sound gives an airing's times."""
    max_picture_count: int = 100
    thumbnail_spacing_seconds: float = 0.4
    segment_seconds: float = 3600.0
    join_seconds: float = 0.1
    """Blocks that are closer than this are contiguous: the UTC offset slews between them."""


@dataclass(frozen=True, slots=True)
class GraphicsParameters:
    """Differences, edges and contrasts are in 8-bit levels."""

    bytes_per_second: float = 350.0
    live_cpu_share: float = 0.001
    burst_seconds: float = 120.0
    cpu_burst_seconds: float = 30.0
    interval_seconds: float = 0.36
    steady_seconds: float = 0.76
    """About the interval of a clip's stills, so that one of them falls within it."""
    max_steady_difference: int = 3
    min_new_difference: int = 10
    min_thumbnail_edge: int = 24
    min_edge_length: int = 7
    min_stroke_contrast: int = 70
    min_stroke_count: int = 8
    min_line_tile_count: int = 3
    max_solid_range: int = 2
    min_solid_saturation: int = 20


@dataclass(frozen=True, slots=True)
class TableParameters:
    """How one table of the index is voted in."""

    bin_steps: int
    min_peak_count: int
    """This many of the highest peaks are verified if they reach only half of `min_share`."""
    min_share: float
    """Of the weight of the query's keys. One moment that resembles the clip has many hits, so
    significance alone would admit hundreds of peaks a day."""


@dataclass(frozen=True, slots=True)
class SearchParameters:
    hit_probability: float = 0.1
    """That a query key hits at a true offset. It weighs rare keys against common ones."""
    significance_sigmas: float = 6.0
    max_hits: int = 200
    max_hits_over_median: int = 8
    min_shared_lookup_count: int = 30
    """By then, lookups have cost as much as a directory of every key would."""
    min_shared_entry_count: int = 500_000
    only_track_factor: float = 0.35
    """Of `min_share`, for a clip that no other track can find."""
    context_seconds: float = 1.5
    """Around a peak's hits, descriptors are compared before a candidate is opened."""
    min_similar_seconds: float = 1.0
    picture_stride_steps: int = 2
    max_probed_sound_rows: int = 200
    view_spacing_seconds: float = 0.8
    """Crops and insets are indexed this often."""
    min_pictures_per_clip: float = 6.25
    """With fewer, a search by pictures alone could miss a cropped airing."""
    max_picture_gap_seconds: float = 4.0
    min_sound_seconds: float = 1.5
    lip_sync_steps: int = 27
    min_unconfirmed_share: float = 0.8
    """Of a clip's sound, for an airing on television in which no picture can be compared."""
    max_unconfirmed_picture_count: int = 2
    min_low_contrast_score: float = 0.45


RECORDING, GRAPHICS, SEARCH = RecordingParameters(), GraphicsParameters(), SearchParameters()
PICTURE_TABLE = TableParameters(bin_steps=12, min_peak_count=3, min_share=0.008)
VIEW_TABLE = TableParameters(bin_steps=24, min_peak_count=1, min_share=0.008)
SOUND_TABLE = TableParameters(bin_steps=4, min_peak_count=6, min_share=0.02)
