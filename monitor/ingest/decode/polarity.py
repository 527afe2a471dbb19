"""Corrects a stereo leg of inverted polarity, which would cancel the centre in a downmix."""

from typing import Any

import av
import numpy as np
from av.audio.frame import format_dtypes
from numpy.typing import NDArray

_SAMPLE_STRIDE = 17
"""A few hundred samples of a block give its correlation. A prime avoids aliasing with a tone."""
_HISTORY_WEIGHT, _HISTORY_RATE = 0.5, 0.02
"""Wide stereo music is briefly anticorrelated, so about the last 50 blocks count too."""
_SWITCH_CORRELATION = 0.4


class PolarityCorrector:
    def __init__(self) -> None:
        self._is_inverted = False
        self._mean_correlation = 0.0

    def correct_block(self, block: av.AudioFrame) -> None:
        """Invert the right leg in place while the legs are anticorrelated."""
        if block.layout.nb_channels != 2:
            return
        left, right = view_channels(block)
        legs = np.array((left[::_SAMPLE_STRIDE], right[::_SAMPLE_STRIDE]), np.float32)
        legs -= legs.mean(1, keepdims=True)
        (left_energy, product), (_, right_energy) = (legs @ legs.T).tolist()
        # It is near 0 if one leg is much the louder, and then a downmix cancels little.
        correlation = 2 * product / (left_energy + right_energy + 1e-9)
        evidence = correlation + _HISTORY_WEIGHT * self._mean_correlation
        self._mean_correlation += _HISTORY_RATE * (correlation - self._mean_correlation)
        if abs(evidence) > _SWITCH_CORRELATION:
            self._is_inverted = evidence < 0
        if self._is_inverted:
            # For integers, ~x is -x - 1, which cannot overflow.
            (np.negative if right.dtype.kind == "f" else np.invert)(right, out=right)


def view_channels(block: av.AudioFrame) -> list[NDArray[Any]]:
    dtype, count = format_dtypes[block.format.name], block.samples
    width = block.layout.nb_channels
    if block.format.is_planar:
        return [np.frombuffer(memoryview(plane), dtype, count) for plane in block.planes]
    return list(
        np.frombuffer(memoryview(block.planes[0]), dtype, count * width).reshape(-1, width).T
    )
