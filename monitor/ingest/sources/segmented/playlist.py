"""What HLS playlists and DASH manifests are parsed into."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Protocol
from urllib.parse import urljoin

from monitor.ingest.sources.http_client import Document

_MAX_TARGET_SECONDS = 60
MIN_HEIGHT = 360
"""The smallest picture with at least this many lines is selected."""


class Key(NamedTuple):
    url: str
    initialization_vector: bytes | None


class Resource(NamedTuple):
    base_url: str
    uri: str
    byte_range: range | None = None
    key: Key | None = None

    @property
    def url(self) -> str:
        """Resolved on demand: a playlist can list thousands of segments at each reload."""
        return urljoin(self.base_url, self.uri)


class MediaSegment(NamedTuple):
    sequence: int
    next_sequence: int
    """Of the segment that directly follows. HLS counts segments, and DASH milliseconds."""
    media: Resource
    duration_seconds: float
    init_section: Resource | None
    discontinuity: bool
    unix_time: float | None


@dataclass(frozen=True)
class MediaPlaylist:
    segments: list[MediaSegment]
    target_seconds: float = 1.0
    has_ended: bool = False
    is_vod: bool = False


class PlaylistLink(Protocol):
    @property
    def url(self) -> str: ...

    def parse_playlist(self, document: Document, unix_time: float) -> MediaPlaylist: ...


@dataclass(frozen=True)
class Selection:
    links: list[list[PlaylistLink]]
    """For the variant and then each sound rendition: the preferred playlist and its fallbacks."""
    has_muxed_sound: bool = True
    """Whether the variant itself is declared to carry a sound rendition."""


def clamp_target(seconds: float) -> int:
    return min(max(1, math.ceil(seconds)), _MAX_TARGET_SECONDS)


def parse_unix_time(text: str) -> float:
    date_time = datetime.fromisoformat(text)
    return date_time.replace(tzinfo=date_time.tzinfo or UTC).timestamp()
