"""Tracks a clip by its pictures."""

from copy import replace

import numpy as np

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.compare.picture import compare_picture_match
from monitor.airings.compare.regions import classify_regions
from monitor.airings.compare.samples import SampleScores, read_sample, read_samples, score_samples
from monitor.airings.compare.sound import compare_soundtrack
from monitor.airings.compare.stills import AiredDetail, DetailSampler, collect_stills
from monitor.airings.match import Comparison
from monitor.airings.parameters import DECODE, EDGE_SECONDS, PICTURE, SPARSE, TRACKING
from monitor.align import (
    FREEZE_TIMEOUT_SECONDS,
    AirReader,
    Reference,
    Samples,
    SeedHit,
    compute_similarity,
    fit_time_map,
    refine_view,
)
from monitor.media import SPARSE_SPACING_SECONDS, DecodeRange
from monitor.symbols import (
    STEADY_SECONDS,
    STEP_SECONDS,
    WHOLE_FRAME,
    Descriptors,
    Flags,
    Floats,
    Times,
    compute_occluded_similarity,
    describe_pictures,
    remove_rectangle,
)
from monitor.times import StreamTime


def _average_score(scored: SampleScores) -> float:
    return float(scored.scores[scored.distinctive].sum() / max(int(scored.distinctive.sum()), 1))


class PictureCandidate(Candidate):
    def __init__(self, clip: Reference, seed: SeedHit, air: AirReader, not_before: StreamTime):
        super().__init__(clip, seed, air, not_before)
        self.score = seed.score
        """Of the most recently decoded picture."""
        self.decodes_edges = False
        self._fit_error_seconds = 0.0
        self._covered_rectangle: int | None = None
        self._detail_sampler = DetailSampler()
        self._has_wide_fit = self._has_scored = self._is_frozen = False
        self._edit_time = self._refuted_time = StreamTime(-np.inf)
        self._clean_start = StreamTime(np.inf)
        self._mismatch_start = self._mismatch_end = StreamTime(-np.inf)

    @property
    def is_transient(self) -> bool:
        matched_seconds = self.match.matched_span.seconds
        return matched_seconds < self.match.min_partial_seconds / 2 and not self._is_from_head

    @property
    def clean_seconds(self) -> float:
        """For how long it has matched without any difference, up to the present."""
        return self.match.last_time - max(self._clean_start, self._mismatch_end)

    @property
    def _is_stable(self) -> bool:
        is_established = self.match.evidence_seconds >= TRACKING.established_seconds
        return self.is_confirmed and is_established and self.score >= PICTURE.clean_score

    @property
    def _is_from_head(self) -> bool:
        return self._starts_at_head(self._clip.distinctive_pictures)

    def mark_edit(self) -> None:
        """The air before the seed belongs to another time map of the clip: do not fit to it."""
        self._edit_time = self._seed.time

    def find_refutation(self) -> None:
        """Note the picture before the seed, if it shows that the clip has not aired whole."""
        match, clip, time = self.match, self._clip, self._seed.time
        start = time - DECODE.max_idle_spacing_seconds
        recent = self._air.read_pictures(start, time + 1e-3, match.view, 100)
        if len(recent) < 2:
            return
        # In a static or looping shot, the seed's step may be later than the true one.
        count = len(clip.pictures)
        seen = recent.descriptors[-1:].repeat(count, 0)
        scores = compute_similarity(seen, clip.pictures)
        earliest_step = int((scores >= scores.max() - DECODE.refuting_tie_margin).argmax())
        previous = Samples(recent.times[-2:-1], recent.descriptors[-2:-1])
        position = (earliest_step - clip.info.body[0]) * STEP_SECONDS - (time - previous.times[0])
        (score,), (is_distinctive,), _ = score_samples(match, previous)
        is_mismatch = is_distinctive and score < PICTURE.match_score
        if is_mismatch and position > DECODE.refuting_margin_seconds:
            self._refuted_time = StreamTime(previous.times[0])

    def verify_seed(self) -> bool:
        picture = self._air.read_thumbnail(self._seed.time, PICTURE.thumbnail_tolerance_seconds)
        if picture and self.score < 0.98:
            lumas, master, match = picture.luma[None], self._clip.pictures, self.match
            sample = Samples(np.array([picture.time]), describe_pictures(lumas, match.view)[0])
            time_map, _ = fit_time_map(
                sample, master, match.time_map, radius_steps=8, neutral_score=0.5, keep_rate=True
            )
            self.match = replace(match, time_map=time_map)
            (occluded_score,), _, (is_occluded,) = score_samples(self.match, sample)
            unrefined, self.score = self.match, self._refine_view([picture.time])
            if is_occluded and occluded_score > max(PICTURE.min_occluded_seed_score, self.score):
                self.match = unrefined
                expected = master.take([self.match.get_step(picture.time)], 0, mode="clip")
                similarities = compute_occluded_similarity(sample.descriptors, expected)
                self._covered_rectangle = int(similarities.argmax())
                self.score = float(occluded_score)
        is_whole = self.match.view is WHOLE_FRAME
        return self.score >= (PICTURE.min_seed_score if is_whole else PICTURE.min_view_seed_score)

    def score_picture(self, time: StreamTime) -> None:
        self.score, self._has_scored = self._score_at(time), True
        if self.score >= PICTURE.match_score and time > self.match.last_time:
            self.match = replace(self.match, last_time=time)
        if self._is_stable and self._clean_start == np.inf:
            self._clean_start = time
        elif self.score < PICTURE.strong_score:
            is_distinctive = self._clip.distinctive_pictures.take(
                self.match.get_step(time), mode="clip"
            )
            if is_distinctive or self.score < PICTURE.low_contrast_score:
                self._record_mismatch(time)

    def _record_mismatch(self, time: StreamTime) -> None:
        # Nearer to the end, the picture before it shows whether the clip was cut.
        if self._clean_start < time < self.match.end - EDGE_SECONDS / 3:
            is_new = time > self._mismatch_end + DECODE.mismatch_join_seconds
            self._mismatch_start = time if is_new else min(self._mismatch_start, time)
            self._mismatch_end = max(self._mismatch_end, time)

    def sample_detail(self, aired: AiredDetail) -> None:
        if self.score >= PICTURE.match_score:
            for time in self._detail_sampler.process_picture(self.match, self._air, aired):
                self._record_mismatch(time)

    def adopt_view(self, seed: SeedHit) -> bool:
        """Return whether `seed` shows this airing resized, as when an L-bar starts."""
        match, picture = self.match, self._air.read_thumbnail(seed.time, 1e-3)
        if not picture or not match.evidence_seconds or not match.start <= seed.time < match.end:
            return False
        step = match.get_step(seed.time)
        if abs(step - seed.step) <= SPARSE.cut_tolerance_steps:  # A cut may lie between them.
            step = seed.step
        master = self._clip.pictures.take([step], 0, mode="clip")
        view, score = refine_view(picture.luma[None], master, seed.view)
        is_resized = np.abs(view - match.view).max() >= PICTURE.min_second_view_distance
        if not is_resized or score < PICTURE.min_view_seed_score:
            return False
        self.match = replace(match, second_view=view)
        self.score_picture(seed.time)
        return True

    def needs_fit(self, now: StreamTime) -> bool:
        return super().needs_fit(now) and self._has_scored and not self._is_stable

    def needs_edges(self, now: StreamTime) -> bool:
        """Whether only the exact frames at its edges can align the clip, which has ended."""
        is_imprecise = self._fit_error_seconds > PICTURE.max_fit_error_seconds
        return (
            self.is_confirmed and is_imprecise and now > self.match.end and not self.decodes_edges
        )

    def get_decode_ranges(self) -> list[DecodeRange]:
        match, seed, spacing = self.match, self._seed, DECODE.tracking_spacing_seconds
        if self.decodes_edges:
            edges = (match.time_map.origin, match.padded_end)
            return [DecodeRange(edge - EDGE_SECONDS, edge + EDGE_SECONDS, 0.0) for edge in edges]
        if (ranges := self._get_partial_ranges()) is not None:
            return ranges
        if match.evidence_seconds >= 0.25 or seed.score >= PICTURE.clean_score:
            return self._split_decode_range(match.time_map.origin - 0.15, match.padded_end + 0.5)
        # After a weak seed, decode forward only: that costs the rest of one GOP.
        return [DecodeRange(min(seed.time, match.end - 0.6), seed.time + 0.7, spacing)]

    def _get_partial_ranges(self) -> list[DecodeRange] | None:
        """After a mismatch, only a partial airing is possible. Decode just enough to exclude it."""
        match = self.match
        if self.is_confirmed:
            return None
        min_end = self._refuted_time + match.min_partial_seconds
        if min_end > match.end + EDGE_SECONDS:
            return []
        if (slack_seconds := min_end - match.last_time) > SPARSE_SPACING_SECONDS:
            return [DecodeRange(match.last_time, match.padded_end, slack_seconds)]
        return None

    def _split_decode_range(self, start: StreamTime, end: StreamTime) -> list[DecodeRange]:
        """The ends of GOPs are needed only around the match's edges and its mismatches."""
        match, margin = self.match, DECODE.dense_margin_seconds
        if not self.is_confirmed:  # The picture before that one was decoded, and did not match.
            start = max(start, match.first_time - DECODE.max_idle_spacing_seconds)
        dense = [
            (match.first_time - margin, self._clean_start),
            (self._mismatch_start - margin, self._mismatch_end + 2 * margin),
            (match.end - margin / 2, end),
        ]
        spacing = DECODE.tracking_spacing_seconds
        return [
            DecodeRange(start, end, spacing, DECODE.key_gap_seconds),
            *self._detail_sampler.list_missing_ranges(match, self._clean_start),
            *(DecodeRange(max(a, start), min(b, end), spacing) for a, b in dense if b > start),
        ]

    def explains_seed(self, seed: SeedHit) -> bool:
        offset_seconds = self.match.time_map.to_clip_time(seed.time) - seed.step * STEP_SECONDS
        is_aligned = abs(offset_seconds) < 0.2 and np.abs(seed.view - self.match.view).max() < 0.06
        # In a slow shot, a near seed may fit a little better until the time map is refitted.
        margin = 0.08 if abs(offset_seconds) < 0.4 else 0.05
        return is_aligned or self._score_at(seed.time) >= seed.score - margin

    def is_over(self, now: StreamTime) -> bool:
        return super().is_over(now) and not self._is_frozen

    def extend_timeout(self, now: StreamTime, frozen_since: StreamTime) -> None:
        """A mismatch ends nothing while it may be our own fault, or while the sound matches."""
        match, self._is_frozen = self.match, False
        if not super().is_over(now) or match.evidence_seconds < TRACKING.established_seconds:
            return
        self._is_frozen = (
            frozen_since < min(match.last_time + 1, match.end - 0.5)
            and now - FREEZE_TIMEOUT_SECONDS - 1 < match.last_time < match.end - 0.5
        )
        if self._is_frozen or now > match.end:
            return
        step, is_lost = match.get_step(now), self._air.find_lost(np.array([now - 1, now - 0.5]))
        sound = None if is_lost.any() else compare_soundtrack(self._clip, match.time_map, self._air)
        first_step = max(step - round(TRACKING.sound_timeout_seconds / STEP_SECONDS), 0)
        if is_lost.any() or (sound and sound.matching[first_step:step].any()):
            self._keep_alive_time = now

    def fit_match(self, now: StreamTime, *, final: bool = False) -> None:
        max_count, age_seconds = 1200 if final else 120, now - self._seed.time
        samples = read_samples(self.match, self._air, now, max_count)
        if not len(samples):
            return
        # The seed's step in a static or looping shot is arbitrary until the shot's edges are in.
        if not (self._matches_throughout(samples) if final else self._has_wide_fit):
            self._has_wide_fit = age_seconds > 0
            radius = min(len(self._clip), TRACKING.wide_radius_steps)
            surrounding = read_samples(self.match, self._air, now, 150, radius * STEP_SECONDS)
            self._fit_time_map(surrounding, radius, keep_rate=True)
            samples = read_samples(self.match, self._air, now, max_count)
        if final and self.match.view is not WHOLE_FRAME and self.match.second_view is None:
            samples = self._try_whole_frame(samples, now, max_count)
        if final and self._edit_time > -np.inf and self._matches_throughout(samples):
            self._edit_time = StreamTime(-np.inf)
        scores, distinctive, occluded = self._fit_and_score(samples)
        matched = distinctive & (scores >= PICTURE.match_score) & (samples.times >= self._edit_time)
        is_whole = self.match.view is WHOLE_FRAME
        if is_whole:  # A view must not be bent to fit an overlay.
            matched &= ~occluded & (matched.sum() > 2 * occluded.sum())
        is_exact = is_whole and scores[matched].sum() >= PICTURE.exact_score * matched.sum()
        if matched.any() and not is_exact and self.match.second_view is None:
            times = samples.times[matched]
            self._refine_view(
                np.unique(times[np.linspace(0, len(times) - 1, 8, dtype=int)]).tolist()
            )
            samples = read_samples(self.match, self._air, now, max_count)
            scores, distinctive, _ = self._fit_and_score(samples)
        self._update_evidence(samples.times, scores, distinctive)
        self._next_fit_time = now + (0 if age_seconds < 0.3 else min(age_seconds / 2, 1.0))
        if age_seconds > 0 and not self._is_from_head:
            self._next_fit_time = now + 1.5

    def compare_air(self) -> Comparison:
        return compare_picture_match(self.match, self._air, self._detail_sampler.samples)

    def _score_at(self, time: StreamTime) -> float:
        sample, _ = read_sample(self.match, self._air, time)
        return float(score_samples(self.match, sample).scores.max(initial=-2))

    def _fit_time_map(self, samples: Samples, radius_steps: int, *, keep_rate: bool) -> None:
        if len(samples):
            anchor, _ = read_sample(self.match, self._air, self._seed.time)
            time_map, self._fit_error_seconds = fit_time_map(
                Samples(samples.times, self._uncover(samples.descriptors)),
                self._uncover(self._clip.pictures),
                self.match.time_map,
                radius_steps=radius_steps,
                neutral_score=PICTURE.neutral_score,
                keep_rate=keep_rate,
                anchor=Samples(anchor.times, self._uncover(anchor.descriptors)),
                not_before=self.not_before,
            )
            self.match = replace(self.match, time_map=time_map)

    def _uncover(self, descriptors: Descriptors) -> Descriptors:
        rectangle = self._covered_rectangle
        return descriptors if rectangle is None else remove_rectangle(descriptors, rectangle)

    def _fit_and_score(self, samples: Samples) -> SampleScores:
        unedited = samples.slice_from(self._edit_time)
        self._fit_time_map(unedited, PICTURE.narrow_radius_steps, keep_rate=False)
        return score_samples(self.match, samples)

    def _try_whole_frame(self, samples: Samples, now: StreamTime, max_count: int) -> Samples:
        """In a zooming shot, a wrong view and a wrong offset can compensate for each other."""
        viewed, score = self.match, _average_score(score_samples(self.match, samples))
        self.match = replace(viewed, view=WHOLE_FRAME)
        whole = read_samples(self.match, self._air, now, max_count)
        if _average_score(self._fit_and_score(whole)) > score:
            return whole
        self.match = viewed
        return samples

    def _matches_throughout(self, samples: Samples) -> bool:
        scores, distinctive, _ = score_samples(self.match, samples)
        return bool((scores[distinctive] >= PICTURE.strong_score).all())

    def _refine_view(self, times: list[StreamTime]) -> float:
        """Fit the view to the thumbnails at `times`, and return their mean score."""
        tolerance = PICTURE.thumbnail_tolerance_seconds
        pictures = [each for time in times if (each := self._air.read_thumbnail(time, tolerance))]
        if not pictures:
            return 0.0
        steps = [self.match.get_step(picture.time) for picture in pictures]
        lumas = np.stack([picture.luma for picture in pictures])
        masters = self._clip.pictures.take(steps, 0, mode="clip")
        view, score = refine_view(lumas, masters, self.match.view)
        self.match = replace(self.match, view=view)
        return score

    def _update_evidence(self, times: Times, scores: Floats, distinctive: Flags) -> None:
        strong = distinctive & (scores >= PICTURE.strong_score)
        if not strong.any():
            self.match = replace(self.match, evidence_seconds=0.0)
            return
        gaps = np.diff(times)
        durations = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        seconds = float(durations[strong].sum()) if len(times) > 1 else 0.0
        first, last = map(StreamTime, times[strong][[0, -1]])
        latest = max(self.match.last_time, last)
        match = replace(self.match, evidence_seconds=seconds, first_time=first, last_time=latest)
        self.match = match
        if self.is_confirmed or match.look_back:
            return
        min_count = max(PICTURE.min_unbroken_share * distinctive[times >= first].sum(), 2)
        is_prompt = self._is_from_head and strong.sum() >= min_count
        spanned_seconds = last - first + DECODE.tracking_spacing_seconds
        min_score = min(score for start, score in PICTURE.confirmation_scores if seconds >= start)
        if scores[strong].mean() >= min_score and (
            is_prompt or min(seconds, spanned_seconds) >= match.min_partial_seconds
        ):
            # A still is valid for a while before its own time, so the next one may apply already.
            stop = match.get_step(last) + 1 + int(STEADY_SECONDS / STEP_SECONDS)
            aired = np.zeros(len(self._clip), np.bool_)
            aired[max(match.get_step(first), 0) : stop] = True
            stills = collect_stills(match, self._air, aired, self._detail_sampler.samples)
            changes = classify_regions(self._clip, stills).changes
            self.is_confirmed = all(2 * len(each.stills) <= len(stills) for each in changes)
