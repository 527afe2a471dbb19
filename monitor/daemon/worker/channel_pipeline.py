"""One channel inside a worker: packets in, reports out."""

import gc
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from monitor.airings import Engine, Finding
from monitor.align import Catalogue
from monitor.archive import Block, Recorder
from monitor.clock import Clock
from monitor.config import Channel
from monitor.daemon.protocol.messages import (
    AssignChannels,
    BlockSealed,
    ChannelStats,
    Report,
    SemanticFrame,
    TracksChanged,
)
from monitor.daemon.worker.checkpoint import Checkpoint, FindingFilter
from monitor.daemon.worker.coverage import CoverageTracker
from monitor.daemon.worker.loudness_annotator import LoudnessAnnotator
from monitor.daemon.worker.read_queue import Outage
from monitor.daemon.worker.thumbnail_store import ThumbnailStore
from monitor.errors import UserError
from monitor.event_builder import EventBuilder
from monitor.events import Airing, Evidence, SignalState
from monitor.ingest import (
    ColourPicture,
    DemuxedPacket,
    PlaybackOrigin,
    Receiver,
    Spool,
    TrackLayout,
)
from monitor.media import Gap, Media, Picture
from monitor.times import StreamTime, UnixTime

OPEN_TIMEOUT_SECONDS = 7.0
"""A channel is reported as down if its first picture takes longer than this."""
STALL_TIMEOUT_SECONDS = 3.0
RECONNECT_GRACE_SECONDS, SEGMENTED_GRACE_SECONDS = 10.0, 60.0
"""Open verdicts wait this long for a source that is down, as it may send what was missed."""
COVERAGE_STEP_SECONDS, CHECKPOINT_STEP_SECONDS = 0.5, 5.0


class ChannelPipeline:
    def __init__(
        self,
        channel: Channel,
        assignment: AssignChannels,
        catalogue: Catalogue,
        labels: Mapping[str, Mapping[str, str]],
        send_report: Callable[[Report], None],
        spool_directory: Path,
        clock: Clock,
    ) -> None:
        resume = assignment.resume.get(channel.id)
        self.channel, store = channel, ThumbnailStore(spool_directory.parent)
        self.engine = Engine(catalogue, assignment.buffer_seconds, store_blob=store.store_data)
        evidence = assignment.evidence
        self.spool = Spool(spool_directory, evidence.spool) if evidence else None
        self._start = resume.position if resume else StreamTime(0)
        self.receiver = Receiver(
            self.engine.plan,
            hwaccel=channel.hwaccel,
            spool=self.spool,
            on_colour=self._report_semantic_frame if channel.semantic else None,
            start=self._start,
            clock=clock,
        )
        self._recorder = Recorder(self.engine.buffer, meter=self.receiver.meter, live=True)
        self._loudness = LoudnessAnnotator(self.receiver.meter)
        self._labels, self._send_report, self._clock = labels, send_report, clock
        self._event_builder = EventBuilder(channel.id, self.to_utc)
        self._lead_coverage = CoverageTracker("lead", self.to_utc, self._start)
        self._sound_coverage = CoverageTracker("sound", self.to_utc, self._start)
        self._coverage_time, self._checkpoint_time = self._start, -math.inf
        self._checkpoint = (
            Checkpoint.from_json(resume.checkpoint) if resume and resume.checkpoint else None
        )
        self._finding_filter = FindingFilter()
        self._open_deadline = clock.monotonic() + OPEN_TIMEOUT_SECONDS
        self._outage_reason: str | None = None
        self._layout: TrackLayout | None = None
        self._last_media_at = 0.0
        self._is_flushed, self._has_ended = True, False
        self._reported_error_count = 0

    def to_utc(self, time: StreamTime) -> UnixTime:
        return self.receiver.to_utc(time) - self.channel.delay

    def to_stream_time(self, utc: float) -> StreamTime:
        return self.receiver.utc_mapper.to_stream_time(utc + self.channel.delay)

    def process_packet(self, packet: DemuxedPacket) -> None:
        if media := self.receiver.decode_packet(packet):
            self._outage_reason, self._last_media_at = None, self._clock.monotonic()
            self._is_flushed = False
            if packet.layout is not self._layout:
                self._switch_layout(packet.layout)
            self._feed_engine(media)
            if self.receiver.now > self._coverage_time + COVERAGE_STEP_SECONDS:
                self._update_coverage()
                self._report_blocks(self._recorder.seal_blocks())

    def process_outage(self, outage: Outage) -> None:
        self._has_ended = outage.is_final
        if outage.is_final or not (self._layout and self._layout.timing.may_replay):
            self.stop_stream(outage.reason)
        self._update_coverage()
        self._outage_reason = outage.reason

    def stop_stream(self, reason: str) -> None:
        """Flush all verdicts. The buffer is kept, and more packets may follow."""
        if not self._is_flushed:
            self._feed_engine(self.receiver.flush_media())
            self._report_findings(self.engine.flush_results())
            self._report_blocks(self._recorder.flush_blocks())
            self._update_coverage()
        self._outage_reason, self._is_flushed = reason, True

    def register_clips(self, catalogue: Catalogue) -> None:
        self._report_findings(self.engine.set_catalogue(catalogue))
        self._feed_engine([])

    def advance_look_back(self) -> None:
        self._report_findings(self.engine.search_next_clip())
        self._feed_engine([])

    @property
    def is_urgent(self) -> bool:
        """A source's first packets set its clock, so their arrival times must be exact."""
        return self._is_flushed or self.receiver.is_urgent

    @property
    def state(self) -> SignalState | None:
        if self._outage_reason:
            return "down"
        state = self.receiver.get_signal_status().state
        if state != "down":
            self._open_deadline = 0.0
        return None if self._clock.monotonic() < self._open_deadline else state

    def collect_stats(
        self, missing_reason: str | None, origin: PlaybackOrigin | None
    ) -> ChannelStats:
        state, receiver = self.state, self.receiver
        self._update_coverage()
        idle_seconds = self._clock.monotonic() - self._last_media_at
        reason = self._outage_reason or missing_reason
        if state == "down" and idle_seconds > STALL_TIMEOUT_SECONDS:
            self._outage_reason = reason = reason or "nothing arrives from the source"
            is_segmented = self._layout and self._layout.timing.burst_seconds
            if idle_seconds > (
                SEGMENTED_GRACE_SECONDS if is_segmented else RECONNECT_GRACE_SECONDS
            ):
                self.stop_stream(reason)
        error_count = receiver.decode_error_count - self._reported_error_count
        self._reported_error_count += error_count
        return ChannelStats(
            self.channel.id,
            state,
            (reason or "no picture can be decoded") if state == "down" else None,
            receiver.now,
            receiver.lag_seconds,
            (*self._lead_coverage.pop_intervals(), *self._sound_coverage.pop_intervals()),
            error_count,
            self._create_checkpoint(origin),
            tuple(
                cue._replace(time=self.to_utc(StreamTime(cue.time))) for cue in receiver.pop_cues()
            ),
        )

    def _create_checkpoint(self, origin: PlaybackOrigin | None) -> str | None:
        # A flush may have cut an airing short, and the next worker should see it again.
        if self._layout is None or (self._is_flushed and not self._has_ended):
            return None
        now = self.receiver.now
        time = now if self._has_ended else self._finding_filter.get_resolved_time(now)
        if time < self._checkpoint_time + (0.001 if self._has_ended else CHECKPOINT_STEP_SECONDS):
            return None
        self._checkpoint_time = time
        return Checkpoint(self.receiver.to_utc(time), origin).to_json()

    def _switch_layout(self, layout: TrackLayout) -> None:
        checkpoint, self._checkpoint = self._checkpoint, None
        # A checkpoint in the future means that the system clock has stepped back.
        if (
            checkpoint
            and layout.timing.may_replay
            and checkpoint.resolved_until < self._clock.now()
        ):
            time = self.receiver.utc_mapper.to_stream_time(checkpoint.resolved_until)
            self._finding_filter.resume_time = time
            self._lead_coverage.skip_until(time)
            self._sound_coverage.skip_until(time)
        self._layout, now = layout, self.to_utc(self.receiver.now)
        self._send_report(
            TracksChanged(self.channel.id, now, bool(layout.picture), bool(layout.sounds))
        )
        gc.collect()  # The previous decoders hold native memory that the collector cannot see.

    def _update_coverage(self) -> None:
        if self._outage_reason or self._layout is None:
            return
        self._coverage_time = now = self.receiver.now
        if span := self.receiver.utc_mapper.pop_mistimed_span():
            self._mark_gap(span)
        lead_fault_start, silence_start = self.receiver.get_fault_starts()
        self._lead_coverage.mark_until(now, lead_fault_start)
        self._sound_coverage.mark_until(now, silence_start)
        if silence_start is not None and self._layout.sounds:
            # Our feed may be at fault, so missing sound is `unseen` and not a difference.
            end = now + COVERAGE_STEP_SECONDS
            self.engine.buffer.add_gap(Gap(silence_start, end, is_sound_only=True))

    def _mark_gap(self, gap: Gap) -> None:
        if not (gap.is_sound_only and self._layout and self._layout.picture):
            self._lead_coverage.mark_unwatched(gap.start, gap.end)
        self._sound_coverage.mark_unwatched(gap.start, gap.end)

    def _feed_engine(self, media: list[Media]) -> None:
        for item in media:
            if isinstance(item, Gap):
                self._mark_gap(item)
            elif isinstance(item, Picture):
                self._recorder.process_picture(item)
        self._report_findings(self.receiver.feed_consumer(media, self.engine))

    def _report_findings(self, findings: Iterable[Finding]) -> None:
        for finding in self._finding_filter.filter_findings(findings):
            finding = self._loudness.annotate_finding(finding)
            event = self._event_builder.build_event(finding, self._labels[finding.clip])
            if self.spool and isinstance(event, Airing):
                try:
                    self.spool.require_packets(StreamTime(event.start))
                except UserError as error:
                    event = event.model_copy(update={"evidence": Evidence(unavailable=str(error))})
            self._send_report(event)

    def _report_blocks(self, blocks: list[Block]) -> None:
        for block in blocks:
            offset_seconds = float(self.to_utc(StreamTime(block.origin))) - block.origin
            self._send_report(BlockSealed(self.channel.id, block.shift_by(offset_seconds)))

    def _report_semantic_frame(self, picture: ColourPicture) -> None:
        self._send_report(SemanticFrame(self.channel.id, picture, self.to_utc(picture.time)))
