"""A clip as the watchlist describes it, before its file is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    file: Path
    labels: Mapping[str, str] = field(default_factory=dict)
    trim_in: float = 0.0
    trim_out: float | None = None
    tracks: tuple[int, ...] = ()
    origin: str = field(default="", compare=False)
    """The file and line that registered it."""
    is_explicit: bool = False
    """Named by a `file` entry or by a sheet, and not only found in a directory."""
    listed_in: Path | None = None
    """The `sheet`, or else the `folder`, of its entry."""


@dataclass(frozen=True, slots=True)
class ClipError:
    """Why a clip, a directory or a sheet is unusable or skipped."""

    clip: str
    file: Path
    message: str
    origin: str = ""
    is_transient: bool = False
    """An I/O error, which may end without any change to the file."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def for_clip(self, clip: Clip) -> ClipError:
        return replace(self, clip=clip.id, file=clip.file, origin=clip.origin, labels=clip.labels)

    def __str__(self) -> str:
        text = self.message if str(self.file) in self.message else f"{self.file}: {self.message}"
        return f"{self.origin}: {text}" if self.origin else text
