"""Decides which pictures the engine needs decoded."""

from collections import deque
from collections.abc import Iterable, Sequence
from copy import replace
from math import inf

import numpy as np

from monitor.airings.candidates.sound import SoundCandidate
from monitor.airings.match import Match
from monitor.airings.parameters import DECODE
from monitor.align import AirReader, Reference, SeedHit, compute_similarity
from monitor.media import DecodePlan, DecodeRange
from monitor.symbols import STEP_SECONDS, ClipInfo, Flags, unpack_descriptors
from monitor.times import StreamTime

_MAX_HINT_COUNT = 4


def build_idle_plan(clips: Iterable[ClipInfo], *, live: bool) -> DecodePlan:
    """Each clip needs two pictures. Live input also takes those that are cheap and prompt."""
    seconds = (
        clip.distinctive_picture_seconds
        for clip in clips
        if clip.has_picture and not clip.is_matched_by_sound
    )
    tracking = DECODE.tracking_spacing_seconds
    spacing = max(min(seconds, default=inf) / DECODE.min_pictures_per_clip, tracking)
    spacing = min(spacing, DECODE.max_idle_spacing_seconds)
    return DecodePlan(spacing, (), tracking if live else inf, DECODE.idle_block_seconds, live)


def extend_plan(
    idle: DecodePlan, ranges: Iterable[DecodeRange], *, needs_prompt_sound: bool, is_explained: bool
) -> DecodePlan:
    denser = tuple(each for each in ranges if each.spacing_seconds < idle.spacing_seconds)
    block_seconds = DECODE.prompt_block_seconds if needs_prompt_sound else idle.sound_block_seconds
    watches_cuts = idle.watches_cuts and not is_explained
    return replace(
        idle, ranges=denser, sound_block_seconds=block_seconds, watches_cuts=watches_cuts
    )


class DecodeHints:
    """Requests pictures where evidence that needs no decoding suggests an ad."""

    def __init__(self) -> None:
        self._ranges = deque[DecodeRange](maxlen=_MAX_HINT_COUNT)
        self._silence: DecodeRange | None = None
        self._last_audible_time = self._last_contrast_time = StreamTime(inf)
        self._explained_until = StreamTime(-inf)

    def list_ranges(self, now: StreamTime, explaining: Sequence[Match]) -> list[DecodeRange]:
        """Silence is no hint where a match explains the air."""
        self._explained_until = max([self._explained_until, *(m.last_time for m in explaining)])
        start = max([self._explained_until, *(each.end for each in explaining)])
        ranges = (
            replace(each, start=start) if each.key_gap_seconds and each.start < start else each
            for each in filter(None, (*self._ranges, self._silence))
        )
        return [
            each for each in ranges if each.end > max(each.start, now - DECODE.hint_ttl_seconds)
        ]

    def covers_time(self, time: StreamTime) -> bool:
        return any(each.is_dense and each.start <= time < each.end - 0.5 for each in self._ranges)

    def process_picture(self, time: StreamTime, *, has_contrast: bool) -> None:
        """An ad that fades in from black has no key frame at its first recognisable picture."""
        if has_contrast:
            self._last_contrast_time = time
        elif 0 < time - self._last_contrast_time < DECODE.max_blank_hint_seconds:
            self._request_from(time, DECODE.blank_hint_seconds)

    def process_levels(self, now: StreamTime, is_audible: Flags) -> None:
        """A mute ad has only its pictures. A track that stays silent is dead, and no hint."""
        for time in (now - STEP_SECONDS * is_audible[::-1].nonzero()[0][::-1]).tolist():
            if time - self._last_audible_time > DECODE.min_silence_seconds:
                self._ranges.append(_build_silence_range(self._last_audible_time, time))
            self._last_audible_time, self._silence = time, None
        if now - self._last_audible_time > DECODE.min_open_silence_seconds:
            self._silence = _build_silence_range(self._last_audible_time, StreamTime(inf))

    def process_seed(self, clip: Reference, seed: SeedHit, air: AirReader) -> None:
        """Decode the pictures at which a clip's sound track is on air."""
        if _matches_head(clip, seed, air) or (
            seed.score >= DECODE.min_sound_hint_score
            and SoundCandidate(clip, seed, air, StreamTime(-inf)).measure_seed()
            >= DECODE.min_sound_hint_significance
        ):
            self._request_from(
                seed.time - DECODE.tracking_spacing_seconds, DECODE.sound_hint_seconds
            )

    def _request_from(self, start: StreamTime, seconds: float) -> None:
        self._ranges.append(DecodeRange(start, start + seconds, DECODE.tracking_spacing_seconds))


def _build_silence_range(start: StreamTime, end: StreamTime) -> DecodeRange:
    end = min(end, start + DECODE.max_silence_seconds)
    return DecodeRange(start, end, DECODE.tracking_spacing_seconds, DECODE.silence_key_gap_seconds)


def _matches_head(clip: Reference, seed: SeedHit, air: AirReader) -> bool:
    """At a clip's start, a few rows must do. A false hint costs only its decoding."""
    fingerprint = clip.fingerprint
    first = int(fingerprint.distinctive_sounds.argmax()) + 1  # The first row straddles the cut.
    row_count = seed.step + 1 - first
    if not DECODE.head_hint_steps[0] <= row_count <= DECODE.head_hint_steps[1]:
        return False
    end = seed.time + STEP_SECONDS / 2
    _, rows = air.read_sound(seed.language or 0, end - row_count * STEP_SECONDS, end)
    master = fingerprint.sounds[seed.step + 1 - len(rows) : seed.step + 1]
    scores = compute_similarity(unpack_descriptors(rows), master)
    return float(np.mean(scores)) >= DECODE.min_head_hint_score
