"""What the engine reports, on the channel's timeline. Its driver adds ids, labels and UTC."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from monitor.times import ClipTime, StreamTime

type DifferenceKind = Literal["missing", "picture", "sound", "unseen"]
type Aspect = Literal["picture", "detail", "sound"]


class Box(NamedTuple):
    """In shares of the master's frame."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Difference:
    kind: DifferenceKind
    start: ClipTime
    end: ClipTime
    region: Box | None = None


@dataclass(frozen=True, slots=True)
class Detection:
    """A clip is on air. One `Verdict` or `Retraction` with the same serial follows."""

    serial: int
    clip: str
    start: StreamTime
    expected_end: StreamTime


@dataclass(frozen=True, slots=True)
class Verdict:
    """An airing. Unless it comes from a look-back, a `Detection` came before it."""

    serial: int
    clip: str
    start: StreamTime
    end: StreamTime
    complete: bool
    coverage: float
    confidence: float
    differences: tuple[Difference, ...] = ()
    look_back: bool = False
    replaces: tuple[int, ...] = ()
    digest: str | None = None
    covered: float = 0.0
    alternatives: tuple[str, ...] = ()
    compared: tuple[Aspect, ...] = ()
    lip_sync_seconds: float | None = None
    """How late the sound was against the picture, if both matched."""
    loudness_lufs: float | None = None
    programme_loudness_lufs: float | None = None
    """The driver measures these two."""


@dataclass(frozen=True, slots=True)
class Retraction:
    serial: int
    clip: str


type Finding = Detection | Verdict | Retraction
