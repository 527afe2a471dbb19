"""Adapts views, which are functions of a `Query`, to HTTP."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from html import escape

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Message

from monitor.errors import UserError
from monitor.logs import redact_secrets
from monitor.web.auth import is_htmx_request, require_editor
from monitor.web.commands import strip_option_dashes
from monitor.web.pages import capitalise_text, render_page
from monitor.web.query import Field, Json, Query, is_api_request
from monitor.web.uploads import format_size

type View = Callable[[Query], Json]

_MAX_FIELD_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Page:
    template: str
    view: View
    list_choices: Callable[[], Json] = dict
    """The values that the page's forms offer. A refresh does not need them."""

    def serve_request(self, request: Request) -> Response:
        # First, or each row would wait for the GIL while the view's background thread runs.
        choices = {} if is_htmx_request(request) else self.list_choices()
        try:
            values, status = self.view(Query(request)) | {"error": ""}, 200
        except HTTPException as error:
            if error.status_code != 400:
                raise
            values, status = {"error": error.detail}, 400
        return render_page(request, self.template, values | {"choices": choices}, status)


@dataclass(frozen=True, slots=True)
class Action:
    """A POST or DELETE, for programs and for the console's forms alike.

    `view` calls `reject_unread` before it acts. Its result has the `url` of the page to show next.
    """

    view: View
    max_file_bytes: int = 0
    is_change: bool = True

    async def serve_request(self, request: Request) -> Response:
        if self.is_change:
            require_editor(request)
        async with self._read_fields(request) as fields:
            try:
                result = await run_in_threadpool(self.view, Query(request, fields))
            except UserError as error:
                raise HTTPException(400, strip_option_dashes(redact_secrets(str(error)))) from error
        return JSONResponse(result, headers={"HX-Redirect": result["url"]})

    @asynccontextmanager
    async def _read_fields(self, request: Request) -> AsyncIterator[list[Field]]:
        request = self._limit_body(request)
        try:
            if request.headers.get("content-type", "").startswith("application/json"):
                yield _parse_json_fields(await request.body())
                return
            async with request.form(max_files=1, max_part_size=_MAX_FIELD_BYTES) as form:
                yield form.multi_items()
        except ClientDisconnect:
            raise HTTPException(400, "the request's body is incomplete") from None
        except OSError as error:
            raise HTTPException(507, f"cannot store the request: {error.strerror}") from error

    def _limit_body(self, request: Request) -> Request:
        """Starlette's own limit replaces the response with one that does not state the limit."""
        is_multipart = request.headers.get("content-type", "").startswith("multipart/")
        file_bytes, received_bytes = self.max_file_bytes if is_multipart else 0, 0

        def check_size(size: int) -> None:
            if size > file_bytes + _MAX_FIELD_BYTES:
                limit = format_size(file_bytes or _MAX_FIELD_BYTES)
                raise HTTPException(413, f"the request is larger than the limit of {limit}")

        async def receive_message() -> Message:
            nonlocal received_bytes
            message = await request.receive()
            check_size(received_bytes := received_bytes + len(message.get("body", b"")))
            return message

        check_size(int(request.headers.get("content-length", 0)))
        return Request(request.scope, receive_message)


def _parse_json_fields(body: bytes) -> list[Field]:
    try:
        fields = json.loads(body)
        json.dumps(fields, ensure_ascii=False).encode()  # Refuses a lone surrogate.
        return [
            (name, each if isinstance(each, str) else json.dumps(each))
            for name, value in fields.items()
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]
    except AttributeError, RecursionError, ValueError:
        raise HTTPException(400, "the body is not a JSON object") from None


def serve_api(view: Callable[[Query], Json | Response], request: Request) -> Response:
    result = view(query := Query(request))
    if isinstance(result, Response):
        return result
    query.reject_unread()
    return JSONResponse(result)


def build_error(request: Request, status: int, message: str) -> Response:
    is_browser = "text/html" in request.headers.get("accept", "")  # As for a download link.
    if is_api_request(request) and is_htmx_request(request):
        response: Response = HTMLResponse(escape(capitalise_text(message)), status)
    elif is_api_request(request) and not is_browser:
        response = JSONResponse({"error": message}, status)
    else:
        values = {"status": status, "message": message, "error": ""}
        response = render_page(request, "error", values, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return build_error(request, error.status_code, error.detail)
    return build_error(request, 404, redact_secrets(str(error)))
