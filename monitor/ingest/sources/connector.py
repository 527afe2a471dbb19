"""Opens each kind of source."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer, MergedDemuxer
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS
from monitor.ingest.recordings.recording import open_file
from monitor.ingest.sources.byte_stream import LIVE_TIMING, open_byte_stream
from monitor.ingest.sources.capture import Capture, Device
from monitor.ingest.sources.devices import ALSA_OPTIONS, create_sound_device, create_v4l2_device
from monitor.ingest.sources.ffmpeg_input import open_ffmpeg_input
from monitor.ingest.sources.pipes import COMMAND_TIMING, open_command, open_fifo
from monitor.ingest.sources.source import Source
from monitor.ingest.sources.stop_signal import StopSignal
from monitor.ingest.sources.tls import TLS_PORTS, check_certificate, get_ffmpeg_tls_options
from monitor.ingest.sources.udp import read_datagrams

if TYPE_CHECKING:
    from monitor.ingest.sources.http_source import HttpSource


class Connector:
    """Keeps the position in the source from one connection to the next."""

    def __init__(self, source: Source, watched_until: float | None, stop: StopSignal) -> None:
        self.is_recording = False
        """Whether the source is played once, and must be paced to real time."""
        self.is_fifo = False
        self.ffmpeg_timeout_seconds = math.inf
        """Finite if FFmpeg reads the source itself: a read that took this long has timed out."""
        self._source, self._watched_until, self._stop = source, watched_until, stop
        self._path = None if source.arguments or source.scheme else Path(source.url)
        self._options = {name: value for name, value in source.options if name not in ALSA_OPTIONS}
        self._http: HttpSource | None = None
        self._capture = Capture(stop)
        self._played_bytes = 0
        self._codec_changed = False

    @property
    def can_wait(self) -> bool:
        return self.is_fifo or self.is_recording or bool(self._http and self._http.can_wait)

    @property
    def needs_reopen(self) -> bool:
        """Whether the last demuxer ended at a change in the stream, and not at its end."""
        return self._codec_changed or bool(self._http and self._http.needs_reopen)

    def close(self) -> None:
        if self._http:
            self._http.close()

    @contextmanager
    def connect(self) -> Iterator[Demuxer | MergedDemuxer]:
        self._codec_changed = False
        with self._open_source() as demuxer:
            self.is_recording |= demuxer.timing.recording_id is not None
            yield demuxer
            if isinstance(demuxer, Demuxer) and demuxer.codec_change_offset is not None:
                self._codec_changed, self._played_bytes = True, demuxer.codec_change_offset

    def _open_source(self) -> AbstractContextManager[Demuxer | MergedDemuxer]:
        source, path = self._source, self._path
        self.is_recording = self.is_fifo = False
        devices = [create_sound_device(source.audio, dict(source.options))] if source.audio else []
        if path and path.is_char_device():
            return self._capture.open_demuxer([create_v4l2_device(path, self._options), *devices])
        if devices:
            return self._capture.open_demuxer([Device("the source", self._open_stream), *devices])
        if source.scheme in ("http", "https") and not source.arguments:
            # Imported here, so that other sources and `scan` do not load the HTTP client.
            from monitor.ingest.sources.http_source import HttpSource

            self._http = self._http or HttpSource(source, self._watched_until, self._stop)
            return self._http.open_demuxer()
        if path and path.is_file():
            self.is_recording = True
            return open_file(path, self._played_bytes)
        self.is_fifo = bool(path and path.is_fifo())
        return self._open_stream(self._stop)

    def _open_stream(self, stop: StopSignal) -> AbstractContextManager[Demuxer]:
        source, options = self._source, dict(self._options)
        if source.arguments:
            timing = COMMAND_TIMING if source.command else LIVE_TIMING
            return open_command(source.arguments, timing, stop)
        if self._path:
            self._path.stat()
            if not self._path.is_fifo():
                kinds = "capture device or FIFO" if source.audio else "capture device, FIFO or file"
                raise UserError(f"it is not a {kinds}")
            return open_fifo(self._path, stop)
        if source.scheme in ("udp", "rtp"):
            return open_byte_stream(read_datagrams(source.url, options, stop), stop.clock)
        if source.scheme in TLS_PORTS:
            check_certificate(source.url, source.ca_file)
            options |= get_ffmpeg_tls_options(source.ca_file)
        if source.scheme.startswith("rtsp"):
            options["rtsp_transport"] = source.transport
        self.ffmpeg_timeout_seconds = 0.95 * READ_TIMEOUT_SECONDS
        return open_ffmpeg_input(source.url, options)
