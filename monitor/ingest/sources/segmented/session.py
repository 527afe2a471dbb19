"""Opens an HLS or DASH stream: its variant and the sound renditions that belong to it."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import av
import structlog

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer, MergedDemuxer
from monitor.ingest.demux.tracks import DemuxedPacket
from monitor.ingest.sources.http_client import Document, HttpClient
from monitor.ingest.sources.segmented.cursor import SegmentCursor
from monitor.ingest.sources.segmented.dash import select_dash_tracks
from monitor.ingest.sources.segmented.fetcher import SegmentFetcher
from monitor.ingest.sources.segmented.hls_master import select_hls_playlists
from monitor.ingest.sources.segmented.interleaving import interleave_packets
from monitor.ingest.sources.segmented.playlist import PlaylistLink, Selection
from monitor.ingest.sources.segmented.rendition import Rendition
from monitor.ingest.sources.stop_signal import StopSignal

_SOUND_RETRY_SECONDS = 60.0

log = structlog.get_logger()


class SegmentedSession:
    def __init__(self, recording_id: str, watched_until: float | None, stop: StopSignal) -> None:
        self._recording_id, self._watched_until, self._stop = recording_id, watched_until, stop
        self._variant = Rendition(SegmentCursor(self._get_variant_join_count), stop.clock)
        self._renditions = [self._variant]
        self._fetchers: list[SegmentFetcher] = []
        self._has_muxed_sound = True

    @property
    def at_boundary(self) -> bool:
        """Whether `open_demuxer` can go on with the same playlist URLs, without `connect`."""
        return self._variant.at_boundary

    def connect(self, client: HttpClient, url: str, document: Document) -> None:
        """`document` was fetched from `url`."""
        selection = _select_playlists(document)
        self._has_muxed_sound = selection.has_muxed_sound
        self._renditions += [self._create_sound() for _ in selection.links[len(self._renditions) :]]
        self._fetchers = []
        for index, links in enumerate(selection.links):
            cursor, fetch_links = (
                self._renditions[index].cursor,
                partial(_fetch_links, client, url, index),
            )
            self._fetchers.append(SegmentFetcher(client, cursor, links[0], fetch_links, self._stop))

    @contextmanager
    def open_demuxer(self) -> Iterator[Demuxer | MergedDemuxer]:
        closing = threading.Event()
        with ExitStack() as stack:

            def open_rendition(index: int) -> Demuxer:
                rendition, fetcher = self._renditions[index], self._fetchers[index]
                return stack.enter_context(
                    rendition.open_demuxer(fetcher, closing, self._recording_id)
                )

            demuxers = [open_rendition(0)]
            if len(self._fetchers) == 1:
                yield demuxers[0]
                return
            demuxers[0].select_default_program()
            for index in range(1, len(self._fetchers)):
                try:
                    demuxer = open_rendition(index)
                    demuxer.select_default_program()
                    demuxers.append(demuxer)
                except (UserError, av.FFmpegError) as error:
                    if self._stop.is_set():
                        raise
                    log.warning("sound rendition skipped", index=index, reason=str(error))
                    self._renditions[index].rejoin()
            packets = interleave_packets(demuxers, closing)
            if len(demuxers) < len(self._fetchers):
                packets = self._close_after_retry_interval(packets, closing)
            yield MergedDemuxer(demuxers, packets, has_muxed_sound=self._has_muxed_sound)

    def _close_after_retry_interval(
        self, packets: Iterator[DemuxedPacket], closing: threading.Event
    ) -> Iterator[DemuxedPacket]:
        retry_time = self._stop.clock.monotonic() + _SOUND_RETRY_SECONDS
        for packet in packets:
            if self._stop.clock.monotonic() > retry_time:
                closing.set()
            yield packet

    def _create_sound(self) -> Rendition:
        return Rendition(SegmentCursor(self._get_sound_join_count), self._stop.clock)

    def _get_variant_join_count(self, target_seconds: float) -> int:
        """Skip the newest segment if an earlier reader may have played it."""
        unwatched_seconds = self._stop.clock.now() - (self._watched_until or -math.inf)
        return int(unwatched_seconds > 1.5 * target_seconds)

    def _get_sound_join_count(self, target_seconds: float) -> int:
        """Enough to cover the variant's first segment, even if the sound is listed earlier."""
        return math.ceil(self._fetchers[0].playlist.target_seconds / target_seconds) + 1


def _select_playlists(document: Document) -> Selection:
    is_xml = document.text.startswith("<")
    return select_dash_tracks(document) if is_xml else select_hls_playlists(document)


def _fetch_links(client: HttpClient, url: str, index: int) -> list[PlaylistLink]:
    links = _select_playlists(client.fetch_document(url)).links
    return links[index] if index < len(links) else []
