"""Assign each recording of an import its span in UTC."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from monitor.errors import UserError
from monitor.ingest import Recording
from monitor.scanning.chunks import measure_duration
from monitor.span import Span

NAME_RESOLUTION_SECONDS = 1.0
_MAX_SPLIT_LOSS_SECONDS = 10.0
"""A file that is split in mid-GOP starts at its next key frame."""
_DIRECTIVES = {
    "%Y": r"\d{4}",
    "%j": r"\d{3}",
    "%f": r"\d{1,6}",
    "%z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%%": "%",
}
_DIRECTIVES |= dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"\d\d")
_DIRECTIVES |= dict.fromkeys(("%b", "%B", "%a", "%A", "%p"), "[A-Za-z]+")
_DEFAULT_TIME = re.compile(r"(?<!\d)\d{4}" + r"([-_.T ]?)\d\d" * 3 + r"(?:([-_.:h]?)\d\d)?" * 2)


class TimedRecording(NamedTuple):
    recording: Recording
    span: Span


def chain_recordings(
    paths: Sequence[Path], start: float, program: int | None
) -> list[TimedRecording]:
    """Each file follows the previous one. An unreadable or missing file is an error."""
    timed: list[TimedRecording] = []
    for path in paths:
        recording = Recording.open(path, program)
        if timed:
            start = timed[-1].span.start + _measure_step(timed[-1], recording)
        timed.append(_time_recording(recording, start))
    return timed


def parse_time_in_name(path: Path, pattern: str, zone: tzinfo) -> float:
    """Find the `strptime` pattern anywhere in the file's path, nearest to its end."""
    parts = re.split(r"(%.)", pattern)
    if unknown := [part for part in parts[1::2] if part not in _DIRECTIVES]:
        raise UserError(f"the time pattern cannot have {unknown[0]}; use {' '.join(_DIRECTIVES)}")
    if not ({"%Y", "%y"} & {*parts} and {"%d", "%j"} & {*parts} and {"%H", "%I"} & {*parts}):
        raise UserError("the time pattern needs a date and an hour, as in %Y%m%d-%H%M%S")
    expression = "".join(_DIRECTIVES.get(part) or re.escape(part) for part in parts)
    texts = re.findall(rf"(?<!\d){expression}(?!\d)", str(path.absolute()))
    try:
        start = datetime.strptime(texts[-1], pattern)
    except IndexError, ValueError, re.PatternError:
        raise UserError(f"{path}: the name has no valid time of the form {pattern}") from None
    start = start.replace(tzinfo=start.tzinfo or zone)
    if start.timestamp() != start.replace(fold=1).timestamp():
        raise UserError(
            f"{path}: {start:%Y-%m-%d %H:%M} is ambiguous or skipped in {zone}, as the clocks "
            "change; import this file with --recorded-at"
        )
    return start.timestamp()


def place_recordings(
    paths: Sequence[Path],
    pattern: str | None,
    zone: tzinfo,
    known: Sequence[Span],
    program: int | None,
) -> tuple[list[TimedRecording], list[UserError]]:
    """Time each file by its name alone, and return the errors of those that are skipped."""
    starts, timed, errors, ends = {}, [], [], [span.end for span in known]
    for path in paths:
        try:
            starts[path] = parse_time_in_name(path, pattern or _guess_pattern(path), zone)
        except UserError as error:
            errors.append(error)
    for path, start in sorted(starts.items(), key=lambda item: item[1]):
        # A name has whole seconds, so a file that starts this near another's end continues it.
        start = next((end for end in ends if abs(end - start) < NAME_RESOLUTION_SECONDS), start)
        try:
            timed.append(_time_recording(Recording.open(path, program), start))
            ends.append(timed[-1].span.end)
        except UserError as error:
            errors.append(error)
    return timed, errors


def _guess_pattern(path: Path) -> str:
    """Accept year, month, day, hour and optionally more, with any single separators."""
    if not (match := _DEFAULT_TIME.search(path.stem)):
        raise UserError(f"{path}: the name has no time such as 20260301-2000; set `time_in_name`")
    fields = zip(match.groups(), "mdHMS", strict=True)
    return "%Y" + "".join(f"{gap}%{field}" for gap, field in fields if gap is not None)


def _time_recording(recording: Recording, start: float) -> TimedRecording:
    seconds = measure_duration(recording.path, recording.program)
    return TimedRecording(recording, Span(start, start + seconds))


def _measure_step(previous: TimedRecording, recording: Recording) -> float:
    """Return the seconds between two files' first pictures, by their timestamps if those run on."""
    step, seconds = recording.origin - previous.recording.origin, previous.span.seconds
    if step > seconds + _MAX_SPLIT_LOSS_SECONDS:
        raise UserError(
            f"{recording.path}: its timestamps start {step - seconds:.0f} s after the end of "
            f"{previous.recording.path}; import it with a --recorded-at of its own"
        )
    return step if step > max(seconds - NAME_RESOLUTION_SECONDS, seconds / 2) else seconds
