"""Tracks a clip by its sound: a jingle, or any clip on a channel with no picture."""

from copy import replace

import numpy as np

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.compare.runs import flag_positive_runs
from monitor.airings.compare.sound import SoundSamples, align_sound
from monitor.airings.compare.sound_content import find_differing_steps
from monitor.airings.compare.sound_match import (
    compare_sound_match,
    measure_significance,
    read_sound,
)
from monitor.airings.compare.sound_parameters import SOUND
from monitor.airings.match import Comparison
from monitor.airings.parameters import TRACKING
from monitor.align import Samples, SeedHit, compute_similarity_along, fit_time_map
from monitor.symbols import STEP_SECONDS
from monitor.times import StreamTime


class SoundCandidate(Candidate):
    _fit_count = 0
    _proven_seconds = 0.0
    """Evidence that stands even if later air, such as the same music, dilutes its significance."""

    def measure_seed(self) -> float:
        """The significance of the sound that precedes the seed."""
        start = max(self._seed.time - SOUND.seed_context_seconds, self.match.time_map.origin)
        samples = self._read(start, self._seed.time + STEP_SECONDS / 2)
        return measure_significance(self.match, samples)

    def verify_seed(self) -> bool:
        return self.measure_seed() >= SOUND.min_seed_significance

    def explains_seed(self, seed: SeedHit) -> bool:
        time_map = self.match.time_map
        offset_seconds = time_map.to_clip_time(seed.time) - seed.step * STEP_SECONDS
        if abs(offset_seconds) < 0.1 and seed.pitch == self.match.pitch:
            return True
        scores = compute_similarity_along(self._read_seed(seed), self._clip.sounds, time_map)
        return bool(len(scores)) and float(scores.mean()) >= seed.score - 0.03

    def is_over(self, now: StreamTime) -> bool:
        return now > self.match.padded_end or super().is_over(now)

    def fit_match(self, now: StreamTime, *, final: bool = False) -> None:
        self._fit_count += 1
        self._next_fit_time = now + (0 if self._fit_count < 6 else 1.0)
        if self._fit_count == 1 or final:
            radius = min(len(self._clip), TRACKING.wide_radius_steps)
            start, end = self.match.get_step_time(0), self.match.padded_end
            margin = radius * STEP_SECONDS
            surrounding = self._read(start - margin, min(now, end + margin))
            self._fit_time_map(surrounding, radius, keep_rate=True)
        end = min(now + STEP_SECONDS / 2, self.match.padded_end)
        samples = self._read(self.match.time_map.origin, end)
        self._fit_time_map(samples, SOUND.narrow_radius_steps, keep_rate=len(samples) < 30)
        if samples and self.match.pitch != 1 and self.match.time_map.rate == 1:
            samples = self._select_pitch(samples)
        self._update_evidence(samples)
        if not final:
            self._extend_across_cuts(now)

    def compare_air(self) -> Comparison:
        return compare_sound_match(self.match, self._air)

    def _update_evidence(self, samples: SoundSamples) -> None:
        clip, match = self._clip, replace(self.match, evidence_seconds=self._proven_seconds)
        scores = compute_similarity_along(samples, clip.sounds, match.time_map)
        matched = flag_positive_runs(np.maximum(scores, 0) - np.float32(SOUND.neutral_score), 1.5)
        # A voice may mask most of a jingle that is still significant as a whole.
        if (
            not matched.all()
            and len(samples) * STEP_SECONDS < SOUND.max_jingle_seconds
            and measure_significance(match, samples) >= SOUND.min_evidence_significance
        ):
            aired = align_sound(clip, match.time_map.to_stream_time(clip.times), samples)
            matched |= not find_differing_steps(clip, aired).any()
        self.match = match
        if not matched.any():
            return
        first, last = matched.nonzero()[0][[0, -1]]
        significance = measure_significance(match, samples, slice(first, last + 1))
        is_significant = significance >= SOUND.min_evidence_significance
        seconds = max(int(matched.sum()) * STEP_SECONDS * is_significant, self._proven_seconds)
        if significance >= SOUND.confirmed_significance and seconds >= TRACKING.established_seconds:
            self._proven_seconds = TRACKING.established_seconds
        start, end = map(StreamTime, samples.times[[first, last]])
        self.match = replace(match, evidence_seconds=seconds, first_time=start, last_time=end)
        is_from_head = self._starts_at_head(clip.distinctive_sounds)
        min_seconds = SOUND.min_head_evidence_seconds if is_from_head else match.min_partial_seconds
        self.is_confirmed |= seconds >= min_seconds and significance >= SOUND.confirmed_significance

    def _extend_across_cuts(self, now: StreamTime) -> None:
        """After a trimmed pause, the clip continues at another offset."""
        idle_seconds = now - max(self.match.last_time, self._keep_alive_time)
        is_established = self.match.evidence_seconds >= TRACKING.established_seconds
        if is_established and idle_seconds > TRACKING.timeout_seconds / 2:
            self._keep_alive_time = self.compare_air().match.last_time

    def _select_pitch(self, shifted: SoundSamples) -> SoundSamples:
        """A held note may give a seed at a wrong pitch, when the clip airs at its own."""
        match = replace(self.match, pitch=1)
        samples = SoundSamples.from_rows(shifted.times, shifted.rows)
        if measure_significance(match, samples) < measure_significance(self.match, shifted):
            return shifted
        self.match = match
        return samples

    def _read(self, start: StreamTime, end: StreamTime) -> SoundSamples:
        return read_sound(self.match, self._air, start, end)

    def _read_seed(self, seed: SeedHit) -> Samples:
        return self._read(seed.time - 0.38, seed.time + STEP_SECONDS / 2)

    def _fit_time_map(self, samples: SoundSamples, radius_steps: int, *, keep_rate: bool) -> None:
        if len(samples):
            time_map, _ = fit_time_map(
                samples.subsample(),
                self._clip.sounds,
                self.match.time_map,
                radius_steps=radius_steps,
                neutral_score=SOUND.neutral_score,
                keep_rate=keep_rate,
                anchor=self._read_seed(self._seed).slice_from(self.not_before + 0.1),
                not_before=self.not_before,
            )
            self.match = replace(self.match, time_map=time_map)
