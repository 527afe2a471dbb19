"""The messages between a supervisor and its workers, local or remote."""

from dataclasses import dataclass
from typing import Literal, Protocol

from monitor.archive import Block
from monitor.config import Channel, EvidenceSettings
from monitor.events import Airing, Detected, Retracted, SignalState
from monitor.ingest import ColourPicture, CueSection
from monitor.times import StreamTime
from monitor.watchlist import Manifest

RETIRED_REASON = "the channel is no longer watched"
"""The `down` reason after a channel is removed or the daemon is stopped."""


class SerializedManifest(Protocol):
    def load_manifest(self) -> Manifest:
        """Called in the worker; makes the manifest's files available on its machine."""


@dataclass(frozen=True, slots=True)
class ResumePoint:
    """The final state of a channel's previous worker."""

    position: StreamTime
    watched_until: float | None
    checkpoint: str | None = None


@dataclass(frozen=True, slots=True)
class AssignChannels:
    """Watch these channels, which share a source, and no others."""

    channels: tuple[Channel, ...]
    resume: dict[str, ResumePoint]
    buffer_seconds: float
    evidence: EvidenceSettings | None


@dataclass(frozen=True, slots=True)
class RegisterWatchlist:
    watchlist: SerializedManifest


class Request[T]:
    """The response's value is a `T`."""


@dataclass(frozen=True)
class ThumbnailRequest(Request[bytes | None]):
    channel: str


@dataclass(frozen=True, slots=True)
class Excerpt:
    name: str
    size_bytes: int
    first_picture_time: float
    thumbnail: bytes | None


@dataclass(frozen=True)
class ExcerptRequest(Request[Excerpt]):
    """Answered once the range has aired. The worker keeps the file until it has been read."""

    channel: str
    start: float
    end: float
    margin_seconds: float = 0.0
    is_unix_time: bool = False
    """Otherwise stream time. It applies to the excerpt's `first_picture_time` too."""


@dataclass(frozen=True)
class ChunkRequest(Request[bytes]):
    """Reads part of an excerpt. An empty chunk marks the end, and deletes the file."""

    name: str
    offset: int


@dataclass(frozen=True)
class FinishRequest(Request[None]):
    """Stop reading and flush all verdicts. Excerpts can still be requested."""


@dataclass(frozen=True, slots=True)
class RequestEnvelope:
    request_id: int
    request: Request[object]


type Command = AssignChannels | RegisterWatchlist | RequestEnvelope


type CoverageTrack = Literal["lead", "sound"]
"""The lead track is the picture or, on radio, the sound."""


@dataclass(frozen=True, slots=True)
class CoverageInterval:
    """In Unix time. With `watched=False`, it overrides earlier intervals that it overlaps."""

    start: float
    end: float
    watched: bool = True
    track: CoverageTrack = "lead"


@dataclass(frozen=True, slots=True)
class ChannelStats:
    """Intervals and counts are increments since the channel's previous `ChannelStats`."""

    channel: str
    state: SignalState | None
    """None while the source is first being opened."""
    reason: str | None
    position: StreamTime
    lag_seconds: float
    coverage_intervals: tuple[CoverageInterval, ...]
    decode_error_count: int
    checkpoint: str | None
    """Stored for the channel's next worker. None keeps the stored one."""
    cues: tuple[CueSection, ...] = ()
    """In Unix time."""


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """Sent each second by the thread that feeds the engines, so it also shows progress."""

    channels: tuple[ChannelStats, ...]
    reconnect_count: int = 0
    shed_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class TracksChanged:
    """Which tracks a channel has from the Unix time `at` on."""

    channel: str
    at: float
    has_picture: bool
    has_sound: bool


@dataclass(frozen=True, slots=True)
class BlockSealed:
    """Air for the archive, in Unix time."""

    channel: str
    block: Block


@dataclass(frozen=True, slots=True)
class SemanticFrame:
    """A picture for the semantic matcher, and its Unix time."""

    channel: str
    picture: ColourPicture
    at: float


@dataclass(frozen=True, slots=True)
class Response:
    request_id: int
    value: object = None
    error: str | None = None


type Notification = (
    Detected | Airing | Retracted | WorkerStatus | TracksChanged | BlockSealed | SemanticFrame
)
type Report = Notification | Response
