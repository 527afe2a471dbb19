"""Aligns a clip's sound with the air, and compares the sound track of a picture match."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.airings.compare.sound_content import AlignedSound, find_differing_steps
from monitor.airings.compare.sound_parameters import SOUND
from monitor.align import (
    AirReader,
    Samples,
    TimeMap,
    compute_similarity_along,
    compute_similarity_near,
    fit_time_map,
)
from monitor.symbols import (
    STEP_SECONDS,
    Bytes,
    Fingerprint,
    Flags,
    Times,
    find_nearest,
    find_runs,
    to_steps,
    undo_pitch_shift,
    unpack_descriptors,
    unpack_spectrogram_db,
)
from monitor.times import ClipTime


@dataclass(frozen=True, slots=True)
class SoundSamples(Samples):
    """`descriptors` are corrected for `pitch`, and the packed `rows` are as aired."""

    rows: Bytes
    pitch: float

    @classmethod
    def from_rows(cls, times: Times, rows: Bytes, pitch: float = 1.0) -> SoundSamples:
        return cls(times, undo_pitch_shift(unpack_descriptors(rows), pitch), rows, pitch)

    def subsample(self, rows: slice | Flags = slice(None)) -> Samples:
        times, descriptors = self.times[rows], self.descriptors[rows]
        stride = max(len(times) // SOUND.max_fitted_rows, 1)
        return Samples(times[::stride], np.ascontiguousarray(descriptors[::stride]))


@dataclass(frozen=True, slots=True)
class SoundComparison:
    differs: Flags
    matching: Flags
    """Positively the clip's own sound, which silence is not."""
    unreceived: Flags
    score: float
    lip_sync_seconds: float | None
    """How late the sound is against the picture. None if too little of it matches."""


def align_sound(clip: Fingerprint, times: Times, samples: SoundSamples) -> AlignedSound:
    """`times` are those at which the clip's steps aired."""
    nearest, before, after = (
        find_nearest(samples.times, times + steps * STEP_SECONDS) for steps in (0, -0.5, 0.5)
    )
    received = np.abs(samples.times[nearest] - times) < 2 * STEP_SECONDS
    descriptors = samples.descriptors[nearest]
    scores = compute_similarity_near(descriptors, np.arange(len(clip)), clip.sounds, 1) * received
    spectrogram_db = unpack_spectrogram_db(samples.rows, samples.pitch)
    # A step falls between two rows, and an onset may be in either.
    upper_db = np.maximum(spectrogram_db[before], spectrogram_db[after])
    return AlignedSound(received, scores, descriptors, upper_db)


def compare_soundtrack(
    clip: Fingerprint, time_map: TimeMap, air: AirReader, picture_steps: Flags | None = None
) -> SoundComparison | None:
    """The best of the channel's languages. None where the clip or the channel has no sound.

    Lip sync is fitted to `picture_steps`, if given, since an edit also shifts the sound after it.
    """
    if not clip.info.has_sound:
        return None
    start = time_map.origin - SOUND.max_lip_sync_seconds
    end = time_map.to_stream_time(ClipTime(clip.info.seconds)) + SOUND.max_lip_sync_seconds
    attempts = []
    for language in air.languages:
        times, rows = air.read_sound(language, start, end)
        steps = to_steps(time_map.to_clip_time(times))
        fitted = slice(None) if picture_steps is None else picture_steps.take(steps, mode="clip")
        for pitch in {1.0, round(time_map.rate, 3)} if len(times) else ():
            samples = SoundSamples.from_rows(times, rows, pitch)
            synced = _fit_lip_sync(clip, time_map, samples.subsample(fitted))
            attempts.append((synced, align_sound(clip, synced.to_stream_time(clip.times), samples)))
    if not attempts:
        return None
    distinctive = clip.distinctive_sounds
    synced, aired = max(attempts, key=lambda attempt: attempt[1].scores[distinctive].sum())
    differs = find_differing_steps(clip, aired)
    times = synced.to_stream_time(clip.times)
    if (lost := air.find_lost(times, is_sound=True) & differs).any():
        # Lost sound is no evidence against the steps beside it.
        differs = lost | find_differing_steps(clip, replace(aired, received=aired.received & ~lost))
    matching = _find_matching_steps(clip, aired, differs)
    delay_seconds = float((times - time_map.to_stream_time(clip.times)).mean())
    return SoundComparison(
        differs,
        matching,
        (~aired.received & distinctive) | lost,
        aired.average_scores(distinctive),
        round(delay_seconds, 2) if matching.any() else None,
    )


def estimate_lip_sync(clip: Fingerprint, time_map: TimeMap, air: AirReader) -> float:
    """The longest delay of any language that matches, in seconds, without comparing content."""
    end, delays = time_map.to_stream_time(ClipTime(clip.info.seconds)), [0.0]
    for language in air.languages if clip.info.has_sound else ():
        times, rows = air.read_sound(language, time_map.origin, end)
        stride = len(times) // SOUND.max_estimated_rows + 1
        if samples := SoundSamples.from_rows(times[::stride].copy(), rows[::stride]):
            delays.append(_fit_lip_sync(clip, time_map, samples).origin - time_map.origin)
    return max(delays)


def _fit_lip_sync(clip: Fingerprint, time_map: TimeMap, samples: Samples) -> TimeMap:
    """A wide search in whole steps, then a narrow one. A fit no better than chance is ignored."""
    synced = time_map
    wide_steps = round(SOUND.max_lip_sync_seconds / STEP_SECONDS)
    # Few pictures are decoded, so their rate can be off by more than the sound tolerates.
    for radius_steps, keep_rate in ((wide_steps, True), (SOUND.narrow_radius_steps, False)):
        synced, _ = fit_time_map(
            samples,
            clip.sounds,
            synced,
            radius_steps=radius_steps,
            neutral_score=SOUND.neutral_score,
            keep_rate=keep_rate,
        )
    scores = compute_similarity_along(samples, clip.sounds, synced)
    is_distinctive = clip.distinctive_sounds.take(
        to_steps(synced.to_clip_time(samples.times)), mode="clip"
    )
    is_found = (
        is_distinctive & (scores > SOUND.strong_score)
    ).sum() > SOUND.min_synced_share * is_distinctive.sum()
    return synced if is_found else time_map


def _find_matching_steps(clip: Fingerprint, aired: AlignedSound, differs: Flags) -> Flags:
    strong = clip.distinctive_sounds & (aired.scores > SOUND.strong_score)
    matching = np.zeros_like(differs)
    for start, stop in find_runs(~differs & aired.received & clip.in_body):
        steps = start + strong[start:stop].nonzero()[0]
        if len(steps) * STEP_SECONDS >= SOUND.min_matching_seconds:
            matching[steps[0] : steps[-1] + 1] = True
    return matching
