"""Read-only access to what a channel aired."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from monitor.align.time_map import Samples
from monitor.media import Detail, Picture
from monitor.span import Span
from monitor.symbols import Bytes, Flags, Floats, Times
from monitor.times import StreamTime


class Graphics(NamedTuple):
    """The parts of a picture that were archived in detail."""

    time: StreamTime
    decode_tiles: Callable[[], tuple[Detail, Flags]]
    """Returns the whole picture, and which of its pixels were kept."""


class AirReader(Protocol):
    @property
    def picture_span(self) -> Span:
        """The times of the first and last picture."""

    @property
    def frame_seconds(self) -> float: ...

    @property
    def languages(self) -> Iterable[int]: ...

    def read_pictures(
        self, start: StreamTime, end: StreamTime, view: Floats, max_count: int
    ) -> Samples:
        """At most `max_count` evenly spaced descriptors, through `view`."""

    def read_thumbnail(self, time: StreamTime, tolerance_seconds: float) -> Picture | None: ...

    def read_graphics(self, start: StreamTime, end: StreamTime) -> Iterable[Graphics]: ...

    def read_sound(self, language: int, start: StreamTime, end: StreamTime) -> tuple[Times, Bytes]:
        """A language's packed rows, and their times."""

    def find_lost(self, times: Times, *, is_sound: bool = False) -> Flags:
        """Which of the sorted `times` were lost on our side: of the picture, or of the sound."""
