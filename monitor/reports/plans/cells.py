"""Parses the counts, amounts, lengths and rotations of a plan."""

import re
from decimal import Decimal
from functools import lru_cache

MAX_SPOT_COUNT = 100_000

_COUNT = re.compile(
    r"(\d{1,3}[,.\s]\d{3}|\d{1,9})(?:[.,]00?)? ?(?:x|spots?)? ?(?:(?:/|per) ?(\w+))?"
)
_PERIOD_DAYS = {None: 0, "d": 1, "day": 1, "w": 7, "wk": 7, "week": 7}
_CURRENCY = re.compile(r"^([a-z]{3}|[a-z]{0,2}[$€£¥₹])|([a-z]{3}|[$€£¥₹]|kr\.?)$")
_FREE_OF_CHARGE = ("n/c", "nc", "no charge", "bonus", "free", "foc", "-", "$-")
_LENGTH = re.compile(
    r"(?:(?:00?:)?(\d\d?)?:)?(\d{1,4}(?:[.,]\d+)?)(?:[:;]\d\d)? ?(?:s|sec\w*|[\"”″])?"
)
_PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?) ?%")
_ROTATION_SEPARATOR = re.compile(r"\(?\d+(?:\.\d+)? ?%\)?|[,;/|+&\n]|\s(?:or|and)\s")


@lru_cache(maxsize=4096)
def parse_count(text: str) -> tuple[int, int]:
    """Return the number of spots, and the days of its period (`3/wk` gives 7) or else 0."""
    match = _COUNT.fullmatch(text.lower())
    if not match or match[2] not in _PERIOD_DAYS:
        raise ValueError(f"cannot read the spot count {text!r}; write a whole number")
    if (count := int(re.sub(r"\D", "", match[1]))) > MAX_SPOT_COUNT:
        raise ValueError(f"the spot count {text} is over {MAX_SPOT_COUNT:,}")
    return count, _PERIOD_DAYS[match[2]]


@lru_cache(maxsize=4096)
def parse_rate(text: str) -> Decimal:
    if text.lower() in _FREE_OF_CHARGE:
        return Decimal(0)
    number = _CURRENCY.sub("", "".join(text.lower().split()))
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number):
        raise ValueError(f"the rate {text!r} is ambiguous; write it with two decimals")
    if re.fullmatch(r"\d\.\d+e\+0\d", number):
        return Decimal(f"{Decimal(number):f}")
    if grouped := re.fullmatch(
        r"([1-9]\d{0,2}([,.'\u2019])(?:\d\d\d?\2)*\d{3})((?!\2)[.,]\d+)?", number
    ):
        number = number.replace(grouped[2], "")
    if not re.fullmatch(r"\d{1,12}([.,]\d{1,15})?", number):
        raise ValueError(f"cannot read the rate {text!r}; write an amount such as 1200.50")
    return Decimal(number.replace(",", "."))


@lru_cache(maxsize=4096)
def parse_length(text: str) -> float:
    """Return the seconds in `:30`, `30s`, `1:00` or the timecode `00:00:30:00`."""
    if not (match := _LENGTH.fullmatch(text.lower())):
        raise ValueError(f"cannot read the length {text!r}; write seconds, such as 30 or :30")
    return 60 * int(match[1] or 0) + float(match[2].replace(",", "."))


def parse_share(text: str) -> float:
    """Return the share in `20%` or `0.2`."""
    if match := re.fullmatch(r"(\d*[.,]?\d+)\s?(%?)", text):
        share = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
        if share <= 1:
            return share
    raise ValueError(f"cannot read the share {text!r}; write 20% or 0.2")


@lru_cache(maxsize=4096)
def parse_order(text: str) -> str:
    """Undo a spreadsheet's number format, as in `4,471` or `4471.0`."""
    match = re.fullmatch(r"(\d+|[1-9]\d{0,2}(?:[,\xa0\u202f]\d{3})+)(?:\.00?)?", text)
    return re.sub(r"\D", "", match[1]) if match else text


def parse_rotation_shares(text: str) -> list[float]:
    """Return the shares in `a (60%) / b (40%)`, in order."""
    return [float(percent) / 100 for percent in _PERCENTAGE.findall(text)]


def split_rotation(text: str) -> list[str]:
    """Return the ad codes in `a, b` or `a (60%) / b (40%)`."""
    return [code for part in _ROTATION_SEPARATOR.split(text) if (code := part.strip())] or [text]
