"""A master's stills at 640×360 in colour, with how much each part of them moves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.kernels import kernel, to_kernel_array
from monitor.media import DETAIL_HEIGHT, DETAIL_WIDTH, Detail, Picture
from monitor.symbols.arrays import STEP_SECONDS, Bytes, Floats
from monitor.symbols.picture.stills import STEADY_SECONDS, STILL_INTERVAL_STEPS

NEAR_SECONDS = 0.12
"""While a clip is tracked, a picture this close to each still is usually decoded."""

_OFFSETS_SECONDS = (-STEADY_SECONDS, -NEAR_SECONDS, -0.06, 0.0, 0.06, NEAR_SECONDS, STEADY_SECONDS)
_MIN_EDGE_SLOPE, _MAX_LUMA_NOISE, _MAX_CHROMA_NOISE = 10, 35, 12
_MIN_NEW_CHROMA = 64
_MOTION_CODES = 16
"""Motion is stored as this times its square root, so that lossy coding keeps small values."""
_MOTION_LEVELS = np.rint(np.square(np.arange(256) / _MOTION_CODES)).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class DetailStill:
    """One grey image: the luma, and under it four planes of a quarter of its size."""

    image: Bytes

    @property
    def luma(self) -> Bytes:
        return self.image[:DETAIL_HEIGHT]

    @property
    def chroma(self) -> Bytes:
        return self._small_planes[:2]

    def to_detail(self) -> Detail:
        return Detail(self.luma, self.chroma.repeat(2, 1).repeat(2, 2))

    def get_motion(self, offset_seconds: float) -> Bytes:
        """The RMS change of each 4×4 block of pixels, up to `offset_seconds` from the still."""
        codes: Bytes = self._small_planes[2 + (abs(offset_seconds) > NEAR_SECONDS)]
        return _MOTION_LEVELS.take(codes)

    def is_copy_of(self, other: DetailStill) -> bool:
        """Whether the stills differ by no more than coding noise."""
        difference = _subtract_absolute(self.image, other.image)
        chroma = difference[DETAIL_HEIGHT:, : DETAIL_WIDTH // 2]
        return bool(
            difference[:DETAIL_HEIGHT].max() <= _MAX_LUMA_NOISE
            and chroma.max() <= _MAX_CHROMA_NOISE
        )

    def measure_steady_change(self, earlier: DetailStill, max_motion: float) -> float:
        """The largest change since `earlier` of a block with an edge or a new colour, which moves
        less than `max_motion`. Such a block may be part of a new caption."""
        difference = _subtract_absolute(self.luma, earlier.luma)
        chroma = _subtract_absolute(self.chroma, earlier.chroma).sum(0, np.uint16)
        change = np.maximum(halve_plane(halve_plane(difference)), chroma)
        # What was moving then could not be compared.
        change = np.maximum(change, earlier.get_motion(STEADY_SECONDS))
        shifted = np.concatenate((self.luma[:, :1], self.luma[:, :-1]), 1)
        slopes = halve_plane(halve_plane(_subtract_absolute(self.luma, shifted)))
        is_graphic = (slopes > _MIN_EDGE_SLOPE) | (chroma > _MIN_NEW_CHROMA)
        is_counted = is_graphic & (self.get_motion(0) < max_motion)
        return float((change * is_counted).max())

    @cached_property
    def _small_planes(self) -> Bytes:
        return self.image[DETAIL_HEIGHT:].reshape(-1, 4, DETAIL_WIDTH // 4).swapaxes(0, 1).copy()


class DetailExtractor:
    """Calls `on_still` with each still of a master, in order."""

    def __init__(self, on_still: Callable[[DetailStill], None]) -> None:
        self._on_still, self._still_count = on_still, 0
        self._frames: list[Detail] = []

    def process_picture(self, picture: Picture) -> None:
        detail = None
        while picture.load_detail and self._next_frame_time < picture.time + picture.duration:
            if not (detail := detail or picture.load_detail()):
                return
            self._frames.append(detail)
            if len(self._frames) == len(_OFFSETS_SECONDS):
                self._on_still(_build_still(self._frames))
                self._frames, self._still_count = [], self._still_count + 1

    @property
    def _next_frame_time(self) -> float:
        still_time = (self._still_count + 0.5) * STILL_INTERVAL_STEPS * STEP_SECONDS
        return still_time + _OFFSETS_SECONDS[len(self._frames)] + 1e-3


def _build_still(frames: list[Detail]) -> DetailStill:
    centre = frames[len(frames) // 2]
    changes = [_measure_change(frame, centre) for frame in frames]
    motion = np.sqrt([np.max(changes[1:-1], 0), np.max(changes, 0)]) * _MOTION_CODES
    small_planes = np.hstack([*map(halve_plane, centre.chroma), *motion])
    return DetailStill(np.vstack((centre.luma, small_planes.round().astype(np.uint8))))


def halve_plane[T: np.generic](plane: NDArray[T]) -> NDArray[T]:
    """The mean of each 2×2 block. In 8 bits, it is rounded."""
    half = np.empty((plane.shape[0] // 2, plane.shape[1] // 2), plane.dtype)
    _halve_plane(to_kernel_array(plane), 0.5 * (plane.dtype == np.uint8), half)
    return half


@kernel
def _halve_plane(plane: NDArray[Any], bias: float, half: NDArray[Any]) -> None:
    for y in range(half.shape[0]):
        upper, lower, output = plane[2 * y], plane[2 * y + 1], half[y]
        for x in range(half.shape[1]):
            total = np.float32(upper[2 * x]) + np.float32(upper[2 * x + 1])
            total += np.float32(lower[2 * x]) + np.float32(lower[2 * x + 1])
            output[x] = total * np.float32(0.25) + np.float32(bias)


def _subtract_absolute(left: Bytes, right: Bytes) -> Bytes:
    return np.asarray(np.maximum(left, right) - np.minimum(left, right))


def _measure_change(frame: Detail, reference: Detail) -> Floats:
    luma = halve_plane(np.square(frame.luma - reference.luma.astype(np.float32)))
    chroma = np.square(frame.chroma - reference.chroma.astype(np.float32)).sum(0)
    return np.sqrt(halve_plane(luma + chroma).clip(0, 250**2))
