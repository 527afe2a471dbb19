"""The overlap of two registered clips, and whether the engine can distinguish them."""

from dataclasses import dataclass

import numpy as np

from monitor import align, symbols
from monitor.airings.compare.master_stills import compare_master_stills
from monitor.airings.compare.runs import flag_positive_runs
from monitor.airings.compare.sound import SoundSamples, align_sound
from monitor.airings.compare.sound_content import find_differing_steps
from monitor.airings.parameters import EDGE_SECONDS
from monitor.align import Catalogue, IndexKind, Reference, Samples, TimeMap
from monitor.symbols import STEP_SECONDS, ClipInfo, Descriptors, Fingerprint, Flags, Integers
from monitor.times import StreamTime

_SAMPLE_INTERVAL_STEPS = 5
_MAX_HIT_COUNT, _MAX_FAMILY_HIT_COUNT = 60, 20_000
_MAX_TIME_MAP_COUNT = 6
_MAX_RELATED_CLIP_COUNT, _MAX_FAMILY_CLIP_COUNT = 24, 6
_MIN_SHARED_FRACTION = 0.3
_MIN_PICTURE_SCORE, _MIN_SOUND_SCORE = 0.9, 0.7


@dataclass(frozen=True, slots=True)
class ClipOverlap:
    """How one clip's body occurs in another clip."""

    shared_seconds: float
    contained_at_seconds: float | None
    """Its offset in the other clip, if it would be a complete airing there."""
    difference_text: str
    """The differences along the best time map."""
    has_subthreshold_difference: bool


def find_related_clips(catalogue: Catalogue, clip_index: int) -> dict[int, list[TimeMap]]:
    """Return each overlapping clip's index, and time maps that align it with `clip_index`."""
    clip = catalogue.get_reference(clip_index).fingerprint
    by_sound = clip.info.is_matched_by_sound
    kind: IndexKind = "jingle" if by_sound else "picture"
    distinctive = clip.distinctive_sounds if by_sound else clip.distinctive_pictures
    clip_symbols = clip.sound_symbols if by_sound else clip.picture_symbols
    rows = distinctive.nonzero()[0][::_SAMPLE_INTERVAL_STEPS]
    seeding = align.get_seeding(kind, catalogue.alphabet)
    keys = align.compute_fragment_keys(clip_symbols[None], np.arange(len(clip)), rows, seeding)
    hits, steps = catalogue.indexes[kind].lookup_keys(keys, _MAX_HIT_COUNT)
    # A row finds at least its own clip, unless its keys are too common: it has many versions.
    is_family = len(np.unique(hits)) < (1 - _MIN_SHARED_FRACTION) * len(rows)
    if is_family:
        hits, steps = catalogue.indexes[kind].lookup_keys(keys, _MAX_FAMILY_HIT_COUNT)
    others, other_steps = catalogue.locate_steps(steps)
    is_other = (others != clip_index) & (others >= 0)
    if is_family:
        is_other &= np.isin(others, _sample_family(others[is_other]))
    if not is_other.any():
        return {}
    offsets = rows[hits] - other_steps
    rows, steps, others, offsets = (each[is_other] for each in (rows[hits], steps, others, offsets))
    other_rows = catalogue.gather_rows("sound_rows" if by_sound else "pictures", steps)
    descriptors = symbols.unpack_descriptors(other_rows) if by_sound else other_rows
    scores = align.compute_similarity(_get_primary_descriptors(clip)[rows], descriptors)
    is_similar = scores >= (_MIN_SOUND_SCORE if by_sound else _MIN_PICTURE_SCORE)
    related = _filter_by_shared_fraction(catalogue, clip, others[is_similar], rows[is_similar])
    is_similar &= np.isin(others, related)
    others, offsets = others[is_similar], offsets[is_similar]
    bins = others << 24 | (offsets + 2**20) // 12
    winners, votes = align.select_top_votes(bins, _MAX_TIME_MAP_COUNT * _MAX_RELATED_CLIP_COUNT)
    time_maps: dict[int, list[TimeMap]] = {}
    for winner in winners[votes >= 3]:
        if len(found := time_maps.setdefault(int(others[winner]), [])) < _MAX_TIME_MAP_COUNT:
            found.append(_build_time_map(int(offsets[winner])))
    return dict(list(time_maps.items())[:_MAX_RELATED_CLIP_COUNT])


def _sample_family(others: Integers) -> Integers:
    """Return the clips with most hits, and the first of the family, which connects all of it."""
    counts = np.bincount(others, minlength=1)
    closest = np.argsort(-counts, kind="stable")[:_MAX_FAMILY_CLIP_COUNT]
    return np.append(closest, np.argmax(counts >= _MIN_SHARED_FRACTION * counts.max()))


def _build_time_map(offset_steps: int) -> TimeMap:
    return TimeMap(StreamTime(offset_steps * STEP_SECONDS))


def _filter_by_shared_fraction(
    catalogue: Catalogue, clip: Fingerprint, others: Integers, rows: Integers
) -> Integers:
    """Thousands of clips may have a similar card. Comparing each pair of them would take hours."""
    indices, counts = np.unique(np.unique(others << 24 | rows) >> 24, return_counts=True)
    seconds = [_get_distinctive_seconds(catalogue.get_clip_info(index)) for index in indices]
    min_seconds = _MIN_SHARED_FRACTION * np.minimum(seconds, _get_distinctive_seconds(clip.info))
    return np.extract(counts * _SAMPLE_INTERVAL_STEPS * STEP_SECONDS >= min_seconds, indices)


def _get_distinctive_seconds(info: ClipInfo) -> float:
    by_sound = info.is_matched_by_sound
    return info.distinctive_sound_seconds if by_sound else info.distinctive_picture_seconds


def compare_clips(reference: Reference, other: Reference, time_maps: list[TimeMap]) -> ClipOverlap:
    """Compare `reference` as the engine would if `other` were on air."""
    clip, aired = reference.fingerprint, other.fingerprint
    fits = [_match_steps(clip, aired, estimate) for estimate in time_maps]
    same, time_map = max(fits, key=lambda fit: int(fit[0].sum()))
    shared = np.logical_or.reduce([flags for flags, _ in fits]) & clip.in_body
    changes = {"sound" if clip.info.is_matched_by_sound else "picture": ~same}
    is_subthreshold = False
    if not clip.info.is_matched_by_sound:
        differs, is_subthreshold = compare_master_stills(reference, other, time_map, same)
        changes["picture"] |= differs
        if clip.info.has_sound:
            samples = SoundSamples.from_rows(aired.times, aired.sound_rows)
            sound = align_sound(clip, time_map.to_stream_time(clip.times), samples)
            changes["sound"] = find_differing_steps(clip, sound) & same
    text = ", ".join(
        f"{track} from {start * STEP_SECONDS:.1f} to {stop * STEP_SECONDS:.1f} s"
        for track, flags in changes.items()
        for start, stop in symbols.find_runs(flags & clip.in_body)[:2]
        if (stop - start) * STEP_SECONDS > EDGE_SECONDS
    )
    offset = None if text else max(time_map.origin + clip.info.body[0] * STEP_SECONDS, 0.0)
    shared_seconds = int(shared.sum()) * STEP_SECONDS
    return ClipOverlap(shared_seconds, offset, text, is_subthreshold)


def _match_steps(clip: Fingerprint, aired: Fingerprint, estimate: TimeMap) -> tuple[Flags, TimeMap]:
    """Refine `estimate` to a whole step, and flag the steps of `clip` that match along it."""
    min_score = _MIN_SOUND_SCORE if clip.info.is_matched_by_sound else _MIN_PICTURE_SCORE - 0.05
    air, master = (Samples(each.times, _get_primary_descriptors(each)) for each in (aired, clip))
    fitted, _ = align.fit_time_map(
        air,
        master.descriptors,
        estimate,
        radius_steps=24,
        neutral_score=min_score - 0.1,
        keep_rate=True,
    )
    offset_steps = round(fitted.origin / STEP_SECONDS)
    scores = align.compute_similarity_along(master, air.descriptors, _build_time_map(-offset_steps))
    differs = flag_positive_runs(np.minimum(min_score - scores, 0.2), 0.5)
    return ~differs & (scores > -1), _build_time_map(offset_steps)


def _get_primary_descriptors(clip: Fingerprint) -> Descriptors:
    return clip.sounds if clip.info.is_matched_by_sound else clip.pictures
