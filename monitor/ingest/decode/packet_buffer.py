"""Recent coded frames, and the cheapest selection of them that meets a spacing."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from monitor.ingest.demux.tracks import Packet
from monitor.media import DecodeRange, Detail
from monitor.times import StreamTime

_RETENTION_SECONDS, _EVICTION_INTERVAL_SECONDS = 30.0, 2.0
SPACING_TOLERANCE = 1.02
"""Six frames at 29.97 a second count as 0.2 s."""
_get_time = attrgetter("time")


@dataclass(eq=False, slots=True)
class CodedFrame:
    """A frame, or a field of one, that may never be decoded."""

    index: int
    """In decoding order."""
    packet: Packet | None
    time: StreamTime
    duration: float
    key: bool
    anchor: bool
    """It is displayed after every frame with a lower index, as I- and P-frames are."""
    unbroken_from: int
    """It decodes correctly only if no B-frame after this index was skipped."""
    entry: int | None = None
    """The index at which decoding must start. None if that packet was never received."""
    second_field: bool = False
    is_cut: bool = False
    """It is no key frame, but is so large that a new scene may start at it."""
    luma: NDArray[np.uint8] | None = None
    load_detail: Callable[[], Detail | None] | None = None
    """Set from decoding until delivery."""
    selected: bool = False
    failed: bool = False


class PacketBuffer:
    def __init__(self, max_bytes: int) -> None:
        self.first = self.end = 0
        self._max_bytes, self._byte_count = max_bytes, 0
        self._decode_order: list[CodedFrame] = []
        self._display_order: list[CodedFrame] = []

    def __getitem__(self, index: int) -> CodedFrame:
        return self._decode_order[index - self.first]

    def get_frames_from(self, index: int) -> list[CodedFrame]:
        return self._decode_order[index - self.first :]

    @property
    def seconds(self) -> float:
        frames = self._decode_order
        return frames[-1].time - frames[0].time if frames else 0.0

    def append(self, coded: CodedFrame) -> None:
        self._decode_order.append(coded)
        self.end += 1
        self._byte_count += coded.packet.size if coded.packet else 0
        if not coded.second_field and coded.entry is not None:
            insort(self._display_order, coded, key=_get_time)
        has_expired = self.seconds > _RETENTION_SECONDS + _EVICTION_INTERVAL_SECONDS
        if has_expired or self._byte_count > self._max_bytes:
            self._evict_frames(coded.time - _RETENTION_SECONDS)

    def release_packet(self, coded: CodedFrame) -> None:
        self._byte_count -= coded.packet.size if coded.packet else 0
        coded.packet = None

    def _evict_frames(self, before: StreamTime) -> None:
        count = 0
        for coded in self._decode_order[:-1]:
            if coded.time >= before and self._byte_count < 0.95 * self._max_bytes:
                break
            self.release_packet(coded)
            count += 1
        self.first += count
        del self._decode_order[:count]
        self._display_order = [coded for coded in self._display_order if coded.index >= self.first]

    def select_frames(
        self, decode_range: DecodeRange, until: StreamTime, selected: set[CodedFrame]
    ) -> float:
        """Extend `selected` to meet the range up to `until`. Return the last unfilled gap's end."""
        frames, spacing = self._display_order, decode_range.spacing_seconds
        if not frames:
            return -math.inf
        frame_seconds, end = frames[-1].duration, min(decode_range.end, until)
        start = max(decode_range.start, frames[0].time) - (0 if spacing else frame_seconds)
        first = bisect_left(frames, start, key=_get_time)
        stop = bisect_right(frames, end, key=_get_time)
        inside = [coded for coded in frames[first:stop] if not coded.failed]
        if not spacing:
            selected.update(coded for coded in inside if not coded.selected)
        times = [start, *map(_get_time, inside), end]
        indexes = [i for i, coded in enumerate(inside, 1) if coded.selected or coded in selected]
        gaps, unfilled = list(pairwise([0, *indexes, len(times) - 1])), -math.inf
        usual_gap_seconds = max(spacing * SPACING_TOLERANCE, 1.25 * frame_seconds)
        key_gap_seconds = max(usual_gap_seconds, decode_range.key_gap_seconds)
        while gaps:
            left, right = gaps.pop()
            between = inside[left : right - 1]
            ends_at_key = right <= len(inside) and inside[right - 1].key
            is_skippable = ends_at_key and not any(coded.is_cut for coded in between)
            max_gap_seconds = key_gap_seconds if is_skippable else usual_gap_seconds
            if times[right] - times[left] <= max_gap_seconds:
                continue
            if right - left == 1:
                unfilled = max(unfilled, times[right])
                continue
            min_time = times[right] - max_gap_seconds
            if ends_at_key and not is_skippable and key_gap_seconds > usual_gap_seconds:
                min_time = max(coded.time for coded in between if coded.is_cut)
            cheapest = _find_cheapest_frame(between, min_time)
            selected.add(cheapest)
            index = left + 1 + between.index(cheapest)
            gaps += [(left, index), (index, right)]
        return unfilled


def _find_cheapest_frame(frames: list[CodedFrame], min_time: StreamTime) -> CodedFrame:
    """The earliest frame from `min_time`, since a later one needs more of its GOP decoded."""
    tier = [coded for coded in frames if coded.key or coded.luma is not None]
    tier = tier or [coded for coded in frames if coded.anchor]
    if tier:
        return next((coded for coded in tier if coded.time >= min_time), tier[-1])
    # In a pyramid of B-frames, the one that is coded first lies in the middle.
    return min(frames, key=attrgetter("index"))
