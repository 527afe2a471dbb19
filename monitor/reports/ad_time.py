"""Advertising time and share of voice. Both count the items of breaks, less the nested ones."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from monitor.breaks import AdBreak, BreakItem
from monitor.reports.log_queries import EventLogReader
from monitor.span import Span


class AdTime(NamedTuple):
    seconds: float
    unidentified_seconds: float


class VoiceShare(NamedTuple):
    kind: str
    value: str
    seconds: float
    share: float


def split_item(item: BreakItem, spans: Sequence[Span]) -> Iterator[tuple[int, float]]:
    """Yield the index of each of the sorted, disjoint `spans` that it overlaps, and the seconds."""
    index = max(bisect_right(spans, (item.start,)) - 1, 0)
    while index < len(spans) and spans[index].start < item.end:
        start, end = spans[index]
        if end > item.start:
            yield index, min(end, item.end) - max(start, item.start)
        index += 1


def measure_ad_seconds(breaks: Iterable[AdBreak], spans: Sequence[Span]) -> list[AdTime]:
    """Return the time in each of the sorted, disjoint `spans`, summed over channels."""
    seconds, unidentified_seconds = [0.0] * len(spans), [0.0] * len(spans)
    for item in _iter_items(breaks):
        for index, overlap in split_item(item, spans):
            seconds[index] += overlap
            unidentified_seconds[index] += overlap * (item.kind == "unidentified")
    return list(map(AdTime, seconds, unidentified_seconds, strict=True))


def compute_share_of_voice(
    reader: EventLogReader, breaks: Iterable[AdBreak], label: str | None
) -> list[VoiceShare]:
    """Group airings by their clip's value for `label`, or by clip. Other items have no value."""
    by_name, groups = defaultdict[str, float](float), defaultdict[tuple[str, str], float](float)
    for item in _iter_items(breaks):
        if item.kind == "airing":
            by_name[item.name or ""] += item.seconds
        else:
            groups[item.kind, ""] += item.seconds
    for name, seconds in by_name.items():
        if label is None:
            groups["airing", name] = seconds
        else:
            clip = reader.clips.get(name)
            groups["airing", clip.labels.get(label, "") if clip else ""] += seconds
    total_seconds = sum(groups.values()) or 1.0
    shares = (VoiceShare(*key, seconds, seconds / total_seconds) for key, seconds in groups.items())
    return sorted(shares, key=lambda each: (-each.seconds, each.value))


def _iter_items(breaks: Iterable[AdBreak]) -> Iterator[BreakItem]:
    return (item for each in breaks for item in each.items if not item.is_nested)
