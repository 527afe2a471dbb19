"""Bytes from a FIFO or a child process. FFmpeg's own timeouts cannot end a read from a pipe."""

import os
import select
import shutil
import signal
import subprocess
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS, SourceTiming
from monitor.ingest.sources.byte_stream import open_byte_stream
from monitor.ingest.sources.stop_signal import StopSignal

COMMAND_TIMING = SourceTiming(burst_seconds=15.0, timeout_seconds=32.0)
"""A command may read a segmented stream. This allows for segments of 10 s."""
_FIFO_TIMING = SourceTiming(may_replay=False)
_POLL_MILLISECONDS = 100
_CHUNK_BYTES = 1 << 16
_KILL_ON_PARENT_EXIT = (
    'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
)
"""Kills the command's process group when its standard input closes, so also after SIGKILL."""


def open_fifo(path: Path, stop: StopSignal) -> AbstractContextManager[Demuxer]:
    return open_byte_stream(_read_fifo(path, stop), stop.clock, _FIFO_TIMING)


def open_command(
    arguments: Sequence[str], timing: SourceTiming, stop: StopSignal
) -> AbstractContextManager[Demuxer]:
    return open_byte_stream(_read_command(arguments, timing, stop), stop.clock, timing)


def _read_fifo(path: Path, stop: StopSignal) -> Generator[bytes]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        for _, chunk in _read_chunks(descriptor, [], READ_TIMEOUT_SECONDS, stop):
            yield chunk
    finally:
        os.close(descriptor)


def _read_command(
    arguments: Sequence[str], timing: SourceTiming, stop: StopSignal
) -> Generator[bytes]:
    stderr_tail = b""
    with _run_command(arguments) as (output, errors):
        for descriptor, chunk in _read_chunks(output, [errors], timing.timeout_seconds, stop):
            if descriptor == output:
                yield chunk
            else:
                stderr_tail = (stderr_tail + chunk)[-1000:]
    if stop.is_set():
        return
    lines = stderr_tail.decode(errors="replace").strip().splitlines()
    raise UserError(f"{arguments[0]} ended" + (f": {lines[-1]}" if lines else ""))


@contextmanager
def _run_command(arguments: Sequence[str]) -> Iterator[tuple[int, int]]:
    if not shutil.which(arguments[0]):
        raise UserError(f"reading it needs the program {arguments[0]}, which is not installed")
    with subprocess.Popen(
        ["/bin/sh", "-c", _KILL_ON_PARENT_EXIT, "sh", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as child:
        assert child.stdout and child.stderr
        try:
            yield child.stdout.fileno(), child.stderr.fileno()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def _read_chunks(
    main: int, others: Sequence[int], timeout_seconds: float, stop: StopSignal
) -> Iterator[tuple[int, bytes]]:
    """Read until EOF on `main`. The first chunk is allowed extra time to connect."""
    poll = select.poll()
    for descriptor in (*others, main):
        poll.register(descriptor, select.POLLIN)
    deadline = stop.clock.monotonic() + timeout_seconds + READ_TIMEOUT_SECONDS
    while not stop.is_set():
        for descriptor, _ in poll.poll(_POLL_MILLISECONDS):
            if chunk := os.read(descriptor, _CHUNK_BYTES):
                yield descriptor, chunk
                if descriptor == main:
                    deadline = stop.clock.monotonic() + timeout_seconds
            elif descriptor == main:
                return
            else:
                poll.unregister(descriptor)
        if stop.clock.monotonic() > deadline:
            raise TimeoutError
