"""Detects black, frozen and silent signals."""

import math
from typing import NamedTuple

import numpy as np

from monitor.events import SignalState
from monitor.media import SAMPLE_RATE, Gap, Picture, Sound
from monitor.times import StreamTime

_MIN_FAULT_SECONDS = 10.0
"""Programmes and ads contain black, stills and pauses, but rarely for this long."""
_SAMPLE_INTERVAL_SECONDS = 0.45
_MAX_BLACK_LUMA, _MIN_BLACK_FRACTION = 28, 0.97
"""The rest of a black picture may contain the channel's logo."""
_MOTION_LUMA_THRESHOLD, _MAX_FROZEN_MOTION_FRACTION = 5, 0.002
_MAX_SILENT_POWER = 10 ** (-60 / 10)
_WINDOW_SAMPLES = SAMPLE_RATE // 5
_MAX_BLOCK_DELAY_SECONDS = 2.0


class SignalStatus(NamedTuple):
    state: SignalState
    since: StreamTime


class SignalDetector:
    def __init__(self, start: StreamTime) -> None:
        self._reference: Picture | None = None
        self._last_picture_time, self._last_audible_time = StreamTime(-math.inf), start
        self._black_since, self._sound_end = StreamTime(math.inf), StreamTime(-math.inf)

    def process_picture(self, picture: Picture) -> None:
        if picture.time < self._last_picture_time + _SAMPLE_INTERVAL_SECONDS:
            return
        self._last_picture_time, luma = picture.time, picture.luma
        is_black = np.count_nonzero(luma <= _MAX_BLACK_LUMA) >= _MIN_BLACK_FRACTION * luma.size
        self._black_since = min(self._black_since, picture.time) if is_black else StreamTime("inf")
        if self._reference:
            change = np.abs(np.subtract(luma, self._reference.luma, dtype=np.int16))
            moved_count = np.count_nonzero(change > _MOTION_LUMA_THRESHOLD)
            if moved_count <= _MAX_FROZEN_MOTION_FRACTION * luma.size:
                return
        self._reference = picture

    def process_sound(self, sound: Sound) -> Gap | None:
        """Return the dead sound that ends within this block."""
        self._sound_end, count = sound.end, len(sound.samples)
        starts = np.arange(0, count, _WINDOW_SAMPLES)
        energies = np.add.reduceat(np.square(sound.samples), starts)
        audible = starts[energies > _MAX_SILENT_POWER * _WINDOW_SAMPLES].tolist()
        if not audible:
            return None
        since, until = self._last_audible_time, sound.time + audible[0] / SAMPLE_RATE
        end = sound.time + min(audible[-1] + _WINDOW_SAMPLES, count) / SAMPLE_RATE
        self._last_audible_time = max(since, end)
        return Gap(since, until, is_sound_only=True) if until - since > _MIN_FAULT_SECONDS else None

    def get_status(self, now: StreamTime, *, has_sound: bool) -> SignalStatus:
        """A listed sound track that sends no packets is silent too."""
        threshold = self._last_picture_time - _MIN_FAULT_SECONDS
        if self._black_since < threshold:
            return SignalStatus("black", self._black_since)
        if self._reference and self._reference.time < threshold:
            return SignalStatus("frozen", self._reference.time)
        if has_sound and (since := self.get_silence_start(now)) is not None:
            return SignalStatus("silent", since)
        return SignalStatus("up", now)

    def get_silence_start(self, now: StreamTime) -> StreamTime | None:
        if now < self._sound_end + _MAX_BLOCK_DELAY_SECONDS:  # The next block may be audible.
            now = min(now, self._sound_end)
        since = self._last_audible_time
        return since if now - since > _MIN_FAULT_SECONDS else None
