"""The value types of monitor.yaml, each parsed from a string."""

import ipaddress
import re
import unicodedata
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from monitor.zones import parse_day_start, parse_zone

FALSE_LITERALS = ("false", "no", "off")
_MAX_ID_LENGTH = 255
_INVALID_TOPIC_CHARACTER = re.compile(r"[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_QUANTITY = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_AMBIGUOUS_UNIT = "'m' could mean months or minutes; write it as in '6 months' or '6 min'"
_CLOCK = re.compile(r"(?:([0-9]+):)?([0-9]+):([0-5][0-9](?:\.[0-9]+)?)")
_UNIT_SECONDS = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w week weeks": 604_800,
        "mo month months": 2_629_800,
        "y yr yrs year years": 31_557_600,
    }.items()
    for name in names.split()
}


def derive_clip_id(file: Path) -> str:
    """Return the stem of `file`, without the characters that are invalid in a topic."""
    return _INVALID_TOPIC_CHARACTER.sub("_", unicodedata.normalize("NFC", file.stem))


def parse_duration(text: str) -> float:
    """Seconds in `90`, `1:30`, `1m 30s` or `6h`. Raises ValueError."""
    if re.fullmatch(rf"\s*{_NUMBER}\s*M\s*|.*\d\s*[yY][a-z]*[\s\d.]+[mM]\b.*", text[:100]):
        raise ValueError(_AMBIGUOUS_UNIT)
    normalised = " ".join(text.lower().split())
    if re.fullmatch(_NUMBER, normalised):
        return float(normalised)
    if clock := _CLOCK.fullmatch(normalised):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    parts = _QUANTITY.findall(normalised) if len(normalised) <= 100 else []
    if parts and all(u in _UNIT_SECONDS for _, u in parts) and not _QUANTITY.sub("", normalised):
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    raise ValueError("expected a duration such as 2.5s, 10m, 6h or 90d")


def _coerce_duration(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _coerce_period(value: Any) -> Any:
    """`retention: 90` might mean days, and `buffer: 6:00` hours, so a unit is required."""
    if isinstance(value, str) and not value.rstrip()[-1:].isalpha():
        raise ValueError("needs a unit, as in 30min, 6h or 90d")
    return _coerce_duration(value)


def _coerce_retention(value: Any) -> Any:
    """Data older than this is deleted, and `6m` is likelier to mean months here."""
    if isinstance(value, str) and re.fullmatch(rf"{_NUMBER} ?ms?", value.lower()):
        raise ValueError(_AMBIGUOUS_UNIT)
    return _coerce_period(value)


def _coerce_optional_retention(value: Any) -> Any:
    return 0 if str(value).lower() in ("0", *FALSE_LITERALS) else _coerce_retention(value)


def _coerce_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (size := re.fullmatch(rf"({_NUMBER})\s*([kmgt])(i?)b?", value.lower())):
        raise ValueError("expected a size such as 500MB or 20GB")
    return float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2]) + 1) // 1


def validate_id(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    if _INVALID_TOPIC_CHARACTER.search(text):
        raise ValueError("cannot contain '/' or a control character, as it is part of a topic")
    if not 0 < len(text) <= _MAX_ID_LENGTH or text in (".", ".."):
        raise ValueError(f"expected a name of 1 to {_MAX_ID_LENGTH} characters")
    return text


def resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Relative paths start at the directory of monitor.yaml."""
    try:
        path = path.expanduser()
    except RuntimeError:
        raise ValueError("starts with '~', but there is no such home directory") from None
    return Path(info.context["directory"], path) if info.context else path


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        parts = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.*-]+)):([0-9]{1,5})", text, re.ASCII)
        if not parts or not 0 < int(parts[3]) < 65_536:
            raise ValueError("expected HOST:PORT with a port from 1 to 65535")
        host = parts[1] or parts[2]
        return cls({"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(host, host), int(parts[3]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _coerce_http_address(value: Any) -> Any:
    if isinstance(value, str):
        return Address.parse(value.removeprefix("http://").removesuffix("/"))
    if isinstance(value, tuple):
        return value
    raise ValueError("expected HOST:PORT")


def _validate_endpoint(text: str, info: ValidationInfo) -> str:
    scheme, _, location = text.partition("://")
    if scheme == "tcp":
        return f"tcp://{Address.parse(location)}"
    if scheme == "ipc" and location:
        return f"ipc://{resolve_path(Path(location), info)}"
    raise ValueError("expected tcp://HOST:PORT or ipc://PATH")


def is_curve_key(text: str) -> bool:
    from zmq.utils import z85

    try:
        return len(z85.decode(text)) == 32
    except Exception:  # The decoder has no exception type of its own.
        return False


def _validate_curve_key(text: str) -> str:
    if not is_curve_key(text):
        raise ValueError("expected a CURVE key of 40 characters, in single quotes")
    return text


_SECONDS = Field(ge=0, le=100 * _UNIT_SECONDS["y"])

type Id = Annotated[str, AfterValidator(validate_id)]
type Duration = Annotated[float, _SECONDS, BeforeValidator(_coerce_duration)]
type Period = Annotated[float, _SECONDS, Field(gt=0), BeforeValidator(_coerce_period)]
type Retention = Annotated[float, _SECONDS, Field(gt=0), BeforeValidator(_coerce_retention)]
type OptionalRetention = Annotated[float, _SECONDS, BeforeValidator(_coerce_optional_retention)]
type TimeZone = Annotated[tzinfo, PlainValidator(parse_zone)]
type DayStart = Annotated[timedelta, PlainValidator(parse_day_start)]
type Size = Annotated[int, Field(gt=0), BeforeValidator(_coerce_size)]
type ResolvedPath = Annotated[Path, AfterValidator(resolve_path)]
type HttpAddress = Annotated[Address, BeforeValidator(_coerce_http_address)]
type Endpoint = Annotated[str, AfterValidator(_validate_endpoint)]
type CurveKey = Annotated[str, AfterValidator(_validate_curve_key)]
