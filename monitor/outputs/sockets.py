"""The daemon's two ZeroMQ sockets: one publishes, and the other replays from the event log."""

import json
import os
import sqlite3
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import structlog
import zmq
from zmq.auth.thread import ThreadAuthenticator

from monitor.config import ZeroMQ
from monitor.errors import UserError
from monitor.outputs.database import open_log_reader, read_extent

MAX_REQUEST_BYTES = 1024
MAX_FRAME_BYTES = 65_536
"""A peer that sends more is disconnected before it is read."""

PAGE_EVENT_COUNT = 1000
BACKLOG_EVENT_COUNT = 20_000
"""The high-water mark. A slower subscriber loses messages, and requests a replay."""

log = structlog.get_logger()


class EventSockets:
    """`publish_message` is not thread-safe. Replay runs on a dedicated thread."""

    def __init__(self, settings: ZeroMQ, state_dir: Path) -> None:
        self._secret_key = settings.secret_key
        self.set_client_keys(settings.client_keys)
        with ExitStack() as self._resources:
            self._context = self._resources.enter_context(zmq.Context())
            if self._secret_key:
                authenticator = ThreadAuthenticator(self._context)
                authenticator.start()
                self._resources.callback(authenticator.stop)
                authenticator.configure_curve_callback("*", self)
            self._publisher = self._bind_socket(zmq.PUB, "publish", settings.publish)
            replay = self._bind_socket(zmq.ROUTER, "replay", settings.replay)
            db = self._resources.enter_context(open_log_reader(state_dir))
            stop_fd, self._stop_pipe = os.pipe()
            self._resources.callback(os.close, stop_fd)
            self._server = threading.Thread(
                target=self._serve_replay, args=(replay, db, stop_fd), name="replay", daemon=True
            )
            self._server.start()
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._stop_pipe)
        self._server.join()
        self._resources.close()

    @property
    def is_alive(self) -> bool:
        return self._server.is_alive()

    def publish_message(self, topic: str, body: str) -> None:
        self._publisher.send(topic.encode(), zmq.SNDMORE)
        self._publisher.send(body.encode())

    def set_client_keys(self, client_keys: tuple[str, ...]) -> None:
        """The server's own key is authorised too, for `monitor tail`."""
        own = [zmq.curve_public(self._secret_key.encode())] if self._secret_key else []
        self._authorized_keys = {*own, *(key.encode() for key in client_keys)}

    def callback(self, _domain: str, client_key: bytes) -> bool:
        """Called by the authenticator for each client that connects."""
        return client_key in self._authorized_keys

    def _bind_socket(self, kind: int, name: str, endpoint: str) -> zmq.Socket[bytes]:
        socket = self._resources.enter_context(self._context.socket(kind))
        socket.linger = 500
        socket.sndhwm = BACKLOG_EVENT_COUNT if kind == zmq.PUB else 4
        socket.maxmsgsize = MAX_FRAME_BYTES
        socket.ipv6 = endpoint.startswith("tcp://[")
        socket.tcp_keepalive = 1
        if self._secret_key:
            socket.curve_secretkey = self._secret_key.encode()
            socket.curve_server = True
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            cause = zmq.strerror(error.errno or 0)
            raise UserError(f"cannot listen on {endpoint} (zeromq.{name}): {cause}") from None
        return socket

    def _serve_replay(
        self, socket: zmq.Socket[bytes], db: sqlite3.Connection, stop_fd: int
    ) -> None:
        poller = zmq.Poller()
        poller.register(socket, zmq.POLLIN)
        poller.register(stop_fd, zmq.POLLIN)
        while stop_fd not in dict(poller.poll()):
            frames = socket.recv_multipart()
            # The envelope ends at an empty frame, which a DEALER need not send.
            body_index = frames.index(b"") + 1 if b"" in frames else 1
            reply = build_replay_reply(db, b"".join(frames[body_index:]))
            socket.send_multipart([*frames[:body_index], reply.encode()])


def build_replay_reply(db: sqlite3.Connection, request: bytes) -> str:
    if len(request) > MAX_REQUEST_BYTES:
        return json.dumps({"error": f"a request is at most {MAX_REQUEST_BYTES} bytes"})
    after = _parse_request(request)
    if after is None:
        return json.dumps({"error": 'expected {"after": SEQ}, where SEQ is 0 or a whole number'})
    try:
        db.execute("BEGIN")
        with db:
            log_extent = read_extent(db)
            bodies, has_more = db.execute(
                """SELECT coalesce(group_concat(body), ''), max(seq) < (SELECT max(seq) FROM events)
                   FROM (SELECT seq, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?)""",
                [min(after, log_extent.seq), PAGE_EVENT_COUNT],
            ).fetchone()
    except sqlite3.Error as error:
        log.error("cannot read the event log", cause=str(error))
        return json.dumps({"error": f"cannot read the event log: {error}"})
    rest = json.dumps({"more": bool(has_more), **log_extent._asdict()})
    return f'{{"events": [{bodies}], {rest[1:]}'


def _parse_request(request: bytes) -> int | None:
    try:
        fields = json.loads(request)
    except ValueError, RecursionError:
        return None
    after = fields.get("after") if isinstance(fields, dict) else None
    return after if type(after) is int and after >= 0 else None
