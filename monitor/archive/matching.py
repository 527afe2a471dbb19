"""Find one clip in one partition: by its pictures, and by its sound where those are too few."""

from copy import replace

import numpy as np

from monitor.airings import (
    Candidate,
    Comparison,
    Match,
    adopt_past_view,
    get_explained_span,
    open_past_candidate,
)
from monitor.align import PITCHES, SeedHit, compute_similarity_along
from monitor.archive.parameters import RECORDING, SEARCH
from monitor.archive.partition import Partition
from monitor.archive.reader import ArchiveReader
from monitor.archive.seeds import ClipQuery, SeedFinder, find_view_seed
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, WHOLE_FRAME, ClipInfo, to_steps


def compare_clip(
    query: ClipQuery, partition: Partition, air: ArchiveReader, bounds: Span
) -> list[Comparison]:
    matcher, margin = _ClipMatcher(query, air), 1.1 * query.clip.fingerprint.info.seconds
    for run, (start, end) in zip(partition.runs, partition.run_spans, strict=True):
        span = Span(max(start, bounds.start - margin), min(end, bounds.end + margin))
        if span.seconds > 0:
            matcher.search_run(SeedFinder(query, run, air, span))
    return [*map(matcher.compare_candidate, matcher.candidates)]


def get_max_picture_gap(info: ClipInfo) -> float:
    """The spacing of stored pictures up to which they cannot hide the clip, even under a crop."""
    gap_seconds = info.distinctive_picture_seconds / SEARCH.min_pictures_per_clip
    is_enough = gap_seconds >= SEARCH.view_spacing_seconds and not info.is_matched_by_sound
    return min(gap_seconds, SEARCH.max_picture_gap_seconds) if is_enough else -1.0


def is_found_by_sound(info: ClipInfo) -> bool:
    return info.is_matched_by_sound or info.distinctive_sound_seconds >= SEARCH.min_sound_seconds


class _ClipMatcher:
    def __init__(self, query: ClipQuery, air: ArchiveReader) -> None:
        self.candidates: dict[Candidate, Span] = {}
        self._clip, self._air, info = query.clip, air, query.clip.fingerprint.info
        self._info, self._is_pictured = info, info.has_picture and not info.is_matched_by_sound
        self._explained_steps = set[int]()
        self._seeds: dict[Candidate, SeedHit] = {}
        self._heard_spans: list[Span] = []

    def search_run(self, finder: SeedFinder) -> None:
        """Dense pictures give the times of an airing, and else its sound does."""
        gap_seconds = self._air.measure_picture_gap(finder.span)
        # Where pictures can find an airing at another speed, its sound need not.
        pitches = PITCHES if gap_seconds > get_max_picture_gap(self._info) else PITCHES[:1]
        if gap_seconds > RECORDING.sparse_seconds:
            for seed in finder.find_sound_seeds(pitches, self._explained_steps, self._is_sparse_at):
                self._track_sound_seed(seed)
        for seed in finder.find_picture_seeds(self._explained_steps) if self._is_pictured else ():
            self._track_picture_seed(seed)
        for seed in finder.find_sound_seeds(pitches, self._explained_steps, self._is_dense_at):
            self._track_sound_seed(seed)

    def compare_candidate(self, candidate: Candidate) -> Comparison:
        """On television, a clip's sound alone does not show which pictures aired with it."""
        comparison, match = candidate.compare_air(), candidate.match
        if match.language is not None and self._is_pictured_at(match.first_time):
            return replace(comparison, unseen=comparison.unseen | comparison.same)
        return comparison

    def _is_pictured_at(self, time: float) -> bool:
        return self._is_pictured and self._air.has_picture_at(time)

    def _is_sparse_at(self, time: float) -> bool:
        gap_seconds = self._air.measure_picture_gap(Span(time, time + STEP_SECONDS))
        return gap_seconds > RECORDING.sparse_seconds

    def _is_dense_at(self, time: float) -> bool:
        return not self._is_sparse_at(time)

    def _track_picture_seed(self, seed: SeedHit, heard: Match | None = None) -> bool:
        known = [each for each, (start, end) in self.candidates.items() if start < seed.time < end]
        candidate = next(
            (each for each in known if adopt_past_view(each, self._move_to_thumbnail(seed))), None
        )
        if not candidate:
            if not (candidate := open_past_candidate(self._clip, seed, self._air, heard=heard)):
                return False
            # The earlier candidate's time map may have been too rough to adopt this view.
            start, end = candidate.match.start, candidate.match.end
            for each, other in list(self._seeds.items()):
                if start < other.time < end and adopt_past_view(
                    candidate, self._move_to_thumbnail(other)
                ):
                    del self.candidates[each], self._seeds[each]
            self._seeds[candidate] = seed
        self._add_candidate(candidate)
        return True

    def _move_to_thumbnail(self, seed: SeedHit) -> SeedHit:
        """A view is fitted to a thumbnail, and not every archived picture has one."""
        picture = self._air.read_thumbnail(seed.time, RECORDING.thumbnail_spacing_seconds)
        return replace(seed, time=picture.time) if picture else seed

    def _add_candidate(self, candidate: Candidate) -> None:
        self.candidates[candidate] = Span(candidate.match.start, candidate.match.end)
        first, last = to_steps(np.array(get_explained_span(candidate))).clip(0)
        self._explained_steps.update(range(first, last + 1))

    def _track_sound_seed(self, seed: SeedHit) -> None:
        """On television, the sound of a clip with pictures only says where to compare those."""
        if any(start <= seed.time <= end for start, end in self._heard_spans):
            return
        if not (candidate := open_past_candidate(self._clip, seed, self._air)):
            return
        heard = candidate.match
        self._heard_spans.append(get_explained_span(candidate))
        if self._is_pictured_at(seed.time) and (
            self._confirm_by_pictures(heard) or not self._is_between_pictures(heard)
        ):
            return
        self._add_candidate(candidate)

    def _confirm_by_pictures(self, heard: Match) -> bool:
        """Seed at a few of the pictures under the sound, unless a candidate explains them."""
        times, is_confirmed = self._air.read_thumbnail_times(*heard.matched_span), False
        steps = to_steps(heard.time_map.to_clip_time(times))
        times = times[self._clip.fingerprint.distinctive_pictures.take(steps, mode="clip")]
        for time in times[len(times) // 8 :: len(times) // 4 + 1].tolist():
            if round(time / STEP_SECONDS) in self._explained_steps:
                is_confirmed = True
            elif seed := find_view_seed(
                self._clip, self._air, time, heard.get_step(time), SEARCH.lip_sync_steps
            ):
                is_confirmed |= self._track_picture_seed(seed, heard)
        return is_confirmed

    def _is_between_pictures(self, heard: Match) -> bool:
        """Whether nearly all of the sound aired, and its few pictures, if any, do not refute it."""
        clip, end = self._clip.fingerprint, heard.end - STEP_SECONDS
        samples = self._air.read_pictures(heard.start, end, WHOLE_FRAME, 100)
        scores = compute_similarity_along(samples, clip.pictures, heard.time_map)
        min_seconds = SEARCH.min_unconfirmed_share * clip.info.distinctive_sound_seconds
        return (
            heard.evidence_seconds >= min_seconds
            and len(samples) <= SEARCH.max_unconfirmed_picture_count
            and bool((scores >= SEARCH.min_low_contrast_score).all())
        )
