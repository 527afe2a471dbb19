"""The connection to a Ray cluster."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import structlog
from ray.exceptions import AuthenticationError, RayError

from monitor.config import Address
from monitor.errors import UserError

CONNECT_TIMEOUT_SECONDS = 5.0


@contextmanager
def connect_cluster(address: str) -> Iterator[None]:
    """`address` is the head's HOST:PORT, or `auto` on a machine that is part of the cluster."""
    # Ray prints notices to standard output, between result rows, and no setting disables that.
    vars(ray._private.worker)["print_to_stdstream"] = _log_notice
    try:
        if address != "auto":  # Fail fast: `ray.init` retries for minutes.
            socket.create_connection(Address.parse(address), CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, configure_logging=False)
    except AuthenticationError:
        raise UserError(
            f"cannot join the Ray cluster at {address}: the token is missing or wrong. Put the "
            "output of the head's `ray get-auth-token` in RAY_AUTH_TOKEN or ~/.ray/auth_token"
        ) from None
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _log_notice(notice: dict[str, Any], ignore_prefix: bool) -> None:
    for text in notice["lines"]:
        structlog.get_logger().warning("Ray notice", notice=text.partition("\n")[0][:300])
