"""Detect whether P-frames decode correctly without B-frames, by decoding them both ways."""

import math

import av
import numpy as np
from numpy.typing import NDArray

from monitor.ingest.decode.cursor import DecodeCursor, DecoderFactory
from monitor.ingest.decode.packet_buffer import CodedFrame, PacketBuffer
from monitor.ingest.decode.thumbnails import make_thumbnail

_SAMPLED_GROUP_COUNT = 3
_RESULT_TTL_SECONDS = 120.0
_RETRY_SECONDS = _MAX_PAUSE_SECONDS = 4.0
_MIN_FRAME_COUNT = 10
"""A false candidate requests fewer frames than this, and would not repay a probe."""
_MIN_MOTION_DIFFERENCE = 0.3
"""The mean difference between two thumbnails, in levels of luma."""


class BFrameProbe:
    """H.264 and HEVC let any frame refer to a B-frame. Many encoders never do, but x264 does."""

    def __init__(self, packets: PacketBuffer, factory: DecoderFactory) -> None:
        self.can_skip = not factory.has_reference_b_frames
        self._packets, self._factory = packets, factory
        self._next_probe_time = math.inf if self.can_skip else -math.inf
        self._retry_seconds, self._frame_count = _RETRY_SECONDS, 0
        self._counted_time = -math.inf

    def count_frame(self, entry: int) -> None:
        """Call before a frame of the GOP that starts at `entry` is decoded. Probes when due."""
        packets = self._packets
        if entry < packets.first or packets[entry].time < self._next_probe_time:
            return
        is_sustained = packets[entry].time < self._counted_time + _MAX_PAUSE_SECONDS
        self._frame_count, self._counted_time = (
            self._frame_count * is_sustained + 1,
            packets[entry].time,
        )
        self.can_skip = False
        if self._frame_count < _MIN_FRAME_COUNT or not (targets := self._sample_frames(entry)):
            return
        self._frame_count = 0
        full = {coded.index: coded.luma for coded in targets if coded.luma is not None}
        skipped = self._decode_without_b_frames(entry, targets)
        is_equal = full.keys() == skipped.keys() and all(
            np.array_equal(full[index], skipped[index]) for index in full
        )
        # A static picture decodes the same from any reference, so it is inconclusive.
        lumas = list(full.values())
        moves = bool(lumas) and _compute_difference(lumas[0], lumas[-1]) > _MIN_MOTION_DIFFERENCE
        self.can_skip = is_equal and moves
        if is_equal and not moves:
            self._next_probe_time = packets[entry].time + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _RESULT_TTL_SECONDS)
        else:
            self._next_probe_time = packets[entry].time + _RESULT_TTL_SECONDS
            self._retry_seconds = _RETRY_SECONDS

    def _sample_frames(self, entry: int) -> list[CodedFrame]:
        """The anchors of a few groups with several B-frames, once they have been decoded."""
        anchors: list[CodedFrame] = []
        b_frame_count = group_count = 0
        for coded in self._packets.get_frames_from(entry):
            if coded.second_field or coded.entry != entry:
                continue
            if not coded.anchor:
                b_frame_count += 1
                continue
            if coded.luma is None:
                break
            anchors.append(coded)
            group_count, b_frame_count = group_count + (b_frame_count > 1), 0
            if group_count == _SAMPLED_GROUP_COUNT:
                return anchors
        return []

    def _decode_without_b_frames(
        self, entry: int, targets: list[CodedFrame]
    ) -> dict[int, NDArray[np.uint8]]:
        lumas = {}

        def store_thumbnail(coded: CodedFrame, frame: av.VideoFrame) -> None:
            if coded in targets:
                lumas[coded.index] = make_thumbnail(frame)

        cursor = DecodeCursor(self._packets, self._factory, store_thumbnail)
        cursor.restart_at(entry)
        for coded in targets:
            cursor.advance_to(coded, coded.unbroken_from)
        cursor.drain_frames()
        return lumas


def _compute_difference(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    return float(np.abs(first.astype(np.int16) - second).mean())
