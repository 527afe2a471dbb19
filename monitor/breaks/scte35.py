"""Reads the start or end of a break from a splice_info_section (SCTE 35, sections 9 and 10)."""

import math
from collections.abc import Iterator

from monitor.breaks.models import Mark
from monitor.breaks.parameters import ASSEMBLY

_TABLE_ID, _SPLICE_INSERT, _TIME_SIGNAL, _SEGMENTATION_TAG = 0xFC, 0x05, 0x06, 0x02
_TICKS_PER_SECOND, _WRAP_TICKS = 90_000, 2**33
_START_TYPES = frozenset({0x22, 0x30, 0x32, 0x34, 0x36, 0x3C, 0x3E, 0x44, 0x46})
"""Break, advertisement, placement opportunity, promo and ad block. Each end is its start + 1."""


class _BitReader:
    def __init__(self, data: bytes) -> None:
        self._value, self.remaining_bits = int.from_bytes(data), 8 * len(data)

    def read_bits(self, count: int, *, skip: int = 0) -> int:
        self.remaining_bits -= skip + count
        if self.remaining_bits < 0:
            raise ValueError("the SCTE-35 section is truncated")
        return self._value >> self.remaining_bits & (1 << count) - 1

    def read_bytes(self, count: int) -> _BitReader:
        return _BitReader(self.read_bits(8 * count).to_bytes(count))

    def read_splice_time(self) -> int | None:
        if self.read_bits(1):
            return self.read_bits(33, skip=6)
        self.read_bits(7)
        return None


def parse_cues(data: bytes, timestamp: float, time: float) -> list[Mark]:
    """The section arrived at the source timestamp `timestamp`, which is the Unix time `time`.

    FFmpeg has verified its CRC. Raises ValueError if it is malformed or encrypted.
    """
    bits = _BitReader(data)
    if bits.read_bits(8) != _TABLE_ID or bits.read_bits(8, skip=16) != 0:
        raise ValueError("not a splice_info_section of protocol_version 0")
    if bits.read_bits(1):
        raise ValueError("the SCTE-35 section is encrypted")
    adjustment, command = bits.read_bits(33, skip=6), bits.read_bits(8, skip=32)
    if command == _SPLICE_INSERT:
        pts, marks = _read_splice_insert(bits)
    elif command == _TIME_SIGNAL:
        pts = bits.read_splice_time()
        marks = list(_read_descriptors(bits.read_bytes(bits.read_bits(16))))
    else:
        return []
    ticks = 0.0 if pts is None else pts + adjustment - timestamp * _TICKS_PER_SECOND
    delay_seconds = math.remainder(ticks, _WRAP_TICKS) / _TICKS_PER_SECOND
    if abs(delay_seconds) > ASSEMBLY.max_cue_seconds:
        raise ValueError(f"the splice time is {delay_seconds:.0f} s from the stream's timestamps")
    start = time + delay_seconds
    # A longer duration stands for "until further notice", as in a blackout.
    return [
        mark._replace(start=start, end=start + mark.end * (mark.end <= ASSEMBLY.max_cue_seconds))
        for mark in marks
    ]


def _read_splice_insert(bits: _BitReader) -> tuple[int | None, list[Mark]]:
    event_id = bits.read_bits(32)
    if bits.read_bits(1):
        return None, [Mark("cue_cancel", 0, 0, 0, event_id)]
    bits.read_bits(7)
    is_out, is_program, has_duration, is_immediate = (bits.read_bits(1) for _ in range(4))
    bits.read_bits(4)
    pts = None
    for _ in range(1 if is_program else bits.read_bits(8)):
        bits.read_bits(0 if is_program else 8)
        pts = None if is_immediate else bits.read_splice_time()
    seconds = bits.read_bits(33, skip=7) / _TICKS_PER_SECOND if has_duration and is_out else 0
    return pts, [Mark("cue_out" if is_out else "cue_in", 0, seconds, 0, event_id)]


def _read_descriptors(loop: _BitReader) -> Iterator[Mark]:
    while loop.remaining_bits:
        tag, bits = loop.read_bits(8), loop.read_bytes(loop.read_bits(8))
        if tag != _SEGMENTATION_TAG or bits.read_bits(32).to_bytes(4) != b"CUEI":
            continue
        event_id = bits.read_bits(32)
        if bits.read_bits(1):
            yield Mark("cue_cancel", 0, 0, 0, event_id)
            continue
        is_program, has_duration = bits.read_bits(1, skip=7), bits.read_bits(1)
        bits.read_bits(6)
        bits.read_bytes(0 if is_program else 6 * bits.read_bits(8))
        seconds = bits.read_bits(40) / _TICKS_PER_SECOND if has_duration else 0
        bits.read_bytes(bits.read_bits(8, skip=8))  # The UPID.
        type_id = bits.read_bits(8)
        if type_id in _START_TYPES:
            yield Mark("cue_out", 0, seconds, type_id, event_id)
        elif type_id - 1 in _START_TYPES:
            yield Mark("cue_in", 0, 0, type_id - 1, event_id)
