"""The archive's unit of storage: a few seconds of a channel. docs/archive.md has the format."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from compression import zstd
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.align import Graphics
from monitor.archive.graphics_codec import decode_tiles
from monitor.archive.sound_codec import decode_sound_rows, encode_sound_rows
from monitor.ingest import decode_lumas, encode_lumas
from monitor.loudness import LoudnessSeries
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, TERM_COUNT, Times
from monitor.times import StreamTime

MAGIC, FORMAT_VERSION = b"MAIR", 1
_PREFIX = struct.Struct("<4sI")
"""The magic, and the CRC-32 of the rest of the block."""
_HEADER = struct.Struct("<HIddd")
"""Version, payload size, origin, start and end."""
_SECTION = struct.Struct("<4sI")
_PICTURES = struct.Struct("<If")
"""Row count and frame duration."""
_SOUND = struct.Struct("<Bf")
"""Language and the time of the first row."""
_COUNT, _TIME = struct.Struct("<I"), struct.Struct("<f")


class Rows(NamedTuple):
    times: Times
    values: NDArray[Any]

    def select_span(self, start: float, end: float) -> Rows:
        first, stop = self.times.searchsorted((start, end))
        return Rows(self.times[first:stop], self.values[first:stop])


@dataclass(frozen=True)
class Block:
    """The payload's times count from `origin`, so a block moves or shrinks without re-encoding."""

    origin: float
    span: Span
    payload: bytes

    def shift_by(self, seconds: float) -> Block:
        span = Span(self.span.start + seconds, self.span.end + seconds)
        return replace(self, origin=self.origin + seconds, span=span)

    def to_bytes(self) -> bytes:
        body = _HEADER.pack(FORMAT_VERSION, len(self.payload), self.origin, *self.span)
        body += self.payload
        return _PREFIX.pack(MAGIC, zlib.crc32(body)) + body

    @classmethod
    def parse(cls, data: bytes, offset: int = 0) -> Block | None:
        """Return None if the block at `offset` is truncated, corrupt or of an unknown version."""
        body, payload = offset + _PREFIX.size, offset + _PREFIX.size + _HEADER.size
        if payload > len(data):
            return None
        version, size, origin, start, end = _HEADER.unpack_from(data, body)
        prefix = _PREFIX.pack(MAGIC, zlib.crc32(memoryview(data)[body : payload + size]))
        if data[offset:body] != prefix or version != FORMAT_VERSION:
            return None
        return cls(origin, Span(start, end), data[payload : payload + size])

    @property
    def size_bytes(self) -> int:
        return _PREFIX.size + _HEADER.size + len(self.payload)

    @property
    def frame_seconds(self) -> float:
        return next((_PICTURES.unpack_from(data)[1] for data in self._sections[b"PICT"]), 0.0)

    @cached_property
    def pictures(self) -> Rows | None:
        for data in self._sections[b"PICT"]:
            count, raw = _PICTURES.unpack_from(data)[0], zstd.decompress(data[_PICTURES.size :])
            deltas = np.frombuffer(raw, np.int8, offset=4 * count).reshape(-1, TERM_COUNT)
            return Rows(self._read_times(raw, count), deltas.cumsum(0, np.int8)).select_span(
                *self.span
            )
        return None

    @cached_property
    def thumbnails(self) -> Rows | None:
        for data in self._sections[b"THMB"]:
            (count,), rest = _COUNT.unpack_from(data), data[_COUNT.size :]
            lumas = decode_lumas(rest[4 * count :])
            return Rows(self._read_times(rest, count), lumas).select_span(*self.span)
        return None

    def iter_graphics(self, start: float, end: float) -> Iterator[Graphics]:
        for data in self._sections[b"GRFX"]:
            time = StreamTime(self.origin + _TIME.unpack_from(data)[0])
            if max(start, self.span.start) <= time < min(end, self.span.end):
                yield Graphics(time, partial(decode_tiles, data[_TIME.size :]))

    @cached_property
    def sounds(self) -> dict[int, Rows]:
        parts = defaultdict(list)
        for data in self._sections[b"SOUN"]:
            language, start = _SOUND.unpack_from(data)
            rows = decode_sound_rows(data[_SOUND.size :])
            times = self.origin + start + np.arange(len(rows)) * STEP_SECONDS
            parts[language].append(Rows(times, rows).select_span(*self.span))
        return {language: concatenate_rows(each) for language, each in parts.items()}

    @cached_property
    def loudness(self) -> LoudnessSeries:
        parts = []
        for data in self._sections[b"LOUD"]:
            times, lufs = np.frombuffer(data, "<i2").reshape(2, -1)
            parts.append(LoudnessSeries(self.origin + times / 1000, lufs / np.float32(100)))
        return LoudnessSeries.concatenate(parts).select_span(*self.span)

    @cached_property
    def gaps(self) -> list[Span]:
        return self._read_spans(b"LOST")

    @cached_property
    def sound_gaps(self) -> list[Span]:
        return self.gaps + self._read_spans(b"MUTE")

    @cached_property
    def _sections(self) -> defaultdict[bytes, list[bytes]]:
        """Unknown tags are ignored, so a section can be added without a new version."""
        sections, offset = defaultdict(list), 0
        while offset < len(self.payload):
            tag, size = _SECTION.unpack_from(self.payload, offset)
            offset += _SECTION.size + size
            sections[tag].append(self.payload[offset - size : offset])
        return sections

    def _read_spans(self, tag: bytes) -> list[Span]:
        edges = [self._read_times(data, 2).clip(*self.span) for data in self._sections[tag]]
        return [Span(float(start), float(end)) for start, end in edges if start < end]

    def _read_times(self, data: bytes, count: int) -> Times:
        return self.origin + np.frombuffer(data, "<f4", count).astype(np.float64)


def concatenate_rows(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def encode_block(
    span: Span,
    frame_seconds: float,
    pictures: Rows,
    thumbnails: Rows,
    sounds: dict[int, Rows],
    gaps: Sequence[Span] = (),
    sound_only_gaps: Sequence[Span] = (),
    *,
    loudness: LoudnessSeries | None = None,
    graphics: Sequence[tuple[float, bytes]] = (),
) -> Block:
    # A margin keeps the first row inside the span when both are rounded after a shift.
    origin = span.start + 1e-4

    def pack_times(times: Times | Span) -> bytes:
        return np.array(np.subtract(times, span.start), "<f4").tobytes()

    def list_sections() -> Iterator[tuple[bytes, bytes]]:
        if count := len(pictures.times):
            deltas = np.diff(pictures.values, axis=0, prepend=np.int8(0))
            rows = zstd.compress(pack_times(pictures.times) + deltas.tobytes())
            yield b"PICT", _PICTURES.pack(count, frame_seconds) + rows
        if count := len(thumbnails.times):
            stream = encode_lumas(list(thumbnails.values))
            yield b"THMB", _COUNT.pack(count) + pack_times(thumbnails.times) + stream
        yield from ((b"GRFX", _TIME.pack(time - span.start) + data) for time, data in graphics)
        for language, (times, values) in sounds.items():
            starts = np.flatnonzero(np.diff(times, prepend=-np.inf) > 1.5 * STEP_SECONDS)
            for time, run in zip(times[starts], np.split(values, starts)[1:], strict=True):
                yield b"SOUN", _SOUND.pack(language, time - span.start) + encode_sound_rows(run)
        if loudness and len(loudness.times):
            milliseconds = ((loudness.times - span.start) * 1000).round()
            centi_lufs = (np.fmax(loudness.lufs, -300).clip(max=300) * 100).round()
            yield b"LOUD", np.array((milliseconds, centi_lufs), "<i2").tobytes()
        yield from ((b"LOST", pack_times(gap)) for gap in gaps)
        yield from ((b"MUTE", pack_times(gap)) for gap in sound_only_gaps)

    payload = b"".join(_SECTION.pack(tag, len(data)) + data for tag, data in list_sections())
    return Block(origin, span, payload)
