"""Follows one media playlist: reloads, retries and failover (RFC 8216, section 6.3)."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from monitor.errors import UserError
from monitor.ingest.sources.http_client import HttpClient
from monitor.ingest.sources.segmented.cursor import SegmentCursor
from monitor.ingest.sources.segmented.playlist import (
    MediaPlaylist,
    MediaSegment,
    PlaylistLink,
    clamp_target,
)
from monitor.ingest.sources.segmented.segment_loader import SegmentLoader
from monitor.ingest.sources.stop_signal import StopSignal

_FAILOVER_TARGETS = 2.5
"""In target durations. A segment stays listed for at least 3."""
_FAIL_FAST_SECONDS = 1.0
_RENEW_LINK_ERROR_COUNT = 2


@dataclass(frozen=True)
class Download:
    segment: MediaSegment
    init_data: bytes
    data: bytes
    target_seconds: float
    live_edge_seconds: float
    """From the start of the segment to the end of the playlist."""
    is_adjacent: bool
    """Whether no air lies between the previous download and this one."""
    needs_new_demuxer: bool


def get_timeout_seconds(target_seconds: float) -> float:
    return 3 * target_seconds + 2


class SegmentFetcher:
    def __init__(
        self,
        client: HttpClient,
        cursor: SegmentCursor,
        link: PlaylistLink,
        fetch_links: Callable[[], list[PlaylistLink]],
        stop: StopSignal,
    ) -> None:
        """`fetch_links` returns the current link to this playlist, and then its fallbacks."""
        self.playlist = MediaPlaylist([])
        self._client, self._loader, self._cursor = client, SegmentLoader(client), cursor
        self._link, self._fetch_links, self._stop = link, fetch_links, stop
        self._queue: deque[MediaSegment] = deque()
        self._queued_seconds = 0.0
        self._reload_time = -math.inf
        self._init_data = b""

    @property
    def is_finished(self) -> bool:
        return self.playlist.is_vod and not self._queue

    def download_next(self, *, fail_fast: bool) -> Download:
        """Wait for the next segment. Errors are retried until the timeout, unless `fail_fast`."""
        clock = self._stop.clock
        start_time, error, error_count = clock.monotonic(), None, 0
        while True:
            if not self._queue and self._stop.sleep(self._reload_time - clock.monotonic()):
                raise UserError("reading was stopped")
            elapsed_seconds, target_seconds = (
                clock.monotonic() - start_time,
                self.playlist.target_seconds,
            )
            timeout_seconds = get_timeout_seconds(target_seconds)
            is_last = elapsed_seconds >= (
                _FAIL_FAST_SECONDS if error and fail_fast else timeout_seconds
            )
            try:
                download, error = self._download_from(self._link), None
            except UserError as caught:
                download, error, error_count = None, caught, error_count + 1
                self._queue.clear()
            has_ended = self.playlist.has_ended and not error
            if is_last or has_ended or elapsed_seconds >= _FAILOVER_TARGETS * target_seconds:
                download = download or self._fail_over(None)
                download = download or (self._skip_lost_segments() if error else None)
            elif error and error_count == _RENEW_LINK_ERROR_COUNT:
                download = self._fail_over(1)
            if download:
                return download
            if has_ended:
                raise UserError(
                    "the playlist has ended (EXT-X-ENDLIST), so its encoder has stopped"
                )
            if is_last:
                break
            if error:
                retry_seconds = _FAIL_FAST_SECONDS if fail_fast else target_seconds
                self._reload_time = clock.monotonic() + retry_seconds / 2
        raise error or UserError(f"no new segment within {timeout_seconds} s")

    def _fail_over(self, max_count: int | None) -> Download | None:
        """The master playlist is fetched again, because a token in its links may have expired."""
        with suppress(UserError):
            for link in self._fetch_links()[:max_count]:
                if link == self._link:
                    continue
                with suppress(UserError):
                    if download := self._download_from(link):
                        return download
                self._queue.clear()
        return None

    def _skip_lost_segments(self) -> Download | None:
        """A segment that still fails is lost if the server can deliver a later one."""
        with suppress(UserError):
            self._reload_playlist(self._link)
            later = list(self._queue)[1:]
            if not any(map(self._can_load, dict.fromkeys([*later[:2], *later[-1:]]))):
                self._queue.clear()
            while self._queue and not self._stop.is_set():
                with suppress(UserError):
                    return self._download_from(self._link)
                self._queued_seconds -= self._queue.popleft().duration_seconds
        self._queue.clear()
        return None

    def _can_load(self, segment: MediaSegment) -> bool:
        with suppress(UserError):
            return bool(self._load_segment(segment))
        return False

    def _download_from(self, link: PlaylistLink) -> Download | None:
        if not self._queue:
            self._reload_playlist(link)
        if not self._queue:
            return None
        segment, previous = self._queue[0], self._cursor.last_played
        is_adjacent = previous is not None and segment.sequence == previous.next_sequence
        needs_new_demuxer = (
            not is_adjacent
            or link.url != self._cursor.played_url
            or segment.discontinuity
            or _identify_init_section(segment) != _identify_init_section(previous)
        )
        data = self._load_segment(segment)
        if needs_new_demuxer or not self._init_data:
            section = segment.init_section
            self._init_data = self._loader.load_resource(section, 0) if section else b""
        download = Download(
            segment,
            self._init_data,
            data,
            self.playlist.target_seconds,
            self._queued_seconds,
            is_adjacent,
            needs_new_demuxer,
        )
        self._cursor.mark_played(segment, link.url, data)
        self._queued_seconds -= self._queue.popleft().duration_seconds
        self._link = link
        return download

    def _reload_playlist(self, link: PlaylistLink) -> None:
        start_time = self._stop.clock.monotonic()
        document = self._client.fetch_document(link.url)
        self.playlist = link.parse_playlist(document, self._stop.clock.now())
        segments = self._cursor.select_new(self.playlist, link.url, self._load_segment)
        self._queue = deque(segments)
        self._queued_seconds = sum(segment.duration_seconds for segment in segments)
        # One long segment raises the target for good, so the last segment sets the pace.
        target_seconds = self.playlist.target_seconds
        pace_seconds = (
            clamp_target(segments[-1].duration_seconds) if segments else target_seconds / 2
        )
        self._reload_time = start_time + min(pace_seconds, target_seconds)

    def _load_segment(self, segment: MediaSegment) -> bytes:
        try:
            return self._loader.load_resource(segment.media, segment.sequence)
        except UserError as error:
            raise UserError(f"media segment: {error}") from None


def _identify_init_section(segment: MediaSegment | None) -> tuple[str, range | None] | None:
    """Without the directory and the query, where servers put tokens."""
    section = segment.init_section if segment else None
    return (urlsplit(section.uri).path.rpartition("/")[2], section.byte_range) if section else None
