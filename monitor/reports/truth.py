"""Reads the ground truth of a recording."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from monitor.config import parse_duration
from monitor.sheets import CLIP_COLUMN, Column, NameResolver, Record, normalise_name, read_records

_COLUMNS = {
    "clip": CLIP_COLUMN,
    "start": Column(("start", "start time", "start s", "from", "in")),
    "end": Column(("end", "end time", "end s", "to", "out")),
    "complete": Column(("complete", "whole"), required=False),
}
_EDGES = ("start", "end")
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r"\d+,(\d\d?|\d{4,})|(0|\d{4,}),\d+")
_BOOLEANS = {
    "": None,
    **dict.fromkeys(("yes", "y", "true", "1"), True),
    **dict.fromkeys(("no", "n", "false", "0"), False),
}


@dataclass(frozen=True, slots=True)
class TrueAiring:
    clip: str
    start: float
    end: float
    complete: bool | None = None


def read_truth(path: Path, clips: Collection[str], recording_seconds: float) -> list[TrueAiring]:
    records = read_records(path, _COLUMNS)
    resolver = NameResolver({clip: clip for clip in clips})
    times = (record.cells[edge] for record in records for edge in _EDGES)
    decimal_comma = any(map(_UNAMBIGUOUS_DECIMAL_COMMA.fullmatch, times))
    lines: dict[TrueAiring, int] = {}
    for record in records:
        clip = resolver.resolve_name(record.cells["clip"])
        start, end = (_parse_seconds(record, edge, decimal_comma) for edge in _EDGES)
        complete = normalise_name(record.cells.get("complete", ""))
        if clip not in clips:
            raise record.build_error(f"{clip!r} is not on the watchlist")
        if end <= start:
            raise record.build_error("the end must come after the start")
        if start >= recording_seconds:
            raise record.build_error(
                f"the start, {start:g} s, is past the recording's end at {recording_seconds:.0f} s"
            )
        if complete not in _BOOLEANS:
            raise record.build_error(f"complete is {record.cells['complete']!r}; write yes or no")
        airing = TrueAiring(clip, start, end, _BOOLEANS[complete])
        if airing in lines:
            raise record.build_error(f"repeats line {lines[airing]}")
        lines[airing] = record.line
    return list(lines)


def _parse_seconds(record: Record, column: str, decimal_comma: bool) -> float:
    text = record.cells[column]
    if re.fullmatch(r"\d{1,3},\d{3}\.\d+|\d\.\d+[eE][+-]\d\d", text):
        return float(text.replace(",", ""))
    grouping, decimal = (".", ",") if decimal_comma else (",", ".")
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{grouping}]\d{{3}}", text):
        raise record.build_error(
            f"the {column} {text!r} is ambiguous; write {text.replace(grouping, decimal)}"
            f" or {text.replace(grouping, '')}"
        )
    try:
        return parse_duration(text.replace(",", "."))
    except ValueError:
        raise record.build_error(
            f"cannot read the {column} {text!r}; write seconds (75.2) or a time (0:01:15.2)"
        ) from None
