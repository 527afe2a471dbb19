"""The rolling rows of one track of a channel, with the index of their fragments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.align.index.fragment_index import FragmentIndex
from monitor.symbols import STEP_SECONDS, Bytes, Times
from monitor.times import StreamTime


class RollingTrack:
    """Rows in time order. Late rows are inserted, and old ones evicted."""

    def __init__(self) -> None:
        self.index = FragmentIndex()
        self._columns: list[NDArray[Any]] = []
        self._first = self._stop = 0
        self.times: Times = np.zeros(0)

    def __len__(self) -> int:
        return self._stop - self._first

    @property
    def rows(self) -> NDArray[Any]:
        return self._columns[1][self._first : self._stop]

    @property
    def symbols(self) -> Bytes:
        return self._columns[2][self._first : self._stop]

    def find_range(self, start: StreamTime, end: StreamTime) -> slice:
        return slice(int(self.times.searchsorted(start)), int(self.times.searchsorted(end)))

    def add_rows(self, times: Times, rows: NDArray[Any], symbols: Bytes) -> None:
        """Add rows that are in order among themselves, with no older row between them."""
        added, count = (times, rows, symbols), len(times)
        if not self._columns:
            self._columns = [new[:0] for new in added]
        if self._stop + count > len(self._columns[0]):
            self._grow_columns(count)
        position = self._first + int(self.times.searchsorted(times[0], "right"))
        for column, new in zip(self._columns, added, strict=True):
            if position < self._stop:
                column[position + count : self._stop + count] = column[position : self._stop]
            column[position : position + count] = new
        self._stop += count
        self.times = self._columns[0][self._first : self._stop]

    def evict_before(self, time: StreamTime) -> None:
        expired = int(self.times.searchsorted(time))
        self._first += expired
        self.times = self.times[expired:]
        self.index.evict_before(int(time / STEP_SECONDS))

    def _grow_columns(self, count: int) -> None:
        size = len(self)
        for index, column in enumerate(self._columns):
            grown = np.empty((size + count + max(size // 8, 4096), *column.shape[1:]), column.dtype)
            grown[:size] = column[self._first : self._stop]
            self._columns[index] = grown
        self._first, self._stop = 0, size
