"""A clip's descriptors, symbols and stills, and their extraction from its master."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.media import Picture, Sound
from monitor.symbols.alphabet import Alphabet
from monitor.symbols.arrays import (
    STEP_SECONDS,
    Bytes,
    Descriptors,
    Flags,
    Floats,
    Integers,
    Times,
    has_contrast,
    to_seconds,
)
from monitor.symbols.padding import detect_bars, find_body
from monitor.symbols.parameters import PICTURE, SOUND, STILLS
from monitor.symbols.picture import stills
from monitor.symbols.picture.descriptor import TERM_COUNT, describe_pictures
from monitor.symbols.picture.stills import STILL_INTERVAL_STEPS
from monitor.symbols.picture.views import WHOLE_FRAME
from monitor.symbols.sound.features import (
    SILENT_DB,
    SILENT_ROW,
    SoundFeatureExtractor,
    unpack_descriptors,
    unpack_levels_db,
    unpack_spectrogram_db,
)


@dataclass(frozen=True, slots=True)
class ClipInfo:
    """A clip's metadata, which is available without reading its rows."""

    seconds: float
    body: tuple[int, int]
    """The steps between leading and trailing bars, slate, black or silence."""
    has_picture: bool
    has_sound: bool
    distinctive_picture_seconds: float
    """Seconds of the body whose pictures have enough contrast to be recognised."""
    distinctive_sound_seconds: float
    tracks: Sequence[int] = ()
    """The tracks of a multitrack master that were mixed, from 1."""
    alternative_tracks: Sequence[int] = ()
    """Its tracks with other content, which might air instead."""

    @property
    def body_seconds(self) -> float:
        return (self.body[1] - self.body[0]) * STEP_SECONDS

    @property
    def is_matched_by_sound(self) -> bool:
        return self.has_sound and self.distinctive_picture_seconds < PICTURE.min_distinctive_seconds


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """One row a step in each array, blank where the clip lacks the track."""

    info: ClipInfo
    pictures: Descriptors
    picture_symbols: Bytes
    sound_rows: Bytes
    sound_symbols: Bytes
    still_bytes: Bytes
    still_spans: Integers
    """Each still's byte range in `still_bytes`. It is empty where the picture moves too much."""

    def __len__(self) -> int:
        return len(self.pictures)

    @cached_property
    def times(self) -> Times:
        return to_seconds(np.arange(len(self)))

    @cached_property
    def sounds(self) -> Descriptors:
        return unpack_descriptors(self.sound_rows)

    @cached_property
    def spectrogram_db(self) -> Floats:
        return unpack_spectrogram_db(self.sound_rows)

    @cached_property
    def in_body(self) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        flags[slice(*self.info.body)] = True
        return flags

    @cached_property
    def distinctive_pictures(self) -> Flags:
        return has_contrast(self.pictures) & self.in_body

    @cached_property
    def distinctive_sounds(self) -> Flags:
        return _find_audible_steps(self.sound_rows) & self.in_body

    def has_still(self, index: int) -> bool:
        return 0 <= index < len(self.still_spans) and bool(self.still_spans[index, 1])

    def is_same_still(self, index: int, other: int) -> bool:
        is_stored = self.has_still(index) and self.has_still(other)
        return is_stored and bool(self.still_spans[index, 0] == self.still_spans[other, 0])

    def get_still(self, index: int) -> Bytes:
        start, stop = self.still_spans[index]
        return stills.unpack_still(self.still_bytes[start:stop].tobytes())


def _find_audible_steps(rows: Bytes) -> Flags:
    levels = unpack_levels_db(rows)
    return np.asarray(
        levels > max(float(np.percentile(levels, 90)) - SOUND.clip_range_db, SILENT_DB)
    )


def compute_fingerprint(
    master: Iterable[Picture | Sound], alphabet: Alphabet
) -> Fingerprint | None:
    """Describe a clip that starts at time 0. None if it holds less than one step."""
    frames, extractor = _FrameAccumulator(alphabet), SoundFeatureExtractor(block_steps=250)
    blocks, sound_end = [], 0.0
    for item in master:
        if isinstance(item, Picture):
            frames.add_picture(item)
        else:
            blocks += extractor.process_sound(item)
            sound_end = item.end
    blocks += extractor.flush_blocks()
    seconds = frames.end or sound_end
    step_count = round(seconds / STEP_SECONDS)
    if step_count < 1:
        return None
    sound_rows = _assemble_sound_rows(blocks, step_count)
    pictures, picture_symbols, bars = frames.build_rows(step_count)
    audible = _find_audible_steps(sound_rows)
    body = find_body(pictures if frames.end else None, bars, sound_rows, audible)
    info = ClipInfo(
        seconds,
        body,
        has_picture=bool(frames.end),
        has_sound=bool(audible.any()),
        distinctive_picture_seconds=int(has_contrast(pictures[slice(*body)]).sum()) * STEP_SECONDS,
        distinctive_sound_seconds=int(audible[slice(*body)].sum()) * STEP_SECONDS,
    )
    sound_symbols = alphabet.quantise_sound(unpack_descriptors(sound_rows))[0]
    return Fingerprint(
        info, pictures, picture_symbols, sound_rows, sound_symbols, *frames.build_stills()
    )


def _assemble_sound_rows(blocks: list[tuple[int, Bytes]], step_count: int) -> Bytes:
    rows = np.tile(SILENT_ROW, (step_count, 1))
    for first_step, block in blocks:
        steps = np.arange(first_step, first_step + len(block))
        inside = (steps >= 0) & (steps < step_count)
        rows[steps[inside]] = block[inside]
    return rows


class _FrameAccumulator:
    """Describes pictures incrementally, and buffers only those that the next still needs."""

    def __init__(self, alphabet: Alphabet) -> None:
        self.end = 0.0
        self._alphabet = alphabet
        self._times: list[float] = []
        self._batches: list[tuple[Descriptors, Bytes, Flags]] = []
        self._pending_lumas: list[Bytes] = []
        self._recent: deque[Picture] = deque()
        self._still_bytes = bytearray()
        self._still_spans: list[tuple[int, int]] = []
        self._last_still: Bytes | None = None

    def add_picture(self, picture: Picture) -> None:
        while self._recent and picture.time > self._next_still_time + stills.STEADY_SECONDS:
            self._append_still()
        self._recent.append(picture)
        self._times.append(picture.time)
        self._pending_lumas.append(picture.luma)
        self.end = picture.time + picture.duration
        if len(self._pending_lumas) == 256:
            self._describe_pending()

    def build_rows(self, step_count: int) -> tuple[Descriptors, Bytes, Flags]:
        """Each step's descriptor, its symbols, and whether it shows colour bars."""
        self._describe_pending()
        if not self._batches:
            symbols = np.zeros((step_count, len(self._alphabet.picture.centres)), np.uint8)
            descriptors = np.zeros((step_count, TERM_COUNT), np.int8)
            return descriptors, symbols, np.zeros(step_count, np.bool_)
        # With a variable frame rate, a frame is displayed until the next one.
        step_times = to_seconds(np.arange(step_count)) + STEP_SECONDS / 2.2
        shown = np.searchsorted(self._times, step_times, "right")
        descriptors, symbols, bars = (
            np.concatenate(column)[np.maximum(shown - 1, 0)]
            for column in zip(*self._batches, strict=True)
        )
        return descriptors, symbols, bars

    def build_stills(self) -> tuple[Bytes, Integers]:
        while self._recent and self._next_still_time < self.end:
            self._append_still()
        spans = np.array(self._still_spans, np.int64).reshape(-1, 2)
        return np.frombuffer(self._still_bytes, np.uint8), spans

    def _describe_pending(self) -> None:
        if self._pending_lumas:
            lumas, self._pending_lumas = np.stack(self._pending_lumas), []
            descriptors = describe_pictures(lumas, WHOLE_FRAME)[:, 0]
            symbols = self._alphabet.quantise_pictures(lumas, descriptors)[0]
            self._batches.append((descriptors, symbols, detect_bars(lumas)))

    @property
    def _next_still_time(self) -> float:
        return (len(self._still_spans) + 0.5) * STILL_INTERVAL_STEPS * STEP_SECONDS

    def _append_still(self) -> None:
        time = self._next_still_time
        while len(self._recent) > 1 and self._recent[1].time <= time - stills.STEADY_SECONDS:
            self._recent.popleft()
        nearest = min(self._recent, key=lambda picture: abs(picture.time - time))
        lumas = np.stack([picture.luma for picture in self._recent])
        still = stills.mask_moving_pixels(nearest.luma, lumas)
        span, last = (0, 0), self._last_still
        difference = np.inf if last is None else np.abs(still.astype(np.int16) - last).max()
        if difference <= STILLS.max_duplicate_luma_difference:
            span = self._still_spans[-1]
        elif np.count_nonzero(still != stills.MOVING_PIXEL) < STILLS.min_steady_pixel_count:
            self._last_still = None
        else:
            start = len(self._still_bytes)
            self._still_bytes += stills.pack_still(still)
            span, self._last_still = (start, len(self._still_bytes)), still
        self._still_spans.append(span)
