"""Workers on this machine, as children of a fork server."""

import asyncio
import os
import pickle
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from monitor.daemon.protocol.forking import PROCESS_REPORT, SHARED_PROCESS_NAME, send_sockets
from monitor.daemon.protocol.framing import encode_message, read_report
from monitor.daemon.protocol.messages import Command, Report, SerializedManifest
from monitor.daemon.supervisor.placement import WorkerHandle, WorkerLostError
from monitor.watchlist import Manifest

MAX_WORKERS_PER_PROCESS = 32
"""Of those that share a GPU's context. They also share one interpreter lock, and any crash."""


@dataclass(frozen=True, slots=True)
class PickledManifest:
    """Pickled once for all workers, because pickling thousands of clips is slow."""

    manifest: bytes

    def load_manifest(self) -> Manifest:
        return cast(Manifest, pickle.loads(self.manifest))


class _Process:
    """A child of the fork server. `control` is set if it is shared, and takes more workers."""

    def __init__(self, pid: int, status: socket.socket, control: socket.socket | None) -> None:
        self.control, self.worker_count, self.is_ending = control, 0, False
        self._pid = pid
        self.exit_status = asyncio.create_task(_receive_number(status))
        self.exit_status.add_done_callback(lambda _: status.close())

    def kill(self) -> None:
        has_exited = self.exit_status.done() and self.exit_status.result() is not None
        if not (has_exited or self.is_ending):
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        self.is_ending = True
        if self.control:
            self.control.close()


class LocalPlacement:
    def __init__(self, state_dir: Path) -> None:
        self._spool_directory = state_dir / "spool"
        shutil.rmtree(self._spool_directory, ignore_errors=True)  # Left by a crash.
        self._lock = asyncio.Lock()
        self._shared_processes = defaultdict[str, list[_Process]](list)
        self._start_server()

    def close(self) -> None:
        self._control.close()
        self._server.kill()
        self._server.wait()

    def serialize_manifest(self, manifest: Manifest) -> SerializedManifest:
        return PickledManifest(pickle.dumps(manifest))

    async def compile_kernels(self) -> None:
        async with self._lock:
            with suppress(OSError):
                await self._wait_for_server()

    async def start_worker(self, node: str | None, hwaccel: str | None) -> WorkerHandle:
        name = secrets.token_hex(6)
        try:
            async with self._lock:
                with ExitStack() as on_failure:
                    connection, child_connection = map(
                        on_failure.enter_context, socket.socketpair()
                    )
                    if hwaccel:
                        process = await self._get_shared_process(hwaccel)
                        send_sockets(cast(socket.socket, process.control), name, child_connection)
                    else:
                        process = await self._fork_process(name, child_connection, None)
                    child_connection.close()
                    streams = await asyncio.open_unix_connection(sock=connection)
                    on_failure.pop_all()
                process.worker_count += 1
        except OSError as error:
            raise WorkerLostError(f"could not be started: {error.strerror or error}") from None
        return _Worker(process, *streams, self._spool_directory / name)

    def _start_server(self) -> None:
        self._control, child_control = socket.socketpair()
        self._control.setblocking(False)
        self._is_server_ready = False
        with child_control:
            arguments = str(child_control.fileno()), self._spool_directory
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "monitor.daemon.worker", *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[child_control.fileno()],
                process_group=0,  # Ctrl-C is for the supervisor, which stops workers in order.
            )

    async def _wait_for_server(self) -> None:
        if self._server.poll() is not None:
            self._control.close()
            self._start_server()
        if not self._is_server_ready:
            self._is_server_ready = bool(
                await asyncio.get_running_loop().sock_recv(self._control, 1)
            )

    async def _fork_process(
        self, name: str, connection: socket.socket, control: socket.socket | None
    ) -> _Process:
        await self._wait_for_server()
        with ExitStack() as on_failure:
            status, child_status = map(on_failure.enter_context, socket.socketpair())
            send_sockets(self._control, name, connection, child_status)
            child_status.close()
            status.setblocking(False)
            if (pid := await _receive_number(status)) is None:
                raise OSError("the fork server has ended")
            on_failure.pop_all()
        return _Process(pid, status, control)

    async def _get_shared_process(self, hwaccel: str) -> _Process:
        processes = self._shared_processes[hwaccel]
        processes[:] = (each for each in processes if not each.is_ending)
        if all(each.worker_count >= MAX_WORKERS_PER_PROCESS for each in processes):
            control, child_control = socket.socketpair()
            control.setblocking(False)
            with child_control:
                processes += [await self._fork_process(SHARED_PROCESS_NAME, child_control, control)]
        return min(processes, key=lambda each: each.worker_count)


async def _receive_number(status: socket.socket) -> int | None:
    """Return None if the fork server has ended."""
    with suppress(ConnectionError):
        if data := await asyncio.get_running_loop().sock_recv(status, PROCESS_REPORT.size):
            return int(*PROCESS_REPORT.unpack(data))
    return None


@dataclass(frozen=True, slots=True)
class _Worker:
    process: _Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    scratch_directory: Path

    def send_command(self, command: Command) -> None:
        if not self.writer.is_closing():
            self.writer.write(encode_message(command))

    async def receive_report(self) -> Report:
        if report := await read_report(self.reader):
            return report
        self.kill()
        if (status := await asyncio.shield(self.process.exit_status)) is None:
            raise WorkerLostError("ended")
        raise WorkerLostError(
            f"got signal {-status}" if status < 0 else f"ended with status {status}"
        )

    def kill(self) -> None:
        self.process.kill()

    async def close(self) -> None:
        self.writer.close()
        self.process.worker_count -= 1
        if not self.process.worker_count:
            self.kill()
            await asyncio.shield(self.process.exit_status)
        await asyncio.to_thread(shutil.rmtree, self.scratch_directory, ignore_errors=True)
