"""Keeps a restarted worker from reporting the same air again."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from monitor.airings import Detection, Finding, Verdict
from monitor.clock import Clock
from monitor.ingest import Playback, PlaybackOrigin
from monitor.times import StreamTime

_MAX_DETECTION_DELAY_SECONDS = 10.0
_TOLERANCE_SECONDS = 0.5


class Checkpoint(NamedTuple):
    resolved_until: float
    """The Unix time, without the channel's `delay`, up to which every verdict was reported."""
    origin: PlaybackOrigin | None

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> Checkpoint:
        resolved_until, origin = json.loads(text)
        return cls(resolved_until, PlaybackOrigin(*origin) if origin else None)


def create_playback(checkpoints: Iterable[Checkpoint], clock: Clock) -> Playback:
    """Resume a recording at the earliest checkpoint of the channels that share it."""
    resumable = (each for each in checkpoints if each.origin)
    earliest = min(resumable, default=Checkpoint(-math.inf, None))
    return Playback(clock, earliest.origin, earliest.resolved_until)


class FindingFilter:
    """Drops findings that an earlier worker resolved, and tracks what this one has resolved."""

    def __init__(self) -> None:
        self.resume_time = StreamTime(-math.inf)
        self._open_starts: dict[int, float] = {}
        self._withheld: dict[int, Detection] = {}

    def get_resolved_time(self, now: StreamTime) -> StreamTime:
        resolved = min([now - _MAX_DETECTION_DELAY_SECONDS, *self._open_starts.values()])
        return StreamTime(max(resolved, self.resume_time))

    def filter_findings(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if isinstance(finding, Detection):
                self._open_starts[finding.serial] = finding.start
                if finding.start < self.resume_time - _TOLERANCE_SECONDS:
                    self._withheld[finding.serial] = finding
                    continue
            else:
                self._open_starts.pop(finding.serial, None)
                if detection := self._withheld.pop(finding.serial, None):
                    end = finding.end if isinstance(finding, Verdict) else -math.inf
                    if end <= self.resume_time + _TOLERANCE_SECONDS:
                        continue
                    yield detection
            yield finding
