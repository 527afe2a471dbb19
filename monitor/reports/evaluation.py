"""Scores the airings found in a recording against the truth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil
from pathlib import Path
from typing import Protocol

from monitor.reports.truth import TrueAiring
from monitor.tables import Row, write_atomically

MISTAKE_COLUMNS = ("mistake", "clip", "start", "end", "complete", "confidence")
_FALSE_ALARM_COST = 2


class FoundAiring(Protocol):
    @property
    def clip(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def complete(self) -> bool: ...
    @property
    def confidence(self) -> float: ...


@dataclass(frozen=True, slots=True)
class Evaluation:
    hits: Sequence[tuple[TrueAiring, FoundAiring]]
    misses: Sequence[TrueAiring]
    false_alarms: Sequence[FoundAiring]

    def compute_scores(self, reference_seconds: float, query_seconds: float) -> Row:
        """A score that would divide by zero is None."""
        hits, misses, false_alarms = len(self.hits), len(self.misses), len(self.false_alarms)
        miss_rate = _compute_ratio(misses, hits + misses) or 0.0
        alarm_rate = _compute_ratio(false_alarms, reference_seconds / 3600 * query_seconds / 3600)
        errors = sorted(
            abs(error)
            for true, found in self.hits
            for error in (found.start - true.start, found.end - true.end)
        )
        return {
            "hits": hits,
            "misses": misses,
            "false_alarms": false_alarms,
            "misjudged": len(self._list_misjudged()),
            "precision": _compute_ratio(hits, hits + false_alarms),
            "recall": _compute_ratio(hits, hits + misses),
            "f_measure": _compute_ratio(2 * hits, 2 * hits + misses + false_alarms),
            "ndcr": None if alarm_rate is None else miss_rate + _FALSE_ALARM_COST * alarm_rate,
            **{
                f"edge_error_{name}": errors[ceil(share * len(errors)) - 1] if errors else None
                for name, share in (("median", 0.5), ("p95", 0.95), ("max", 1))
            },
        }

    def list_mistakes(self) -> list[Row]:
        mistakes: list[tuple[str, TrueAiring | FoundAiring]] = [
            *(("miss", true) for true in self.misses),
            *(("false alarm", found) for found in self.false_alarms),
            *(("misjudged", found) for found in self._list_misjudged()),
        ]
        return [
            {"mistake": kind} | {name: getattr(airing, name, None) for name in MISTAKE_COLUMNS[1:]}
            for kind, airing in sorted(mistakes, key=lambda mistake: mistake[1].start)
        ]

    def compute_curve(self) -> Iterator[tuple[float, float]]:
        """Yield recall and precision at each confidence threshold, highest first."""
        ranked = [(found.confidence, True) for _, found in self.hits]
        ranked += [(found.confidence, False) for found in self.false_alarms]
        hit_count = total_count = 0
        for _, tied in groupby(sorted(ranked, reverse=True), key=lambda entry: entry[0]):
            outcomes = [is_hit for _, is_hit in tied]
            hit_count, total_count = hit_count + sum(outcomes), total_count + len(outcomes)
            yield hit_count / max(len(self.hits) + len(self.misses), 1), hit_count / total_count

    def _list_misjudged(self) -> list[FoundAiring]:
        return [found for true, found in self.hits if true.complete not in (None, found.complete)]


def evaluate_airings(truth: Sequence[TrueAiring], airings: Sequence[FoundAiring]) -> Evaluation:
    """Pair airings of one clip that overlap by half of the shorter, closest edges first."""
    by_clip = defaultdict(list)
    for found in airings:
        by_clip[found.clip].append(found)
    candidates = [
        (true, found)
        for true in truth
        for found in by_clip[true.clip]
        if min(true.end, found.end) - max(true.start, found.start)
        >= min(true.end - true.start, found.end - found.start) / 2
    ]
    candidates.sort(key=lambda c: abs(c[0].start - c[1].start) + abs(c[0].end - c[1].end))
    hits: dict[TrueAiring, FoundAiring] = {}
    claimed = set()
    for true, found in candidates:
        if true not in hits and id(found) not in claimed:
            hits[true] = found
            claimed.add(id(found))
    return Evaluation(
        list(hits.items()),
        [true for true in truth if true not in hits],
        [found for found in airings if id(found) not in claimed],
    )


def save_plot(evaluation: Evaluation, title: str, path: Path) -> None:
    """Save the precision-recall curve, in the format of the file's suffix."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    if points := list(evaluation.compute_curve()):
        recalls, precisions = zip((0.0, points[0][1]), *points, strict=True)
        axes.step(recalls, precisions, where="pre", label="by falling confidence")
        axes.plot(*points[-1], "o", label="all airings, as reported")
        axes.legend(loc="lower left")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.03), ylim=(0, 1.03))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)


def _compute_ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
