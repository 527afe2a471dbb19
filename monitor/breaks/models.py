"""Breaks, their items, and the marks that delimit them. Times are Unix seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

type ItemKind = Literal["airing", "sighting", "unidentified"]
type EdgeEvidence = Literal["cue", "separator", "item"]
type MarkKind = Literal["separator", "black", "silence", "cue_out", "cue_in", "cue_cancel"]

WEAK_KINDS: tuple[MarkKind, ...] = ("silence", "black")


class Mark(NamedTuple):
    """A `separator` is black and silent at once. `black` and `silence` alone are weak separators.

    A `cue_out` ends after the duration that it announces, if any. The other cues are instants.
    """

    kind: MarkKind
    start: float
    end: float
    cue_type: int = 0
    """0 for `splice_insert`, else the segmentation type of the start. It pairs out with in."""
    event_id: int = 0


@dataclass(slots=True)
class BreakItem:
    kind: ItemKind
    start: float
    end: float
    id: str | None = None
    name: str | None = None
    """The id of the clip, or of the catalogue entry."""
    position: int | None = None
    is_nested: bool = False
    """It shares the air and the position of another item, as an ad's jingle does."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def to_record(self, format_time: Callable[[float], object]) -> dict[str, Any]:
        return {
            "position": self.position,
            "kind": self.kind,
            "name": self.name,
            "started_at": format_time(round(self.start, 3)),
            "seconds": round(self.seconds, 3),
            "id": self.id,
        }


@dataclass(slots=True)
class AdBreak:
    channel: str
    start: float
    end: float
    items: list[BreakItem]
    size: int | None
    started_by: EdgeEvidence | None
    ended_by: EdgeEvidence | None
    """None if the air beyond that edge was not watched."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def unidentified_seconds(self) -> float:
        return sum((item.seconds for item in self.items if item.kind == "unidentified"), 0.0)

    def to_record(self, format_time: Callable[[float], object]) -> dict[str, Any]:
        return {
            "channel": self.channel,
            "started_at": format_time(round(self.start, 3)),
            "ended_at": format_time(round(self.end, 3)),
            "seconds": round(self.seconds, 3),
            "unidentified_seconds": round(self.unidentified_seconds, 3),
            "size": self.size,
            "started_by": self.started_by,
            "ended_by": self.ended_by,
            "items": [item.to_record(format_time) for item in self.items],
        }
