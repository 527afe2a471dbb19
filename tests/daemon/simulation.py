"""Plays one broadcast through a schedule of faults, on a stepped clock.

The backlog probe, decoders, engine, channel pipeline and event log are the real ones. The network,
the supervisor and its write queue are modelled, so that a run has no thread and never sleeps.
"""

import json
import random
from collections import Counter

from monitor.config import Channel
from monitor.daemon.protocol.messages import AssignChannels, ResumePoint
from monitor.daemon.worker.channel_pipeline import ChannelPipeline
from monitor.daemon.worker.checkpoint import Checkpoint, create_playback
from monitor.daemon.worker.read_queue import Outage
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.events import Airing, Detected, Retracted
from monitor.ingest import measure_backlogs
from monitor.outputs import EventLog, open_log_reader
from tests.airings.helpers import build_catalogue
from tests.daemon.schedules import RESTARTS, Broadcast, Schedule, SimulatedSource
from tests.manual_clock import ManualClock

CHANNEL = Channel(id="channel", source="simulated")
ENCODING = stream_builder.Encoding(
    width=160, height=90, rate=10, video="mpeg2video", audio="mp2", gop=6, sample_rate=16000
)
COMMIT_INTERVAL_SECONDS = 5
CLIP_SECONDS, BROADCAST_SECONDS = 8, 64
MAX_ERROR_SECONDS = {"dated hls": 0.25, "file": 0.25, "hls": 1.0}
"""Other sources give no times, and get `DEFAULT_MAX_ERROR_SECONDS`."""
DEFAULT_MAX_ERROR_SECONDS = 0.5
ACCEPTED_OUTCOMES = {"complete", "partly unseen", "unwatched"}


class Scenario:
    """Three airings of two clips, on TV and on radio."""

    def __init__(self, directory, is_radio, is_muted=False):
        make_clip = stream_builder.make_jingle if is_radio else stream_builder.make_ad
        make_filler = stream_builder.make_speech if is_radio else stream_builder.make_programme
        cola, bank = make_clip(11, CLIP_SECONDS), make_clip(12, CLIP_SECONDS)
        pieces = [
            *(make_filler(1, 10), cola.with_name("cola"), make_filler(2, 6)),
            *(
                bank.with_name("bank"),
                make_filler(3, 7),
                cola.with_name("cola"),
                make_filler(4, 17),
            ),
        ]
        if is_muted:
            pieces = [each.with_sound(stream_builder.make_silence(each.seconds)) for each in pieces]
        path = directory / ("radio.ts" if is_radio else "tv.ts")
        self.airings = stream_builder.write_broadcast(path, pieces, ENCODING)
        self.broadcast, self.catalogue = Broadcast(path), build_catalogue(cola=cola, bank=bank)


class _Restart(BaseException):
    pass


class Simulation(ManualClock):
    """As the clock advances, it collects the worker's status and delivers signals."""

    def __init__(self, scenario, schedule, directory):
        super().__init__()
        self._scenario, self._schedule, self._directory = scenario, schedule, directory
        self._signals = [each for each in schedule.faults if each.kind in ("sigstop", *RESTARTS)]
        self._writes, self._status_due, self._commit_due = [], 0.0, 0.0

    def advance(self, seconds):
        end = self.monotonic() + seconds
        while True:
            signal_at = self._signals[0].start if self._signals else end + 1
            super().advance(max(min(end, self._status_due, signal_at) - self.monotonic(), 0))
            if signal_at <= min(end, self._status_due):
                self._deliver_signal(self._signals.pop(0))
            elif self._status_due <= end:
                self._collect_status()
            else:
                return

    def run_schedule(self):
        with EventLog(self._directory) as self._log:
            while True:
                try:
                    self._run_worker()
                    return
                except _Restart:
                    self._log.retract_open_detections()

    def _run_worker(self):
        text = self._log.read_checkpoints().get(CHANNEL.id)
        assignment = AssignChannels(
            (CHANNEL,), {CHANNEL.id: ResumePoint(0.0, None, text)}, 600, None
        )
        self._has_checkpoint = False
        self._playback = create_playback([Checkpoint.from_json(text)] if text else [], self)
        self._pipeline = ChannelPipeline(
            CHANNEL,
            assignment,
            self._scenario.catalogue,
            {"cola": {}, "bank": {}},
            self._queue_report,
            self._directory / "scratch" / "spool",
            self,
        )
        source = SimulatedSource(self._scenario.broadcast, self._schedule, self)
        while True:
            try:
                packets = self._playback.pace_packets(source.read_packets(), self.advance)
                for packet in measure_backlogs(packets):
                    self._pipeline.process_packet(packet)
            except UserError as error:
                self._pipeline.process_outage(Outage(str(error)))
                self.advance(0.5)
            else:
                self._pipeline.process_outage(Outage("the broadcast has ended", is_final=True))
                self.advance(20)
                return

    def _deliver_signal(self, fault):
        if fault.kind == "sigterm":
            self._pipeline.stop_stream("stopped")
            self._collect_status()
            self._commit_writes()
        super().advance(max(fault.end - self.monotonic(), 0))
        self._status_due = self.monotonic() + 0.1
        if fault.kind in RESTARTS:
            self._writes.clear()
            raise _Restart

    def _queue_report(self, report):
        if isinstance(report, Detected | Airing | Retracted):
            self._writes.append((self._log.append_events, [report]))
            self._commit_writes()

    def _collect_status(self):
        self._status_due = self.monotonic() + 1
        stats = self._pipeline.collect_stats(None, self._playback.origin)
        for start, end, watched, track in (
            (each.start, each.end, each.watched, each.track) for each in stats.coverage_intervals
        ):
            mark = self._log.mark_watched if watched else self._log.mark_unwatched
            self._writes.append((mark, CHANNEL.id, start, end, track))
        if stats.checkpoint:
            self._writes.append((self._log.save_checkpoint, CHANNEL.id, stats.checkpoint))
            if not self._has_checkpoint:  # As in `EventPublisher.save_checkpoint`.
                self._has_checkpoint, self._commit_due = True, 0.0
        if self.monotonic() >= self._commit_due:
            self._commit_writes()

    def _commit_writes(self):
        self._commit_due = self.monotonic() + COMMIT_INTERVAL_SECONDS
        if self._writes and not self._schedule.find_fault(self.monotonic(), "full disk"):
            with self._log.begin_transaction():
                for method, *arguments in self._writes:
                    method(*arguments)
            self._writes.clear()


def simulate_seed(seed, scenarios, directory):
    schedule = Schedule.draw(random.Random(seed), BROADCAST_SECONDS)
    scenario = scenarios["radio" if schedule.source_kind == "icecast" or seed % 4 else "tv"]
    return schedule, *simulate_schedule(schedule, scenario, directory)


def simulate_schedule(schedule, scenario, directory):
    """Return a count of the airings' outcomes, and the largest error of their times."""
    simulation = Simulation(scenario, schedule, directory)
    epoch = simulation.now()
    simulation.run_schedule()
    with open_log_reader(directory) as db:
        query = "SELECT clip, started_at - ?, complete, differences FROM current_airings"
        rows = [tuple(row) for row in db.execute(query, [epoch])]
        watched = db.execute(
            "SELECT started_at - ?1, ended_at - ?1 FROM watched", [epoch]
        ).fetchall()
    outcomes, max_error = Counter(), 0.0
    for expected in scenario.airings:
        found = [
            row for row in rows if row[0] == expected.clip and abs(row[1] - expected.start) < 10
        ]
        rows = [row for row in rows if row not in found]
        is_watched = any(start <= expected.start and expected.end <= end for start, end in watched)
        outcome, error = _classify_outcome(expected, found, is_watched, schedule)
        outcomes[outcome] += 1
        max_error = max(max_error, error)
    return outcomes + Counter(false=len(rows)), max_error


def _classify_outcome(expected, found, is_watched, schedule):
    if not found:
        return "lost" if is_watched or schedule.is_lossless else "unwatched", 0.0
    if len(found) > 1:
        return "doubled", 0.0
    ((_, start, is_complete, differences),) = found
    differences = json.loads(differences)
    if any(each["kind"] != "unseen" for each in differences):
        return "blamed on the broadcaster", 0.0
    if not is_complete or differences:
        if schedule.is_lossless:
            return "split", 0.0
        # A partial airing starts where it was first seen.
        latest = expected.start + sum(each["to"] for each in differences if each["from"] < 0.1)
        error = max(expected.start - start, start - latest, 0.0)
    else:
        error = abs(start - expected.start)
    if error > MAX_ERROR_SECONDS.get(schedule.source_kind, DEFAULT_MAX_ERROR_SECONDS):
        return "mistimed", error
    return "partly unseen" if differences else "complete", error


def build_scenarios(directory):
    return {"tv": Scenario(directory, is_radio=False), "radio": Scenario(directory, is_radio=True)}
