"""Opens candidates from seeds, advances them, and compares those that have ended."""

from collections import deque
from collections.abc import Iterable
from copy import replace
from typing import Protocol

import numpy as np

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.candidates.picture import PictureCandidate
from monitor.airings.candidates.sound import SoundCandidate
from monitor.airings.candidates.static import StaticCandidate, is_static
from monitor.airings.compare.sound import estimate_lip_sync
from monitor.airings.compare.stills import AiredDetail
from monitor.airings.match import Comparison, Match
from monitor.airings.parameters import TRACKING
from monitor.align import AirReader, FreezeDetector, Reference, SeedHit
from monitor.media import Picture
from monitor.times import StreamTime


class VerdictHistory(Protocol):
    def is_announced(self, match: Match) -> bool: ...

    def is_pending(self, digest: str) -> bool: ...

    def list_complete_ends(self, digest: str) -> list[StreamTime]: ...


def open_candidate(
    clip: Reference, seed: SeedHit, air: AirReader, not_before: StreamTime
) -> Candidate | None:
    kind: type[Candidate] = SoundCandidate
    if seed.language is None:
        kind = StaticCandidate if is_static(clip.fingerprint) else PictureCandidate
    candidate = kind(clip, seed, air, not_before)
    return candidate if candidate.verify_seed() else None


class CandidateTracker:
    def __init__(
        self, air: AirReader, freeze_detector: FreezeDetector, history: VerdictHistory
    ) -> None:
        self.candidates: list[Candidate] = []
        self._changed_pictures = deque[AiredDetail](maxlen=TRACKING.changed_picture_count)
        """Where one version differs from the air, a version that is seeded later may too."""
        self._air, self._freeze_detector, self._history = air, freeze_detector, history

    @property
    def matches(self) -> list[Match]:
        return [candidate.match for candidate in self.candidates]

    @property
    def picture_candidates(self) -> list[PictureCandidate]:
        return [each for each in self.candidates if isinstance(each, PictureCandidate)]

    def track_seed(self, clip: Reference, seed: SeedHit) -> bool:
        """Each airing has one candidate for each time map. Return False if the seed is false."""
        siblings = [each for each in self.candidates if each.digest == clip.digest]
        not_before, horizon = self._find_previous_end(siblings, seed), seed.time + 0.1
        for sibling in siblings:
            # In a clip that repeats itself, a candidate can slide across the end of an airing.
            has_slid = sibling.not_before < not_before - 1 and sibling.match.end >= horizon
            if not has_slid and sibling.explains_seed(seed):
                return True
        if any(isinstance(each, PictureCandidate) and each.adopt_view(seed) for each in siblings):
            return True
        if not (candidate := open_candidate(clip, seed, self._air, not_before)):
            return False
        if isinstance(candidate, PictureCandidate):
            last_times = [each.match.last_time for each in siblings if each.is_confirmed]
            if any(time > seed.time - 2 for time in last_times):
                candidate.mark_edit()
            elif not (last_times or self._history.is_pending(clip.digest)):
                candidate.find_refutation()
            for aired in self._changed_pictures:
                candidate.sample_detail(aired)
        self.candidates.append(candidate)
        return True

    def sample_detail(self, picture: Picture) -> None:
        if not (candidates := self.picture_candidates):
            self._changed_pictures.clear()
        elif picture.load_detail:
            aired = AiredDetail(picture.time, picture.load_detail)
            for candidate in candidates:
                candidate.sample_detail(aired)
            if aired.shows_change:
                self._changed_pictures.append(aired)

    def advance_candidates(
        self, due: Iterable[Candidate], now: StreamTime, sound_end: StreamTime
    ) -> list[Comparison]:
        ended = []
        for candidate in due:
            if candidate.needs_fit(now):
                candidate.fit_match(now)
            if not self.poll_end(candidate, now):
                continue
            if self._is_chance(candidate):
                self.candidates.remove(candidate)
            elif not self._awaits_sound(candidate, now, sound_end):
                candidate.fit_match(now, final=True)
                if isinstance(candidate, PictureCandidate) and candidate.needs_edges(now):
                    candidate.decodes_edges = True
                elif self.poll_end(candidate, now):
                    ended.append(candidate)
        for candidate in ended:
            self.candidates.remove(candidate)
        return [
            each.compare_air()
            for each in ended
            if each.match.evidence_seconds >= TRACKING.min_evidence_seconds
            or self._history.is_announced(each.match)
        ]

    def poll_end(self, candidate: Candidate, now: StreamTime) -> bool:
        if isinstance(candidate, PictureCandidate):
            candidate.extend_timeout(now, self._freeze_detector.frozen_since)
        return candidate.is_over(now)

    def flush_results(self) -> list[Comparison]:
        ended, self.candidates = self.candidates, []
        for candidate in ended:
            candidate.fit_match(StreamTime(np.inf), final=True)
            candidate.match = replace(candidate.match, is_interrupted=True)
        return [candidate.compare_air() for candidate in ended]

    def _find_previous_end(self, siblings: list[Candidate], seed: SeedHit) -> StreamTime:
        """A clip's airings do not overlap, so the next cannot begin before this time."""
        horizon = seed.time + 0.1
        ends = [end for end in self._history.list_complete_ends(seed.digest) if end < horizon]
        ends += [c.match.padded_end for c in siblings if c.is_confirmed and c.match.end < horizon]
        return max(ends, default=StreamTime(-np.inf)) - 0.05

    def _is_chance(self, candidate: Candidate) -> bool:
        """A brief match in mid-clip is not worth comparing, unless it continues an airing."""
        return (
            isinstance(candidate, PictureCandidate)
            and candidate.is_transient
            and not self._history.is_announced(candidate.match)
            and not self._history.is_pending(candidate.digest)
            and not any(c.is_confirmed and c.digest == candidate.digest for c in self.candidates)
        )

    def _awaits_sound(self, candidate: Candidate, now: StreamTime, sound_end: StreamTime) -> bool:
        """Sound may be multiplexed behind its picture, and may also air later than it."""
        match = candidate.match
        if not (
            isinstance(candidate, PictureCandidate)
            and now - TRACKING.sound_timeout_seconds < sound_end
            and match.end < now < match.end + TRACKING.sound_lag_seconds
        ):
            return False
        if sound_end < match.end:
            return True
        return sound_end < match.end + estimate_lip_sync(
            match.clip.fingerprint, match.time_map, self._air
        )
