"""Parses dates and date ranges, in the one order of day and month that fits a whole file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from monitor.sheets import Record

_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?")
_SERIAL_EPOCH = datetime(1899, 12, 30)
_AFFIXES = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[ t]0?0:00\S*$"
)
_RANGE_SEPARATOR = re.compile(r"[-–—/]|\.\.|\bto\b|\bthru\b|\bthrough\b")
_DAY_RANGE = re.compile(r"[a-z]+\.? \d\d? ?[-–] ?\d\d?")
_UNAMBIGUOUS_LAYOUTS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y")
_LAYOUTS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


def expand_serial(text: str) -> str:
    """Turn a spreadsheet's day count, which an unformatted cell shows, into a timestamp."""
    if not _SERIAL.fullmatch(text):
        return text
    return str(_SERIAL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400)))


def split_date_words(text: str) -> list[str]:
    words = re.findall(r"[a-z]+|\d+", _AFFIXES.sub("", expand_serial(text).lower()))
    return [word[:3] if word.isalpha() else word for word in words]


@lru_cache(maxsize=2**14)
def parse_date(text: str, order: str, near: date | None = None) -> date | None:
    """Return None if `text` is no date. One without a year needs a date that it is `near`."""
    words = split_date_words(text)
    if near and len(words) == 2:
        years = range(near.year - 1, near.year + 2)
        days = filter(None, (parse_date(f"{' '.join(words)} {year}", order) for year in years))
        return min(days, key=lambda day: abs(day - near), default=None)
    compact = ["%Y%m%d"] if list(map(len, words)) == [len("20260314")] else []
    for layout in (*compact, *_UNAMBIGUOUS_LAYOUTS, *_LAYOUTS[order]):
        with suppress(ValueError):
            day = datetime.strptime(" ".join(words), layout).date()
            return day if 1970 < day.year < 2200 else None
    return None


@lru_cache(maxsize=2**14)
def parse_date_range(text: str, order: str, near: date | None = None) -> tuple[date, date] | None:
    """Return the first and last day of a date, `1/4-1/8/2027`, `4-8 Jan 2027` or the like."""
    if len(text) > 80:
        return None
    if not _DAY_RANGE.fullmatch(text.lower()) and (day := parse_date(text, order, near)):
        return day, day
    for separator in _RANGE_SEPARATOR.finditer(text.lower()):
        left, right = map(split_date_words, (text[: separator.start()], text[separator.end() :]))
        if len(left) == 2 and left[0].isalpha() and all(map(str.isdigit, right)):
            right.insert(0, left[0])
        elif len(left) == 1 and len(right) > 1 and right[1].isalpha():
            left.append(right[1])
        last = parse_date(" ".join(right), order, near)
        if last and (first := parse_date(" ".join(left), order, last)):
            return first, last
    return None


def infer_date_order(records: Mapping[tuple[str, date | None], Record]) -> str:
    """`records` has the first row for each `text` and `near`. Raise UserError on ambiguity."""
    orders = list(_LAYOUTS)
    for (text, near), record in records.items():
        fitting = [order for order in _LAYOUTS if parse_date_range(text, order, near)]
        if fitting and set(orders).isdisjoint(fitting):
            raise record.build_error(
                f"cannot read the date {text!r} in the order of the others"
                f" ({' or '.join(orders)}); write it as 2026-03-14"
            )
        orders = [order for order in orders if order in fitting] or orders
    for (text, near), record in records.items():
        readings = {
            order: days for order in orders if (days := parse_date_range(text, order, near))
        }
        if len(set(readings.values())) > 1:
            choices = " or ".join(f"{order} for {days[0]}" for order, days in readings.items())
            raise record.build_error(f"the date {text!r} is ambiguous: pass --date-order {choices}")
    return orders[0]
