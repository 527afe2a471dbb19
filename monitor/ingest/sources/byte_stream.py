"""Opens a live stream whose bytes come through Python."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import av

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.ingest.demux.demuxer import SAFE_OPTIONS, Demuxer, open_container
from monitor.ingest.demux.programmes import HEAD_BYTES, get_pmt_options
from monitor.ingest.demux.tracks import SourceTiming

FAST_PROBE_OPTIONS = {"analyzeduration": "700000", "fpsprobesize": "0"}
LIVE_TIMING = SourceTiming()
_TRANSPORT_STREAM = re.compile(rb"\x47.{187}\x47", re.DOTALL)
_SNIFF_BYTES = 600
_PMT_INTERVAL_SECONDS = 0.55
"""DVB repeats each programme's table at least twice a second."""
_MIN_PROBE_BYTES = 16_000
_STARVED_SECONDS, _STARVED_BYTES = 1.5, 16_000_000
_MAX_COUNTED_WAIT_SECONDS = 0.05
_OPEN_TIMEOUT_SECONDS, _REOPEN_TIMEOUT_SECONDS = 30.0, 2.5
"""FFmpeg can go on probing through 5 MB, which is minutes of a small stream."""


class _ByteStream:
    """A file object for PyAV. An error reads as EOF, and is kept in `error`."""

    def __init__(self, chunks: Iterator[bytes], clock: Clock) -> None:
        self._clock = clock
        self.error: Exception | None = None
        self.demuxer: Demuxer | None = None
        self.is_mpegts = False
        self.open_deadline = math.inf
        self._chunks, self._chunk = filter(None, chunks), b""
        self._offset = self._packet_count = self._starved_bytes = 0
        self._starved_seconds = self._read_at = 0.0

    def peek_head(self, *, is_segmented: bool) -> bytes:
        """Buffer one PMT interval of a transport stream, unless each chunk is a whole segment."""
        head = bytearray(self._read_chunk())
        deadline = self._clock.monotonic() + _PMT_INTERVAL_SECONDS
        while len(head) < _SNIFF_BYTES or _TRANSPORT_STREAM.search(head, 0, _SNIFF_BYTES):
            if is_segmented or len(head) > HEAD_BYTES or self._clock.monotonic() > deadline:
                break
            if not (chunk := self._read_chunk()):
                break
            head += chunk
        self._chunk = bytes(head)
        return self._chunk

    def read(self, size: int) -> bytes:
        if self._offset >= len(self._chunk):
            self._chunk, self._offset = self._read_chunk(), 0
            if self._clock.monotonic() > self.open_deadline:
                self.error = UserError("it sent no picture or sound that can be read")
            if self.demuxer and self.is_mpegts and self._is_starved(self.demuxer.packet_count):
                self.error = UserError("the selected picture and sound streams stopped")
        self._offset += size
        return self._chunk[self._offset - size : self._offset]

    def _read_chunk(self) -> bytes:
        start_time = self._clock.monotonic()
        try:
            return b"" if self.error else next(self._chunks, b"")
        except Exception as error:
            self.error = error
            if self.demuxer:
                self.demuxer.flush_arrival = start_time
            return b""

    def _is_starved(self, packet_count: int) -> bool:
        """PyAV skips streams that appear after it opened, and would read indefinitely."""
        if packet_count != self._packet_count:
            self._packet_count, self._starved_seconds, self._starved_bytes = packet_count, 0.0, 0
            return False
        before, self._read_at = self._read_at, self._clock.monotonic()
        self._starved_seconds += min(self._read_at - before, _MAX_COUNTED_WAIT_SECONDS)
        self._starved_bytes += len(self._chunk)
        return self._starved_seconds > _STARVED_SECONDS or self._starved_bytes > _STARVED_BYTES


@contextmanager
def open_byte_stream(
    chunks: Generator[bytes],
    clock: Clock,
    timing: SourceTiming = LIVE_TIMING,
    *,
    is_continuation: bool = False,
    is_segmented: bool = False,
) -> Iterator[Demuxer]:
    stream = _ByteStream(chunks, clock)
    with closing(chunks):
        head = stream.peek_head(is_segmented=is_segmented)
        if stream.error and not head:
            raise stream.error
        options = {**SAFE_OPTIONS, **FAST_PROBE_OPTIONS, **(pmt_options := get_pmt_options(head))}
        if not pmt_options and _TRANSPORT_STREAM.search(head, 0, _SNIFF_BYTES):
            # FFmpeg would wait for a PMT through 5 MB, which is minutes of radio.
            options["probesize"] = str(max(2 * len(head), _MIN_PROBE_BYTES))
        # A stream that is always slow to probe must still open, so only a reopen times out early.
        timeout_seconds = _REOPEN_TIMEOUT_SECONDS if is_continuation else _OPEN_TIMEOUT_SECONDS
        stream.open_deadline = clock.monotonic() + timeout_seconds + 2 * timing.burst_seconds
        try:
            with open_container(stream, options) as container:
                stream.open_deadline = math.inf
                demuxer = Demuxer(container, timing, is_continuation=is_continuation)
                stream.demuxer, stream.is_mpegts = demuxer, container.format.name == "mpegts"
                yield demuxer
        except (av.FFmpegError, TimeoutError) as error:
            raise stream.error or error from None
    if stream.error:
        raise stream.error
