"""Decides which segments of a playlist are new, so that each is played once."""

import zlib
from collections.abc import Callable

from monitor.ingest.sources.segmented.playlist import MediaPlaylist, MediaSegment

_CHECKSUM_COUNT = 64
_MAX_STALE_SEGMENTS = 10
"""With no other evidence, a playlist that is further behind than this has been restarted."""


class SegmentCursor:
    """Identifies a segment by its sequence number, because names can contain session tokens."""

    def __init__(self, get_join_count: Callable[[float], int]) -> None:
        """`get_join_count(target_seconds)` is how many segments before its end to join."""
        self._get_join_count = get_join_count
        self.reset()

    def reset(self) -> None:
        self.last_played: MediaSegment | None = None
        self.played_url = ""
        self._next_sequence: int | None = None
        self._checksums: dict[int, int] = {}
        self._had_ended = False

    def select_new(
        self, playlist: MediaPlaylist, url: str, load_segment: Callable[[MediaSegment], bytes]
    ) -> list[MediaSegment]:
        segments, last = playlist.segments, self.last_played
        if not segments:
            return []
        end_sequence = segments[-1].sequence + 1
        if self._next_sequence is None:
            # An ended playlist that is not VOD holds old air, from an encoder that has stopped.
            live_count = 0 if playlist.has_ended else self._get_join_count(playlist.target_seconds)
            joined = segments if playlist.is_vod else segments[max(0, len(segments) - live_count) :]
            self._next_sequence = joined[0].sequence if joined else end_sequence
        behind_count = self._next_sequence - end_sequence
        is_new_url = url != self.played_url
        if last and last.unix_time and segments[-1].unix_time and (is_new_url or behind_count > 0):
            cutoff = last.unix_time + last.duration_seconds / 2
            later = [each for each in segments if (each.unix_time or 0) > cutoff]
            if not later:
                return []
            self._next_sequence = later[0].sequence
        elif behind_count > 0 and not playlist.has_ended:
            # Either a cache has served a stale copy, or the encoder has restarted its numbering.
            checksum = None if is_new_url else self._checksums.get(segments[-1].sequence)
            if checksum is None:
                has_restarted = self._had_ended or behind_count > _MAX_STALE_SEGMENTS
            else:
                has_restarted = checksum != zlib.crc32(load_segment(segments[-1]))
            if has_restarted:
                self._next_sequence, self.last_played, self._checksums = 0, None, {}
        self._had_ended = playlist.has_ended
        return [each for each in segments if each.sequence >= self._next_sequence]

    def mark_played(self, segment: MediaSegment, url: str, data: bytes) -> None:
        if url != self.played_url:
            self.played_url, self._checksums = url, {}
        self._checksums[segment.sequence] = zlib.crc32(data)
        if len(self._checksums) > _CHECKSUM_COUNT:
            del self._checksums[next(iter(self._checksums))]
        self.last_played, self._next_sequence = segment, segment.sequence + 1
