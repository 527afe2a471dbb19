"""Reconstructs an airing's time map from its event."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from monitor.span import Span
from monitor.web.query import Json

_EDGE_TOLERANCE_SECONDS = 0.1
_MIN_CROP_SHARE = 0.2


class MapSegment(NamedTuple):
    """An interval of the clip, and the seconds after the airing's start at which it aired."""

    clip: Span
    aired: Span


def build_time_map(airing: Json, clip_seconds: float | None, body: Span | None) -> list[MapSegment]:
    """`clip_seconds` and `body`, the clip without its padding, are None without a master."""
    seconds = airing["end"] - airing["start"]
    absent = [
        (each["kind"], Span(each["from"], each["to"]))
        for each in airing["differences"]
        if each["kind"] in ("missing", "unseen")
    ]
    if clip_seconds is None:
        skipped = (span for kind, span in absent if kind == "missing" or not span.start)
        clip_seconds = seconds + sum(span.seconds for span in skipped)
    body = body or Span(0.0, clip_seconds)
    # Padding that did not air is not a difference, so each edge has two candidates.
    starts, ends = [0.0, body.start], [clip_seconds, body.end]
    if absent and absent[0][1].start <= body.start + _EDGE_TOLERANCE_SECONDS:
        starts = [absent.pop(0)[1].end]
    if absent and absent[-1][1].end >= body.end - _EDGE_TOLERANCE_SECONDS:
        ends = [absent.pop()[1].start]
    # An unseen interval inside the airing took its time on air. A missing one did not.
    cuts = [edge for kind, span in absent if kind == "missing" for edge in span]
    candidates = ([start, *cuts, end] for start, end in product(starts, ends))
    edges = min(candidates, key=lambda edges: abs(_sum_intervals(edges) - seconds))
    scale, elapsed, segments = seconds / max(_sum_intervals(edges), 1e-3), 0.0, []
    for clip in map(Span, edges[::2], edges[1::2], strict=True):
        if clip.seconds > 0:
            segments.append(MapSegment(clip, Span(elapsed, elapsed + scale * clip.seconds)))
            elapsed += scale * clip.seconds
    return segments


def _sum_intervals(edges: Sequence[float]) -> float:
    return sum(edges[1::2]) - sum(edges[::2])


def to_aired_time(clip_time: float, time_map: Sequence[Json]) -> float:
    """Apply the API's `time_map`. A time that did not air maps to the cut that removed it."""
    aired_time = 0.0
    for segment in time_map:
        if clip_time >= segment["from"]:
            share = min(1, (clip_time - segment["from"]) / (segment["to"] - segment["from"]))
            aired_time = (1 - share) * segment["aired_from"] + share * segment["aired_to"]
    return aired_time


def compute_crop(region: Json) -> str:
    """Return an SVG viewBox, in shares of the frame, that has the frame's shape around `region`."""
    extent = max(region["right"] - region["left"], region["bottom"] - region["top"])
    size = min(1, max(_MIN_CROP_SHARE, 1.5 * extent))
    left, top = (
        min(max(0, (region[first] + region[last] - size) / 2), 1 - size)
        for first, last in (("left", "right"), ("top", "bottom"))
    )
    return f"{left:.4f} {top:.4f} {size:.4f} {size:.4f}"
