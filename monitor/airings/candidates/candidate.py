"""A clip that may be on air, tracked until it ends or stops matching."""

from abc import ABC, abstractmethod
from copy import replace

import numpy as np

from monitor.airings.match import Comparison, Match
from monitor.airings.parameters import EDGE_SECONDS, TRACKING
from monitor.align import AirReader, Reference, SeedHit, TimeMap
from monitor.symbols import STEP_SECONDS, Flags
from monitor.times import StreamTime


class Candidate(ABC):
    """`not_before` is the end of the clip's previous airing."""

    def __init__(self, clip: Reference, seed: SeedHit, air: AirReader, not_before: StreamTime):
        time_map = TimeMap(seed.time - seed.step * STEP_SECONDS / seed.pitch, seed.pitch)
        self.match = Match(
            clip, time_map, seed.view, seed.language, seed.pitch, seed.time, seed.time
        )
        self.digest, self.not_before, self.is_confirmed = clip.digest, not_before, False
        self._seed, self._air, self._clip = seed, air, clip.fingerprint
        self._next_fit_time = seed.time
        self._keep_alive_time = StreamTime(-np.inf)

    def needs_fit(self, now: StreamTime) -> bool:
        return now >= self._next_fit_time

    def is_over(self, now: StreamTime) -> bool:
        match, timeout = self.match, TRACKING.tentative_timeout_seconds
        if now > match.end + EDGE_SECONDS:
            # Trailing padding belongs to the airing for as long as it airs.
            return now > min(match.padded_end + EDGE_SECONDS, match.last_time + timeout)
        if match.evidence_seconds >= TRACKING.established_seconds:
            timeout = TRACKING.timeout_seconds
        return now > max(match.last_time, self._keep_alive_time) + timeout

    def set_look_back(self, look_back: bool) -> None:
        self.match = replace(self.match, look_back=look_back)

    def _starts_at_head(self, distinctive: Flags) -> bool:
        """A chance match falls anywhere in a clip, but an airing begins at its first step."""
        head_time = self.match.get_step_time(int(distinctive.argmax()))
        return self.match.first_time < head_time + TRACKING.head_tolerance_seconds

    @abstractmethod
    def verify_seed(self) -> bool:
        """Align the air at the seed. Return whether the candidate is worth tracking."""

    @abstractmethod
    def fit_match(self, now: StreamTime, *, final: bool = False) -> None:
        """Refit `match` to the air up to `now`."""

    @abstractmethod
    def explains_seed(self, seed: SeedHit) -> bool: ...

    @abstractmethod
    def compare_air(self) -> Comparison: ...
