"""A video decoder and its position in the packet buffer."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import av
import structlog
from av.codec.hwaccel import HWAccel

from monitor.ingest.decode.packet_buffer import CodedFrame, PacketBuffer
from monitor.ingest.demux.tracks import Packet, PictureTrack

_END_OF_SEQUENCE = b"\0\0\0\1\x0a"
"""Makes FFmpeg's H.264 decoder output the frame that it holds for reordering, and keep its
references. It parses as one NAL unit in both Annex B and length-prefixed streams."""
_MIN_SD_HEIGHT, _MIN_HD_HEIGHT = 400, 700
_MIN_REDUCED_HEIGHT = 130
_LOWRES_SHIFTS = (3, 2)
"""MPEG-2 decodes at 1/8 or 1/4 size. At 1/2 it is no quicker than at full size."""


class DecoderFactory:
    """Creates the cheapest decoder whose thumbnails approximate those of a full decode."""

    def __init__(self, track: PictureTrack, hwaccel: str | None) -> None:
        self.track = track
        self.height = track.height
        self.error_count = 0
        self._hwaccel = hwaccel

    @property
    def is_low_delay(self) -> bool:
        """Whether the decoder outputs a frame as soon as it has received the frame's packets."""
        return self.track.codec in ("h264", "mpeg2video") and not self.track.in_display_order

    @property
    def has_reference_b_frames(self) -> bool:
        return self.track.codec not in ("mpeg1video", "mpeg2video", "mpeg4")

    @property
    def is_standard_definition(self) -> bool:
        """Or higher."""
        return self.height >= _MIN_SD_HEIGHT

    @property
    def is_high_definition(self) -> bool:
        return self.height >= _MIN_HD_HEIGHT

    def get_lowres_shift(self) -> int:
        if self.track.codec != "mpeg2video" or self._hwaccel or not self.is_high_definition:
            return 0
        exact = (shift for shift in _LOWRES_SHIFTS if self.height % (1 << shift) == 0)
        return next((shift for shift in exact if self.height >> shift >= _MIN_REDUCED_HEIGHT), 0)

    def decode_keyframe(self, packets: list[Packet]) -> av.VideoFrame | None:
        """Decode the fields of a keyframe at half size, where the cursors decode at less."""
        decoder = self._half_size_decoder
        decoder.flush_buffers()
        with suppress(av.FFmpegError):
            return next((f for packet in (*packets, None) for f in decoder.decode(packet)), None)
        return None

    @cached_property
    def _half_size_decoder(self) -> av.VideoCodecContext:
        return self.track.create_decoder({"lowres": "1"})

    def create_decoder(self) -> av.VideoCodecContext:
        options = {}
        if self.track.codec == "mpeg2video":
            options["lowres"] = str(self.get_lowres_shift())
            if self.is_low_delay:
                options["flags"] = "+low_delay"
        elif self.track.codec in ("h264", "hevc") and self.is_high_definition:
            options["skip_loop_filter"] = "all"
        if self._hwaccel:
            try:
                # Without `primary_ctx`, CUDA creates a context for each decoder.
                device = HWAccel(self._hwaccel, options={"primary_ctx": "1"})
                decoder = self.track.create_decoder(options, device)
                decoder.open()
                if decoder.is_hwaccel:
                    return decoder
                cause = f"this build of FFmpeg cannot use it for {self.track.codec}"
            except (av.FFmpegError, ValueError, RuntimeError, NotImplementedError) as error:
                cause = str(error)
            structlog.get_logger().warning(
                "hardware decoding is not available, so software decodes",
                hwaccel=self._hwaccel,
                cause=cause,
            )
            self._hwaccel = None
            return self.create_decoder()
        return self.track.create_decoder(options)


class DecodeCursor:
    def __init__(
        self,
        packets: PacketBuffer,
        factory: DecoderFactory,
        on_frame: Callable[[CodedFrame, av.VideoFrame], None],
    ) -> None:
        self.start = self.position = -1
        """Decoding began at index `start`, and packets before `position` have been sent."""
        self._packets, self._factory, self._on_frame = packets, factory, on_frame
        self._decoder: av.VideoCodecContext | None = None
        self._lowres_shift = 0
        self._last_skipped_index = -1
        self._queued_indexes: list[int] = []
        self._flush_packet = av.Packet(_END_OF_SEQUENCE) if factory.track.codec == "h264" else None

    def can_reach(self, target: CodedFrame, entry: int) -> bool:
        return (
            self._lowres_shift == self._factory.get_lowres_shift()
            and self.start <= entry
            and max(entry, self._packets.first) <= self.position <= target.index
            and self._last_skipped_index < target.unbroken_from
        )

    def restart_at(self, entry: int) -> None:
        self.drain_frames()
        if self._decoder is None or self._lowres_shift != self._factory.get_lowres_shift():
            self._decoder = self._factory.create_decoder()
            self._lowres_shift = self._factory.get_lowres_shift()
        self._decoder.flush_buffers()
        self.start, self.position = entry, max(entry, self._packets.first)
        self._last_skipped_index = -1

    def release_decoder(self) -> None:
        """Free the frames that FFmpeg pools. A hardware decoder is too slow to create again."""
        if self._decoder and not self._decoder.is_hwaccel:
            self.drain_frames()
            self._decoder = None

    def drain_frames(self) -> None:
        """Output the frames that the decoder holds. `restart_at` must follow."""
        if self.position >= 0 and not self._factory.is_low_delay:
            self._decode_packet(None)
        self.position = -1
        self._queued_indexes.clear()

    def advance_to(self, target: CodedFrame, skip_before: int) -> None:
        """Decode `target` and its references, without the B-frames before index `skip_before`."""
        packets, end = self._packets, target.index + 1
        assert self._decoder is not None
        if end < packets.end and packets[end].second_field:
            end += 1
        for index in range(self.position, end):
            if index < skip_before and not packets[index].anchor:
                self._last_skipped_index = index
                continue
            # Only the decoder knows which frames are not references.
            self._decoder.skip_frame = "DEFAULT" if index >= target.index else "NONREF"
            self._send_packet(packets[index])
        self.position = max(self.position, end)

    def _send_packet(self, coded: CodedFrame) -> None:
        if coded.packet is None or self._decoder is None:
            return
        # The PTS carries the index. A frame with a skipped reference gets none, and is discarded.
        coded.packet.pts = coded.index if self._last_skipped_index < coded.unbroken_from else None
        if self._factory.track.in_display_order:
            self._queued_indexes.append(coded.index)
        if not self._decode_packet(coded.packet):
            self._factory.error_count += 1
        elif self._flush_packet and self._factory.is_low_delay:
            self._decoder.skip_frame = "DEFAULT"
            self._decode_packet(self._flush_packet)

    def _decode_packet(self, packet: Packet | None) -> bool:
        assert self._decoder is not None
        with suppress(av.FFmpegError):
            for frame in self._decoder.decode(packet):
                index = self._queued_indexes.pop(0) if self._queued_indexes else frame.pts
                self._factory.height = frame.height << self._lowres_shift
                self._factory.error_count += frame.is_corrupt
                if index is not None and self._packets.first <= index < self._packets.end:
                    self._on_frame(self._packets[index], frame)
            return True
        return False
