from monitor.clock import Clock


class ManualClock(Clock):
    """Moves only on `advance`. A `wait` returns at once, having advanced by its timeout."""

    def __init__(self, epoch=1_800_000_000.0):
        self._epoch, self._elapsed_seconds = epoch, 0.0

    def advance(self, seconds):
        self._elapsed_seconds += seconds

    def monotonic(self):
        return self._elapsed_seconds

    def now(self):
        return self._epoch + self._elapsed_seconds

    def wait(self, event, timeout_seconds):
        if not event.is_set():
            self.advance(timeout_seconds)
        return event.is_set()
