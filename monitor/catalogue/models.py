"""The catalogue's records. Times are Unix seconds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from monitor.span import Span

type EntryKind = Literal["ad", "programme"]
type EntryState = Literal["new", "named", "ignored"]


class Copy(NamedTuple):
    """An MP4 file in the broadcast's codecs, with the ad from `start` to `end` seconds in it."""

    path: Path
    start: float
    end: float


class Link(NamedTuple):
    entry: str
    relation: Literal["version", "cut-down", "long-form"]


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    kind: EntryKind
    state: EntryState
    clip: str | None
    seconds: float
    has_picture: bool
    has_sound: bool
    sighting_count: int
    first_seen: float
    last_seen: float
    channels: tuple[str, ...]
    tags: dict[str, float]
    suggested_category: str | None
    suggested_labels: dict[str, str]
    picture: Path | None
    copy: Copy | None


class Sighting(NamedTuple):
    id: str
    entry: str
    kind: EntryKind
    channel: str
    start: float
    end: float
    airing: str | None


@dataclass(frozen=True, slots=True)
class EntryFilter:
    """`channel` and `period` select the entries that have a sighting there."""

    channel: str | None = None
    period: Span | None = None
    kind: EntryKind | None = None
    states: Sequence[EntryState] = ("new",)
    ids: Collection[str] | None = None
