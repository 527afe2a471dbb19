"""Length-prefixed pickles on the socket between a supervisor and its child worker."""

import asyncio
import pickle
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from monitor.daemon.protocol.messages import Command, Report

HEADER = struct.Struct("!Q")


def encode_message(message: Command | Report) -> bytes:
    body = pickle.dumps(message)
    return HEADER.pack(len(body)) + body


def create_report_sender(supervisor: socket.socket) -> Callable[[Report], None]:
    """The returned function is thread-safe."""
    lock = threading.Lock()

    def send_report(message: Report) -> None:
        with lock, suppress(OSError):
            supervisor.sendall(encode_message(message))

    return send_report


async def read_report(worker: asyncio.StreamReader) -> Report | None:
    """Return None once the connection is closed."""
    try:
        (size,) = HEADER.unpack(await worker.readexactly(HEADER.size))
        return cast(Report, pickle.loads(await worker.readexactly(size)))
    except asyncio.IncompleteReadError, OSError:
        return None
