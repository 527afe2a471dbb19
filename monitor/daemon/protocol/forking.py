"""Requests to the fork server, and to a process that runs several workers. They pass sockets."""

import socket
import struct
from contextlib import suppress

PROCESS_REPORT = struct.Struct("!i")
"""On a process's status socket, the fork server sends its id, and later its exit status."""
SHARED_PROCESS_NAME = "shared"
"""Any other name is that of a worker's scratch directory."""
_NAME_BYTES = 16


def send_sockets(control: socket.socket, name: str, *sockets: socket.socket) -> None:
    message = name.encode().ljust(_NAME_BYTES)
    socket.send_fds(control, [message], [each.fileno() for each in sockets])


def receive_sockets(control: socket.socket) -> tuple[str, list[socket.socket]] | None:
    """Return None once the supervisor has closed `control`."""
    with suppress(ConnectionError):
        message, descriptors, _, _ = socket.recv_fds(control, _NAME_BYTES, 2)
        sockets = [socket.socket(fileno=each) for each in descriptors]
        for each in sockets:
            each.set_inheritable(False)
        return (message.decode().rstrip(), sockets) if message else None
    return None
