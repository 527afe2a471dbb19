"""Receives many datagrams in one system call. Python has no binding for Linux's `recvmmsg`."""

import ctypes
import mmap
import socket

import numpy as np

MAX_DATAGRAM_BYTES = 65_536
_BATCH_SIZE = 256
_IOVEC = np.dtype([("base", np.uintp), ("size", np.uintp)])
_MSGHDR = np.dtype(
    [
        *(("name", np.uintp), ("name_size", np.uint32)),
        *(("iovecs", np.uintp), ("iovec_count", np.uintp)),
        *(("control", np.uintp), ("control_size", np.uintp), ("flags", np.int32)),
    ],
    align=True,
)
_MMSGHDR = np.dtype([("header", _MSGHDR), ("size", np.uint32)], align=True)
_LIBC = ctypes.PyDLL(None)
"""Holds the GIL. `socket.recv` releases it, and waits 5 ms for it while the engine is busy."""


class DatagramBuffers:
    """Datagrams land in adjacent slots of `usual_bytes`. The rest of a longer one lands apart."""

    def __init__(self, usual_bytes: int, *, may_join: bool) -> None:
        self.is_full = False
        """Whether more datagrams may be waiting."""
        self._slot_bytes, self._may_join = usual_bytes, may_join
        self._tails_offset = _BATCH_SIZE * usual_bytes
        # Only the pages that a datagram fills become resident.
        size = self._tails_offset + _BATCH_SIZE * MAX_DATAGRAM_BYTES
        self._memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        self._memory.madvise(mmap.MADV_NOHUGEPAGE)
        self._iovecs = iovecs = np.zeros((_BATCH_SIZE, 2), _IOVEC)
        base, indexes = np.frombuffer(self._memory, np.uint8).ctypes.data, np.arange(_BATCH_SIZE)
        iovecs["size"] = sizes = usual_bytes, MAX_DATAGRAM_BYTES
        iovecs["base"] = np.outer(indexes, sizes) + np.array((base, base + self._tails_offset))
        messages = np.zeros(_BATCH_SIZE, _MMSGHDR)
        messages["header"]["iovecs"] = iovecs.ctypes.data + iovecs.strides[0] * indexes
        messages["header"]["iovec_count"] = 2
        self._sizes, self._address = messages["size"], ctypes.c_void_p(messages.ctypes.data)

    def receive_datagrams(self, receiver: socket.socket) -> list[bytes]:
        """Return those that are waiting, without blocking. With `may_join`, an item has several."""
        flags, memory, slot_bytes = int(socket.MSG_DONTWAIT), self._memory, self._slot_bytes
        count = max(_LIBC.recvmmsg(receiver.fileno(), self._address, _BATCH_SIZE, flags, None), 0)
        self.is_full, sizes = count == _BATCH_SIZE, self._sizes[:count]
        is_last = (sizes != slot_bytes) | (not self._may_join)
        is_last[-1:] = True
        items, start = [], 0
        for index, size in zip(is_last.nonzero()[0].tolist(), sizes[is_last].tolist(), strict=True):
            item = memory[start : index * slot_bytes + min(size, slot_bytes)]
            if size > slot_bytes:
                tail = self._tails_offset + index * MAX_DATAGRAM_BYTES
                item += memory[tail : tail + size - slot_bytes]
            items.append(item)
            start = (index + 1) * slot_bytes
        return items
