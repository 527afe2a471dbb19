"""A demuxer's output: packets, and the stream parameters that their decoders need."""

import io
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel

type Packet = av.Packet[Any]

READ_TIMEOUT_SECONDS = 4.0
WRAP_SECONDS = 2**33 / 90_000
_DEFAULT_FRAME_RATE = 25
_MAX_CUE_COUNT = 256
_FASTER_DECODERS = {"mp2": "mp2float"}
"""FFmpeg's default is fixed-point, and has no SIMD."""
_FORMATS_WITH_ROTATION = ("mov", "matroska")
_FORMATS_WITHOUT_PTS = ("avi", "h264", "hevc")


class Track:
    """A stream's parameters. They are copied, because a closed container frees its streams."""

    def __init__(self, stream: av.VideoStream | av.AudioStream) -> None:
        context = stream.codec_context
        self.codec = context.name
        self.extradata = context.extradata
        self.tick_seconds = float(stream.time_base or 0)
        self.frame_seconds = 0.0
        self.in_display_order = stream.container.format.name in _FORMATS_WITHOUT_PTS
        """Whether timestamps only count packets, and so apply to frames in decoder output order."""
        self.template = _create_stream_template(stream)
        """None if MP4 cannot hold the codec."""


class PictureTrack(Track):
    def __init__(self, stream: av.VideoStream) -> None:
        super().__init__(stream)
        context = stream.codec_context
        rates = (context.framerate, stream.guessed_rate, stream.average_rate, _DEFAULT_FRAME_RATE)
        self.frame_seconds = 1 / next(float(rate) for rate in rates if rate and 0.1 < rate < 241)
        self._has_declared_rate = bool(context.framerate)
        self.width, self.height = context.width, context.height
        self.sample_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        self._stream_decoder = context
        self._use_stream_decoder = stream.container.format.name.startswith(_FORMATS_WITH_ROTATION)
        self._quarter_turns = 0

    def get_quarter_turns(self, frame: av.VideoFrame) -> int:
        """Return the anticlockwise rotation. Only the stream's own decoder reports it."""
        self._quarter_turns = self._quarter_turns or round(frame.rotation / 90) % 4
        return self._quarter_turns

    def is_field(self, duration: float) -> bool:
        return self._has_declared_rate and duration < 0.75 * self.frame_seconds

    def is_field_pair(self, first: float, second: float, duration: float) -> bool:
        """Whether the packet at `second` is the other field of the frame at `first`."""
        tolerance_seconds = 0.75 * self.frame_seconds if self.is_field(duration) else 1e-6
        return abs(second - first) < tolerance_seconds

    def create_decoder(
        self, options: Mapping[str, str] = {}, hwaccel: HWAccel | None = None
    ) -> av.VideoCodecContext:
        original = self._stream_decoder
        if self._use_stream_decoder and not hwaccel:
            self._use_stream_decoder = False
            original.thread_count, original.options = 1, dict(options)
            return original
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self.codec, "r", hwaccel))
        decoder.width, decoder.height = self.width, self.height
        decoder.extradata, decoder.codec_tag = self.extradata, original.codec_tag
        decoder.bits_per_coded_sample = original.bits_per_coded_sample
        if original.pix_fmt:
            decoder.pix_fmt = original.pix_fmt
        decoder.thread_count, decoder.options = 1, dict(options)
        return decoder


class SoundTrack(Track):
    def __init__(self, stream: av.AudioStream, number: int, *, shared: bool = False) -> None:
        """The stream's decoder has parameters that PyAV cannot copy, but cannot be `shared`."""
        super().__init__(stream)
        self.number = number
        self.has_parameters = stream.codec_context.sample_rate > 0
        self._stream_decoder = stream.codec_context
        if self.has_parameters:
            # Packets that were read while the stream was probed have no duration of their own.
            self.frame_seconds = self._stream_decoder.frame_size / self._stream_decoder.sample_rate
        is_own = shared or self.codec in _FASTER_DECODERS
        self.decoder = self.create_decoder() if is_own else self._stream_decoder

    def create_decoder(self) -> av.AudioCodecContext:
        original = self._stream_decoder
        name = _FASTER_DECODERS.get(self.codec, self.codec)
        decoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
        decoder.extradata, decoder.sample_rate = self.extradata, original.sample_rate
        if original.channels:
            decoder.layout = original.layout
        return decoder


def _create_stream_template(stream: av.VideoStream | av.AudioStream) -> av.stream.Stream | None:
    """Copy the stream into its own container, from which a spool can mux later."""
    if stream.codec_context.name.startswith(("pcm_", "rawvideo")):
        return None
    try:
        holder = av.open(io.BytesIO(), "w", format="mp4")
        return holder.add_stream_from_template(stream, opaque=True)
    except ValueError, av.FFmpegError:
        return None


@dataclass(frozen=True, slots=True)
class SourceTiming:
    """How a source delivers packets, which determines what a timestamp step means."""

    may_jump: bool = True
    """Whether timestamps can restart. In an MP4 file, a long step is a long frame."""
    slack_seconds: float = 2.0
    """A forward step within this of the elapsed time is lost air, not a timestamp jump."""
    burst_seconds: float = 0.0
    """How long a healthy source may send nothing."""
    timeout_seconds: float = READ_TIMEOUT_SECONDS
    """After this long without a packet, the connection counts as lost."""
    may_replay: bool = True
    """Whether a new connection can start with air that an earlier one delivered."""
    recording_id: str | None = None
    """Identifies a source that is played only once."""


@dataclass(frozen=True, eq=False)
class TrackLayout:
    """A programme's tracks for as long as one container is open."""

    picture: PictureTrack | None
    sounds: tuple[SoundTrack, ...]
    timing: SourceTiming
    is_continuation: bool = False
    """Whether this layout directly follows the previous one."""
    cue_packets: deque[Packet] = field(default_factory=lambda: deque(maxlen=_MAX_CUE_COUNT))
    """SCTE-35 sections. The demuxer appends, and the decoder's thread pops."""

    @cached_property
    def tracks(self) -> tuple[Track, ...]:
        return (self.picture, *self.sounds) if self.picture else self.sounds

    @cached_property
    def primary_track(self) -> Track:
        """The track whose timestamps drive the timeline."""
        return self.tracks[0]


@dataclass(slots=True)
class DemuxedPacket:
    """One packet. `pts`, `dts` and `duration` are the source's own, in seconds."""

    program: int | None
    layout: TrackLayout
    track: Track
    packet: Packet
    pts: float | None
    dts: float | None
    duration: float
    serial: int
    """Consecutive within a layout, so that a dropped packet is detected."""
    arrival: float = 0.0
    """On the monotonic clock."""
    utc_offset: float | None = None
    """The Unix time at which `pts` was 0, if the source states it."""
    live_edge_seconds: float | None = None
    """The air that the source already had after this packet: its playlist, or its backlog."""
    is_in_unfinished_backlog: bool = False
    """The connection failed before the live edge, so `live_edge_seconds` is a lower bound."""

    @property
    def size(self) -> int:
        return self.packet.size
