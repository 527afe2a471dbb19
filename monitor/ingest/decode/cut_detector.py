"""Finds likely scene cuts from packet sizes, without decoding."""

import math
from collections import deque
from statistics import median_low

_MIN_GROWTH_RATIO = 1.6
_MIN_KEY_FRAME_SHARE = 0.25
_MIN_GOP_SECONDS = 0.55
"""If every GOP is shorter, the next key frame shows a new scene soon enough."""


class CutDetector:
    """The first P-frame of a scene has nothing to predict from, so it resembles a key frame."""

    def __init__(self) -> None:
        self._key_bytes = 0
        self._recent_bytes = deque[int](maxlen=3)
        self._gop_seconds = deque([math.inf], maxlen=4)

    def add_key_frame(self, size_bytes: int, interval_seconds: float) -> None:
        self._key_bytes = size_bytes
        self._gop_seconds.append(interval_seconds)

    def detect_cut(self, size_bytes: int) -> bool:
        """Call for each P-frame."""
        if max(self._gop_seconds) < _MIN_GOP_SECONDS:
            return False
        usual_bytes = median_low(self._recent_bytes or [size_bytes])
        self._recent_bytes.append(size_bytes)
        return size_bytes > max(
            _MIN_GROWTH_RATIO * usual_bytes, _MIN_KEY_FRAME_SHARE * self._key_bytes
        )
