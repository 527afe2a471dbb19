"""Validation of a request's parameters, and the API's time format."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from math import ceil, inf
from typing import Any

from starlette.datastructures import ImmutableMultiDict, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from monitor.events import format_rfc3339
from monitor.reports import Calendar
from monitor.span import Span
from monitor.zones import parse_zone

type Json = dict[str, Any]
type Field = tuple[str, str | UploadFile]

MAX_PAGE_SIZE = 1000
_ZONE_COOKIE = "monitor-zone"
_PAGE_TIMEOUT_SECONDS = 0.08


class Query:
    """The parameters in a request's path and query string, and the `fields` of its body."""

    def __init__(self, request: Request, fields: Iterable[Field] = ()) -> None:
        self._request = request
        self._values = ImmutableMultiDict([*request.query_params.multi_items(), *fields])
        self._read_names: set[str] = set()

    @property
    def timeout_seconds(self) -> float | None:
        """How long to wait for a slow result. A page shows a placeholder, and refreshes."""
        return None if is_api_request(self._request) else _PAGE_TIMEOUT_SECONDS

    def get_list(self, name: str) -> list[str]:
        """Return the values of a repeatable parameter. A form sends empty ones, which are unset."""
        if name in self._request.path_params:
            return [self._request.path_params[name]]
        self._read_names.add(name)
        values = [value for value in self._values.getlist(name) if value]
        texts = [value for value in values if isinstance(value, str) and "\0" not in value]
        if len(texts) < len(values):
            raise HTTPException(400, f"{name}: expected text")
        return texts

    def get_text(self, name: str) -> str:
        value, *others = self.get_list(name) or [""]
        if others:
            raise HTTPException(400, f"{name}: expected one value")
        return value

    def get_choice[T: str](self, name: str, choices: Collection[T], default: T | None = None) -> T:
        """The parameter is required if `default` is None."""
        if not (text := self.get_text(name)) and default is not None:
            return default
        for choice in choices:
            if choice == text:
                return choice
        raise HTTPException(400, f"{name}: expected one of {', '.join(choices)}")

    def get_flag(self, name: str) -> bool:
        return self.get_choice(name, ("true", "false"), "false") == "true"

    def get_file(self, name: str) -> UploadFile:
        self._read_names.add(name)
        if isinstance(file := self._values.get(name), UploadFile) and file.filename:
            return file
        raise HTTPException(400, f"{name}: expected a file, in a multipart/form-data body")

    def get_labels(self) -> dict[str, str]:
        """Parse each line of each `label` as NAME=VALUE."""
        labels: dict[str, str] = {}
        for line in filter(str.strip, "\n".join(self.get_list("label")).splitlines()):
            name, _, value = map(str.strip, line.partition("="))
            if not (name and value) or name in labels:
                raise HTTPException(400, f"label: expected NAME=VALUE, once a name, got {line!r}")
            labels[name] = value
        return labels

    def get_number(
        self, name: str, default: float, minimum: float = 0, maximum: float = 1e10
    ) -> float:
        with suppress(ValueError):
            if minimum <= (number := float(self.get_text(name) or default)) <= maximum:
                return number
        raise HTTPException(400, f"{name}: expected a number from {minimum:g} to {maximum:g}")

    def get_zone(self) -> tzinfo:
        """The zone of dates and of times without an offset. The API ignores the viewer's cookie."""
        if not is_api_request(self._request):
            return get_viewer_zone(self._request)
        try:
            return parse_zone(self.get_text("timezone") or "UTC")
        except ValueError as error:
            raise HTTPException(400, f"timezone: {error}") from error

    def get_period(self, name: str) -> Span | None:
        """A date is its whole day."""
        text, calendar = self.get_text(name).strip(), Calendar(self.get_zone())
        try:
            return calendar.parse_span(text, time.time()) if text else None
        except ValueError as error:
            raise HTTPException(400, f"{name}: {error}") from error

    def get_window(self) -> Span:
        """Return `from` and `to`. An omitted edge is infinite."""
        since, until = self.get_period("from"), self.get_period("to")
        window = Span(since.start if since else -inf, until.end if until else inf)
        if window.seconds < 0:
            raise HTTPException(400, "to: it is earlier than from")
        return window

    def get_limit(self, default: int) -> int:
        return int(self.get_number("limit", default, 1, MAX_PAGE_SIZE))

    def get_search(self) -> Callable[..., bool]:
        """Return a test of whether any of its arguments contains the parameter `q`."""
        search_text = self.get_text("q").strip().casefold()
        return lambda *texts: search_text in "\n".join(texts).casefold()

    def get_page(self, total: int, size: int) -> tuple[slice, Json]:
        """Return the indexes of the requested page, and the paging fields of the response."""
        size, page = self.get_limit(size), int(self.get_number("page", 1, 1))
        fields = {"total": total, "page": page, "pages": max(1, ceil(total / size))}
        return slice((page - 1) * size, page * size), fields

    def paginate[T](self, items: Sequence[T], size: int) -> tuple[Sequence[T], Json]:
        indexes, fields = self.get_page(len(items), size)
        return items[indexes], fields

    def reject_unread(self) -> None:
        """A misspelt filter must not return every client's airings. Call before any change."""
        if unread := self._values.keys() - self._read_names:
            known = ", ".join(sorted(self._read_names)) or "none"
            raise HTTPException(400, f"{min(unread)}: unknown parameter; this route takes {known}")


def is_api_request(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))


def get_viewer_zone(request: Request) -> tzinfo:
    try:
        return parse_zone(request.cookies.get(_ZONE_COOKIE, "UTC"))
    except ValueError:
        return UTC


def format_utc(time: float) -> str:
    return format_rfc3339(datetime.fromtimestamp(time, UTC))


def format_span(start: float, end: float) -> Json:
    return {"started_at": format_utc(start), "ended_at": format_utc(end)}
