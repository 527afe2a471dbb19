"""Cancellation and time for the code that runs on a reading thread."""

import threading

from monitor.clock import Clock, get_seconds_until_tick


class StopSignal(threading.Event):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock = clock
        self._is_urgent, self._interruption = True, threading.Event()

    def set(self) -> None:
        super().set()
        self._interruption.set()

    def set_urgent(self, is_urgent: bool) -> None:
        was_urgent, self._is_urgent = self._is_urgent, is_urgent
        if is_urgent and not was_urgent:
            self._interruption.set()

    def sleep_until_tick(self) -> None:
        """Return early if the signal is set, or if the ticks become urgent."""
        seconds = get_seconds_until_tick(self.clock.monotonic(), is_urgent=self._is_urgent)
        if self.clock.wait(self._interruption, seconds):
            self._interruption.clear()

    def sleep(self, seconds: float) -> bool:
        """Wait on the clock, and return early with True if the signal is set."""
        return self.clock.wait(self, max(0.0, seconds))
