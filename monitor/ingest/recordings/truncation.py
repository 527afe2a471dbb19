"""Detect a file that is shorter than its header states, as after an interrupted copy."""

from collections import defaultdict
from contextlib import suppress

import av

from monitor.errors import UserError
from monitor.ingest.recordings.recording import Recording, open_file

_FORMATS_WITH_DURATION = ("mov", "mxf", "matroska", "flac", "flv")
"""FFmpeg estimates the duration of the others, but for an MP3 with a Xing header."""
_TOLERANCE_SECONDS = 0.25
_UNKNOWN_CHUNK_BYTES = 0x7FFF0000
"""An encoder that writes to a pipe states a size of at least this."""


def reject_truncated(recording: Recording) -> None:
    """Raises `UserError`. Part of an ad would otherwise be registered, and air as complete."""
    with recording.path.open("rb") as file:
        head = file.read(10)
        if head.startswith(b"ID3"):
            file.seek(10 + sum(byte << 7 * index for index, byte in enumerate(head[:5:-1])))
        has_xing_header = any(tag in file.peek()[:64] for tag in (b"Xing", b"Info"))
    if cause := _compare_sizes(head, recording) or _compare_durations(recording, has_xing_header):
        raise UserError(f"{recording.path}: it is truncated: {cause}; copy it again")


def _compare_sizes(head: bytes, recording: Recording) -> str | None:
    """For WAV, AVI and AIFF, whose duration FFmpeg corrects to fit the file."""
    if head[:4] in (b"RIFF", b"FORM"):
        stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        if recording.size_bytes + 1000 < stated < _UNKNOWN_CHUNK_BYTES:
            return f"it has {recording.size_bytes:,} of the {stated + 8:,} bytes in its header"
    return None


def _compare_durations(recording: Recording, has_xing_header: bool) -> str | None:
    with open_file(recording.path) as demuxer:
        container, name = demuxer.container, demuxer.container.format.name
        if not (name.startswith(_FORMATS_WITH_DURATION) or (name == "mp3" and has_xing_header)):
            return None
        picture, sounds = demuxer.programme_table.select_streams(recording.program)
        streams = filter(None, (picture, *sounds))
        durations = {s.index: float(s.duration * s.time_base) for s in streams if s.duration}
        ends: dict[int, float] = defaultdict(float)
        with suppress(av.FFmpegError):
            for packet in container.demux():
                if packet.size and (ticks := packet.pts or packet.dts or 0) >= 0:
                    end = float((ticks + (packet.duration or 0)) * packet.time_base)
                    ends[packet.stream_index] = max(ends[packet.stream_index], end)
    pairs = [(ends[index], stated) for index, stated in durations.items()]
    for end, stated in pairs or [(max(ends.values(), default=0), recording.duration_seconds)]:
        if end < stated - _TOLERANCE_SECONDS:
            return f"it has {end:.1f} of the {stated:.1f} s in its header"
    return None
