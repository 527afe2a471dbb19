"""Groups the streams of a container into programmes."""

import re
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import DataStream, Disposition, Stream

from monitor.errors import UserError

MAX_PICTURE_SIZE = (8192, 4320)
HEAD_BYTES = 4_000_000
_TS_PACKETS = re.compile(rb"\x47.{187}(?=(?:.{4})?\x47.{187,191}\x47|.{0,200}\Z)", re.DOTALL)
"""M2TS puts 4 bytes between packets."""
_PMT_HEADER = re.compile(rb"\x02[\x80-\xb3].{4}\0", re.DOTALL)


@dataclass(frozen=True)
class Programme:
    number: int | None
    name: str
    tracks: tuple[str, ...]

    def __str__(self) -> str:
        title = " ".join(filter(None, (f"program {self.number}" if self.number else "", self.name)))
        return (f"{title}: " if title else "") + (", ".join(self.tracks) or "no picture or sound")


class ProgrammeTable:
    def __init__(self, container: InputContainer) -> None:
        usable = list(filter(_is_usable, container.streams))
        self._streams: dict[int | None, list[Stream]] = {None: usable}
        self._names: dict[int | None, str] = {}
        self._cue_indexes: dict[int | None, list[int]] = {}
        for program in sorted(container.programs, key=lambda each: each.program_num):
            pids = {stream.id for stream in program.streams}
            self._streams[program.program_num] = [each for each in usable if each.id in pids]
            self._cue_indexes[program.program_num] = [
                each.index for each in container.streams if each.id in pids and _is_cue_stream(each)
            ]
            self._names[program.program_num] = program.metadata.get("service_name", "")
        self._playable_numbers = [each for each in self._names if self._streams[each]]
        # Described now, because another thread may close the container.
        self.programmes = [
            Programme(number, name, tuple(map(_describe_stream, self._streams[number])))
            for number, name in (self._names or {None: ""}).items()
        ]

    def find_default_program(self) -> int | None:
        """Return the lowest programme with picture data, or else the lowest with sound data."""

        def rank_program(number: int | None) -> tuple[bool, bool]:
            active = list(filter(_has_data, self._streams[number]))
            return any(stream.type == "video" for stream in active), bool(active)

        return max(self._playable_numbers, key=rank_program, default=None)

    def list_cue_indexes(self, number: int | None) -> list[int]:
        """Return the indexes of the programme's SCTE-35 streams."""
        return self._cue_indexes.get(number or self.find_default_program(), [])

    def select_streams(
        self, number: int | None
    ) -> tuple[av.VideoStream | None, list[av.AudioStream]]:
        """Return the largest picture and all sound. Without a PMT, every stream is eligible."""
        streams = self._streams.get(number or self.find_default_program(), [])
        if number and not streams:
            carried = ", ".join(map(str, self._playable_numbers))
            detail = f"it carries {carried}" if carried else "it lists no programmes"
            raise UserError(f"there is no program {number}; {detail}")
        if not streams:
            raise UserError("it has no picture or sound that can be decoded")
        pictures = [stream for stream in streams if isinstance(stream, av.VideoStream)]
        picture = max(pictures, key=_rank_picture, default=None)
        if picture and _get_area(picture) > MAX_PICTURE_SIZE[0] * MAX_PICTURE_SIZE[1]:
            raise UserError("its pictures are larger than {}×{}".format(*MAX_PICTURE_SIZE))
        sounds = [stream for stream in streams if isinstance(stream, av.AudioStream)]
        return picture, sorted(sounds, key=lambda stream: not _has_data(stream))


def get_pmt_options(head: bytes) -> dict[str, str]:
    """Make FFmpeg follow streams to new PIDs. Without a PMT, that option would hide all streams."""
    packets = (match[0] for match in _TS_PACKETS.finditer(head))
    return {"merge_pmt_versions": "1"} if any(map(_starts_pmt, packets)) else {}


def _starts_pmt(packet: bytes) -> bool:
    """Whether a section with table id 2 starts in the packet (ISO/IEC 13818-1, 2.4.4.8)."""
    payload = packet[5 + packet[4] if packet[3] & 0x20 else 4 :]
    is_clear_start = packet[1] & 0x40 and not packet[3] & 0xC0
    return bool(is_clear_start and payload and _PMT_HEADER.match(payload, 1 + payload[0]))


def _is_usable(stream: Stream) -> bool:
    is_poster = stream.type == "video" and stream.frames == 1 and len(stream.container.streams) > 1
    is_poster &= (stream.duration or 0) * float(stream.time_base or 0) < 1
    cover_art = is_poster or stream.disposition & Disposition.attached_pic
    return stream.type in ("video", "audio") and stream.codec_context is not None and not cover_art


def _is_cue_stream(stream: Stream) -> bool:
    return isinstance(stream, DataStream) and stream.name == "scte_35"


def _rank_picture(stream: av.VideoStream) -> tuple[bool, bool, bool, int]:
    is_image_codec = stream.codec_context.name in ("png", "mjpeg", "bmp", "tiff")
    return _has_data(stream), stream.frames != 1, not is_image_codec, _get_area(stream)


def _has_data(stream: Stream) -> bool:
    """A PMT often lists PIDs that carry no packets."""
    if isinstance(stream, av.VideoStream):
        # After a join in mid-GOP the size is not known yet, but frames have been timed.
        return _get_area(stream) > 0 or bool(stream.average_rate)
    return isinstance(stream, av.AudioStream) and stream.codec_context.sample_rate > 0


def _get_area(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def _describe_stream(stream: Stream) -> str:
    assert isinstance(stream, av.VideoStream | av.AudioStream)
    context = stream.codec_context
    if not _has_data(stream):
        detail = "(no data seen)"
    elif isinstance(context, av.VideoCodecContext):
        detail = f"{context.width}×{context.height}"
    else:
        detail = f"{context.layout.name} {stream.language or ''}".rstrip()
    return f"{context.codec.canonical_name} {detail}"
