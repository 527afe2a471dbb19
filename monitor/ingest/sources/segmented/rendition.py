"""Turns the segments of one media playlist into demuxers, one for each continuous run."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from monitor.clock import Clock
from monitor.ingest.demux.demuxer import Demuxer
from monitor.ingest.demux.tracks import DemuxedPacket, SourceTiming
from monitor.ingest.sources.byte_stream import open_byte_stream
from monitor.ingest.sources.segmented.cursor import SegmentCursor
from monitor.ingest.sources.segmented.fetcher import Download, SegmentFetcher, get_timeout_seconds
from monitor.ingest.sources.segmented.segment_loader import split_packed_audio


class _SegmentStart(NamedTuple):
    byte_offset: int
    id3_seconds: float | None
    unix_time: float | None
    live_edge_seconds: float


class Rendition:
    """Outlives connections, so that the next one resumes at the next segment."""

    def __init__(self, cursor: SegmentCursor, clock: Clock) -> None:
        self.cursor = cursor
        self.at_boundary = False
        """Whether the last demuxer ended without an error, before the end of the playlist."""
        self._clock = clock
        self._pending: Download | None = None
        self._is_drained = False

    def rejoin(self) -> None:
        """Resume at the live edge, instead of catching up."""
        self._pending, self.at_boundary = None, False
        self.cursor.reset()

    @contextmanager
    def open_demuxer(
        self, fetcher: SegmentFetcher, closing: threading.Event, recording_id: str
    ) -> Iterator[Demuxer]:
        """The demuxer ends at a discontinuity, or after its current segment if `closing` is set."""
        fail_fast, self.at_boundary = not self.at_boundary, False
        first = self._pending = self._pending or fetcher.download_next(fail_fast=fail_fast)
        timing = SourceTiming(
            slack_seconds=1.5 * first.target_seconds + 2,
            burst_seconds=1.5 * first.target_seconds,
            timeout_seconds=get_timeout_seconds(first.target_seconds),
            recording_id=recording_id if fetcher.playlist.is_vod else None,
        )
        annotator = _PacketAnnotator()
        is_continuation, self._is_drained = first.is_adjacent and self._is_drained, False
        chunks = self._read_chunks(first, fetcher, annotator, closing)
        with open_byte_stream(
            chunks, self._clock, timing, is_continuation=is_continuation, is_segmented=True
        ) as demuxer:
            demuxer.on_primary_packet = annotator.annotate_packet
            yield demuxer

    def _read_chunks(
        self,
        download: Download,
        fetcher: SegmentFetcher,
        annotator: _PacketAnnotator,
        closing: threading.Event,
    ) -> Generator[bytes]:
        byte_offset, self._pending = 0, None
        while True:
            data, id3_seconds = split_packed_audio(download.data)
            data = data if byte_offset else download.init_data + data
            unix_time, live_edge_seconds = download.segment.unix_time, download.live_edge_seconds
            annotator.starts.append(
                _SegmentStart(byte_offset, id3_seconds, unix_time, live_edge_seconds)
            )
            byte_offset += len(data)
            self._is_drained = False
            yield data
            self._is_drained = True
            if fetcher.is_finished:
                return
            if closing.is_set():
                break
            download = fetcher.download_next(fail_fast=False)
            if download.needs_new_demuxer:
                self._pending = download
                break
        self.at_boundary = True


class _PacketAnnotator:
    """Ties the first primary packet of each segment to the times that describe the segment."""

    def __init__(self) -> None:
        self.starts: deque[_SegmentStart] = deque()
        self._shift_seconds = self._live_edge_pts = 0.0
        self._utc_offset: float | None = None

    def annotate_packet(self, packet: DemuxedPacket) -> None:
        if packet.pts is None:
            return
        position = packet.packet.pos
        while self.starts and position is not None and position >= self.starts[0].byte_offset:
            start = self.starts.popleft()
            if start.id3_seconds is not None:
                self._shift_seconds = start.id3_seconds - packet.pts
            start_pts = packet.pts + self._shift_seconds
            if start.unix_time is not None:
                self._utc_offset = start.unix_time - start_pts
            self._live_edge_pts = start_pts + start.live_edge_seconds
        packet.pts += self._shift_seconds
        packet.dts = None if packet.dts is None else packet.dts + self._shift_seconds
        packet.utc_offset = self._utc_offset
        packet.live_edge_seconds = max(0.0, self._live_edge_pts - packet.pts - packet.duration)
