"""From the peaks of an index run to seeds, checked against the stored descriptors."""

from collections.abc import Callable, Container, Iterable, Iterator
from copy import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import product

import numpy as np

from monitor.align import (
    PICTURE_SEEDS,
    SOUND_SEEDS,
    Reference,
    SeedHit,
    compute_similarity,
    compute_similarity_near,
    get_view,
)
from monitor.archive.keys import (
    PICTURES,
    SOUND_PREFIX,
    VIEWS,
    build_picture_query,
    build_sound_query,
)
from monitor.archive.parameters import (
    PICTURE_TABLE,
    SEARCH,
    SOUND_TABLE,
    VIEW_TABLE,
    TableParameters,
)
from monitor.archive.postings import Peak, Query
from monitor.archive.reader import ArchiveReader
from monitor.archive.runs import IndexRun
from monitor.span import Span
from monitor.symbols import (
    JINGLE_SEEDING,
    STEP_SECONDS,
    Descriptors,
    DetailStill,
    describe_pictures,
    propose_views,
    to_steps,
    undo_pitch_shift,
    unpack_descriptors,
)
from monitor.times import StreamTime
from monitor.watchlist import Manifest, open_catalogue

_CACHED_STILL_COUNT = 64


@lru_cache(_CACHED_STILL_COUNT)
def _load_still(clip: Reference, index: int) -> DetailStill | None:
    """Each airing of a clip needs the same few."""
    return clip.load_detail_still(index)


class ClipQuery:
    """A clip's keys are computed once, for any number of partitions."""

    def __init__(self, clip: Reference) -> None:
        self.clip = replace(clip, load_detail_still=partial(_load_still, clip))
        self.get_sounds = cache(partial(build_sound_query, clip.fingerprint))

    @cached_property
    def pictures(self) -> Query:
        return build_picture_query(self.clip.fingerprint)


def build_queries(manifest: Manifest) -> list[ClipQuery]:
    catalogue = open_catalogue(manifest)
    return [ClipQuery(catalogue.get_reference(i)) for i in catalogue.clip_indices.values()]


class SeedFinder:
    """Yields seeds, best first. The caller adds to `explained` the steps that need no more."""

    def __init__(self, query: ClipQuery, run: IndexRun, air: ArchiveReader, span: Span) -> None:
        self.span, self._query, self._air, self._tables = span, query, air, run.tables
        self._info = query.clip.fingerprint.info
        self._steps = range(int(span.start / STEP_SECONDS), int(span.end / STEP_SECONDS) + 2)
        self._sound_peaks: dict[tuple[float, int], list[Peak]] = {}

    def find_picture_seeds(self, explained: Container[int]) -> Iterator[SeedHit]:
        for table, parameters, verify in (
            (PICTURES, PICTURE_TABLE, _verify_whole_frame),
            (VIEWS, VIEW_TABLE, _verify_views),
        ):
            is_only_track = not (self._info.has_sound and self._air.languages)
            peaks = self._find_peaks(table, self._query.pictures, parameters, is_only_track)
            for peak in _remove_explained(peaks, explained):
                if seed := verify(self._query.clip, peak, self._air):
                    yield seed

    def find_sound_seeds(
        self,
        pitches: Iterable[float],
        explained: Container[int],
        is_selected: Callable[[float], bool],
    ) -> Iterator[SeedHit]:
        clip = self._query.clip
        languages = self._air.languages if self._info.has_sound else ()
        for pitch, language in product(pitches, languages):
            if (pitch, language) not in self._sound_peaks:
                self._sound_peaks[pitch, language] = self._find_peaks(
                    f"{SOUND_PREFIX}{language}",
                    self._query.get_sounds(pitch),
                    SOUND_TABLE,
                    self._info.is_matched_by_sound,
                )
            for peak in _remove_explained(self._sound_peaks[pitch, language], explained):
                if is_selected(peak.air_steps[len(peak.air_steps) // 2] * STEP_SECONDS) and (
                    seed := _verify_sound(clip, peak, self._air, language, pitch)
                ):
                    yield seed

    def _find_peaks(
        self, name: str, keys: Query, parameters: TableParameters, is_only_track: bool
    ) -> list[Peak]:
        if is_only_track:
            min_share = parameters.min_share * SEARCH.only_track_factor
            parameters = replace(parameters, min_share=min_share)
        table = self._tables.get(name)
        return table.find_peaks(keys, self._steps, parameters) if table else []


def _remove_explained(peaks: list[Peak], explained: Container[int]) -> Iterator[Peak]:
    for peak in peaks:
        if (is_open := np.array([step not in explained for step in peak.air_steps.tolist()])).any():
            yield Peak(peak.clip_steps[is_open], peak.air_steps[is_open])


def find_view_seed(
    clip: Reference, air: ArchiveReader, time: float, centre: int, radius_steps: int
) -> SeedHit | None:
    """The best view of the thumbnail at `time`, against the clip's steps around `centre`."""
    if not (picture := air.read_thumbnail(StreamTime(time), STEP_SECONDS)):
        return None
    views, master = propose_views(picture.luma), clip.fingerprint.pictures
    rows = describe_pictures(picture.luma[None], views)[0]
    scores = compute_similarity_near(rows, np.full(len(rows), centre), master, radius_steps)
    # If no view fits, the whole frame may lie under an overlay.
    best = int(scores.argmax()) if scores.max() >= PICTURE_SEEDS.min_score else 0
    step, score = _find_best_step(rows[best], master, centre, radius_steps)
    seed = SeedHit(clip.digest, step, picture.time, score, get_view(views, best))
    return seed if score >= SEARCH.min_low_contrast_score else None


def _verify_whole_frame(clip: Reference, peak: Peak, air: ArchiveReader) -> SeedHit | None:
    master, radius = clip.fingerprint, PICTURE_TABLE.bin_steps
    start, end = peak.air_steps[[0, -1]] * STEP_SECONDS
    times, rows = air.read_rows(None, start - SEARCH.context_seconds, end + SEARCH.context_seconds)
    steps = to_steps(times)
    centres = steps - int((peak.air_steps - peak.clip_steps).mean())
    scores = compute_similarity_near(rows, centres, master.pictures, radius)
    spacing = (end - start + 2 * SEARCH.context_seconds) / max(len(times), 1)
    similar_seconds = (scores >= PICTURE_SEEDS.min_score).sum() * spacing
    if similar_seconds < min(
        SEARCH.min_similar_seconds, master.info.distinctive_picture_seconds / 2
    ):
        return None
    index = int(np.where(np.isin(steps, peak.air_steps), scores, -1).argmax())
    step, score = _find_best_step(rows[index], master.pictures, centres[index], radius)
    seed = SeedHit(clip.digest, step, StreamTime(times[index]), score)
    return seed if score >= PICTURE_SEEDS.min_score else None


def _verify_views(clip: Reference, peak: Peak, air: ArchiveReader) -> SeedHit | None:
    """Try the two thumbnails with the most hits."""
    air_steps, firsts, counts = np.unique(peak.air_steps, return_index=True, return_counts=True)
    seeds = (
        find_view_seed(
            clip,
            air,
            air_steps[index] * STEP_SECONDS,
            peak.clip_steps[firsts[index]],
            PICTURE_TABLE.bin_steps,
        )
        for index in (-counts).argsort(kind="stable")[:2]
    )
    best = max(filter(None, seeds), key=lambda seed: seed.score, default=None)
    return best if best and best.score >= PICTURE_SEEDS.min_score else None


def _verify_sound(
    clip: Reference, peak: Peak, air: ArchiveReader, language: int, pitch: float
) -> SeedHit | None:
    """Seed at the end of the most similar window along the peak's offset."""
    master, window = clip.fingerprint.sounds, JINGLE_SEEDING.window_rows
    start, end = (peak.air_steps[[0, -1]] + (-window, 0.5)) * STEP_SECONDS
    times, rows = air.read_sound(language, start, end)
    if len(times) < window:
        return None
    offset = np.sort(peak.air_steps - peak.clip_steps)[len(peak.air_steps) // 2]
    steps = np.rint((to_steps(times) - offset) * pitch).astype(np.int64).clip(0, len(master) - 1)
    similarities = compute_similarity(
        undo_pitch_shift(unpack_descriptors(rows), pitch), master[steps]
    )
    scores = (
        np.convolve(
            similarities * clip.fingerprint.distinctive_sounds[steps], np.ones(window), "valid"
        )
        / window
    )
    index, score = int(scores.argmax()) + window - 1, float(scores.max())
    time = StreamTime(times[index])
    seed = SeedHit(clip.digest, int(steps[index]), time, score, language=language, pitch=pitch)
    return seed if score >= SOUND_SEEDS.min_score else None


def _find_best_step(
    row: Descriptors, master: Descriptors, centre: int, radius_steps: int
) -> tuple[int, float]:
    """Of equal scores, as in a static shot, the step nearest to `centre` wins."""
    offsets = np.arange(-radius_steps, radius_steps + 1)
    steps = (centre + offsets[np.abs(offsets).argsort()]).clip(0, len(master) - 1)
    scores = compute_similarity(np.tile(row, (len(steps), 1)), master[steps])
    return int(steps[scores.argmax()]), float(scores.max())
