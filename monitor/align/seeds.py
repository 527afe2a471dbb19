"""Seed, vote, align and check: from the latest air to the clips that may contain it."""

from dataclasses import dataclass, field

import numpy as np

from monitor.align.buffer.channel_buffer import ChannelBuffer, FrameFeatures
from monitor.align.distance import is_within_tolerance
from monitor.align.index.catalogue import Catalogue, IndexKind, get_seeding
from monitor.align.index.fragments import compute_fragment_keys
from monitor.align.index.votes import select_top_votes
from monitor.align.parameters import PICTURE_SEEDS, SOUND_SEEDS, SeedSelection
from monitor.align.time_map import compute_similarity
from monitor.symbols import (
    SILENT_DB,
    STEP_SECONDS,
    WHOLE_FRAME,
    Floats,
    Integers,
    to_steps,
    undo_pitch_shift,
    unpack_descriptors,
    unpack_levels_db,
)
from monitor.times import StreamTime


@dataclass(frozen=True, slots=True)
class SeedHit:
    """At `time`, the channel resembled `step` of the clip with this digest."""

    digest: str
    step: int
    time: StreamTime
    score: float
    view: Floats = field(default_factory=lambda: WHOLE_FRAME)
    language: int | None = None
    """Set if the resemblance is in the sound."""
    pitch: float = 1.0


def get_view(views: Floats, row: int) -> Floats:
    return WHOLE_FRAME if (views[row] == WHOLE_FRAME).all() else views[row : row + 1]


def find_picture_seeds(
    catalogue: Catalogue, buffer: ChannelBuffer, features: FrameFeatures
) -> list[SeedHit]:
    """Return a seed for the clip most similar to a frame, and for its near ties, best first."""
    seeding = get_seeding("picture", catalogue.alphabet)
    hits, steps = catalogue.indexes["picture"].lookup_keys(features.keys, seeding.max_hits)
    if not len(hits):
        return []
    top, _ = select_top_votes(steps >> 2 << 8 | hits, PICTURE_SEEDS.max_offset_count)
    rows, steps = features.strong_rows[hits[top]], steps[top]
    lags = np.arange(1 - seeding.window_rows, 1)
    aired = features.symbols[rows, None]
    if seeding.window_rows > 1:
        shown = buffer.pictures.times.searchsorted(features.time + lags * STEP_SECONDS, "right") - 1
        aired = np.tile(buffer.pictures.symbols[np.maximum(shown, 0)], (len(rows), 1, 1))
    expected = catalogue.gather_rows("picture_symbols", steps[:, None] + lags)
    aligned = is_within_tolerance(aired, expected, seeding.tolerance).nonzero()[0]
    if not len(aligned):
        return []
    rows, steps = rows[aligned], steps[aligned]
    master = catalogue.gather_rows("pictures", steps)
    scores = compute_similarity(features.descriptors[rows], master)
    return [
        SeedHit(digest, step, features.time, float(scores[i]), get_view(features.views, rows[i]))
        for i, digest, step in _select_best_per_clip(catalogue, steps, scores, PICTURE_SEEDS)
    ]


def find_sound_seeds(
    catalogue: Catalogue,
    kind: IndexKind,
    buffer: ChannelBuffer,
    language: int,
    row_count: int,
    pitch: float,
) -> list[SeedHit]:
    """Return seeds for the clips that resemble the last `row_count` rows of `language`."""
    seeding, track = get_seeding(kind, catalogue.alphabet), buffer.sounds[language]
    recent = slice(-row_count - seeding.window_rows, None)
    times, packed = track.times[recent], track.rows[recent]
    is_audible = unpack_levels_db(packed[seeding.window_rows :]) > SILENT_DB
    ends = is_audible.nonzero()[0] + seeding.window_rows
    if not len(ends):
        return []
    aired = undo_pitch_shift(unpack_descriptors(packed), pitch)
    symbols = catalogue.alphabet.quantise_sound(aired)
    keys = compute_fragment_keys(symbols, to_steps(times), ends, seeding, probe=True)
    hits, steps = catalogue.indexes[kind].lookup_keys(keys, seeding.max_hits)
    if not len(hits):
        return []
    top, _ = select_top_votes((steps - ends[hits]) >> 1, SOUND_SEEDS.max_offset_count * row_count)
    rows, steps = ends[hits[top]], steps[top]
    lags = np.arange(1 - seeding.window_rows, 1)
    air_rows, clip_rows = rows[:, None] + lags, steps[:, None] + lags
    expected = catalogue.gather_rows("sound_symbols", clip_rows)
    aligned = is_within_tolerance(symbols[0, air_rows], expected, seeding.tolerance).nonzero()[0]
    if not len(aligned):
        return []
    rows, steps, flat = rows[aligned], steps[aligned], (len(aligned), -1)
    master = unpack_descriptors(catalogue.gather_rows("sound_rows", clip_rows[aligned]))
    scores = compute_similarity(aired[air_rows[aligned]].reshape(flat), master.reshape(flat))
    return [
        SeedHit(digest, step, times[rows[i]], float(scores[i]), language=language, pitch=pitch)
        for i, digest, step in _select_best_per_clip(catalogue, steps, scores, SOUND_SEEDS)
    ]


def _select_best_per_clip(
    catalogue: Catalogue, steps: Integers, scores: Floats, selection: SeedSelection
) -> list[tuple[int, str, int]]:
    """Return the row, digest and step of each selected clip's best score."""
    min_score = selection.min_score
    kept = (scores >= min_score).nonzero()[0]
    if not len(kept):
        return []
    kept = kept[(-scores[kept]).argsort(kind="stable")]
    clips, offsets = catalogue.locate_steps(steps[kept])
    best: dict[int, tuple[int, str, int]] = {}
    for row, clip, step in zip(kept.tolist(), clips.tolist(), offsets.tolist(), strict=True):
        if scores[row] < min_score or len(best) == selection.max_clip_count:
            break
        if clip >= 0 and clip not in best:
            best[clip] = row, catalogue.get_digest(clip), step
            min_score = max(min_score, scores[row] - selection.rival_margin_score)
    return list(best.values())
