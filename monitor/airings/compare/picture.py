"""Compares a finished picture match with the air, step by step."""

from collections.abc import Sequence

import numpy as np

from monitor.airings.compare.dissolves import find_dissolved_steps
from monitor.airings.compare.regions import classify_regions
from monitor.airings.compare.samples import read_samples, score_samples
from monitor.airings.compare.sound import compare_soundtrack
from monitor.airings.compare.sparse import forgive_mismatches, infer_between_pictures
from monitor.airings.compare.stills import DetailSample, collect_stills, locate_change
from monitor.airings.findings import Aspect
from monitor.airings.match import Comparison, Match, compute_logistic
from monitor.airings.parameters import DECODE, PICTURE, SPARSE, TRACKING
from monitor.align import OUTSIDE_CLIP, AirReader
from monitor.symbols import STEP_SECONDS, Flags, find_nearest, find_runs
from monitor.times import StreamTime


def compare_picture_match(
    match: Match, air: AirReader, details: Sequence[DetailSample]
) -> Comparison:
    clip, step_times = match.clip.fingerprint, match.step_centres
    samples = read_samples(match, air, StreamTime(np.inf), 100_000)
    scores, distinctive, occluded = scored = score_samples(match, samples)
    dissolved = find_dissolved_steps(match, samples, scores)
    inside = scores != OUTSIDE_CLIP
    if match.look_back:
        scores, inside = forgive_mismatches(match, samples, scored)
    times, scores = samples.times[inside], scores[inside]
    distinctive, occluded = distinctive[inside], occluded[inside]
    if not len(times):
        return Comparison.create_empty(match)
    spacing = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    rows, lost = find_nearest(times, step_times - air.frame_seconds / 2), air.find_lost(step_times)
    lost_radius = min(spacing, DECODE.tracking_spacing_seconds) + STEP_SECONDS
    radius = np.where(lost, lost_radius, TRACKING.timeout_seconds)
    distances = np.abs(times[rows] - step_times)
    unsampled = distances > radius
    unsampled |= (step_times < air.picture_span.start) | (step_times > air.picture_span.end + 0.25)
    min_scores = np.where(distinctive, PICTURE.match_score, PICTURE.low_contrast_score)
    similar = (scores >= min_scores)[rows] & ~unsampled
    strong = (distinctive & (scores >= PICTURE.strong_score))[rows] & similar
    similar = _remove_short_runs(similar, strong, clip.distinctive_pictures)
    sound = compare_soundtrack(clip, match.time_map, air, similar | dissolved)
    # A tracked clip's edges are decoded densely, however few pictures lie between them.
    edge_spacing = spacing if match.look_back else min(spacing, DECODE.tracking_spacing_seconds)
    edge_error = 0.0 if lost.any() else edge_spacing / 2
    max_distance = distances[clip.in_body & ~lost].max(initial=0) if match.look_back else 0
    if is_sparse := max_distance > SPARSE.min_distance_seconds:
        inferred, is_unknown = infer_between_pictures(step_times, times, scores, similar, sound)
        similar, unsampled = (
            np.where(lost, similar, inferred),
            np.where(lost, unsampled, is_unknown),
        )
        edge_error = min(edge_error, SPARSE.max_edge_error_seconds)
    stills = collect_stills(match, air, similar & ~lost & ~dissolved, details)
    similar |= dissolved
    regions, same = classify_regions(clip, stills), similar.copy()
    boxes = tuple((locate_change(match, air, each), each.box) for each in regions.changes)
    for steps, _ in boxes:
        same[steps] = False
    is_bridged = max_distance > SPARSE.max_inferred_seconds and sound and sound.matching.any()
    compared: list[Aspect] = [] if is_bridged else ["picture"]
    if sum(still.has_detail for still in stills.values()) > len(stills) / 2:
        compared.append("detail")
    unseen = (unsampled | lost) & ~same
    if is_bridged:  # The same sound may be under another version's pictures.
        unseen |= same & (distances > SPARSE.max_inferred_seconds)
    present, other_sound, sound_score = similar, np.zeros_like(same), 0.0
    if sound:
        present, other_sound, sound_score = similar | sound.matching, sound.differs, sound.score
        other_sound = other_sound & ~dissolved
        compared.append("sound")
        unseen |= sound.unreceived | (lost & other_sound)
    counted = rows[same & ~dissolved & clip.distinctive_pictures]
    if is_sparse:  # Only the sound may have matched at a step.
        counted = counted[scores[counted] >= PICTURE.match_score]
    quality = float(scores[counted].mean()) if len(counted) else 0.0
    seconds = min(len(counted) * STEP_SECONDS, len(np.unique(counted)) * 0.7)
    if len(counted):
        seconds *= 1 - (1 - PICTURE.occluded_time_weight) * float(occluded[counted].mean())
    if is_sparse and sound:
        seconds = max(seconds, int((same & sound.matching).sum()) * STEP_SECONDS)
    confidence = _compute_confidence(quality + 0.03 * max(sound_score - 0.5, 0), seconds)
    closeness = quality + sound_score - np.sqrt(regions.unexplained)
    return Comparison(
        match,
        same,
        other_sound,
        present,
        unseen,
        edge_error,
        confidence,
        closeness,
        tuple(compared),
        regions.covered,
        regions.unexplained,
        boxes,
        sound_score=sound_score,
        lip_sync_seconds=sound.lip_sync_seconds if sound else None,
    )


def _remove_short_runs(similar: Flags, strong: Flags, distinctive: Flags) -> Flags:
    """Close short mismatches, then drop the runs that have too few strong steps."""
    similar, min_steps = similar.copy(), PICTURE.min_run_seconds / STEP_SECONDS
    for start, stop in find_runs(~similar):
        similar[start:stop] = stop - start < min_steps and start > 0 and stop < len(similar)
    for start, stop in find_runs(similar):
        is_blank_edge = not distinctive[start:stop].any() and (start == 0 or stop == len(similar))
        similar[start:stop] = is_blank_edge or strong[start:stop].sum() >= min_steps
    return similar


def _compute_confidence(quality: float, seconds: float) -> float:
    """The fewer `seconds` matched, the higher `quality` must be."""
    min_quality = 0.87 + 0.1 * np.exp(-seconds / 1.5)
    return compute_logistic((quality - min_quality) / 0.03) * min(seconds / 0.5, 1.0)
