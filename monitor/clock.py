"""The clock that `daemon` and `ingest` take as an argument, so that tests can step it."""

import threading
import time

from monitor.times import UnixTime


class Clock:
    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> UnixTime:
        return UnixTime(time.time())

    def wait(self, event: threading.Event, timeout_seconds: float) -> bool:
        """Block until `event` is set, or for `timeout_seconds`. Return whether it is set."""
        return event.wait(timeout_seconds)


SYSTEM_CLOCK = Clock()
_IDLE_TICK_SECONDS, _URGENT_TICK_SECONDS = 0.3, 0.1
"""A worker's threads wake together at one of these intervals. Each wake-up has cold caches."""


def get_seconds_until_tick(monotonic_time: float, *, is_urgent: bool) -> float:
    interval_seconds = _URGENT_TICK_SECONDS if is_urgent else _IDLE_TICK_SECONDS
    return interval_seconds - monotonic_time % interval_seconds
