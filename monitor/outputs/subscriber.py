"""A subscriber that receives each stored event once, in order, across restarts."""

import json
import time
from contextlib import suppress
from typing import Any, Self

import structlog
import zmq

from monitor.config import ZeroMQ

REPLY_TIMEOUT_SECONDS = 3.0
_MAX_SEQ = 2**62

log = structlog.get_logger()


class Subscriber:
    """Queries the replay socket on each PUB message, since PUB can drop messages.

    `after` is the last `seq` that was handled, or None to start with what happens next, and
    `log` the id of its log, if known. Both advance as events are received.
    """

    def __init__(self, settings: ZeroMQ, after: int | None = 0, log: str | None = None) -> None:
        self.after = after
        self.log = log
        self._settings = settings
        self._context = zmq.Context()
        self._notifications = self._connect_socket(zmq.SUB, settings.publish)
        self._notifications.subscribe(b"")
        self._replay = self._connect_socket(zmq.REQ, settings.replay)
        self._is_notified = True
        self._is_request_pending = False
        self._requested_at = 0.0
        self._is_server_responsive = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)

    def receive_events(self, timeout_seconds: float) -> list[dict[str, Any]]:
        """Return the next events, or an empty list after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            if not self._replay.poll(0):
                self._send_request_if_due()
            wait = min(deadline - time.monotonic(), REPLY_TIMEOUT_SECONDS)
            ready, _, _ = zmq.select([self._notifications, self._replay], [], [], max(0, wait))
            if self._notifications in ready:
                self._is_notified = True
                with suppress(zmq.Again):
                    while True:
                        self._notifications.recv(zmq.NOBLOCK)
            events = self._read_reply() if self._replay in ready else []
            if events or time.monotonic() >= deadline:
                return events

    def _send_request_if_due(self) -> None:
        overdue = time.monotonic() - self._requested_at >= REPLY_TIMEOUT_SECONDS
        if not overdue and (self._is_request_pending or not self._is_notified):
            return
        if self._is_request_pending and self._is_server_responsive:
            log.warning("the monitor does not answer; waiting", at=self._settings.replay)
            self._is_server_responsive = False
        if self._is_request_pending:
            # A new socket, as requests would queue in the old one while the daemon is down.
            self._replay.close()
            self._replay = self._connect_socket(zmq.REQ, self._settings.replay)
        with suppress(zmq.Again):  # The daemon rejected the key.
            request = {"after": _MAX_SEQ if self.after is None else self.after}
            self._replay.send_json(request, zmq.NOBLOCK)
        self._is_request_pending, self._is_notified = True, False
        self._requested_at = time.monotonic()

    def _read_reply(self) -> list[dict[str, Any]]:
        reply = json.loads(self._replay.recv())
        self._is_request_pending = False
        if "error" in reply:
            log.warning("the monitor refused to replay", cause=reply["error"])
            return []
        if not self._is_server_responsive:
            log.info("the monitor answers")
            self._is_server_responsive = True
        known, self.log = self.log, reply["log"]
        if self.after is None:
            self.after = reply["seq"]
            return []
        if known not in (None, self.log) or self.after > reply["seq"]:
            log.warning("the event log was replaced; starting from its first event", log=self.log)
            self.after, self._is_notified = 0, True
            return []
        if self.after and self.after + 1 < reply["oldest"]:
            log.warning("events expired unread", first=self.after + 1, last=reply["oldest"] - 1)
        events: list[dict[str, Any]] = reply["events"]
        self.after = events[-1]["seq"] if events else reply["seq"]
        self._is_notified |= reply["more"]
        return events

    def _connect_socket(self, kind: int, endpoint: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.ipv6 = endpoint.startswith("tcp://[")
        if self._settings.secret_key:
            socket.curve_secretkey = secret = self._settings.secret_key.encode()
            socket.curve_publickey = socket.curve_serverkey = zmq.curve_public(secret)
        socket.connect(endpoint.replace("//0.0.0.0:", "//127.0.0.1:").replace("[::]", "[::1]"))
        return socket
