"""A live source, read once for all the programmes that are watched on it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import av

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer, MergedDemuxer
from monitor.ingest.demux.programmes import Programme
from monitor.ingest.demux.tracks import DemuxedPacket
from monitor.ingest.playback import Playback
from monitor.ingest.sources.connector import Connector
from monitor.ingest.sources.source import Source
from monitor.ingest.sources.stop_signal import StopSignal
from monitor.logs import redact_secrets, register_secrets


class SourceReader:
    """`read_packets` blocks, so it needs its own thread. Any thread may use the other members."""

    def __init__(
        self,
        source: Source,
        programs: Sequence[int | None],
        watched_until: float | None = None,
        clock: Clock = SYSTEM_CLOCK,
        playback: Playback | None = None,
    ) -> None:
        """`watched_until` is the Unix time up to which an earlier reader played this source."""
        register_secrets(*source.secrets)
        self.programs, self.playback = programs, playback or Playback(clock)
        self.missing_programs: dict[int | None, str] = {}
        self._source = source
        self._clock, self._stop = clock, StopSignal(clock)
        self._reopen_requested = False
        self._connector = Connector(source, watched_until, self._stop)

    @property
    def can_wait(self) -> bool:
        """Whether nothing is lost by reading late."""
        return self._connector.can_wait

    def stop(self) -> None:
        self._stop.set()

    def set_urgent(self, is_urgent: bool) -> None:
        """While urgent, a source that is read in batches is read more often."""
        self._stop.set_urgent(is_urgent)

    def request_reopen(self) -> None:
        self._reopen_requested = not self._connector.is_recording

    def read_packets(self) -> Iterator[DemuxedPacket]:
        """Read until a `UserError`, the end of a recording, or `stop`."""
        return self.playback.pace_packets(self._read_connections(), self._stop.sleep)

    def _read_connections(self) -> Iterator[DemuxedPacket]:
        with _translate_errors(self._source, self._stop), closing(self._connector):
            while not self._stop.is_set():
                self._reopen_requested = False
                with self._connector.connect() as demuxer:
                    yield from self._read_connection(demuxer)
                if self._reopen_requested or self._connector.needs_reopen:
                    continue
                if self._connector.is_recording:
                    return
                raise UserError("the stream ended")

    def _read_connection(self, demuxer: Demuxer | MergedDemuxer) -> Iterator[DemuxedPacket]:
        programs, starved_seconds, read_time = self._select_programs(demuxer), 0.0, math.inf
        is_live = not (self._connector.is_fifo or self._connector.is_recording)
        for packet in demuxer:
            if self._stop.is_set() or self._reopen_requested:
                return
            # Other tracks keep a connection from timing out, so count the time that they cover.
            layout = packet.layout
            starved_seconds = (
                0.0 if packet.track is layout.primary_track else starved_seconds + packet.duration
            )
            if is_live and starved_seconds > 2 * layout.timing.timeout_seconds * len(layout.sounds):
                raise UserError("it sends sound but no picture")
            packet.arrival = packet.arrival or self._clock.monotonic()
            if packet.arrival - read_time > self._connector.ffmpeg_timeout_seconds:
                # After a read timeout, FFmpeg first returns the stale packets in its buffers.
                raise TimeoutError
            yield packet
            read_time = self._clock.monotonic()
            if self.programs is not programs:
                programs = self._select_programs(demuxer)

    def _select_programs(self, demuxer: Demuxer | MergedDemuxer) -> Sequence[int | None]:
        programs = self.programs
        demuxer.select_programs(programs)
        self.missing_programs = dict(demuxer.missing_programs)
        if programs and len(self.missing_programs) == len(set(programs)):
            raise UserError(self.missing_programs[programs[0]])
        return programs


def probe_source(source: Source, clock: Clock = SYSTEM_CLOCK) -> list[Programme]:
    register_secrets(*source.secrets)
    stop = StopSignal(clock)
    connector = Connector(source, None, stop)
    with _translate_errors(source, stop), closing(connector), connector.connect() as demuxer:
        return demuxer.list_programmes()


@contextmanager
def _translate_errors(source: Source, stop: StopSignal) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError, av.FFmpegError, ValueError) as error:
        if not stop.is_set():
            # The cause is dropped, because its text may contain a password.
            raise UserError(redact_secrets(f"{source.url}: {_describe_error(error)}")) from None


def _describe_error(error: Exception) -> str:
    match error:
        case TimeoutError() | av.ExitError():
            return "no data came in time"
        case av.InvalidDataError() | av.EOFError() | av.ArgumentError():
            return "it sent no picture or sound that can be read"
        case OSError() | av.FFmpegError():
            return error.strerror or str(error)
    return str(error)
