"""The fork server: `python -m monitor.daemon.worker SOCKET_FD SPOOL_DIRECTORY`.

It loads the libraries and kernels once, and its children share that memory. It starts no thread,
because a thread does not survive a fork.
"""

import multiprocessing
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from monitor.daemon.protocol.forking import PROCESS_REPORT, receive_sockets
from monitor.daemon.worker.loop import warm_up_worker
from monitor.daemon.worker.process import run_process
from monitor.logs import configure_logging


class _ForkServer:
    def __init__(self, control: socket.socket, spool_directory: Path) -> None:
        self._control, self._spool_directory = control, spool_directory
        self._children: dict[object, tuple[BaseProcess, socket.socket]] = {}

    def serve_requests(self) -> None:
        while True:
            sentinels = [process.sentinel for process, _ in self._children.values()]
            for ready in wait([self._control, *sentinels]):
                if ready is not self._control:
                    self._report_exit(*self._children.pop(ready))
                elif request := receive_sockets(self._control):
                    self._fork_process(request[0], *request[1])
                else:
                    return

    def _fork_process(self, name: str, connection: socket.socket, status: socket.socket) -> None:
        def run_child() -> None:
            for each in (self._control, status, *(other for _, other in self._children.values())):
                each.close()
            run_process(connection, name, self._spool_directory)

        with connection:
            process = multiprocessing.get_context("fork").Process(target=run_child, daemon=True)
            process.start()
        self._children[process.sentinel] = process, status
        with suppress(OSError):
            status.sendall(PROCESS_REPORT.pack(process.pid))

    def _report_exit(self, process: BaseProcess, status: socket.socket) -> None:
        process.join()
        with status, suppress(OSError):
            status.sendall(PROCESS_REPORT.pack(process.exitcode))
        process.close()


def main() -> None:
    # numba loads SciPy's BLAS if it can. That is 25 MB, and no kernel uses it.
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    configure_logging()
    warm_up_worker()
    with socket.socket(fileno=int(sys.argv[1])) as control, suppress(ConnectionError):
        control.sendall(b"\n")  # Ready.
        _ForkServer(control, Path(sys.argv[2])).serve_requests()


if __name__ == "__main__":
    main()
