"""The interface to where workers run: on this machine, or on Ray."""

from typing import Protocol

from monitor.daemon.protocol.messages import Command, Report, SerializedManifest
from monitor.watchlist import Manifest


class WorkerLostError(Exception):
    """The message completes "the worker ..."."""


class WorkerHandle(Protocol):
    def send_command(self, command: Command) -> None:
        """Never blocks or fails. Commands arrive in order."""

    async def receive_report(self) -> Report:
        """Raise `WorkerLostError` once the worker has exited."""

    def kill(self) -> None: ...

    async def close(self) -> None:
        """Terminate the worker and release its resources."""


class Placement(Protocol):
    def serialize_manifest(self, manifest: Manifest) -> SerializedManifest:
        """Serialise `manifest` once for all workers. May block."""

    async def compile_kernels(self) -> None:
        """Fill numba's cache once, so that processes do not compile concurrently."""

    async def start_worker(self, node: str | None, hwaccel: str | None) -> WorkerHandle:
        """Start `run_worker` on `node`, or raise `WorkerLostError`."""
