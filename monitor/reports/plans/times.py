"""Parses a plan's times and time windows."""

import re
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import NamedTuple

from monitor.reports.plans.dates import expand_serial
from monitor.zones import parse_zone

DAY_SECONDS = 86_400
_HALF_DAY_SECONDS = 43_200

_MERIDIEM = r"[ap]\.?(?:\s?m\.?)?"
# A timecode's frames are dropped.
_CLOCK = rf"""(\d\d?(?:[:h.]?[0-5]\d(?::[0-5]\d(?:[.,]\d+)?(?:[:;]\d\d)?)?|h)?)\s*({_MERIDIEM})?"""
_TIMES = re.compile(
    rf"""(?:(.*?\d)(?:,?\s+|t)|([a-z][a-z ,/–-]*)\s)??{_CLOCK}
    (?:\s*(?:[-–—]|to)\s*{_CLOCK})?
    \s*(z|utc|gmt)?(?:(?:(?<=[\sct])|(?=\+))([+-]\d\d(?::?\d\d)?))?""",
    re.VERBOSE,
)
# `-09:00` ends a window, except after these forms.
_BEFORE_NEGATIVE_OFFSET = re.compile(
    r"""(?:\dt\d\d:\d\d[\d:.,]*|\d,?\ \d\d?:\d\d(?::\d\d[\d.,]*|\ (?:[ap]m\ )?))\ ?(?=-\d\d:\d\d$)
    |\d[\ t]\d\d:[\d:.,]+\ ?(?=-\d\d$)
    |:\d\d[\d.,apm\ ]*(?=-\d{4}$)""",
    re.VERBOSE,
)
_NAMED_TIMES = re.compile(r"(?:12(?::00)? ?)?(?:(noon)|midnight|mid\b)|12(?::00)? ?(?:(n)|m)\b")
_ISO_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ]([01]\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)(Z?)"
)
_DAY_FRACTION = re.compile(r"0[.,](?![0-5]\d$)\d+")


class _Clock(NamedTuple):
    digits: str
    meridiem: str | None


class _TimeCell(NamedTuple):
    date: str
    weekdays: str
    start: _Clock
    end: _Clock | None
    zone: tzinfo | None


class Times(NamedTuple):
    """Times of day in seconds, and whatever else their cells state."""

    start: float
    end: float | None
    date: str
    end_date: str
    weekdays: str
    zone: tzinfo | None
    end_zone: tzinfo | None


@lru_cache(maxsize=2**14)
def parse_times(text: str, end_text: str = "", meridiem: str = "", end_meridiem: str = "") -> Times:
    """Parse a time or a window from the time, end and AM/PM cells of a row."""
    # An as-run log has a distinct timestamp in each row, so the cache does not help it.
    if not (end_text or meridiem) and (iso := _ISO_TIMESTAMP.fullmatch(text)):
        start = 3600 * int(iso[2]) + 60 * int(iso[3]) + float(iso[4])
        return Times(start, None, iso[1], "", "", UTC if iso[5] else None, None)
    cell = _split_cell(text, bool(meridiem))
    end_cell = _split_cell(end_text, bool(meridiem or end_meridiem)) if end_text else None
    if end_cell and (cell.end or end_cell.end):
        raise ValueError(f"{text!r} and {end_text!r} give more than one end time")
    first, last = cell.start, end_cell.start if end_cell else cell.end
    if meridiem and not (first.meridiem or (cell.end and cell.end.meridiem)):
        first = first._replace(meridiem=_parse_meridiem(meridiem))
    if last and end_meridiem and not last.meridiem:
        last = last._replace(meridiem=_parse_meridiem(end_meridiem))
    start = _to_seconds(first)
    end = last and _to_seconds(last)
    if last and end is not None and bool(first.meridiem) != bool(last.meridiem):
        # The unmarked time is the one that gives the shorter window: `11-1p` starts at 11 AM.
        seconds = (end - start) % _HALF_DAY_SECONDS or _HALF_DAY_SECONDS
        if last.meridiem and 3600 <= start < 13 * 3600:
            start = (end - seconds) % DAY_SECONDS
        elif first.meridiem and 3600 <= end < 13 * 3600:
            end = start + seconds
            if meridiem and end % _HALF_DAY_SECONDS < start % _HALF_DAY_SECONDS:
                raise ValueError(f"{meridiem!r} may apply to either end of {text!r}; mark both")
    if cell.end and end == start:
        end = start + DAY_SECONDS
    elif end is not None and start % 1800 == 0 and end % 1800 in (1740, 1799):
        end += 1800 - end % 1800  # `6:00-8:59` includes its last minute.
    end_date, end_zone = (end_cell.date, end_cell.zone) if end_cell else ("", None)
    return Times(start, end, cell.date, end_date, cell.weekdays, cell.zone, end_zone or cell.zone)


def _split_cell(text: str, has_meridiem_cell: bool) -> _TimeCell:
    # A whole serial number is a date without a time.
    spelling = " ".join((text if text.isdigit() else expand_serial(text)).lower().split())
    if _DAY_FRACTION.fullmatch(spelling):
        minutes, seconds = divmod(round(float(spelling.replace(",", ".")) * DAY_SECONDS), 60)
        spelling = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    spelling = _NAMED_TIMES.sub(lambda name: "12p" if name[1] or name[2] else "12a", spelling)
    offset = ""
    if len(spelling) < 80 and (before := _BEFORE_NEGATIVE_OFFSET.search(spelling)):
        spelling, offset = spelling[: before.end()], spelling[before.end() :]
    if match := len(spelling) < 80 and _TIMES.fullmatch(spelling):
        date, weekdays, start, meridiem, end, end_meridiem, utc, suffix = match.groups()
        is_number = start.isdigit() and (date or (len(start) < 3 and not has_meridiem_cell))
        if (meridiem or end or not is_number) and not start.startswith("0."):
            zone_name = offset or suffix or utc
            return _TimeCell(
                date or "",
                weekdays or "",
                _Clock(start, meridiem),
                _Clock(end, end_meridiem) if end else None,
                parse_zone(zone_name) if zone_name else None,
            )
    raise ValueError(f"cannot read the time {text[:80]!r}; write 20:15:00 or 06:00-09:00")


def _parse_meridiem(text: str) -> str:
    if not re.fullmatch(_MERIDIEM, text.lower()):
        raise ValueError(f"expected AM or PM, got {text!r}")
    return text.lower()


@lru_cache(maxsize=2**14)
def _to_seconds(clock: _Clock) -> float:
    digits = clock.digits
    if digits.isdigit() and len(digits) > 2:
        digits = f"{digits[:-2]}:{digits[-2:]}"
    parts = re.split("[:h.]", digits, maxsplit=1)
    hour, minute, second = int(parts[0]), 0, 0.0
    if len(parts) > 1 and parts[1]:
        minute = int(parts[1][:2])
        second = float(re.split("[:;]", parts[1][3:])[0].replace(",", ".") or 0)
    is_pm = (clock.meridiem or "").startswith("p")
    if hour >= (24 if is_pm else 13 if clock.meridiem else 48):
        raise ValueError(f"cannot read the time {clock.digits!r}: the hour is out of range")
    if clock.meridiem:
        hour = hour % 12 + 12 * is_pm
    return 3600 * hour + 60 * minute + second
