"""The published events. docs/events.md describes each field."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter

from monitor.span import Span

type SignalState = Literal["up", "down", "black", "frozen", "silent"]
type CorrectionAction = Literal["reject", "clip", "complete", "incomplete", "add", "undo"]
type RetractionReason = Literal["mismatch", "interrupted", "duplicate"]


def format_rfc3339(timestamp: datetime) -> str:
    """Format in UTC with milliseconds, so that the text sorts chronologically."""
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def get_original_id(airing_id: str) -> str:
    """Return the id before any correction, which appends `.N`."""
    return airing_id.partition(".")[0]


type Utc = Annotated[AwareDatetime, PlainSerializer(format_rfc3339, when_used="json")]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class _Event(_Record):
    type: str
    time: Utc = Field(default_factory=lambda: datetime.now(UTC))
    seq: int = 0
    """Assigned by the event log."""

    @property
    def topic(self) -> str:
        parts = (getattr(self, name, None) for name in ("type", "channel", "clip"))
        return "".join(f"{part.replace('/', '_')}/" for part in parts if part is not None)


class _ClipEvent(_Event):
    id: str
    channel: str
    clip: str
    labels: dict[str, str] = {}

    @property
    def run_id(self) -> str:
        """The id prefix that all events of one engine share."""
        return self.id.rpartition("-")[0]


class Detected(_ClipEvent):
    type: Literal["detected"] = "detected"
    started_at: Utc | None
    expected_end_at: Utc | None


class Retracted(_ClipEvent):
    type: Literal["retracted"] = "retracted"
    reason: RetractionReason = "mismatch"

    @classmethod
    def from_event(cls, event: _ClipEvent, reason: RetractionReason) -> Retracted:
        return cls(**event.model_dump(include={"id", "channel", "clip", "labels"}), reason=reason)


class Region(_Record):
    """A rectangle, as shares of the master's width and height."""

    left: float
    top: float
    right: float
    bottom: float


class Difference(_Record):
    kind: Literal["missing", "picture", "sound", "unseen"]
    start: float = Field(validation_alias="from", serialization_alias="from")
    end: float = Field(validation_alias="to", serialization_alias="to")
    region: Region | None = Field(default=None, exclude_if=lambda region: region is None)


class Evidence(_Record):
    """Files under `state_dir`, written seconds after the airing, or why there are none."""

    excerpt: str | None = None
    thumbnail: str | None = None
    unavailable: str | None = None


class Correction(_Record):
    action: CorrectionAction
    reason: str
    author: str


class Airing(_ClipEvent):
    type: Literal["airing"] = "airing"
    start: float
    end: float
    started_at: Utc | None
    ended_at: Utc | None
    complete: bool
    coverage: float
    confidence: float
    differences: tuple[Difference, ...] = ()
    look_back: bool = False
    replaces: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    evidence: Evidence | None = None
    digest: str | None = None
    covered: float = 0.0
    alternatives: tuple[str, ...] = ()
    compared: tuple[Literal["picture", "detail", "sound"], ...] = ()
    lip_sync_seconds: float | None = None
    """Positive if the sound is late."""
    correction: Correction | None = None
    loudness_lufs: float | None = None
    programme_loudness_lufs: float | None = None

    @property
    def span(self) -> Span | None:
        """In Unix seconds, if the UTC times are known."""
        start, end = self.started_at, self.ended_at
        return Span(start.timestamp(), end.timestamp()) if start and end else None


class Withdrawn(_ClipEvent):
    """The airing with this id no longer counts."""

    type: Literal["withdrawn"] = "withdrawn"
    correction: Correction


class Shortfall(_Event):
    """The window of a plan's row closed with fewer airings than were ordered."""

    type: Literal["shortfall"] = "shortfall"
    id: str
    channel: str
    clip: str
    plan: str
    line: int
    order: str
    verdict: str
    window_started_at: Utc
    window_ended_at: Utc
    ordered: int
    delivered: int
    credit: float | None


class Similar(_ClipEvent):
    """A hit of the semantic matcher. It never counts as an airing."""

    type: Literal["similar"] = "similar"
    start: float
    end: float
    started_at: Utc | None
    ended_at: Utc | None
    distance: float


class Discovered(_Event):
    """A new entry of the catalogue of unregistered repeats."""

    type: Literal["discovered"] = "discovered"
    id: str
    kind: Literal["ad", "programme"]
    seconds: float
    picture: str | None = None
    split_from: str | None = None


class Sighting(_Event):
    """One occurrence of a catalogue entry. It never counts as an airing."""

    type: Literal["sighting"] = "sighting"
    id: str
    entry: str
    kind: Literal["ad", "programme"]
    channel: str
    started_at: Utc
    ended_at: Utc


class BreakItem(_Record):
    position: int | None
    kind: Literal["airing", "sighting", "unidentified"]
    name: str | None
    started_at: Utc
    seconds: float
    id: str | None


class Break(_Event):
    """An ad break. When its evidence changes, another event `replaces` it."""

    type: Literal["break"] = "break"
    id: str
    channel: str
    started_at: Utc
    ended_at: Utc
    seconds: float
    unidentified_seconds: float
    size: int | None
    started_by: Literal["cue", "separator", "item"] | None
    ended_by: Literal["cue", "separator", "item"] | None
    items: tuple[BreakItem, ...]
    programme_loudness_lufs: float | None = None
    replaces: tuple[str, ...] = ()
    withdrawn: bool = False


class Signal(_Event):
    type: Literal["signal"] = "signal"
    channel: str
    state: SignalState
    reason: str | None = None


class Heartbeat(_Event):
    type: Literal["heartbeat"] = "heartbeat"
    log: str
    oldest: int


type Event = (
    Detected
    | Airing
    | Retracted
    | Withdrawn
    | Shortfall
    | Similar
    | Signal
    | Discovered
    | Sighting
    | Break
)
"""The events that the log stores."""

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def parse_event(body: str | bytes) -> Event:
    return _EVENT.validate_json(body)
