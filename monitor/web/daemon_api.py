"""The daemon state that the console reads, apart from the event log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from monitor.config import Config
from monitor.semantic import AdSearchResult
from monitor.times import StreamTime, UnixTime
from monitor.watchlist import ClipError, IndexedClip, LintMessage


@dataclass(frozen=True, slots=True)
class ChannelStatus:
    id: str
    state: str  # As in the latest `signal` event, or `starting` before the first.
    lag_seconds: float = 0.0
    on_air: tuple[str, ...] = ()  # Clips that are detected and have no verdict yet.
    reason: str | None = None  # The cause of `state`, if the channel is not up.


@dataclass(frozen=True, slots=True)
class Watchlist:
    clips: Mapping[str, IndexedClip]
    problems: Sequence[ClipError] = ()
    advice: Sequence[LintMessage] | None = None  # None until the lint has finished.
    look_backs: Mapping[str, float] = field(default_factory=dict)  # Unfinished: the share done.


@dataclass(frozen=True, slots=True)
class Occurrence:
    start: StreamTime
    end: StreamTime
    started_at: float  # Unix time.


@dataclass(frozen=True, slots=True)
class Evidence:
    thumbnail: Path | None
    excerpt: Path
    lead_seconds: float  # From the excerpt's first picture to the start of the airing.


class DaemonApi(Protocol):
    """Called on the web server's threads. Raises `UserError` for an unavailable resource."""

    config_path: Path

    def get_config(self) -> Config:
        """The last good edit of `config_path`."""

    def list_channels(self) -> Sequence[ChannelStatus]: ...

    def get_watchlist(self) -> Watchlist: ...

    def get_thumbnail(self, channel: str) -> bytes | None:
        """A recent picture as JPEG."""

    def find_repeats(self, channel: str) -> Sequence[Sequence[Occurrence]]:
        """Return the sightings of each catalogue entry within the channel's last `buffer`."""

    def find_ads(self, words: str, limit: int) -> AdSearchResult:
        """Search the catalogue and the watchlist. May take seconds."""

    def cut_excerpt(
        self, channel: str, start: StreamTime, end: StreamTime, output_directory: Path
    ) -> Path:
        """Copy an interval of the channel's spool to a new file in `output_directory`."""

    def export_range(
        self, channel: str, start: UnixTime, end: UnixTime, output_directory: Path
    ) -> Path:
        """Like `cut_excerpt`, but from key frame to key frame, and without re-encoding."""

    def find_evidence(self, airing_id: str) -> Evidence: ...
