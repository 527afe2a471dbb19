"""Converts lost and corrupt packets to the gaps of stream time that they affect."""

import math

from monitor.ingest.decode.packet_buffer import CodedFrame
from monitor.media import Gap
from monitor.times import StreamTime

_GAP_EXTENSION_SECONDS = 1.0
_INTRA_REFRESH_SECONDS = 10.0
"""A stream without keyframes refreshes its whole picture within this time."""


class LossTracker:
    """Corruption propagates to the following frames, until the next keyframe."""

    def __init__(self, start: StreamTime) -> None:
        self.start = self._reported_until = start
        self._damaged_since: StreamTime | None = None
        self._last_key_time = StreamTime(-math.inf)

    def mark_damaged(self, time: StreamTime) -> None:
        if self._damaged_since is None and time >= self._last_key_time:
            self._damaged_since = time

    def record_gap(self, gap: Gap) -> list[Gap]:
        """Return the part of `gap` that has not been reported yet."""
        start = max(gap.start, self._reported_until)
        if gap.end - start < 0.001:
            return []
        self._reported_until = gap.end
        return [Gap(start, gap.end)]

    def process_frame(self, frame: CodedFrame, gap: Gap | None, gop_seconds: float) -> list[Gap]:
        gaps, since = (self.record_gap(gap), gap.end) if gap else ([], self._damaged_since)
        if frame.key:
            if since is not None and frame.time - since > 2 * frame.duration:
                gaps += self.record_gap(Gap(since, frame.time))
            since, self._last_key_time = None, frame.time
        elif since is not None and frame.time - since > _INTRA_REFRESH_SECONDS:
            since = None
        elif since is not None and frame.anchor and frame.time >= self._reported_until:
            # A gap must precede the pictures in it, so its end is the predicted next keyframe.
            seconds_to_key = math.inf
            if self._last_key_time > -math.inf and gop_seconds > 0:
                seconds_to_key = (self._last_key_time - frame.time) % gop_seconds or math.inf
            end = frame.time + min(seconds_to_key, _GAP_EXTENSION_SECONDS)
            gaps += self.record_gap(Gap(since, end))
        self._damaged_since = since
        if frame.packet and frame.packet.is_corrupt:
            self.mark_damaged(max(frame.time, self._last_key_time))
        return gaps
