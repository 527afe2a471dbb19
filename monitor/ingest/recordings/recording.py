"""Media files, on a timeline that starts at the first picture."""

import math
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import Flags, InputContainer

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import SAFE_OPTIONS, Demuxer, open_container
from monitor.ingest.demux.programmes import HEAD_BYTES, get_pmt_options
from monitor.ingest.demux.tracks import DemuxedPacket, SourceTiming, TrackLayout
from monitor.ingest.recordings.damage import mark_losses, restore_timestamps

_SUFFIXES = (
    ".3gp .aac .ac3 .aif .aifc .aiff .asf .avi .bwf .caf .dv .eac3 .flac .flv .h264 .hevc .m2t "
    ".m2ts .m2v .m4a .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mts .mxf .nut .oga .ogg .ogv "
    ".opus .qt .rf64 .ts .vob .w64 .wav .webm .wma .wmv .y4m"
)
MEDIA_SUFFIXES = frozenset(_SUFFIXES.split())
_EXACT_SEEK_FORMATS = ("mov", "matroska", "wav", "w64", "mxf", "flac", "nut", "mpegts", "mpeg")
_BYTE_STREAM_FORMATS = ("mpegts", "mpeg")
"""Formats that can be concatenated or entered at any byte, so their timestamps may jump."""
_SPARSE_PTS_FORMATS = ("mpeg", "mpegvideo")
_UNTIMED_FORMATS = ("mp3", "aac", "ac3", "eac3")
_TS_SYNC = re.compile(rb"(?:\x47[^\x47].{186}){5}|(?:\x47[^\x47].{190}){5}", re.DOTALL)
_TS_OPTIONS = {"resync_size": str(2**31 - 1)}
"""By default, FFmpeg gives up on a transport stream after 64 kB without a sync byte."""
_END_ERRORS = (av.InvalidDataError, av.EOFError, av.BlockingIOError)
"""How a truncated file ends, or a transport stream that ends in bytes with no sync."""
_MAX_PROBE_PACKET_COUNT = 3000
"""The first picture must decode within this many packets."""
_MAX_SKIPPED_BYTES = 50_000
_MAX_SKIPPED_SECONDS = 2.0


@dataclass(frozen=True)
class Recording:
    path: Path
    program: int | None
    origin: float
    """The source timestamp of the first picture or, without pictures, of the first sample."""
    has_picture: bool
    has_sound: bool
    duration_seconds: float
    """As the container states it. A timestamp jump makes it wrong."""
    size_bytes: int
    is_byte_stream: bool
    is_seekable: bool
    """Whether reading can start in the middle with exact times."""

    @staticmethod
    def open(path: Path, program: int | None = None) -> Recording:
        with _translate_errors(path), open_file(path) as demuxer:
            demuxer.select_programs([program])
            if demuxer.missing_programs:
                raise UserError(demuxer.missing_programs[program])
            layout = demuxer.layouts[program]
            origin = _find_first_decoded_time(demuxer, layout)
            if origin is None:
                track_name = "picture" if layout.picture else "sound"
                raise UserError(
                    f"no {track_name} can be decoded: it is too short, damaged or scrambled"
                )
            container = demuxer.container
            if len(demuxer.list_programmes()) > 1:
                program = program or demuxer.programme_table.find_default_program()
            return Recording(
                path,
                program,
                origin,
                has_picture=bool(layout.picture),
                has_sound=bool(layout.sounds),
                duration_seconds=(container.duration or 0) / av.time_base,
                size_bytes=path.stat().st_size,
                is_byte_stream=layout.timing.may_jump,
                is_seekable=container.format.name.split(",")[0] in _EXACT_SEEK_FORMATS,
            )

    def get_fraction(self, packet: DemuxedPacket) -> float:
        """Return the position of `packet` in the file, from 0 to 1."""
        if self.is_byte_stream or not self.duration_seconds:
            return (packet.packet.pos or 0) / self.size_bytes
        return ((packet.pts or 0.0) - self.origin) / self.duration_seconds

    def read_packets(self, start_fraction: float = 0.0) -> Iterator[DemuxedPacket]:
        """Read from about `start_fraction`, and reopen the file where its streams change."""
        start_offset = int(start_fraction * self.size_bytes) if self.is_byte_stream else 0
        start = max(0, start_offset - _MAX_SKIPPED_BYTES)
        while True:
            position, read_to, previous = start, start, math.nan
            with _translate_errors(self.path), open_file(self.path, start) as demuxer:
                demuxer.select_programs([self.program])
                if start_fraction and not self.is_byte_stream:
                    seconds = self.origin + start_fraction * self.duration_seconds
                    demuxer.container.seek(int(seconds * av.time_base))
                for packet in demuxer:
                    at, timestamp = packet.packet.pos or position, packet.pts or previous
                    unread = self.is_byte_stream and at - read_to > _MAX_SKIPPED_BYTES
                    if unread and abs(timestamp - previous) > _MAX_SKIPPED_SECONDS:
                        break
                    read_to = max(read_to, at + packet.size)
                    position, previous = max(position, at), timestamp
                    yield packet
            # Many bytes without a selected packet mean that the streams moved to other PIDs.
            position = demuxer.codec_change_offset or position + 1
            if not (
                self.is_byte_stream and start + 1 < position < self.size_bytes - _MAX_SKIPPED_BYTES
            ):
                return
            start = position
            if not _can_open(self.path, start):
                return


class _FileDemuxer(Demuxer):
    def __init__(self, container: InputContainer, timing: SourceTiming, path: Path) -> None:
        super().__init__(container, timing, is_continuation=True)
        self._path = path

    def __iter__(self) -> Generator[DemuxedPacket]:
        packets: Iterator[DemuxedPacket] = super().__iter__()
        format_name = self.container.format.name
        with self._path.open("rb") as file, suppress(*_END_ERRORS):
            if format_name in _UNTIMED_FORMATS:
                packets = restore_timestamps(packets, file)
            yield from packets if format_name in _BYTE_STREAM_FORMATS else mark_losses(packets)


@contextmanager
def open_file(path: Path, skip_bytes: int = 0) -> Iterator[Demuxer]:
    if path.stat().st_size == 0 or not path.is_file():
        raise UserError("it is empty" if path.is_file() else "it is not a file")
    file_head = _read_head(path, 0)
    head = _read_head(path, skip_bytes) if skip_bytes else file_head
    options = {**SAFE_OPTIONS, "skip_initial_bytes": str(skip_bytes)}
    if (pmt_options := get_pmt_options(head)) or _TS_SYNC.search(file_head, 0, 4096):
        options |= pmt_options | _TS_OPTIONS
    with open_container(f"file:{path}", options) as container:
        if container.format.name in _SPARSE_PTS_FORMATS:
            container.flags |= Flags.gen_pts.value
        may_jump = container.format.name in _BYTE_STREAM_FORMATS
        # The head identifies the recording, so one that is renamed or still growing is the same.
        recording_id = f"{zlib.crc32(file_head):08x}"
        yield _FileDemuxer(container, SourceTiming(may_jump, recording_id=recording_id), path)


def _can_open(path: Path, skip_bytes: int) -> bool:
    with suppress(av.FFmpegError), open_file(path, skip_bytes):
        return True
    return False


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (av.InvalidDataError, av.EOFError, av.ArgumentError) as error:
        raise UserError(f"{path}: not a picture or sound file, or a damaged one") from error
    except (OSError, av.FFmpegError) as error:
        raise UserError(f"{path}: cannot read: {error.strerror}") from error


def _read_head(path: Path, skip_bytes: int) -> bytes:
    with path.open("rb") as file:
        file.seek(skip_bytes)
        return file.read(HEAD_BYTES)


def _find_first_decoded_time(demuxer: Demuxer, layout: TrackLayout) -> float | None:
    picture, tick_seconds = layout.picture, layout.primary_track.tick_seconds
    decoder = picture.create_decoder() if picture else layout.sounds[0].decoder
    packets = (packet for packet in demuxer if packet.track is layout.primary_track)
    first_timestamp = math.nan
    for _ in range(_MAX_PROBE_PACKET_COUNT):
        packet = next(packets, None)
        if packet and math.isnan(first_timestamp):
            first_timestamp = packet.pts or 0.0
        try:
            frames = decoder.decode(packet.packet if packet else None)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            if frame.pts is None or (picture and picture.in_display_order):
                return first_timestamp
            # Before its first I-frame, an MPEG-2 decoder applies motion vectors to a grey frame.
            if not (picture and picture.codec == "mpeg2video") or frame.key_frame:
                return frame.pts * tick_seconds
        if packet is None:
            break
    return None
