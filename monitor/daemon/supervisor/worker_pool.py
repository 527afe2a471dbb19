"""Assigns channels to workers, and routes the workers' notifications."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf

import structlog

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.config import Channel, Config
from monitor.daemon.protocol import messages
from monitor.daemon.protocol.messages import RETIRED_REASON, Notification
from monitor.daemon.supervisor.archive_service import ArchiveService
from monitor.daemon.supervisor.break_service import BreakService
from monitor.daemon.supervisor.evidence_store import EvidenceStore
from monitor.daemon.supervisor.placement import Placement
from monitor.daemon.supervisor.semantic_client import SemanticClient
from monitor.daemon.supervisor.tagging_service import TaggingService
from monitor.daemon.supervisor.worker_supervisor import WorkerSupervisor
from monitor.events import Airing, Detected, Evidence, Retracted, Signal, SignalState
from monitor.ingest import Source
from monitor.logs import redact_secrets
from monitor.outputs import EventLog, EventPublisher, Metrics
from monitor.times import StreamTime

MAX_LOGGED_CAUSES = 10

log = structlog.get_logger()

type _WorkerKey = tuple[Source, str | None, str | None]
"""With the node, and the hardware decoder of any of the source's channels."""


@dataclass(slots=True)
class ChannelState:
    """The state that persists across worker restarts."""

    settings: Channel
    supervisor: WorkerSupervisor
    state: SignalState | None = None
    reason: str | None = None
    logged_causes: set[str | None] = field(default_factory=set)
    lag_seconds: float = 0.0
    position: StreamTime = field(default=StreamTime(0.0))
    position_updated_at: float | None = None
    watched_until: float | None = None
    has_reported: bool = False

    def get_resume_point(self, now: float, checkpoint: str | None) -> messages.ResumePoint:
        elapsed = 0.0 if self.position_updated_at is None else now - self.position_updated_at
        return messages.ResumePoint(self.position + elapsed, self.watched_until, checkpoint)


@dataclass(eq=False)
class WorkerPool:
    """Runs on the supervisor's event loop, and starts its tasks in `tasks`."""

    config: Config
    placement: Placement
    publisher: EventPublisher
    metrics: Metrics
    tasks: asyncio.TaskGroup
    clock: Clock = SYSTEM_CLOCK
    evidence: EvidenceStore | None = None
    semantic_client: SemanticClient | None = None
    channels: dict[str, ChannelState] = field(default_factory=dict)
    _supervisors: dict[_WorkerKey, WorkerSupervisor] = field(default_factory=dict)
    _watchlist: messages.RegisterWatchlist | None = None
    _unlogged_airings: list[Airing] = field(default_factory=list)

    def __post_init__(self) -> None:
        parts = self.config, self.publisher, self.metrics, self.clock
        self.archive = ArchiveService(*parts, self._publish_past_airing)
        self.breaks = BreakService(self.config, self.publisher)
        self.tagging = TaggingService(self.config.state_dir, self.config.tag_model)

    def get_horizons(self) -> dict[str, float]:
        """Return the end of the watched air of each channel that is up, or may soon be."""
        return {
            name: record.watched_until - record.settings.delay if record.watched_until else -inf
            for name, record in self.channels.items()
            if record.state in ("up", "silent", None)
        }

    def assign_channels(self, channels: Sequence[Channel]) -> None:
        """Send an assignment only to the workers whose channels changed."""
        channels = self.archive.adopt_directories(channels)
        groups: defaultdict[_WorkerKey, list[Channel]] = defaultdict(list)
        hwaccels = {Source.from_channel(each): each.hwaccel for each in channels if each.hwaccel}
        for channel in channels:
            source = Source.from_channel(channel)
            groups[source, channel.node, hwaccels.get(source)].append(channel)
        for name in self.channels.keys() - {channel.id for channel in channels}:
            self._set_signal_state(name, "down", RETIRED_REASON)
        self.metrics.set_channels(channel.id for channel in channels)
        for key in self._supervisors.keys() - groups.keys():
            supervisor = self._supervisors.pop(key)
            supervisor.channels = ()
            self.tasks.create_task(self._stop_supervisor(supervisor))
        previous_channels, self.channels = self.channels, {}
        for key, group in groups.items():
            supervisor = self._supervisors[key] = self._supervisors.get(key) or WorkerSupervisor(
                partial(self.placement.start_worker, *key[1:]), self, self.tasks, self.clock
            )
            for channel in group:
                record = previous_channels.get(channel.id) or ChannelState(channel, supervisor)
                record.settings, record.supervisor = channel, supervisor
                self.channels[channel.id] = record
            if supervisor.channels != tuple(group):
                supervisor.channels = tuple(group)
                supervisor.send_command(self._build_assignment(supervisor))

    def register_watchlist(self, watchlist: messages.RegisterWatchlist) -> None:
        self._watchlist = watchlist
        for supervisor in self._supervisors.values():
            supervisor.send_command(watchlist)

    def advance_timers(self, seconds: float) -> None:
        for supervisor in self._supervisors.values():
            supervisor.advance_timers(seconds)
        # Deferred, because logging during a burst would delay the events.
        for airing in self._unlogged_airings:
            log.info("airing", channel=airing.channel, clip=airing.clip, complete=airing.complete)
        self._unlogged_airings.clear()

    async def stop_workers(self) -> None:
        supervisors, self._supervisors = self._supervisors, {}
        await asyncio.gather(*map(self._stop_supervisor, supervisors.values()))

    def get_initial_commands(self, supervisor: WorkerSupervisor) -> list[messages.Command]:
        return [self._build_assignment(supervisor), *filter(None, [self._watchlist])]

    def handle_notification(self, supervisor: WorkerSupervisor, message: Notification) -> None:
        match message:
            case messages.WorkerStatus():
                for stats in message.channels:
                    self._record_stats(supervisor, message, stats)
            case messages.TracksChanged(channel, at, picture, sound):
                self.publisher.submit_write(EventLog.record_tracks, channel, at, picture, sound)
            case messages.BlockSealed(channel, block):
                self.archive.store_block(channel, block)
                self.breaks.process_block(channel, block)
            case messages.SemanticFrame():
                if self.semantic_client:
                    self.semantic_client.submit_frame(message)
            case _:
                self._publish_event(supervisor, message)

    def handle_timeout(self, supervisor: WorkerSupervisor, reason: str) -> None:
        for channel in supervisor.channels:
            self._set_signal_state(channel.id, "down", reason)

    def handle_exit(self, supervisor: WorkerSupervisor, reason: str) -> None:
        self._retract_detections(supervisor)
        self.handle_timeout(supervisor, reason)
        for channel in supervisor.channels:
            self.metrics.increment_counter(channel.id, "worker_restarts")

    async def _stop_supervisor(self, supervisor: WorkerSupervisor) -> None:
        await supervisor.stop_worker()
        self._retract_detections(supervisor)

    def _retract_detections(self, supervisor: WorkerSupervisor) -> None:
        for channel in {detected.channel for detected in supervisor.open_detections.values()}:
            self.publisher.retract_open_detections(channel)
        supervisor.open_detections.clear()

    def _build_assignment(self, supervisor: WorkerSupervisor) -> messages.AssignChannels:
        channels, now = supervisor.channels, self.clock.monotonic()
        resume = {
            each.id: self.channels[each.id].get_resume_point(
                now, self.publisher.checkpoints.get(each.id)
            )
            for each in channels
        }
        return messages.AssignChannels(
            channels, resume, self.archive.memory_seconds, self.config.evidence
        )

    def _record_stats(
        self, sender: WorkerSupervisor, status: messages.WorkerStatus, stats: messages.ChannelStats
    ) -> None:
        name, publisher = stats.channel, self.publisher
        for interval in stats.coverage_intervals:
            mark = publisher.mark_watched if interval.watched else publisher.mark_unwatched
            mark(name, interval.start, interval.end, interval.track)
        self.breaks.process_cues(name, stats.cues)
        if stats.checkpoint:
            publisher.save_checkpoint(name, stats.checkpoint)
        record = self.channels.get(name)
        if record is None or record.supervisor is not sender:
            return
        record.has_reported, record.lag_seconds = True, stats.lag_seconds
        if stats.position > record.position:
            record.position, record.position_updated_at = stats.position, self.clock.monotonic()
        for interval in stats.coverage_intervals:
            if interval.watched and interval.track == "lead":
                record.watched_until = interval.end + record.settings.delay
        if stats.state:
            self._set_signal_state(name, stats.state, stats.reason)
        self.metrics.set_lag(name, stats.lag_seconds)
        self.metrics.increment_counter(name, "decode_errors", stats.decode_error_count)
        self.metrics.increment_counter(name, "reconnects", status.reconnect_count)
        self.metrics.increment_counter(name, "shed_seconds", status.shed_seconds)
        if status.shed_seconds:
            log.warning("overloaded", channel=name, shed_seconds=round(status.shed_seconds, 1))

    def _set_signal_state(self, channel: str, state: SignalState, reason: str | None) -> None:
        record = self.channels[channel]
        record.reason = reason = reason and redact_secrets(reason)
        if state != record.state:
            record.state, record.logged_causes = state, set()
            self.publisher.publish_event(Signal(channel=channel, state=state, reason=reason))
            if self.semantic_client and state == "down":
                self.semantic_client.flush_channel(channel)
        if reason not in record.logged_causes and len(record.logged_causes) < MAX_LOGGED_CAUSES:
            record.logged_causes.add(reason)
            write_log = log.info if state == "up" or reason == RETIRED_REASON else log.warning
            write_log(f"channel {state}", channel=channel, **({"cause": reason} if reason else {}))

    def _publish_event(
        self, supervisor: WorkerSupervisor, event: Detected | Airing | Retracted
    ) -> None:
        if isinstance(event, Detected):
            supervisor.open_detections[event.id] = event
        else:
            supervisor.open_detections.pop(event.id, None)
        if self.semantic_client:
            self.semantic_client.record_event(event)
        if isinstance(event, Airing):
            event = self._enrich_airing(supervisor, event)
            self._unlogged_airings.append(event)
        self.publisher.publish_event(event)

    async def _publish_past_airing(self, airing: Airing) -> None:
        """Cut the evidence first: only the worker knows whether its spool still holds the air."""
        if self.evidence:
            evidence = Evidence(unavailable="the channel has no spool")
            if record := self.channels.get(airing.channel):
                evidence = await self.evidence.collect_evidence(
                    airing, record.supervisor, is_unix_time=True
                )
            airing = airing.model_copy(update={"evidence": evidence})
        if self.semantic_client:
            airing = airing.model_copy(
                update={"tags": self.semantic_client.tags.get(airing.clip, ())}
            )
        self._unlogged_airings.append(airing)
        self.publisher.publish_event(airing)

    def _enrich_airing(self, supervisor: WorkerSupervisor, airing: Airing) -> Airing:
        extras: dict[str, object] = {}
        if self.semantic_client:
            extras["tags"] = self.semantic_client.tags.get(airing.clip, ())
        if self.evidence and not airing.evidence:
            extras["evidence"] = self.evidence.reserve_paths(airing)
            supervisor.start_dependent_task(self.evidence.collect_evidence(airing, supervisor))
        return airing.model_copy(update=extras) if extras else airing
