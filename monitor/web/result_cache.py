"""Computes results on background threads, so that a page never waits long for one."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from math import inf

_MAX_ENTRY_COUNT = 4
_MAX_THREAD_COUNT = 2
_IDLE_SECONDS = 120.0
_FREE_SECONDS = 0.1
_REUSE_FACTOR = 10
"""A result is reused for this multiple of its cost beyond `_FREE_SECONDS`."""


@dataclass(slots=True)
class _Entry[T]:
    previous: Future[T] | None
    current: Future[T] = field(default_factory=Future)
    expires_at: float = inf


class ResultCache[T]:
    """Empties itself when it is idle, so that the supervisor keeps no large result."""

    def __init__(self, read_cost_clock: Callable[[], float] = time.thread_time) -> None:
        self._read_cost_clock = read_cost_clock
        self._entries: dict[Hashable, _Entry[T]] = {}
        self._lock, self._slots = threading.Lock(), threading.Semaphore(_MAX_THREAD_COUNT)
        self._idle_timer: threading.Timer | None = None

    def get_result(
        self, key: Hashable, compute: Callable[[], T], timeout_seconds: float | None
    ) -> T | None:
        """After `timeout_seconds`, return the previous result for `key`, or else None."""
        with self._lock:
            entry = self._entries.pop(key, None)
            if not entry or entry.expires_at <= time.monotonic():
                entry = _Entry(entry.current if entry else None)
                threading.Thread(
                    target=self._fill_entry, args=(entry, compute), daemon=True
                ).start()
            self._entries = dict([*self._entries.items(), (key, entry)][-_MAX_ENTRY_COUNT:])
            self._restart_idle_timer()
        wait([entry.current], timeout_seconds)
        future = entry.current if entry.current.done() else entry.previous
        return future.result() if future else None

    def _fill_entry(self, entry: _Entry[T], compute: Callable[[], T]) -> None:
        with self._slots:
            start = self._read_cost_clock()
            try:
                resolve = partial(entry.current.set_result, compute())
            except Exception as error:
                resolve = partial(entry.current.set_exception, error)
            excess_seconds = self._read_cost_clock() - start - _FREE_SECONDS
        entry.expires_at = time.monotonic() + _REUSE_FACTOR * excess_seconds
        resolve()

    def _restart_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = threading.Timer(_IDLE_SECONDS, self._entries.clear)
        self._idle_timer.daemon = True
        self._idle_timer.start()
