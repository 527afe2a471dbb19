"""Looks one clip up in a channel's buffer: the aligner paper's own direction of search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from monitor.align.aligner import Aligner, vote_for_offsets
from monitor.align.buffer.channel_buffer import ChannelBuffer
from monitor.align.distance import is_within_tolerance
from monitor.align.index.catalogue import Reference
from monitor.align.parameters import PICTURE_SEEDS, SOUND_SEEDS
from monitor.align.seeds import SeedHit, get_view
from monitor.align.time_map import compute_similarity
from monitor.symbols import (
    BAND_COUNT,
    JINGLE_SEEDING,
    STEP_SECONDS,
    Fingerprint,
    describe_pictures,
    find_nearest,
    propose_views,
    to_seconds,
    unpack_descriptors,
)
from monitor.times import StreamTime


@dataclass(frozen=True, slots=True)
class _SearchParameters:
    min_votes: int = 3
    min_votes_to_try_views: int = 6
    min_votes_after_view_failures: int = 12
    max_view_failures: int = 3
    whole_frame_score: float = 0.92
    thumbnail_tolerance_seconds: float = 0.3
    sound_bin_steps: int = 2


_SEARCH = _SearchParameters()

type _TimePredicate = Callable[[StreamTime], bool]


def find_past_seeds(
    reference: Reference, buffer: ChannelBuffer, aligner: Aligner, is_known: _TimePredicate
) -> Iterator[SeedHit]:
    """Seeds from the whole buffer by descending votes, except at times that `is_known`."""
    info = reference.fingerprint.info
    if info.has_picture and not info.is_matched_by_sound and len(buffer.pictures):
        yield from _find_picture_seeds(reference, buffer, aligner, is_known)
    elif info.has_sound:
        for language, track in buffer.sounds.items():
            seeds = _find_sound_seeds(reference, buffer, language) if len(track) else ()
            yield from (seed for seed in seeds if not is_known(seed.time))


def _find_picture_seeds(
    reference: Reference, buffer: ChannelBuffer, aligner: Aligner, is_known: _TimePredicate
) -> Iterator[SeedHit]:
    clip, track = reference.fingerprint, buffer.pictures
    found = aligner.find_offsets(clip, track)
    rows, steps = find_nearest(track.times, to_seconds(found.air_steps)), found.clip_steps
    aligned = is_within_tolerance(
        track.symbols[rows, None], clip.picture_symbols[steps, None], aligner.seeding.tolerance
    )
    scores = compute_similarity(track.rows[rows], clip.pictures[steps])
    min_view_votes, view_failures = _SEARCH.min_votes_to_try_views, 0
    for index in (found.votes >= _SEARCH.min_votes).nonzero()[0]:
        time = StreamTime(track.times[rows[index]])
        seed = SeedHit(reference.digest, int(steps[index]), time, float(scores[index]))
        if is_known(time):
            continue
        if aligned[index] and seed.score >= _SEARCH.whole_frame_score:
            yield seed
        elif found.votes[index] >= min_view_votes:
            seed = _select_best_view(seed, clip, buffer)
            view_failures += seed.score < _SEARCH.whole_frame_score
            if view_failures >= _SEARCH.max_view_failures:
                min_view_votes = _SEARCH.min_votes_after_view_failures
            if seed.score >= PICTURE_SEEDS.min_score:
                yield seed


def _select_best_view(seed: SeedHit, clip: Fingerprint, buffer: ChannelBuffer) -> SeedHit:
    """The index also holds fragments of other views, which only the thumbnail can confirm."""
    if not (picture := buffer.read_thumbnail(seed.time, _SEARCH.thumbnail_tolerance_seconds)):
        return seed
    step = min(max(seed.step + round((picture.time - seed.time) / STEP_SECONDS), 0), len(clip) - 1)
    views = propose_views(picture.luma)
    descriptors = describe_pictures(picture.luma[None], views)[0]
    scores = compute_similarity(descriptors, np.tile(clip.pictures[step], (len(views), 1)))
    best = int(scores.argmax())
    return SeedHit(seed.digest, step, picture.time, float(scores[best]), get_view(views, best))


def _find_sound_seeds(reference: Reference, buffer: ChannelBuffer, language: int) -> list[SeedHit]:
    clip, track, seeding = reference.fingerprint, buffer.sounds[language], JINGLE_SEEDING
    symbols, bin_steps = buffer.alphabet.quantise_sound(clip.sounds), _SEARCH.sound_bin_steps
    usable = clip.distinctive_sounds
    found = vote_for_offsets(track, symbols, usable, seeding, seeding.max_hits, bin_steps)
    rows, window = find_nearest(track.times, to_seconds(found.air_steps)), seeding.window_rows
    rows, steps = (
        (ends[:, None] + np.arange(1 - window, 1)).clip(0) for ends in (rows, found.clip_steps)
    )
    aligned = is_within_tolerance(track.symbols[rows], clip.sound_symbols[steps], seeding.tolerance)
    rows, steps, shape = rows[aligned], steps[aligned], (-1, window * BAND_COUNT)
    aired, master = unpack_descriptors(track.rows[rows]), clip.sounds[steps]
    scores = compute_similarity(aired.reshape(shape), master.reshape(shape))
    return [
        SeedHit(reference.digest, int(step), StreamTime(time), float(score), language=language)
        for step, time, score in zip(steps[:, -1], track.times[rows[:, -1]], scores, strict=True)
        if score >= SOUND_SEEDS.min_score
    ]
