"""Finds damaged blocks in files whose timestamps do not reveal them as a loss."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from monitor.ingest.demux.tracks import DemuxedPacket

_MIN_HOLE_SECONDS = 0.5
_MIN_SKIPPED_FRACTION = 0.25
"""Of the bytes that a hole in the timestamps would take. A long still frame takes none."""
_MIN_DAMAGE_BYTES, _MIN_DAMAGE_FRAMES = 2048, 4
_SUSPECT_FRAME_COUNT = 16
"""Random bytes contain false frames, so this many after damage are timed by their size too."""
_SEARCH_BYTES = 1 << 16
_TAG_SIGNATURES, _TAG_SEARCH_BYTES = (b"ID3\x02\0", b"ID3\x03\0", b"ID3\x04\0", b"APETAGEX"), 4096


def restore_timestamps(packets: Iterable[DemuxedPacket], file: BinaryIO) -> Iterator[DemuxedPacket]:
    """MP3 and the like are timed by counting frames. Add the time that damaged bytes held."""
    frame_count = total_bytes = suspect_count = position = size = 0
    total_seconds = lost_seconds = duration = 0.0
    for packet in packets:
        # The AAC demuxer's positions leave out the bytes that it skips.
        start = _find_payload(
            file, bytes(packet.packet), max(position + size, packet.packet.pos or 0)
        )
        step_bytes = start - position if size else 0
        if frame_count and step_bytes > max(
            _MIN_DAMAGE_BYTES, _MIN_DAMAGE_FRAMES * total_bytes / frame_count
        ):
            if _has_tag(file, position):
                step_bytes = 0
            else:
                suspect_count = _SUSPECT_FRAME_COUNT
        if step_bytes and suspect_count:
            suspect_count -= 1
            lost_seconds += step_bytes * total_seconds / total_bytes - duration
        elif step_bytes:
            frame_count, total_bytes = frame_count + 1, total_bytes + step_bytes
            total_seconds += duration
        position, size, duration = start, packet.size, packet.duration
        if packet.pts is not None:
            packet.pts = packet.dts = packet.pts + lost_seconds
        yield packet


def mark_losses(packets: Iterable[DemuxedPacket]) -> Iterator[DemuxedPacket]:
    """Skip a serial number at each hole in the timestamps that is damage and not a long frame."""
    end: float | None = None
    position = read_bytes = total_bytes = loss_count = 0
    total_seconds = 0.0
    for packet in packets:
        if packet.track is packet.layout.primary_track and packet.pts is not None:
            start = packet.packet.pos or position
            if end is not None and (hole_seconds := packet.pts - end) > _MIN_HOLE_SECONDS:
                expected_bytes = hole_seconds * total_bytes / (total_seconds or 1)
                is_skipped = start - position - read_bytes > _MIN_SKIPPED_FRACTION * expected_bytes
                loss_count += is_skipped or not packet.layout.picture
            end = (
                packet.pts + packet.duration
                if end is None
                else max(end, packet.pts + packet.duration)
            )
            position, read_bytes, total_seconds = start, 0, total_seconds + packet.duration
        read_bytes, total_bytes = read_bytes + packet.size, total_bytes + packet.size
        packet.serial += loss_count
        yield packet


def _find_payload(file: BinaryIO, payload: bytes, start: int) -> int:
    """Return the first offset of `payload` from `start` on, or `start` if there is none."""
    offset, read_bytes = start, len(payload)
    while (index := (data := os.pread(file.fileno(), read_bytes, offset)).find(payload)) < 0:
        if len(data) < read_bytes:
            return start
        offset, read_bytes = offset + read_bytes - len(payload), _SEARCH_BYTES + len(payload)
    return offset + index


def _has_tag(file: BinaryIO, position: int) -> bool:
    """Concatenated files have tags between their frames, some with large cover pictures."""
    data = os.pread(file.fileno(), _TAG_SEARCH_BYTES, position)
    return any(signature in data for signature in _TAG_SIGNATURES)
