"""The three kinds of time, in seconds. mypy keeps them distinct; at run time each is `float`."""

from typing import TYPE_CHECKING, Self, overload
from warnings import deprecated

if TYPE_CHECKING:

    class _Instant(float):
        """Instant ± duration is an instant of the same kind, and instant − instant a duration."""

        def __add__(self, duration_seconds: float) -> Self: ...
        @overload
        def __sub__(self, other: Self) -> float: ...  # type: ignore[overload-overlap]
        @overload
        @deprecated("these times are of different kinds")
        def __sub__(self, other: _Instant) -> float: ...  # type: ignore
        @overload
        def __sub__(self, other: float) -> Self: ...
        def __sub__(self, other: float) -> float: ...

    class StreamTime(_Instant):
        """On a channel's own timeline, which never wraps and continues across reconnects."""

    class ClipTime(_Instant):
        """From a clip's first frame."""

    class UnixTime(_Instant):
        """UTC, from the Unix epoch."""

else:
    StreamTime = ClipTime = UnixTime = float
