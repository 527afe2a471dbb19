"""Parses time zones and the start of a broadcast day. Both parsers raise ValueError."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo


@cache
def parse_zone(name: str) -> tzinfo:
    """Accept an IANA name, or an offset such as +05:30."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        if re.fullmatch(r"[+-]\d\d(:?\d\d)?", name):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except KeyError, OSError, ValueError:
        raise ValueError(
            f"unknown time zone {name!r}; use a name such as Europe/London, or +01:00"
        ) from None


def parse_day_start(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError(f"expected a time of day such as 06:00, got {text!r}")
    return timedelta(hours=int(match[1]), minutes=int(match[2]))
