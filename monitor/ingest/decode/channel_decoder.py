"""Decodes one channel's packets to pictures, sound and gaps in stream time."""

import math
from collections.abc import Sequence
from copy import replace
from operator import attrgetter
from typing import Protocol

import av

from monitor.ingest.decode.loss_tracker import LossTracker
from monitor.ingest.decode.loudness_meter import LoudnessMeter
from monitor.ingest.decode.packet_buffer import CodedFrame
from monitor.ingest.decode.picture_decoder import PictureDecoder
from monitor.ingest.decode.sound_decoder import SoundDecoder
from monitor.ingest.demux.cues import CueSection, pop_cue_sections
from monitor.ingest.demux.tracks import DemuxedPacket, Track, TrackLayout
from monitor.ingest.timeline import TimedPacket, Timeline
from monitor.media import DecodePlan, Gap, Media, Picture
from monitor.times import StreamTime

_UNDECODABLE_SECONDS = 1.0
_UNDECODABLE_SOUND_PACKET_COUNT = 40
_PROMPT_BLOCK_SECONDS = 0.1
_CUT_WINDOW_SECONDS = 0.7
"""In this time after a scene cut, the sound may show that an ad has started."""


class MediaConsumer[T](Protocol):
    @property
    def plan(self) -> DecodePlan: ...

    def process_media(self, item: Media) -> Sequence[T]: ...


class ChannelDecoder:
    """Decodes what a `DecodePlan` requests. It reads no clock, so it serves recordings too."""

    def __init__(
        self,
        plan: DecodePlan,
        timeline: Timeline,
        *,
        max_buffered_bytes: int,
        hwaccel: str | None = None,
        max_spacing_seconds: float = math.inf,
        meter: LoudnessMeter | None = None,
    ) -> None:
        self.layout: TrackLayout | None = None
        self._meter = meter
        self._plan, self._timeline, self._hwaccel = plan, timeline, hwaccel
        self._max_bytes, self._max_spacing_seconds = max_buffered_bytes, max_spacing_seconds
        self._picture_decoder: PictureDecoder | None = None
        self._sound_decoders: dict[Track, SoundDecoder] = {}
        self._loss_tracker = LossTracker(timeline.end)
        self._serial = self._closed_error_count = self._closed_picture_count = 0
        self._has_decoded = False

    @property
    def now(self) -> StreamTime:
        return self._timeline.end

    @property
    def decode_error_count(self) -> int:
        decoders = filter(None, (self._picture_decoder, *self._sound_decoders.values()))
        return self._closed_error_count + sum(decoder.error_count for decoder in decoders)

    @property
    def decoded_picture_count(self) -> int:
        decoder = self._picture_decoder
        return self._closed_picture_count + (decoder.decoded_count if decoder else 0)

    @property
    def is_urgent(self) -> bool:
        """Whether an ad may be starting or ending, so that packets should not wait."""
        now = self.now
        return now < self._cut_window_end or any(
            each.start <= now < each.end and each.is_dense for each in self._plan.ranges
        )

    def decode_packet(self, packet: DemuxedPacket) -> list[Media]:
        follows_loss = packet.layout is self.layout and packet.serial != self._serial + 1
        self._serial, end = packet.serial, self.now
        if follows_loss:
            self._loss_tracker.mark_damaged(end)
        media: list[Media] = []
        for timed in self._timeline.assign_times(packet):
            if follows_loss and not packet.layout.picture:
                media += self._loss_tracker.record_gap(Gap(end, timed.time))
            media += self._decode_timed_packet(timed)
        return media

    def feed_consumer[T](self, media: Sequence[Media], consumer: MediaConsumer[T]) -> list[T]:
        """Pass `media` to `consumer`, then any past pictures that its new plan requests."""
        results: list[T] = []
        while True:
            for item in media:
                results += consumer.process_media(item)
            if consumer.plan is self._plan:
                return results
            media = self.apply_plan(consumer.plan)

    def apply_plan(self, plan: DecodePlan) -> list[Picture]:
        self._plan, decoder = plan, self._picture_decoder
        return self._drop_replayed(
            decoder.apply_plan(self._get_effective_plan()) if decoder else []
        )

    def pop_cues(self) -> list[CueSection]:
        """Return the SCTE-35 sections that were demuxed since the last call."""
        return pop_cue_sections(self.layout, *self._timeline.anchor) if self.layout else []

    def flush_media(self) -> list[Media]:
        sounds = [item for each in self._sound_decoders.values() for item in each.flush_samples()]
        return [*(self._picture_decoder.flush_pictures() if self._picture_decoder else ()), *sounds]

    def pop_reopen_request(self) -> bool:
        """Return True once when a track stops decoding, as after a codec change."""
        since = self._picture_decoder and self._picture_decoder.failing_since
        is_failing = bool(since and self.now - since > _UNDECODABLE_SECONDS) or any(
            sound.has_decoded and sound.consecutive_failure_count > _UNDECODABLE_SOUND_PACKET_COUNT
            for sound in self._sound_decoders.values()
        )
        needs_reopen = is_failing and self._has_decoded
        self._has_decoded &= not is_failing
        return needs_reopen

    def _get_effective_plan(self) -> DecodePlan:
        plan, limit = self._plan, self._max_spacing_seconds
        return replace(plan, spacing_seconds=min(plan.spacing_seconds, limit))

    def _decode_timed_packet(self, timed: TimedPacket) -> list[Media]:
        packet, time, gap = timed
        media = [] if packet.layout is self.layout else self._switch_layout(timed)
        if sound_decoder := self._sound_decoders.get(packet.track):
            if gap and packet.track is packet.layout.sounds[0]:
                media += self._loss_tracker.record_gap(gap)
            block_seconds = self._get_block_seconds(time)
            return media + sound_decoder.decode_packet(packet.packet, time, block_seconds)
        decoder = self._picture_decoder
        assert decoder is not None
        pictures = decoder.decode_packet(packet, time)
        self._has_decoded |= bool(pictures)
        media += self._loss_tracker.process_frame(decoder.newest, gap, decoder.key_interval)
        return media + self._drop_replayed(pictures)

    @property
    def _cut_window_end(self) -> float:
        decoder = self._picture_decoder
        return (
            decoder.cut_time + _CUT_WINDOW_SECONDS
            if decoder and self._plan.watches_cuts
            else -math.inf
        )

    def _get_block_seconds(self, time: StreamTime) -> float:
        follows_cut = time < self._cut_window_end
        return _PROMPT_BLOCK_SECONDS if follows_cut else self._plan.sound_block_seconds

    def _drop_replayed(self, pictures: list[Picture]) -> list[Picture]:
        return [picture for picture in pictures if picture.time >= self._timeline.replay_end]

    def _switch_layout(self, timed: TimedPacket) -> list[Media]:
        layout, time = timed.demuxed.layout, timed.time
        media: list[Media] = []
        for decoder in self._sound_decoders.values():
            media += decoder.flush_samples()
            self._closed_error_count += decoder.error_count
        sound_ends = (decoder.end for decoder in self._sound_decoders.values())
        sound_end = max(sound_ends, default=self._loss_tracker.start)
        self._sound_decoders = {
            track: SoundDecoder(track, sound_end, self._meter) for track in layout.sounds
        }
        if self._continues_gop(timed):
            self.layout = layout
            return media
        if self._picture_decoder:
            media[:0] = self._picture_decoder.flush_pictures()
            self._closed_error_count += self._picture_decoder.error_count
        self._closed_picture_count = self.decoded_picture_count
        self._picture_decoder = None
        if layout.picture:
            self._picture_decoder = PictureDecoder(
                layout.picture,
                self._get_effective_plan(),
                max_bytes=self._max_bytes,
                hwaccel=self._hwaccel,
                on_frame=self._on_frame,
            )
        if self.layout:
            self._loss_tracker.mark_damaged(time)
        self.layout, self._has_decoded = layout, layout.picture is None
        return media

    def _continues_gop(self, timed: TimedPacket) -> bool:
        """A segment that starts in mid-GOP needs the reference frames of the previous layout."""
        packet, _, gap = timed
        old, new = self.layout and self.layout.picture, packet.layout.picture
        is_adjacent = packet.layout.is_continuation and not (gap or packet.packet.is_keyframe)
        get_format = attrgetter("codec", "width", "height")
        is_same_format = old and new and get_format(old) == get_format(new)
        return bool(is_adjacent and is_same_format and self._has_decoded)

    def _on_frame(self, coded: CodedFrame, frame: av.VideoFrame) -> None:
        if frame.is_corrupt and coded.anchor:
            self._loss_tracker.mark_damaged(coded.time)
            if coded.packet:
                coded.packet.is_corrupt = True
