"""Stores what a channel aired recently: descriptors, symbols, their index, and the gaps."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from monitor.align.air_reader import Graphics
from monitor.align.buffer.thumbnails import BlobStore, ThumbnailBuffer
from monitor.align.buffer.track import RollingTrack
from monitor.align.index.fragment_index import pack_entries
from monitor.align.index.fragments import compute_fragment_keys
from monitor.align.time_map import Samples
from monitor.media import Gap, Picture
from monitor.span import Span
from monitor.symbols import (
    JINGLE_SEEDING,
    SILENT_DB,
    STEP_SECONDS,
    TERM_COUNT,
    WHOLE_FRAME,
    Alphabet,
    Bytes,
    Descriptors,
    Flags,
    Floats,
    Integers,
    Times,
    describe_pictures,
    to_seconds,
    to_steps,
    unpack_descriptors,
    unpack_levels_db,
)
from monitor.times import StreamTime

_EVICTION_INTERVAL_SECONDS = 5.0
_PICTURE_TIMEOUT_SECONDS = 15.0


@dataclass(frozen=True, slots=True)
class FrameFeatures:
    """One picture through each of `views`. The first is the whole frame."""

    time: StreamTime
    views: Floats
    descriptors: Descriptors
    symbols: Bytes
    strong_rows: Integers
    keys: Integers
    """The probes of each strong row."""
    new_keys: Integers
    """Those that the channel's own index needs."""


class ChannelBuffer:
    """Implements `AirReader`."""

    def __init__(self, alphabet: Alphabet, seconds: float, store_blob: BlobStore) -> None:
        self.alphabet, self._retention_seconds = alphabet, seconds
        self.pictures = RollingTrack()
        self.sounds: defaultdict[int, RollingTrack] = defaultdict(RollingTrack)
        self.frame_seconds = 0.0
        self.oldest_time = self._next_eviction_time = StreamTime(-np.inf)
        self._thumbnails = ThumbnailBuffer(store_blob)
        self._gaps: list[Gap] = []
        self._graphics: list[Graphics] = []

    @property
    def picture_span(self) -> Span:
        times = self.pictures.times
        return Span(times[0], times[-1]) if len(times) else Span(np.inf, -np.inf)

    @property
    def languages(self) -> list[int]:
        return list(self.sounds)

    def add_picture(self, picture: Picture, features: FrameFeatures) -> None:
        if picture.time > self.picture_span.end:
            self.frame_seconds = picture.duration
        times = np.array([picture.time])
        self.pictures.add_rows(times, features.descriptors[:1], features.symbols[:1])
        self._thumbnails.add_picture(picture)
        if len(features.new_keys) and picture.time >= 0:
            self.pictures.index.add_entries(pack_entries(features.new_keys[None], to_steps(times)))

    def add_sound(self, language: int, first_step: int, rows: Bytes) -> None:
        track, steps = self.sounds[language], np.arange(first_step, first_step + len(rows))
        if len(track) and first_step * STEP_SECONDS <= track.times[-1]:
            # The first block after a flush can repeat a step.
            is_new = to_seconds(steps) > track.times[-1]
            steps, rows = steps[is_new], rows[is_new]
            if not len(rows):
                return
        new_symbols = self.alphabet.quantise_sound(unpack_descriptors(rows))[0]
        track.add_rows(to_seconds(steps), rows, new_symbols)
        recent = slice(-len(rows) - JINGLE_SEEDING.window_rows, None)
        symbols, recent_steps = track.symbols[recent], to_steps(track.times[recent])
        audible = ((unpack_levels_db(rows) > SILENT_DB) & (steps >= 0)).nonzero()[0]
        ends = audible + len(symbols) - len(rows)
        keys = compute_fragment_keys(symbols[None], recent_steps, ends, JINGLE_SEEDING)
        track.index.add_entries(pack_entries(keys, steps[audible]))

    def add_graphics(self, graphics: Graphics) -> None:
        self._graphics.append(graphics)

    def add_gap(self, gap: Gap) -> None:
        last = self._gaps[-1] if self._gaps else None
        if last and last.is_sound_only == gap.is_sound_only and last.start <= gap.start <= last.end:
            self._gaps[-1] = Gap(last.start, max(gap.end, last.end), gap.is_sound_only)
        else:
            self._gaps.append(gap)

    def extend_retention(self, seconds: float) -> None:
        self._retention_seconds = max(self._retention_seconds, seconds)

    def evict_expired(self, now: StreamTime) -> None:
        if now < self._next_eviction_time:
            return
        self._next_eviction_time = now + _EVICTION_INTERVAL_SECONDS
        self.oldest_time = now - self._retention_seconds
        for track in (self.pictures, *self.sounds.values()):
            track.evict_before(self.oldest_time)
        self._thumbnails.compact_history(now, self.oldest_time)
        self._gaps = [gap for gap in self._gaps if gap.end > self.oldest_time]
        self._graphics = [each for each in self._graphics if each.time > self.oldest_time]

    def read_pictures(
        self, start: StreamTime, end: StreamTime, view: Floats, max_count: int
    ) -> Samples:
        if view is WHOLE_FRAME and len(self.pictures):
            rows = self.pictures.find_range(start, end)
            picked = slice(rows.start, rows.stop, max(-(-(rows.stop - rows.start) // max_count), 1))
            return Samples(self.pictures.times[picked].copy(), self.pictures.rows[picked].copy())
        times, lumas = self._thumbnails.read_range(start, end, max_count)
        if not len(times):
            return Samples(times, np.zeros((0, TERM_COUNT), np.int8))
        return Samples(times, describe_pictures(lumas, view)[:, 0])

    def read_thumbnail(self, time: StreamTime, tolerance_seconds: float) -> Picture | None:
        return self._thumbnails.find_nearest(time, tolerance_seconds)

    def read_graphics(self, start: StreamTime, end: StreamTime) -> list[Graphics]:
        return [each for each in self._graphics if start <= each.time < end]

    def read_sound(self, language: int, start: StreamTime, end: StreamTime) -> tuple[Times, Bytes]:
        track = self.sounds[language]
        span = track.find_range(start, end)
        return track.times[span], track.rows[span]

    def find_lost(self, times: Times, *, is_sound: bool = False) -> Flags:
        flags = np.zeros(len(times), np.bool_)
        for gap in self._gaps:
            if gap.end > times[0] and gap.start < times[-1] and (is_sound or not gap.is_sound_only):
                flags |= (times >= gap.start) & (times < gap.end)
        return flags

    def has_picture_at(self, time: StreamTime) -> bool:
        rows = self.pictures.find_range(
            time - _PICTURE_TIMEOUT_SECONDS, time + _PICTURE_TIMEOUT_SECONDS
        )
        return bool(rows.stop > rows.start)
