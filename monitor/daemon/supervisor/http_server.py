"""The HTTP server for /metrics, /healthz and the console."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from monitor.config import Address
from monitor.errors import UserError
from monitor.outputs import Metrics
from monitor.web import has_bearer_token


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Tick at 1 Hz: uvicorn's 10 Hz is a quarter of an idle supervisor's CPU time."""
        while not await self.on_tick(0):
            await asyncio.sleep(1)


def open_listener(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"http: cannot listen on {address}: {cause}") from None


@contextmanager
def serve_http(
    listener: socket.socket,
    metrics: Metrics,
    get_failure: Callable[[], str | None],
    console: ASGIApp,
    token: str | None = None,
) -> Iterator[None]:
    """Serve on a dedicated thread, so that no request delays an event."""

    # These two stay off the thread pool, which slow console requests can fill.
    async def get_metrics(request: Request) -> Response:
        is_authorized = not token or has_bearer_token(request, token)
        if not is_authorized and "authorization" in request.headers:
            return PlainTextResponse("wrong token\n", 401, {"WWW-Authenticate": "Bearer"})
        return Response(
            metrics.render_text(include_clips=is_authorized), media_type=Metrics.CONTENT_TYPE
        )

    async def get_health(_: Request) -> Response:
        cause = get_failure()
        return PlainTextResponse(f"{cause or 'ok'}\n", 503 if cause else 200)

    routes = [Route("/metrics", get_metrics), Route("/healthz", get_health), Mount("/", console)]
    app = Starlette(routes=routes)
    options: dict[str, Any] = {"access_log": False, "server_header": False, "log_config": None}
    server = _Server(uvicorn.Config(app, lifespan="off", ws="none", **options))
    sockets = [listener.dup()]  # The server closes it asynchronously.
    threading.Thread(target=server.run, args=[sockets], name="http", daemon=True).start()
    try:
        yield
    finally:
        server.should_exit = True
