"""HTTP and HTTPS requests, over one connection pool and one cookie jar for each source."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from monitor.errors import UserError
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS
from monitor.ingest.sources.tls import create_tls_context

_MAX_DOCUMENT_BYTES = 16_000_000
_MAX_REDIRECTS = 10
_KEEPALIVE_SECONDS = 60.0
"""Longer than any playlist reload interval."""


class Document(NamedTuple):
    text: str
    url: str
    """After redirects."""


class HttpClient:
    """Sends the credentials in `url` only to its own origin. Each failure is a `UserError`."""

    def __init__(self, url: str, ca_file: Path | None) -> None:
        with _translate_errors():
            parsed = httpx2.URL(url)
        self.url = str(parsed.copy_with(username=None, password=None))
        self._origins = {parsed.origin, parsed.copy_with(scheme="https").origin}
        self._credentials = parsed.username, parsed.password
        self._auth: httpx2.Auth | None = None
        self._client = httpx2.Client(
            verify=create_tls_context(ca_file),
            timeout=READ_TIMEOUT_SECONDS,
            limits=httpx2.Limits(keepalive_expiry=_KEEPALIVE_SECONDS),
            headers={"User-Agent": "broadcast-monitor"},
        )

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def open_response(self, url: str, byte_range: range | None = None) -> Iterator[httpx2.Response]:
        headers = {}
        if byte_range:
            span = f"bytes={byte_range[0]}-{byte_range[-1]}"
            headers = {"Range": span, "Accept-Encoding": "identity"}
        with _translate_errors(), closing(self._send_request(url, headers)) as response:
            if not response.is_success:
                status = f"{response.status_code} {response.reason_phrase}"
                raise UserError(f"the server answered {status}")
            yield response

    def fetch_document(self, url: str) -> Document:
        with self.open_response(url) as response:
            return read_document(response.iter_bytes(), str(response.url))

    def _send_request(self, url: str, headers: dict[str, str]) -> httpx2.Response:
        """Redirects are followed here, so that each hop gets credentials by its own origin."""
        extensions = {"trace": _accept_icy_status}
        request = self._client.build_request("GET", url, headers=headers, extensions=extensions)
        for _ in range(_MAX_REDIRECTS):
            if request.url.scheme not in ("http", "https"):
                raise UserError(f"a link must be http or https, not {request.url.scheme!r}")
            can_log_in = any(self._credentials) and request.url.origin in self._origins
            auth = self._auth if can_log_in else None
            response = self._client.send(request, stream=True, auth=auth)
            if response.status_code == httpx2.codes.UNAUTHORIZED and can_log_in and not auth:
                is_digest = "digest " in response.headers.get("WWW-Authenticate", "").lower()
                auth_type = httpx2.DigestAuth if is_digest else httpx2.BasicAuth
                self._auth = auth_type(*self._credentials)
            elif response.next_request:
                request = response.next_request
            else:
                return response
            response.close()
        raise UserError(f"the server redirected more than {_MAX_REDIRECTS} times")


def read_document(chunks: Iterable[bytes], url: str) -> Document:
    body = read_body(chunks, _MAX_DOCUMENT_BYTES)
    return Document(body.decode("utf-8-sig", "replace").lstrip(), url)


def read_body(chunks: Iterable[bytes], max_bytes: int) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            raise UserError(f"a response is larger than {max_bytes} bytes")
    return bytes(body)


def _accept_icy_status(event: str, info: dict[str, Any]) -> None:
    """SHOUTcast 1 answers `ICY 200 OK`. Rewrite that status line before the HTTP parser sees it."""
    if event != "connection.connect_tcp.complete":
        return
    stream = info["return_value"]

    def read_first_bytes(max_bytes: int, timeout: float | None = None) -> bytes:
        del stream.read
        data: bytes = stream.read(max_bytes, timeout)
        return b"HTTP/1.0" + data[3:] if data.startswith(b"ICY") else data

    stream.read = read_first_bytes


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except httpx2.TimeoutException:
        raise UserError("no data came in time") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise UserError(str(error) or type(error).__name__) from None
