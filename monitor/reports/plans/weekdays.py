"""Parses sets of weekdays. Monday is 0."""

import re
from collections.abc import Sequence
from functools import lru_cache

ALL_WEEKDAYS = frozenset(range(7))

_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TOKENS = {name[:length]: day for day, name in enumerate(_NAMES) for length in (2, 3, 9)}
_TOKENS |= {"m": 0, "tues": 1, "w": 2, "weds": 2, "r": 3, "thur": 3, "thurs": 3, "f": 4}
_AMBIGUOUS_TOKENS = {"t": (1, 3), "s": (5, 6)}
_TOKEN = re.compile("|".join(sorted([*_TOKENS, *_AMBIGUOUS_TOKENS], key=len, reverse=True)))
_PHRASES = {"daily": "mo-su", "every day": "mo-su", "all": "mo-su"}
_PHRASES |= {"weekdays": "mo-fr", "weekday": "mo-fr", "weekends": "sa-su", "weekend": "sa-su"}
_PLACEHOLDERS = "-._0n"
_MASK = re.compile("".join(f"[{_PLACEHOLDERS}xy1{n}{name[0]}]" for n, name in enumerate(_NAMES, 1)))


@lru_cache(maxsize=4096)
def parse_weekdays(text: str) -> frozenset[int]:
    """Accept `Mo-Fr`, `M,W,F`, `TuTh`, `weekends`, or seven positions such as `M-W-F--`."""
    spelling = re.sub(r"\s*(?:[-–—]|\bto\b|\bthru\b|\bthrough\b)\s*", "-", text.lower())
    spelling = _PHRASES.get(spelling, spelling)
    days: list[int] = []
    if _MASK.fullmatch(spelling):
        days = [day for day, mark in enumerate(spelling) if mark not in _PLACEHOLDERS]
    elif not _TOKEN.sub("", spelling).strip(" ,;/&+.-"):
        days = resolve_weekdays(tokens := _TOKEN.findall(spelling))
        separators = _TOKEN.split(spelling)[1:-1]
        is_list = len(tokens) > 2 and set(separators) == {"-"}
        for index, separator in enumerate(separators if days and not is_list else ()):
            if "-" in separator:
                first, last = days[index : index + 2]
                if tokens[index + 1] == "s" and first != 5:
                    raise ValueError(f"the days {text!r} are ambiguous; write Sa or Su")
                days += [(first + offset) % 7 for offset in range((last - first) % 7)]
    if not days:
        raise ValueError(f"cannot read the days {text!r}; write Mo-Fr or Mo,We,Fr")
    return frozenset(days)


def is_weekday_name(token: str) -> bool:
    return token in _TOKENS or token in _AMBIGUOUS_TOKENS


def resolve_weekdays(tokens: Sequence[str]) -> list[int]:
    """Resolve `t` and `s` by their neighbours. Return an empty list if that is impossible."""
    days: list[int] = []
    for index, token in enumerate(tokens):
        if token in _TOKENS:
            days.append(_TOKENS[token])
        elif days:
            days.append(min(_AMBIGUOUS_TOKENS[token], key=lambda day: (day - days[-1] - 1) % 7))
        elif token == "t":
            days.append(1)
        elif following := tokens[index + 1 :]:
            days.append(5 if following[0].startswith("s") else 6)
        else:
            return []
    return days
