"""A channel's pictures: every recent one, and two a second of the older ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

import numpy as np

from monitor.media import Picture
from monitor.symbols import Bytes, Times, pack_still, unpack_still
from monitor.times import StreamTime

_RECENT_SECONDS, _MAX_RECENT_COUNT = 90.0, 1500
_PACKED_SPACING_SECONDS = 0.5


type BlobStore = Callable[[bytes], Callable[[], bytes]]
"""Stores the bytes, and returns a callable that loads them."""


def store_in_memory(data: bytes) -> Callable[[], bytes]:
    return lambda: data


class ThumbnailBuffer:
    def __init__(self, store_blob: BlobStore) -> None:
        self._store_blob = store_blob
        self._times: list[StreamTime] = []
        self._lumas: list[Bytes | Callable[[], bytes]] = []
        self._packed_count = 0

    def add_picture(self, picture: Picture) -> None:
        index = bisect_right(self._times, picture.time, self._packed_count)
        self._times.insert(index, picture.time)
        self._lumas.insert(index, picture.luma)

    def compact_history(self, now: StreamTime, oldest: StreamTime) -> None:
        """Subsample and pack what is no longer recent, and evict what precedes `oldest`."""
        times, first = self._times, self._packed_count
        stop = max(bisect_left(times, now - _RECENT_SECONDS, first), len(times) - _MAX_RECENT_COUNT)
        packed: dict[int, tuple[StreamTime, Callable[[], bytes]]] = {}
        for time, luma in zip(times[first:stop], self._lumas[first:stop], strict=True):
            slot = int(time / _PACKED_SPACING_SECONDS)
            if slot not in packed and not callable(luma):
                packed[slot] = time, self._store_blob(pack_still(luma))
        times[first:stop] = [time for time, _ in packed.values()]
        self._lumas[first:stop] = [load for _, load in packed.values()]
        expired = bisect_left(times, oldest)
        del times[:expired], self._lumas[:expired]
        self._packed_count = max(first + len(packed) - expired, 0)

    def read_range(self, start: StreamTime, end: StreamTime, max_count: int) -> tuple[Times, Bytes]:
        first, stop = bisect_left(self._times, start), bisect_left(self._times, end)
        rows = range(first, stop, max(-(-(stop - first) // max_count), 1))
        return np.array([self._times[row] for row in rows]), np.array([*map(self._load_luma, rows)])

    def find_nearest(self, time: StreamTime, tolerance_seconds: float) -> Picture | None:
        after = bisect_left(self._times, time)
        rows = range(max(after - 1, 0), min(after + 1, len(self._times)))
        row = min(rows, key=lambda row: abs(self._times[row] - time), default=None)
        if row is None or abs(self._times[row] - time) > tolerance_seconds:
            return None
        return Picture(self._times[row], 0.0, self._load_luma(row))

    def _load_luma(self, row: int) -> Bytes:
        luma = self._lumas[row]
        return unpack_still(luma()) if callable(luma) else luma
