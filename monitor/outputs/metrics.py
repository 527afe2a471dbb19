"""Prometheus metrics. docs/operations.md lists them, and deploy/ has their alerts and panels."""

import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Literal

import prometheus_client as prometheus
from prometheus_client import Counter, Gauge
from prometheus_client.core import CounterMetricFamily, Metric

from monitor.events import Airing, Break, Detected, Discovered, Event, Retracted, Shortfall, Signal

MAX_CLIP_SERIES = 500
OTHER_CLIPS = "/other"
"""The label for clips that have no series. An id cannot contain a slash."""

IDLE_CLIP_SECONDS = 86_400.0
"""After this long with no airing, a clip's series may be evicted."""
RECENT_AIR_SECONDS = 3600.0
"""Older air, as from an import or a look-back, adds no seconds: they would be plotted as now."""

type Fault = Literal["decode_errors", "shed_seconds", "reconnects", "worker_restarts"]

_COUNTERS = {
    "retractions": "Detections that led to no airing.",
    "watched_seconds": "Air that was analysed.",
    "break_seconds": "Air in ad breaks, counted when each is published.",
    "decode_errors": "Packets that could not be decoded.",
    "shed_seconds": "Air that was dropped because the machine could not keep up.",
    "reconnects": "Times that the source was opened again.",
    "worker_restarts": "Times that the channel's process was started again.",
}
_GAUGES = {
    "watchlist_clips": "Clips that are looked for.",
    "watchlist_unusable_clips": "Clips that could not be read.",
    "config_last_reload_successful": "Whether the last edit was accepted.",
    "event_log_writable": "Whether the last write succeeded.",
    "event_log_waiting_writes": "Writes that are held in memory.",
    "retention_pending_airings": "Airings that a shortened retention is about to delete.",
    "plan_errors": "Plans or rows that could not be read.",
}


class _BoundedTotals[Key: (str, tuple[str, str])]:
    """Totals by clip or label, in a bounded number of series."""

    def __init__(self, other_key: Key) -> None:
        self._other_key: Key = other_key
        self._counts: dict[Key, float] = {other_key: 0}
        self._last_aired: OrderedDict[Key, float] = OrderedDict()  # Least recent first.
        self._unscraped: set[Key] = set()

    def retain_keys(self, keys: Collection[Key]) -> None:
        for key in self._last_aired.keys() - set(keys):
            del self._counts[key], self._last_aired[key]
        if len(keys) <= MAX_CLIP_SERIES:
            for key in sorted(set(keys) - self._last_aired.keys()):
                self._counts[key] = 0
                self._last_aired[key] = -IDLE_CLIP_SECONDS
                self._last_aired.move_to_end(key, last=False)

    def add_airing(self, key: Key, amount: float = 1) -> None:
        now = time.monotonic()
        if key not in self._counts:
            if len(self._last_aired) >= MAX_CLIP_SERIES:
                oldest = next(iter(self._last_aired))
                if now - self._last_aired[oldest] < IDLE_CLIP_SECONDS:
                    self._counts[self._other_key] += amount
                    return
                del self._counts[oldest], self._last_aired[oldest]
            self._counts[key] = 0
            self._unscraped.add(key)
        self._counts[key] += amount
        self._last_aired[key] = now
        self._last_aired.move_to_end(key)

    def scrape_counts(self) -> dict[Key, float]:
        """A new series shows 0 once, or `increase()` would miss its first airing."""
        unscraped, self._unscraped = self._unscraped, set()
        return {key: 0 if key in unscraped else count for key, count in self._counts.items()}


class Metrics:
    """Thread-safe. A channel's series exist, from 0, for as long as it is configured."""

    CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._lock = threading.Lock()
        self._watched_until: dict[str, float] = {}  # For each configured channel.
        self._clips = _BoundedTotals(OTHER_CLIPS)
        self._label_seconds = _BoundedTotals((OTHER_CLIPS, OTHER_CLIPS))
        self._counted_breaks: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """By id: the break's end, and the seconds that were counted for it."""
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        gauge, counter = partial(self._create_metric, Gauge), partial(self._create_metric, Counter)
        self._gauges = {name: gauge(name, text) for name, text in _GAUGES.items()}
        self._counters = {name: counter(name, text, "channel") for name, text in _COUNTERS.items()}
        self._airings = counter("airings", "Airings, by channel.", "channel", "complete")
        self._shortfalls = counter("shortfalls", "Plan rows whose window closed unfilled.")
        self._up = gauge("channel_up", "Whether the source delivers.", "channel")
        self._fault = gauge("channel_fault", "Whether it is in this state.", "channel", "state")
        self._lag = gauge("lag_seconds", "How far behind live.", "channel")
        self._look_back = gauge("look_back_pending_seconds", "Past air to search.", "channel")
        self._lip_sync = gauge("lip_sync_seconds", "Sound delay in the latest airing.", "channel")
        self._delay = prometheus.Histogram(
            "monitor_detection_delay_seconds",
            "From a clip's first frame to its detected event.",
            buckets=(0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 40),
            registry=self._registry,
        )
        self.record_reload(ok=True)
        self.record_log_write(ok=True, waiting=0)

    def _create_metric[T: (Counter, Gauge)](
        self, kind: type[T], name: str, text: str, *labels: str
    ) -> T:
        return kind(f"monitor_{name}", text, labels, registry=self._registry)

    def set_channels(self, ids: Iterable[str]) -> None:
        by_channel = [self._lag, self._look_back, *self._counters.values()]
        with self._lock:
            previous = self._watched_until
            self._watched_until = {channel: previous.get(channel, 0.0) for channel in ids}
            for channel in previous.keys() - self._watched_until:
                for metric in (*by_channel, self._airings, self._up, self._fault, self._lip_sync):
                    metric.remove_by_labels({"channel": channel})
            for channel in self._watched_until.keys() - previous:
                self._set_state(channel, "down")
                for metric in by_channel:
                    metric.labels(channel)
                for complete in ("true", "false"):
                    self._airings.labels(channel, complete)

    def set_clips(self, ids: Collection[str], unusable: int = 0) -> None:
        self._gauges["watchlist_clips"].set(len(ids))
        self._gauges["watchlist_unusable_clips"].set(unusable)
        with self._lock:
            self._clips.retain_keys(ids)

    def set_gauge(self, name: str, value: float) -> None:
        self._gauges[name].set(value)

    def record_reload(self, ok: bool) -> None:
        self._gauges["config_last_reload_successful"].set(ok)

    def record_log_write(self, ok: bool, waiting: int) -> None:
        self._gauges["event_log_writable"].set(ok)
        self._gauges["event_log_waiting_writes"].set(waiting)

    def set_lag(self, channel: str, seconds: float) -> None:
        if channel in self._watched_until:
            self._lag.labels(channel).set(seconds)

    def set_look_back_pending(self, channel: str, seconds: float) -> None:
        """An imported channel has an archive too, though no worker watches it."""
        self._look_back.labels(channel).set(seconds)

    def increment_counter(self, channel: str, name: Fault, amount: float = 1) -> None:
        if amount and channel in self._watched_until:
            self._counters[name].labels(channel).inc(amount)

    def record_watched(self, channel: str, start: float, end: float) -> None:
        with self._lock:
            if channel in self._watched_until:
                seconds = end - max(start, self._watched_until[channel])
                self._counters["watched_seconds"].labels(channel).inc(max(0, seconds))
                self._watched_until[channel] = end

    def observe_events(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                if isinstance(event, Airing):
                    self._clips.add_airing(event.clip)
                    self._count_labels(event)
                match event:
                    case Shortfall():
                        self._shortfalls.inc()
                    case Discovered():
                        pass
                    case _ if event.channel not in self._watched_until:
                        pass
                    case Signal():
                        self._set_state(event.channel, event.state)
                    case Detected() if event.started_at:
                        self._delay.observe(max(0, (event.time - event.started_at).total_seconds()))
                    case Break():
                        self._count_break(event)
                    case Retracted():
                        self._counters["retractions"].labels(event.channel).inc()
                    case Airing():
                        self._airings.labels(event.channel, str(event.complete).lower()).inc()
                        is_live = not (event.look_back or event.correction)
                        if is_live and event.lip_sync_seconds is not None:
                            self._lip_sync.labels(event.channel).set(event.lip_sync_seconds)

    def _count_labels(self, airing: Airing) -> None:
        span = airing.span
        if span and span.end > airing.time.timestamp() - RECENT_AIR_SECONDS and not airing.replaces:
            for label in airing.labels.items():
                self._label_seconds.add_airing(label, span.seconds)

    def _count_break(self, event: Break) -> None:
        """A revision adds only what its break has grown by, as a counter cannot fall."""
        oldest, counted = event.time.timestamp() - RECENT_AIR_SECONDS, self._counted_breaks
        seconds = sum(counted.pop(id, (0, event.seconds))[1] for id in event.replaces)
        if event.ended_at.timestamp() > oldest and not event.withdrawn:
            self._counters["break_seconds"].labels(event.channel).inc(
                max(0, event.seconds - seconds)
            )
            counted[event.id] = event.ended_at.timestamp(), max(seconds, event.seconds)
        while counted and next(iter(counted.values()))[0] < oldest:
            counted.popitem(last=False)

    def _set_state(self, channel: str, state: str) -> None:
        self._up.labels(channel).set(state != "down")
        for fault in ("black", "frozen", "silent"):
            self._fault.labels(channel, fault).set(state == fault)

    def render_text(self, include_clips: bool = True) -> bytes:
        text = prometheus.generate_latest(self._registry)
        return text + prometheus.generate_latest(self) if include_clips else text

    def collect(self) -> Iterator[Metric]:
        """Yield the series that name a clip or a clip's label."""
        by_label = CounterMetricFamily(
            "monitor_label_seconds", "Air time, by a clip's label.", labels=["name", "value"]
        )
        by_clip = CounterMetricFamily("monitor_clip_airings", "Airings, by clip.", labels=["clip"])
        with self._lock:
            for clip, count in self._clips.scrape_counts().items():
                by_clip.add_metric([clip], count)
            for label, seconds in self._label_seconds.scrape_counts().items():
                by_label.add_metric(label, seconds)
        yield by_clip
        yield by_label
