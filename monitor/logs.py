"""Logging configuration and secret redaction."""

import logging
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

MASK = "***"
MIN_SECRET_LENGTH = 4
"""Masking anything shorter would garble ordinary words. In a URL, any length is masked."""
MIN_PATH_SECRET_LENGTH = 8
"""A path segment of a secret URL that is this long is masked in every URL, as after a redirect."""

_URL = re.compile(r"(\w://)(\S*[^\s'\".,:;)>])")
_LOGIN = re.compile(r"^(?:[^:/@]*:.*|[^/?#]+)@")
_PASSWORD_IN_PATH = re.compile(r"((?:pass|passwd|password|pwd|token|key)=)[^&/']+", re.IGNORECASE)
_QUERY_PARAMETER = re.compile(r"([\w.\[\]-]{1,32}=(?=[^&=]))?[^&]+")

_secrets: tuple[str, ...] = ()
_secret_hosts: set[str] = set()
_secret_segments: set[str] = set()


def register_secrets(*secrets: str) -> None:
    """Make `redact_secrets` mask these in this process. A URL also masks its host's other URLs."""
    global _secrets
    texts = [secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH]
    for url in filter(None, map(_URL.search, secrets)):
        _, slash, path = url[2].partition("?")[0].partition("/")
        _secret_hosts.add(_get_host(url[2]))
        _secret_segments.update(s for s in path.split("/") if len(s) >= MIN_PATH_SECRET_LENGTH)
        texts += [slash + path] * (len(path) >= MIN_PATH_SECRET_LENGTH)
    encodings = {*_secrets, *texts, *(quote(text, safe="", errors="replace") for text in texts)}
    _secrets = tuple(sorted(encodings, key=len, reverse=True))


def redact_secrets(text: str) -> str:
    """Mask the login and query values of each URL, and every registered secret."""
    text = _URL.sub(lambda url: url[1] + _mask_url(url[2]), text)
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def _get_host(url: str) -> str:
    """Return the host, with the port unless a client may omit it as the default."""
    authority = re.split("[/?]", url)[0]
    return re.sub(r":(80|443|554)$", "", authority.rpartition("@")[2].lower())


def _mask_url(url: str) -> str:
    """`url` has no scheme."""
    if _get_host(url) in _secret_hosts:
        return MASK
    url = re.sub("#.+", f"#{MASK}", _LOGIN.sub(f"{MASK}@", url))
    address, mark, query = url.partition("?")
    segments = _PASSWORD_IN_PATH.sub(rf"\1{MASK}", address).split("/")
    address = "/".join(MASK if segment in _secret_segments else segment for segment in segments)
    return address + mark + _QUERY_PARAMETER.sub(rf"\1{MASK}", query)


def _redact_value(value: Any) -> Any:
    match value:
        case None | bool() | int() | float():
            return value
        case Mapping():
            return {key: _redact_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_redact_value(item) for item in value]
    return redact_secrets(str(value))


def _redact_entry(_logger: object, _level: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _redact_value(value) for key, value in entry.items()}


class _StandardError:
    """Drops a line that cannot be written, so that a full disk does not stop the caller."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


def configure_logging(level: int = logging.INFO) -> None:
    """Send our logs and the libraries' to standard error: readable on a terminal, else JSON."""
    # Imported lazily: the config loader needs only `redact_secrets`.
    import structlog
    from structlog.typing import Processor

    terminal = sys.stderr.isatty()
    enrich: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(
            sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
        if terminal
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*enrich, _redact_entry, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    processors: list[Processor] = [formatter.remove_processors_meta, _redact_entry, render]
    handler.setFormatter(formatter(foreign_pre_chain=enrich, processors=processors))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)
