"""A worker inside a Ray actor.

Commands come as Ray calls. Reports go back on a plain socket, because a Ray call for each would
cost the supervisor more CPU than all its other work.
"""

import os
import secrets
import shutil
import socket
import threading
from contextlib import suppress
from queue import Queue

import ray

from monitor.daemon import Command, create_report_sender, run_worker
from monitor.fleet.node import claim_directory, get_node_address
from monitor.logs import configure_logging

HANDSHAKE_TIMEOUT_SECONDS = 5.0


class WorkerActor:
    def __init__(self) -> None:
        configure_logging()
        self._commands: Queue[Command] = Queue()

    def get_node_id(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def listen(self) -> tuple[str, int, bytes]:
        """The worker starts once the supervisor has connected there and sent the password."""
        host, password = get_node_address(), secrets.token_bytes(32)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        threading.Thread(target=self._run_worker, args=(listener, password), daemon=True).start()
        return host, listener.getsockname()[1], password

    def send_command(self, command: Command) -> None:
        self._commands.put(command)

    def _run_worker(self, listener: socket.socket, password: bytes) -> None:
        with listener:
            supervisor = _accept_supervisor(listener, password)
        scratch = claim_directory("spool")
        arguments = self._commands, create_report_sender(supervisor), scratch
        threading.Thread(target=run_worker, args=arguments, name="worker", daemon=True).start()
        with suppress(OSError):
            supervisor.recv(1)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _accept_supervisor(listener: socket.socket, password: bytes) -> socket.socket:
    while True:
        connection, _ = listener.accept()
        connection.settimeout(HANDSHAKE_TIMEOUT_SECONDS)
        with suppress(OSError):
            if secrets.compare_digest(connection.recv(len(password)), password):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                return connection
        connection.close()
