"""Seal the finished air of an engine's buffer into blocks."""

import math
from functools import partial

import numpy as np

from monitor.align import ChannelBuffer, Graphics
from monitor.archive.block import Block, Rows, encode_block
from monitor.archive.graphics import GraphicsSelector, warm_up_selector
from monitor.archive.graphics_codec import decode_tiles
from monitor.archive.parameters import GRAPHICS, RECORDING
from monitor.archive.sound_codec import encode_sound_rows
from monitor.ingest import LoudnessMeter
from monitor.media import Picture
from monitor.span import Span
from monitor.symbols import SOUND_ROW_BYTES, STEP_SECONDS, WHOLE_FRAME, find_runs
from monitor.times import StreamTime


class Recorder:
    """Blocks are in stream time. `delay_seconds` waits for pictures that are decoded late."""

    def __init__(
        self,
        buffer: ChannelBuffer,
        delay_seconds: float = 0.0,
        meter: LoudnessMeter | None = None,
        *,
        live: bool = False,
    ) -> None:
        self._meter = meter
        self._buffer, self._delay_seconds = buffer, delay_seconds
        self._sealed_until = -math.inf
        self._is_contiguous = False
        self._selector = GraphicsSelector(GRAPHICS.live_cpu_share if live else math.inf)
        self._graphics: list[tuple[float, bytes]] = []

    def process_picture(self, picture: Picture) -> None:
        """Keep the picture's graphics for its block, and for a look-back in the buffer."""
        if data := self._selector.process_picture(picture):
            self._graphics.append((picture.time, data))
            self._buffer.add_graphics(Graphics(picture.time, partial(decode_tiles, data)))

    def seal_blocks(self) -> list[Block]:
        """Return the full blocks that every running track has passed."""
        ends, times = self._list_track_ends(), self._buffer.pictures.times
        latest = max(ends, default=-math.inf)
        if len(times) and np.diff(times[-2:], prepend=-math.inf)[-1] > RECORDING.sparse_seconds:
            ends[-1] = max(ends[-1], latest - RECORDING.max_sparse_lag_seconds)
        end = min((e for e in ends if e > latest - RECORDING.max_track_lag_seconds), default=latest)
        return self._seal_until(end - self._delay_seconds, RECORDING.block_seconds)

    def flush_blocks(self) -> list[Block]:
        """Return all that is left, as the input has ended or is down."""
        blocks = self._seal_until(max(self._list_track_ends(), default=-math.inf), STEP_SECONDS)
        self._is_contiguous = False
        return blocks

    def _list_track_ends(self) -> list[float]:
        buffer = self._buffer
        ends = [track.times[-1] + STEP_SECONDS for track in buffer.sounds.values() if track]
        if buffer.pictures:
            ends.append(buffer.pictures.times[-1] + buffer.frame_seconds)
        return ends

    def _seal_until(self, end: float, min_seconds: float) -> list[Block]:
        blocks = []
        while end - (start := self._find_next_start()) >= min_seconds:
            self._sealed_until = min(start + RECORDING.block_seconds, end)
            self._is_contiguous = self._find_next_row(start) < self._sealed_until
            if self._is_contiguous:
                blocks.append(self._encode_span(StreamTime(start), StreamTime(self._sealed_until)))
        return blocks

    def _find_next_start(self) -> float:
        until = self._sealed_until
        return until if self._is_contiguous else self._find_next_row(until)

    def _find_next_row(self, time: float) -> float:
        tracks = (self._buffer.pictures, *self._buffer.sounds.values())
        later = (track.times[track.times.searchsorted(time) :] for track in tracks)
        return min((float(times[0]) for times in later if len(times)), default=math.inf)

    def _encode_span(self, start: StreamTime, end: StreamTime) -> Block:
        buffer = self._buffer
        samples = buffer.read_pictures(start, end, WHOLE_FRAME, RECORDING.max_picture_count)
        slots = (samples.times - start + STEP_SECONDS / 2) // RECORDING.thumbnail_spacing_seconds
        times = samples.times[np.unique(slots, return_index=True)[1]]
        shown = [each for time in times if (each := buffer.read_thumbnail(time, STEP_SECONDS))]
        sounds = {
            language: Rows(track.times, track.rows).select_span(start, end)
            for language, track in buffer.sounds.items()
            if track
        }
        centres = np.arange(start, end, STEP_SECONDS) + STEP_SECONDS / 2
        is_lost = buffer.find_lost(centres)
        gaps = (
            [
                Span(start + first * STEP_SECONDS, start + stop * STEP_SECONDS)
                for first, stop in find_runs(flags)
            ]
            for flags in (is_lost, buffer.find_lost(centres, is_sound=True) & ~is_lost)
        )
        graphics = [each for each in self._graphics if start <= each[0] < end]
        self._graphics = [each for each in self._graphics if each[0] >= end]
        return encode_block(
            Span(start, end),
            buffer.frame_seconds,
            Rows(samples.times, samples.descriptors),
            Rows(np.array([each.time for each in shown]), np.array([each.luma for each in shown])),
            sounds,
            *gaps,
            loudness=self._meter.read_series(start, end) if self._meter else None,
            graphics=graphics,
        )


def warm_up_kernel() -> None:
    """Compile or load the kernels, which would otherwise delay the first live block."""
    encode_sound_rows(np.zeros((1, SOUND_ROW_BYTES), np.uint8))
    warm_up_selector()
