"""A child of the fork server: one worker, or a thread for each worker that shares a GPU."""

import gc
import os
import pickle
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Queue

from monitor.daemon.protocol.forking import SHARED_PROCESS_NAME, receive_sockets
from monitor.daemon.protocol.framing import HEADER, create_report_sender
from monitor.daemon.protocol.messages import Command
from monitor.daemon.worker.loop import run_worker


def run_process(connection: socket.socket, name: str, spool_directory: Path) -> None:
    """Exits as soon as the supervisor disconnects, since a reader thread may be blocked."""
    exit_process = partial(os._exit, 0)
    if name != SHARED_PROCESS_NAME:
        _serve_supervisor(connection, spool_directory / name, exit_process)
    else:
        while request := receive_sockets(connection):
            arguments = request[1][0], spool_directory / request[0], None
            threading.Thread(target=_serve_supervisor, args=arguments, daemon=True).start()
    exit_process()


def _serve_supervisor(
    supervisor: socket.socket, scratch_directory: Path, on_disconnect: Callable[[], None] | None
) -> None:
    commands: Queue[Command] = Queue()

    def read_commands() -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError), supervisor.makefile("rb") as pipe:
            while pipe.read(HEADER.size):
                commands.put(pickle.load(pipe))
        (on_disconnect or commands.shutdown)()

    threading.Thread(target=read_commands, name="commands", daemon=True).start()
    with supervisor:
        run_worker(commands, create_report_sender(supervisor), scratch_directory)
    gc.collect()  # Frees the decoders, and their memory on the GPU.
