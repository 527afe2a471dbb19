"""Keeps one source's worker running, and forwards its reports to a listener."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast

import structlog

from monitor.clock import Clock
from monitor.config import Channel
from monitor.daemon.protocol import messages
from monitor.daemon.protocol.messages import ChunkRequest, Command, ExcerptRequest, Notification
from monitor.daemon.supervisor.placement import WorkerHandle, WorkerLostError
from monitor.errors import UserError
from monitor.events import Detected

TIMEOUT_SECONDS = 7.0, 15.0
"""Time without a report until the channels are down, and until the worker is killed."""
STARTUP_TIMEOUT_SECONDS = 30.0, 120.0
MAX_BACKOFF_SECONDS = 5.0
SHUTDOWN_TIMEOUT_SECONDS = 5.0

log = structlog.get_logger()


class WorkerListener(Protocol):
    def get_initial_commands(self, supervisor: WorkerSupervisor) -> list[Command]: ...
    def handle_notification(self, supervisor: WorkerSupervisor, message: Notification) -> None: ...
    def handle_timeout(self, supervisor: WorkerSupervisor, reason: str) -> None: ...
    def handle_exit(self, supervisor: WorkerSupervisor, reason: str) -> None: ...


class WorkerSupervisor:
    def __init__(
        self,
        start_worker: Callable[[], Awaitable[WorkerHandle]],
        listener: WorkerListener,
        tasks: asyncio.TaskGroup,
        clock: Clock,
    ) -> None:
        self.channels: tuple[Channel, ...] = ()
        self.open_detections: dict[str, Detected] = {}
        self._tasks, self._clock = tasks, clock
        self._dependent_tasks: set[asyncio.Task[object]] = set()
        self._start_worker, self._listener = start_worker, listener
        self._worker: WorkerHandle | None = None
        self._futures: dict[int, asyncio.Future[messages.Response]] = {}
        self._request_ids = itertools.count()
        self._idle_seconds = 0.0
        self._has_reported = self._is_stopping = False
        self._restart_task = tasks.create_task(self._run_restart_loop())

    def send_command(self, command: Command) -> None:
        if self._worker:
            self._worker.send_command(command)

    async def send_request[T](self, request: messages.Request[T]) -> T:
        if not self._worker:
            raise UserError("the channel's worker is starting")
        request_id = next(self._request_ids)
        future = self._futures[request_id] = asyncio.Future()
        self._worker.send_command(messages.RequestEnvelope(request_id, request))
        try:
            response = await future
        finally:
            del self._futures[request_id]
        if response.error is not None:
            raise UserError(response.error)
        return cast(T, response.value)

    async def fetch_excerpt(self, request: ExcerptRequest, target: Path) -> messages.Excerpt:
        """Download in chunks, so that events are never queued behind a large file."""
        excerpt = await self.send_request(request)
        try:
            with target.open("wb") as file:
                while chunk := await self.send_request(ChunkRequest(excerpt.name, file.tell())):
                    await asyncio.to_thread(file.write, chunk)
        except OSError as error:
            # A read at the end of the file makes the worker delete it.
            await self.send_request(ChunkRequest(excerpt.name, excerpt.size_bytes))
            raise UserError(f"the excerpt could not be saved: {error.strerror}") from None
        return excerpt

    def start_dependent_task(self, coroutine: Coroutine[None, None, object]) -> None:
        """Start a task that needs this worker. `stop_worker` waits for it."""
        task = self._tasks.create_task(coroutine)
        self._dependent_tasks.add(task)
        task.add_done_callback(self._dependent_tasks.discard)

    def advance_timers(self, seconds: float) -> None:
        """Count idle time in ticks, so that a stalled supervisor times no worker out."""
        previous, self._idle_seconds = self._idle_seconds, self._idle_seconds + seconds
        down_after, kill_after = TIMEOUT_SECONDS if self._has_reported else STARTUP_TIMEOUT_SECONDS
        if previous < down_after <= self._idle_seconds:
            cause = "does not respond" if self._has_reported else "has not started yet"
            self._listener.handle_timeout(self, f"its worker {cause}")
        if self._worker and self._idle_seconds >= kill_after:
            self._worker.kill()

    async def stop_worker(self) -> None:
        """Wait for the verdicts and evidence of airings in progress, then stop."""
        self._is_stopping = True
        with suppress(UserError, TimeoutError):
            async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS if self._has_reported else 0):
                await self.send_request(messages.FinishRequest())
                if self._dependent_tasks:
                    await asyncio.wait(self._dependent_tasks)
        self._restart_task.cancel()
        await asyncio.wait([self._restart_task, *self._dependent_tasks])

    async def _run_restart_loop(self) -> None:
        backoff_seconds = 0.0
        while not self._is_stopping:
            started = self._clock.monotonic()
            try:
                await self._run_worker()
            except WorkerLostError as error:
                names = [channel.id for channel in self.channels]
                log.error("a worker was lost", channels=names, cause=f"the worker {error}")
                self._listener.handle_exit(self, f"its worker {error}")
            backoff_seconds = min(2 * backoff_seconds + 0.1, MAX_BACKOFF_SECONDS)
            if self._clock.monotonic() - started > 2 * MAX_BACKOFF_SECONDS:
                backoff_seconds = 0.0
            await asyncio.sleep(backoff_seconds)

    async def _run_worker(self) -> None:
        self._has_reported = False
        worker = self._worker = await self._start_worker()
        self._idle_seconds = 0.0
        try:
            for command in self._listener.get_initial_commands(self):
                worker.send_command(command)
            while True:
                report = await worker.receive_report()
                self._idle_seconds, self._has_reported = 0.0, True
                if not isinstance(report, messages.Response):
                    self._listener.handle_notification(self, report)
                elif (future := self._futures.get(report.request_id)) and not future.done():
                    future.set_result(report)
        finally:
            self._worker = None
            for future in self._futures.values():
                if not future.done():
                    future.set_result(messages.Response(0, error="the worker has stopped"))
            await worker.close()
