"""Tuning values. Changing one changes fingerprints, so the cache version must rise with it."""

from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True)
class PictureParameters:
    centre_fractions: tuple[float, float] = (0.70, 0.66)
    """The described width and height: clear of logos and tickers, and inside a crop to 80%."""
    noise_floor_luma: float = 8.0
    min_energy_fraction: float = 0.6
    """Of `DESCRIPTOR_NORM` squared. Rows below it have too little contrast to be recognised."""
    min_distinctive_seconds: float = 0.6
    """A clip with less picture contrast than this is matched by its sound."""
    max_inset_count: int = 6
    inset_scale_range: tuple[float, float] = (0.35, 0.9)


@dataclass(frozen=True)
class StillParameters:
    luma_per_code: int = 6
    max_steady_luma_range: int = 8
    min_steady_pixel_count: int = 72
    max_duplicate_luma_difference: int = 3


@dataclass(frozen=True)
class SoundParameters:
    window_samples: int = 768
    """96 ms, which resolves the harmonics of a voice."""
    frequency_range_hz: tuple[int, int] = (220, 3700)
    warp_offset_hz: int = 400
    """Band edges are evenly spaced in log(frequency + this)."""
    whitening_sigma_bands: float = 2.0
    row_range_db: float = 40.0
    """Codecs spend no bits further below a row's loudest band."""
    clip_range_db: float = 28.0
    """Steps further below a clip's 90th percentile level may not survive a broadcast chain."""


PICTURE: Final = PictureParameters()
STILLS: Final = StillParameters()
SOUND: Final = SoundParameters()
