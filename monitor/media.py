"""What ingest passes to the engine, and what the engine requests from ingest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from monitor.times import StreamTime

THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH = 54, 96
DETAIL_HEIGHT, DETAIL_WIDTH = 360, 640
SAMPLE_RATE = 8000
SPARSE_SPACING_SECONDS = 0.5
"""Above this spacing, waiting for a key frame and then filling the gaps is cheaper."""


@dataclass(frozen=True, slots=True, eq=False)
class Detail:
    """A whole frame at the detail size, as limited-range YUV 4:2:0."""

    luma: NDArray[np.uint8]
    chroma: NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class Picture:
    """A whole frame's luma, area-averaged to the thumbnail size. Black is 16 and white 235."""

    time: StreamTime
    duration: float
    """The channel's frame period, whether or not the next frame is decoded."""
    luma: NDArray[np.uint8]
    load_detail: Callable[[], Detail | None] | None = field(default=None, compare=False)
    """Costs nothing until it is called, but references the decoded frame: do not store it."""


@dataclass(frozen=True, slots=True)
class Sound:
    """Mono samples from -1 to 1 at `SAMPLE_RATE`. `track` counts a channel's languages from 0."""

    time: StreamTime
    samples: NDArray[np.float32]
    track: int = 0

    @property
    def end(self) -> StreamTime:
        return self.time + len(self.samples) / SAMPLE_RATE


@dataclass(frozen=True, slots=True)
class Gap:
    """An interval that was lost on our side: source down, packets dropped or damaged."""

    start: StreamTime
    end: StreamTime
    is_sound_only: bool = False
    """The feed's sound was dead, and its picture is unaffected."""


type Media = Picture | Sound | Gap


@dataclass(frozen=True, slots=True)
class DecodeRange:
    """A past or future interval, with pictures at most `spacing_seconds` apart."""

    start: StreamTime
    end: StreamTime
    spacing_seconds: float
    key_gap_seconds: float = 0.0
    """From standard definition up, the gap before a key frame may be this long, unless it has a
    scene cut. Pictures then wait for their GOP's end."""

    @property
    def is_dense(self) -> bool:
        """Whether each picture is decoded as it arrives. Otherwise a GOP is decoded at its end."""
        return self.spacing_seconds <= SPARSE_SPACING_SECONDS and not self.key_gap_seconds


@dataclass(frozen=True, slots=True)
class DecodePlan:
    """How much to decode. A spacing of 0 means every frame, and infinity no picture."""

    spacing_seconds: float
    ranges: tuple[DecodeRange, ...] = ()
    prompt_spacing_seconds: float = math.inf
    """Applies where it is cheap: to key frames, and to video below standard definition."""
    sound_block_seconds: float = 0.2
    """Longer blocks cost less."""
    watches_cuts: bool = False
    """Whether an ad may start at any scene cut, so that the sound after one must not wait."""
