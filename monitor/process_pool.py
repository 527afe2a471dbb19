"""Process pools that never import the caller's `__main__`, so a script needs no guard."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

import loky

_FEEDER_TIMEOUT_SECONDS = 1.0

_progress_pipe: Connection
"""Set in each child: a descriptor can be passed to a process only when it starts."""


@contextmanager
def open_process_pool(
    worker_count: int, *, niceness: int = 0, on_progress: Callable[..., None] | None = None
) -> Iterator[Executor]:
    """Leaving kills the workers. `on_progress` gets the arguments of their `send_progress`."""
    # No lock, which a killed worker could keep: short writes to a pipe are atomic.
    reader, writer = Pipe(duplex=False)

    def relay_progress() -> None:
        with reader, suppress(EOFError):
            while on_progress:
                on_progress(*reader.recv())

    pool = loky.ProcessPoolExecutor(
        worker_count,
        initializer=_initialise_worker,
        initargs=(os.getpid(), niceness, writer),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    threading.Thread(target=relay_progress, daemon=True).start()
    try:
        yield pool
    finally:
        feeder = pool._call_queue._thread
        pool.shutdown(kill_workers=True)
        # loky leaves this daemon thread to free its semaphores, and warns if the exit comes first.
        if feeder:
            feeder.join(_FEEDER_TIMEOUT_SECONDS)
        writer.close()


def send_progress(*arguments: object) -> None:
    _progress_pipe.send(arguments)


def _initialise_worker(parent_pid: int, niceness: int, pipe: Connection) -> None:
    global _progress_pipe
    _progress_pipe = pipe
    os.nice(niceness)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group.

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
