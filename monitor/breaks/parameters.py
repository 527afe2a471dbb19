"""The tuning values of break detection."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AssemblyParameters:
    min_spot_seconds: float = 9.5
    """A shorter pause cannot hold an unidentified ad, so it is not part of a break."""
    min_sighting_seconds: float = 4.5
    """No spot is shorter than 5 s. A shorter repeat is a sting, or a shot that is used again."""
    max_spot_seconds: float = 62.0
    max_gap_seconds: float = 90.0
    """A longer pause is programme."""
    overlap_seconds: float = 0.5
    """Back-to-back items may overlap by an edge's error."""
    edge_tolerance_seconds: float = 1.0
    spot_lengths: tuple[int, ...] = tuple(range(10, 61, 5))
    length_tolerance_seconds: float = 0.6
    weak_spot_lengths: tuple[int, ...] = (10, 15, 20, 30)
    """Between weak separators, which programmes have too."""
    weak_length_tolerance_seconds: float = 0.2
    min_spot_count: int = 2
    min_weak_spot_count: int = 4
    """These many consecutive spots are a break with no other evidence."""
    max_cue_seconds: float = 1200.0
    cue_overrun_seconds: float = 60.0
    """A return cue counts until this long after the duration that its break announced."""
    context_seconds: float = 3600.0
    """How far a break is followed beyond the period of a query."""


@dataclass(frozen=True, slots=True)
class SeparatorParameters:
    max_silent_db: float = -60.0
    max_digital_silence_db: float = -100.0
    """Without black, a silence must be this deep. A pause in speech is not."""
    min_silent_step_count: int = 2
    max_blank_contrast: float = 0.3
    """A descriptor's norm, as a share of the norm at full contrast."""
    max_seconds: float = 5.0
    """Longer black or silence is content, or a fault."""


ASSEMBLY, SEPARATORS = AssemblyParameters(), SeparatorParameters()
