"""Detects a frozen picture, which counts as lost air once it lasts."""

import numpy as np

from monitor.media import Gap, Picture
from monitor.symbols import Descriptors
from monitor.times import StreamTime

FREEZE_TIMEOUT_SECONDS = 10.0


class FreezeDetector:
    def __init__(self) -> None:
        self.frozen_since = self._previous_time = StreamTime(-np.inf)
        self._previous: Descriptors | None = None

    def process_picture(self, picture: Picture, descriptor: Descriptors) -> Gap | None:
        if picture.time <= self._previous_time:
            return None
        if self._previous is None or np.abs(descriptor - self._previous).max() > 1:
            self.frozen_since = picture.time
        self._previous, self._previous_time = descriptor, picture.time
        is_lost = picture.time - self.frozen_since > FREEZE_TIMEOUT_SECONDS
        return Gap(self.frozen_since, picture.time + picture.duration) if is_lost else None
