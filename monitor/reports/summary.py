"""Lists and totals of airings and breaks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from monitor.breaks import AdBreak, BreakItem, add_context
from monitor.errors import UserError
from monitor.reports.ad_time import split_item
from monitor.reports.coverage import Coverage
from monitor.reports.labels import LabelSelector
from monitor.reports.log_queries import AiringRow, EventLogReader
from monitor.reports.periods import PERIOD_UNITS, Calendar
from monitor.span import Span
from monitor.tables import Row

LIST_COLUMNS = (
    *("started_at", "channel", "clip", "seconds", "complete", "coverage"),
    *("break_at", "position", "break_size", "labels", "id"),
    *("loudness_lufs", "programme_loudness_lufs"),
)
TOTAL_COLUMNS = (
    *("airings", "complete", "partial", "seconds", "breaks", "watched"),
    *("ad_minutes", "share_of_voice"),
)
BREAK_COLUMNS = (
    *("channel", "started_at", "seconds", "unidentified_seconds", "size"),
    *("started_by", "ended_by", "programme_loudness_lufs", "items"),
)
MAX_GROUPS = 1_000_000
_BATCH_SECONDS = 86_400.0
"""Breaks are assembled for this much air at a time, which bounds the memory."""


@dataclass(frozen=True, slots=True, eq=False)
class Scope:
    """The channels that share a calendar, and the report's period on it."""

    calendar: Calendar
    window: Span
    channels: frozenset[str]

    def format_period(self) -> str:
        start, end = map(self.calendar.to_datetime, self.window)
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} ({self.calendar.zone})"


@dataclass(slots=True)
class _Total:
    airing_count: int = 0
    complete_count: int = 0
    seconds: float = 0.0
    voice_seconds: float = 0.0
    """Without nested airings."""
    breaks: set[tuple[str, float]] = field(default_factory=set)


class _MarketTotals:
    """All advertising, whatever is selected, by the name of the period and the channel."""

    def __init__(self, periods: Mapping[Scope, Mapping[str, Span]], is_by_channel: bool) -> None:
        self.seconds = defaultdict[tuple[str, str], float](float)
        self.started_seconds = defaultdict[tuple[str, str], float](float)
        """Counts each item whole in the period of its start, as airings are counted."""
        self._names = {scope: [*each] or [""] for scope, each in periods.items()}
        self._spans = {scope: [*each.values()] or [scope.window] for scope, each in periods.items()}
        self._is_by_channel = is_by_channel

    def add_break(self, ad_break: AdBreak, scope: Scope, batch_span: Span) -> None:
        """Add the items that start in `batch_span`, and one that reaches into the period."""
        names, spans = self._names[scope], self._spans[scope]
        channel = ad_break.channel if self._is_by_channel else ""
        for item in ad_break.items:
            if item.is_nested or not (
                batch_span.start <= max(item.start, scope.window.start) < batch_span.end
            ):
                continue
            for index, seconds in split_item(item, spans):
                self.seconds[names[index], channel] += seconds
                if item.start >= spans[index].start:
                    self.started_seconds[names[index], channel] += item.seconds


class _Batch(NamedTuple):
    span: Span
    breaks: list[AdBreak]
    """Those that overlap `span`."""
    airings: list[AiringRow]
    """The selected ones of those breaks, and of the air around them."""


class Summary:
    def __init__(
        self,
        reader: EventLogReader,
        scopes: Sequence[Scope],
        clips: frozenset[str],
        labels: LabelSelector,
        break_gap_seconds: float | None,
    ) -> None:
        self._reader, self._scopes, self._clips, self._labels = reader, scopes, clips, labels
        self._break_gap_seconds = break_gap_seconds
        self._channel_scopes = {channel: scope for scope in scopes for channel in scope.channels}
        self._window = Span(
            min((scope.window.start for scope in scopes), default=0),
            max((scope.window.end for scope in scopes), default=0),
        )
        self._coverage = Coverage(reader, self._window)
        self._group_clips = cache(self._group_selected_clips)

    def list_airings(self) -> Iterator[Row]:
        for batch in self._iter_batches():
            for airing, ad_break, item in self._locate_airings(batch):
                to_datetime = self._channel_scopes[airing.channel].calendar.to_datetime
                row = airing.to_record(to_datetime)
                # A worker knows only registered clips, so it took any other ad for programme.
                if ad_break.items[0].kind != "airing" or any(
                    each.kind != "airing" and (each.id or each.position) for each in ad_break.items
                ):
                    row["programme_loudness_lufs"] = self._reader.get_programme_loudness(ad_break)
                row["break_at"] = to_datetime(round(ad_break.start, 3))
                row["position"], row["break_size"] = item.position, ad_break.size
                yield row

    def list_breaks(self) -> Iterator[Row]:
        """With a selection of clips, only the breaks that contain one of them."""
        for span, breaks, airings in self._iter_batches():
            ids = {airing.id for airing in airings} if self._clips or self._labels else None
            for each in breaks:
                scope = self._channel_scopes[each.channel]
                is_selected = ids is None or any(item.id in ids for item in each.items)
                if is_selected and _is_within(each.start, span, scope.window):
                    row = each.to_record(scope.calendar.to_datetime)
                    row["programme_loudness_lufs"] = self._reader.get_programme_loudness(each)
                    yield row

    def compute_totals(self, keys: Sequence[str]) -> Iterator[Row]:
        """Group by at most one of `PERIOD_UNITS`, and any of channel, clip, label, label:NAME."""
        units = [key for key in keys if key in PERIOD_UNITS]
        if len(units) > 1:
            raise UserError(f"--by: choose one of {' and '.join(units)}")
        periods = {
            scope: dict(scope.calendar.list_periods(units[0], scope.window) if units else [])
            for scope in self._scopes
        }
        key_functions = [self._build_key_function(key, periods) for key in keys]
        totals = defaultdict[tuple[str, ...], _Total](_Total)
        # Periods and channels without airings get a row, whose `watched` tells quiet from blind.
        if {*keys} <= {*units, "channel"}:
            for scope, names in periods.items():
                channels = scope.channels if "channel" in keys else [""]
                if len(totals) + len(channels) * len(names) > MAX_GROUPS:
                    raise UserError(f"--by: over {MAX_GROUPS:,} groups; shorten the period")
                for channel in channels:
                    for name in names if units else [""]:
                        totals[tuple(name if key in units else channel for key in keys)] = _Total()
        markets = _MarketTotals(periods, is_by_channel="channel" in keys)
        for batch in self._iter_batches():
            for ad_break in batch.breaks:
                markets.add_break(ad_break, self._channel_scopes[ad_break.channel], batch.span)
            for airing, ad_break, item in self._locate_airings(batch):
                total = totals[tuple(get_key(airing) for get_key in key_functions)]
                total.airing_count += 1
                total.complete_count += airing.complete
                total.seconds += airing.seconds
                total.voice_seconds += 0 if item.is_nested else airing.seconds
                total.breaks.add((airing.channel, ad_break.start))
        is_whole_market = {*keys} <= {*units, "channel"} and not (self._clips or self._labels)
        for values, total in sorted(totals.items()):
            group = dict(zip(keys, values, strict=True))
            spans = {s: periods[s].get(group[units[0]]) for s in periods} if units else None
            market = group[units[0]] if units else "", group.get("channel", "")
            ad_seconds = markets.seconds[market] if is_whole_market else total.voice_seconds
            market_seconds = markets.started_seconds[market]
            yield {
                **group,
                "airings": total.airing_count,
                "complete": total.complete_count,
                "partial": total.airing_count - total.complete_count,
                "seconds": round(total.seconds, 3),
                "breaks": len(total.breaks),
                "watched": self.compute_watched_share(group, spans),
                "ad_minutes": round(ad_seconds / 60, 3),
                "share_of_voice": (
                    round(total.voice_seconds / market_seconds, 4) if market_seconds else None
                ),
            }

    def compute_watched_share(
        self, group: Mapping[str, str], spans: Mapping[Scope, Span | None] | None = None
    ) -> float:
        """Return the share, rounded down, for the group's least searched clip."""
        channel = group.get("channel")
        parts = [
            (frozenset([channel]) if channel else scope.channels, span)
            for scope in ([self._channel_scopes[channel]] if channel else self._scopes)
            if (span := scope.window if spans is None else spans[scope])
        ]
        label_keys = tuple(key for key in group if key.startswith("label"))
        clips: Sequence[str | None] = [group.get("clip")]
        if "clip" not in group and (self._clips or self._labels or label_keys):
            clips = self._group_clips(label_keys).get(tuple(map(group.get, label_keys)), [])
        measure = self._coverage.measure_searched
        seconds = min(
            (sum(measure(channels, clip, span) for channels, span in parts) for clip in clips),
            default=0,
        )
        total_seconds = sum(len(channels) * span.seconds for channels, span in parts)
        return int(1000 * seconds / total_seconds + 1e-6) / 1000 if total_seconds else 0.0

    def _group_selected_clips(self, keys: tuple[str, ...]) -> dict[object, list[str]]:
        groups = defaultdict[object, list[str]](list)
        for clip in self._labels.clips & self._clips if self._clips else self._labels.clips:
            labels = self._reader.clips[clip].labels
            groups[tuple(_format_labels(key, labels) for key in keys)].append(clip)
        # A clip that was removed before the period belongs to an earlier campaign.
        for key, clips in groups.items():
            current = [clip for clip in clips if self._clips or not self._is_retired(clip)]
            groups[key] = self._coverage.remove_equivalent_clips(current or clips)
        return groups

    def _is_retired(self, clip: str) -> bool:
        intervals = self._reader.registrations.get(clip)
        return bool(intervals and intervals[-1].removed_at <= self._window.start)

    def _iter_batches(self) -> Iterator[_Batch]:
        """Breaks are assembled before the selection, which must not change positions."""
        scopes, extent = self._channel_scopes, add_context(self._reader.get_extent())
        start, end = max(self._window.start, extent.start), min(self._window.end, extent.end)
        channel = next(iter(scopes)) if len(scopes) == 1 else None
        while start < end:
            span = Span(start, min(start + _BATCH_SECONDS, end))
            rows = self._reader.query_airings(add_context(span), channel=channel)
            airings = [airing for airing in rows if airing.channel in scopes]
            breaks = self._reader.list_breaks(span, scopes, self._break_gap_seconds, airings)
            if self._clips:
                airings = [airing for airing in airings if airing.clip in self._clips]
            if self._labels:
                airings = [each for each in airings if self._labels.matches_labels(each.labels)]
            yield _Batch(span, breaks, airings)
            start = span.end

    def _locate_airings(self, batch: _Batch) -> Iterator[tuple[AiringRow, AdBreak, BreakItem]]:
        items = {item.id: (each, item) for each in batch.breaks for item in each.items}
        for airing in batch.airings:
            window = self._channel_scopes[airing.channel].window
            if _is_within(airing.started_at, batch.span, window):
                yield airing, *items[airing.id]

    def _build_key_function(
        self, key: str, periods: Mapping[Scope, Mapping[str, Span]]
    ) -> Callable[[AiringRow], str]:
        if key in PERIOD_UNITS:
            names = {scope: list(spans) for scope, spans in periods.items()}
            ends = {scope: [span.end for span in periods[scope].values()] for scope in periods}

            def get_period_name(airing: AiringRow) -> str:
                scope = self._channel_scopes[airing.channel]
                return names[scope][bisect_right(ends[scope], airing.started_at)]

            return get_period_name
        if key in ("channel", "clip"):
            return lambda airing: str(getattr(airing, key))
        prefix, _, name = key.partition(":")
        if prefix != "label":
            expected = f"{', '.join(PERIOD_UNITS)}, channel, clip or label:NAME"
            raise UserError(f"--by {key}: expected {expected}")
        if key != "label" and not any(name in clip.labels for clip in self._reader.clips.values()):
            raise UserError(f"--by {key}: no clip in the event log has the label {name!r}")
        return lambda airing: _format_labels(key, airing.labels)


def _is_within(time: float, first: Span, second: Span) -> bool:
    return first.start <= time < first.end and second.start <= time < second.end


def _format_labels(key: str, labels: Mapping[str, str]) -> str:
    if key == "label":
        return " ".join(map("=".join, sorted(labels.items())))
    return labels.get(key.removeprefix("label:"), "")
