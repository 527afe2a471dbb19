"""The decoder of a live channel, with its signal status, spool and UTC mapping."""

import math
from collections.abc import Callable

import av

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.ingest.clock import UtcMapper
from monitor.ingest.decode.channel_decoder import ChannelDecoder
from monitor.ingest.decode.loudness_meter import LoudnessMeter
from monitor.ingest.decode.packet_buffer import CodedFrame
from monitor.ingest.decode.thumbnails import ColourPicture, convert_to_rgb, encode_jpeg
from monitor.ingest.health import SignalDetector, SignalStatus
from monitor.ingest.live_timeline import LiveTimeline
from monitor.ingest.recordings.spool import Spool
from monitor.ingest.timeline import ZERO, TimedPacket
from monitor.media import DecodePlan, Media, Picture, Sound
from monitor.times import StreamTime, UnixTime

_MAX_BUFFERED_BYTES = 20_000_000
_DOWN_TIMEOUT_SECONDS = 5.0
_HEALTH_SPACING_SECONDS = 2.0
_COLOUR_SPACING_SECONDS, _COLOUR_SIDE_PIXELS = 0.5, 192


class Receiver(ChannelDecoder):
    """One instance serves all of a channel's connections."""

    def __init__(
        self,
        plan: DecodePlan,
        hwaccel: str | None = None,
        spool: Spool | None = None,
        on_colour: Callable[[ColourPicture], None] | None = None,
        start: StreamTime = ZERO,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.utc_mapper, self.meter = UtcMapper(clock), LoudnessMeter()
        super().__init__(
            plan,
            LiveTimeline(start, self.utc_mapper),
            max_buffered_bytes=_MAX_BUFFERED_BYTES,
            hwaccel=hwaccel,
            max_spacing_seconds=_COLOUR_SPACING_SECONDS if on_colour else _HEALTH_SPACING_SECONDS,
            meter=self.meter,
        )
        self.lag_seconds = 0.0
        """How far behind live the newest packet was when it was decoded."""
        self._spool, self._on_colour, self._clock = spool, on_colour, clock
        self._signal_detector, self._layout_start = SignalDetector(start), start
        self._next_colour_time = self._last_arrival = -math.inf
        self._last_decoded_time = StreamTime(-math.inf)
        self._latest_frame: av.VideoFrame | None = None

    def to_utc(self, time: StreamTime) -> UnixTime:
        return self.utc_mapper.to_utc(time)

    def encode_snapshot(self) -> bytes | None:
        """Return the newest decoded frame as a JPEG."""
        track, frame = self.layout and self.layout.picture, self._latest_frame
        return encode_jpeg(convert_to_rgb(frame, 480, None, track)) if track and frame else None

    def get_signal_status(self) -> SignalStatus:
        if self.layout is None:
            return SignalStatus("down", self.now)
        overdue = self._clock.monotonic() - self._last_arrival - self.layout.timing.burst_seconds
        if max(overdue, self.now - self._last_decoded_time) > _DOWN_TIMEOUT_SECONDS:
            return SignalStatus("down", max(self._last_decoded_time, self._loss_tracker.start))
        return self._signal_detector.get_status(self.now, has_sound=bool(self.layout.sounds))

    def get_fault_starts(self) -> tuple[StreamTime | None, StreamTime | None]:
        """Return since when the primary track and the sound have been dead; None if they work."""
        state, since = self.get_signal_status()
        is_primary_dead = state != "up" and not (
            state == "silent" and self.layout and self.layout.picture
        )
        silence_start = self._signal_detector.get_silence_start(self.now)
        return (
            since if is_primary_dead else None,
            silence_start if self._sound_decoders else self._layout_start,
        )

    def _decode_timed_packet(self, timed: TimedPacket) -> list[Media]:
        packet, time, gap = timed
        layout = packet.layout
        if layout is not self.layout:
            self._layout_start = time
        if packet.track is layout.primary_track:
            if gap and gap.end - gap.start > _DOWN_TIMEOUT_SECONDS:
                self._signal_detector = SignalDetector(time)
            self._last_arrival = self._clock.monotonic()
            lateness = self.utc_mapper.get_live_time(self._last_arrival) - time
            self.lag_seconds = max(0.0, lateness - layout.timing.burst_seconds)
        if self._spool and time >= self._timeline.replay_end:
            self._spool.write_packet(timed)
        media = super()._decode_timed_packet(timed)
        silences = []
        for item in media:
            if isinstance(item, Picture):
                self._last_decoded_time = max(self._last_decoded_time, item.time)
                self._signal_detector.process_picture(item)
            elif isinstance(item, Sound):
                self._last_decoded_time = self._last_decoded_time if layout.picture else item.time
                silences.append(self._signal_detector.process_sound(item))
        return [*filter(None, silences), *media] if silences else media

    def _on_frame(self, coded: CodedFrame, frame: av.VideoFrame) -> None:
        super()._on_frame(coded, frame)
        if coded.time >= self._last_decoded_time:
            self._latest_frame = frame
        track, spacing = self.layout and self.layout.picture, _COLOUR_SPACING_SECONDS
        if self._on_colour and track and coded.time >= self._next_colour_time:
            self._next_colour_time = (coded.time // spacing + 1) * spacing
            rgb = convert_to_rgb(frame, _COLOUR_SIDE_PIXELS, _COLOUR_SIDE_PIXELS, track)
            self._on_colour(ColourPicture(coded.time, coded.duration, rgb))
