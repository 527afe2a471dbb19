"""The transport stream inside RTP (RFC 3550, 5.1)."""

from collections.abc import Iterable, Iterator

from monitor.errors import UserError

_RTCP_TYPES = range(192, 224)
_REORDER_BUFFER_SIZE = 8
_MAX_LATE_COUNT = 64
"""After this many late datagrams in a row, the sender has restarted its sequence."""
_MAX_LATE_DISTANCE = 3000
"""A datagram that is further behind is not a duplicate, but the start of a new sequence."""


class RtpDepacketizer:
    def __init__(self) -> None:
        self._pending: dict[int, bytes] = {}
        """By extended sequence number, which does not wrap."""
        self._next_sequence = self._late_count = 0
        self._ssrc: bytes | None = None

    def extract_payloads(self, datagrams: Iterable[bytes]) -> Iterator[bytes]:
        """Yield payloads in sequence order, without duplicates and overdue datagrams."""
        pending = self._pending
        for datagram in datagrams:
            if self._ssrc is None and datagram[:1] == b"\x47" and len(datagram) % 188 == 0:
                raise UserError("it sends MPEG-TS without RTP headers; use udp:// for it")
            if len(datagram) < 12 or datagram[0] >> 6 != 2 or datagram[1] in _RTCP_TYPES:
                continue
            sequence, ssrc = int.from_bytes(datagram[2:4]), datagram[8:12]
            if ssrc != self._ssrc or self._late_count >= _MAX_LATE_COUNT:
                self._ssrc, self._next_sequence = ssrc, sequence
                pending.clear()
            distance = (sequence - self._next_sequence + _MAX_LATE_DISTANCE) % 0x10000
            distance -= _MAX_LATE_DISTANCE
            self._late_count = self._late_count + 1 if distance < 0 else 0
            if distance >= 0:
                pending[self._next_sequence + distance] = _strip_header(datagram)
            if len(pending) > _REORDER_BUFFER_SIZE:
                self._next_sequence = min(pending)
            while self._next_sequence in pending:
                yield pending.pop(self._next_sequence)
                self._next_sequence += 1


def _strip_header(datagram: bytes) -> bytes:
    start = 12 + 4 * (datagram[0] & 0x0F)
    if datagram[0] & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    padding = datagram[-1] if datagram[0] & 0x20 else 0
    return datagram[start : len(datagram) - padding]
