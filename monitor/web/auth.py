"""Authentication, protection from cross-site requests, and security headers."""

import hmac
from collections.abc import Callable
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config import Address

type ErrorBuilder = Callable[[Request, int, str], Response]

_MAX_FORM_BYTES = 4096
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Credential:
    def __init__(self, token: str) -> None:
        self.token = token
        # Browsers send a cookie to every port of a host. So it does not hold the token itself,
        # and daemons with different tokens use different names.
        digest = hmac.new(token.encode(), b"session", "sha512").hexdigest()
        self.cookie_name, self.session = f"monitor-{digest[:8]}", digest[64:]

    def has_session(self, request: Request) -> bool:
        return _is_equal(request.cookies.get(self.cookie_name, ""), self.session)


class AuthMiddleware:
    """Requires either token if `token` is set, and otherwise a loopback name in the Host header.

    The Host check prevents DNS rebinding. Routes that change data also call `require_editor`.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, editor_token: str | None, build_error: ErrorBuilder
    ) -> None:
        self._app, self._build_error, self._is_open = app, build_error, not token
        self._editor = _Credential(editor_token) if editor_token else None
        self._credentials = [_Credential(each) for each in (token, editor_token) if each]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        response = await self._intercept_request(Request(scope, receive))
        await (response or self._app)(scope, receive, send_with_headers)

    async def _intercept_request(self, request: Request) -> Response | None:
        path, editor, state = request.scope["path"], self._editor, request.state
        state.is_signed_in = any(each.has_session(request) for each in self._credentials)
        state.has_editor_token = editor is not None
        state.has_editor_bearer = bool(editor and has_bearer_token(request, editor.token))
        state.is_editor = bool(editor and editor.has_session(request))
        if self._is_open and not _is_loopback(request.headers.get("host", "")):
            return self._build_error(request, 403, "this host name needs an http_token")
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and request.method not in ("GET", "HEAD"):
            return self._build_error(request, 403, "the request came from another site")
        if request.method == "POST" and not path.startswith("/api/"):
            return self._sign_out() if path == "/sign-out" else await self._sign_in(request)
        has_bearer = any(has_bearer_token(request, each.token) for each in self._credentials)
        if self._is_open or state.is_signed_in or has_bearer or path.startswith("/static/"):
            return None
        return self._build_error(request, 401, "this needs the http_token from monitor.yaml")

    async def _sign_in(self, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                return self._build_error(request, 413, "that is too long for a token")
        (offered, *_) = parse_qs(form.decode(errors="replace")).get("token", [""])
        for each in self._credentials:
            if _is_equal(offered.strip(), each.token):
                response = RedirectResponse(f"?{request.query_params}", 303)
                secure = request.scope["scheme"] == "https"
                response.set_cookie(each.cookie_name, each.session, httponly=True, secure=secure)
                return response
        return self._build_error(request, 401, "that is not the token")

    def _sign_out(self) -> Response:
        response = RedirectResponse("/", 303)
        for each in self._credentials:
            response.delete_cookie(each.cookie_name)
        return response


def require_editor(request: Request) -> None:
    if not request.state.has_editor_token:
        raise HTTPException(403, "changes need 'http_editor_token' in monitor.yaml")
    if request.state.has_editor_bearer:
        return
    if not request.state.is_editor:
        raise HTTPException(403, "this needs the http_editor_token from monitor.yaml")
    # Browsers omit Sec-Fetch-Site over plain HTTP. But another origin can add a custom header
    # only after a CORS preflight, which this server never grants.
    if not is_htmx_request(request):
        raise HTTPException(403, "the request did not come from a form of the console")


def is_htmx_request(request: Request) -> bool:
    return "hx-request" in request.headers


def has_bearer_token(request: Request, token: str) -> bool:
    """Clients encode a non-ASCII header as UTF-8 or as Latin-1, and Starlette reads Latin-1."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    readings = bearer, bearer.encode("latin-1").decode(errors="replace")
    return scheme.lower() == "bearer" and any(_is_equal(each, token) for each in readings)


def _is_equal(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())


def _is_loopback(host: str) -> bool:
    has_port = host.rpartition(":")[2].isdigit()
    try:
        return Address.parse(host.lower() if has_port else f"{host.lower()}:80").is_loopback
    except ValueError:
        return False
