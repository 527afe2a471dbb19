"""The daemon's main process: it creates, reloads and stops the components."""

import asyncio
import gc
import resource
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import structlog

from monitor.clock import SYSTEM_CLOCK, Clock
from monitor.config import Config
from monitor.daemon.protocol.messages import RegisterWatchlist
from monitor.daemon.supervisor import systemd
from monitor.daemon.supervisor.background import run_in_background
from monitor.daemon.supervisor.config_watcher import ConfigWatcher
from monitor.daemon.supervisor.console_backend import ConsoleBackend
from monitor.daemon.supervisor.discovery_service import DiscoveryService
from monitor.daemon.supervisor.evidence_store import EvidenceStore
from monitor.daemon.supervisor.http_server import open_listener, serve_http
from monitor.daemon.supervisor.placement import Placement
from monitor.daemon.supervisor.plan_watcher import PlanWatcher
from monitor.daemon.supervisor.semantic_client import SemanticClient
from monitor.daemon.supervisor.watchlist_reloader import WatchlistReloader, WatchlistSnapshot
from monitor.daemon.supervisor.worker_pool import WorkerPool
from monitor.errors import UserError
from monitor.outputs import EventLog, EventPublisher, Metrics, Registration
from monitor.watchlist import Linter
from monitor.web import Watchlist, create_app

FIRST_WATCHLIST_TIMEOUT_SECONDS = 45.0
"""After this, channels start with an empty watchlist, and look-back covers the delay."""

FIRST_REPORT_TIMEOUT_SECONDS = 20.0
LINT_DELAY_SECONDS = 2.0

log = structlog.get_logger()


type PlacementFactory = Callable[[Config], AbstractContextManager[Placement]]


def run_daemon(path: Path, open_placement: PlacementFactory, clock: Clock = SYSTEM_CLOCK) -> None:
    """Run the configuration at `path` until SIGTERM or SIGINT."""
    watcher = ConfigWatcher(path, clock)
    config = watcher.load_config()
    # Each worker takes a descriptor or two, and the usual limit is 1,024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65_536), hard_limit))
    metrics, state_dir = Metrics(), config.state_dir
    with (
        EventPublisher(state_dir, config.zeromq, config.retention, metrics, clock) as publisher,
        open_listener(config.http) as listener,
        open_placement(config) as placement,
    ):
        pool = WorkerPool(config, placement, publisher, metrics, asyncio.TaskGroup(), clock)

        async def run_service() -> None:
            await _Service(pool, path).run(watcher, listener)

        asyncio.run(run_service())
    log.info("stopped")


class _Service:
    def __init__(self, pool: WorkerPool, config_path: Path) -> None:
        self._pool, self._publisher, self._metrics = pool, pool.publisher, pool.metrics
        self._config = config = pool.config
        self._reloader = WatchlistReloader(config, pool.placement.serialize_manifest, pool.clock)
        self._plans = PlanWatcher(config, pool.publisher, pool.metrics, pool.clock)
        self._console = ConsoleBackend(pool, config_path)
        self._discovery = DiscoveryService(config, pool.clock, self._console.fetch_excerpt)
        self._snapshot: WatchlistSnapshot | None = None
        self._compiled, self._registered = asyncio.Event(), asyncio.Event()
        self._lint_due, self._reload_requested = asyncio.Event(), threading.Event()
        self._resources = ExitStack()

    async def run(self, watcher: ConfigWatcher, listener: socket.socket) -> None:
        loop, stop, pool = asyncio.get_running_loop(), asyncio.Event(), self._pool
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_signal_handler(signal.SIGINT, stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._reload_requested.set)
        with self._resources, closing(pool.archive):
            if self._config.evidence:
                pool.evidence = EvidenceStore(self._config.state_dir, self._config.evidence)
            if self._config.folksonomy:
                self._start_semantic_client()
            self._resources.callback(pool.tagging.close)
            async with pool.tasks:
                pool.assign_channels(self._config.channels)
                coroutines = [
                    self._start_serving(listener),
                    self._run_watchdog_loop(),
                    self._poll_config(watcher),
                    self._reloader.run_reload_loop(self._register_watchlist),
                    self._run_lint_loop(),
                    self._plans.run_check_loop(),
                    pool.archive.run_background_loop(),
                    pool.breaks.run_check_loop(pool.get_horizons),
                    self._discovery.run_thread(),
                ]
                tasks = [pool.tasks.create_task(coroutine) for coroutine in coroutines]
                await stop.wait()
                systemd.send_notification("STOPPING=1")
                for task in tasks:
                    task.cancel()
                await pool.stop_workers()
                pool.breaks.flush_breaks(pool.channels)

    async def _start_serving(self, listener: socket.socket) -> None:
        await self._pool.placement.compile_kernels()
        self._compiled.set()
        try:
            await asyncio.wait_for(self._registered.wait(), FIRST_WATCHLIST_TIMEOUT_SECONDS)
        except TimeoutError:
            log.info("watching while the clips are still being fingerprinted")
            empty = await self._reloader.build_empty_snapshot()
            if not self._registered.is_set():
                await self._register_watchlist(empty)
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_REPORT_TIMEOUT_SECONDS):
                while not all(record.has_reported for record in self._pool.channels.values()):
                    await asyncio.sleep(0.02)
        config = self._pool.config
        tokens = config.http_token, config.http_editor_token
        console = create_app(self._console, config.state_dir, *tokens)
        server = serve_http(listener, self._metrics, self._get_failure, console, config.http_token)
        self._resources.enter_context(server)
        gc.freeze()  # A full collection over all that is imported would stall events.
        systemd.send_notification("READY=1")
        log.info("ready", events=config.zeromq.publish, console=f"http://{config.http}/")

    async def _run_watchdog_loop(self) -> None:
        seconds = systemd.get_tick_seconds()
        while True:
            if not self._publisher.is_alive:
                raise RuntimeError("the thread that stores or publishes events has ended")
            systemd.send_notification("WATCHDOG=1")
            await asyncio.sleep(seconds)
            if self._compiled.is_set():
                self._pool.advance_timers(seconds)

    def _get_failure(self) -> str | None:
        return self._publisher.failure

    async def _register_watchlist(self, snapshot: WatchlistSnapshot) -> None:
        await self._compiled.wait()
        self._snapshot, clips, now = snapshot, snapshot.manifest.clips, self._pool.clock.now()
        self._pool.register_watchlist(RegisterWatchlist(snapshot.serialized_manifest))
        registrations = [Registration.from_clip(clip) for clip in clips.values()]
        self._publisher.submit_write(EventLog.register_clips, registrations, now)
        self._pool.archive.register_manifest(snapshot.manifest, now)
        self._metrics.set_clips(clips, len(snapshot.errors))
        self._console.current_watchlist = Watchlist(clips, snapshot.errors)
        self._pool.tagging.register_manifest(snapshot.manifest)
        self._update_semantic_clips()
        self._registered.set()
        self._lint_due.set()
        log.info("watchlist registered", clips=len(clips))

    def _start_semantic_client(self) -> None:
        try:
            self._pool.semantic_client = SemanticClient(self._config, self._publisher.publish_event)
            self._resources.callback(self._pool.semantic_client.close)
        except UserError as error:
            log.warning("'folksonomy' is ignored", cause=str(error))

    def _update_semantic_clips(self) -> None:
        if self._pool.semantic_client and self._snapshot:
            live = any(channel.semantic for channel in self._config.channels)
            self._pool.semantic_client.set_clips(self._snapshot.manifest.clips, live)

    async def _run_lint_loop(self) -> None:
        linter = Linter()
        while await self._lint_due.wait():
            await asyncio.sleep(LINT_DELAY_SECONDS)  # Let the workers load the watchlist first.
            self._lint_due.clear()
            snapshot = self._snapshot
            assert snapshot
            try:
                advice = await run_in_background(linter.lint_watchlist, snapshot.manifest)
            except (UserError, OSError) as error:
                log.warning("the watchlist could not be checked", cause=str(error))
                continue
            self._publisher.submit_write(EventLog.record_relations, linter.list_relations())
            if snapshot is self._snapshot:
                watchlist = self._console.current_watchlist
                self._console.current_watchlist = replace(watchlist, advice=advice)

    async def _poll_config(self, watcher: ConfigWatcher) -> None:
        while True:
            was_requested = await run_in_background(watcher.wait_for_edit, self._reload_requested)
            systemd.send_notification("RELOADING=1")
            await self._reload_config(watcher)
            if was_requested:
                self._reloader.request_rescan()
            systemd.send_notification("READY=1")

    async def _reload_config(self, watcher: ConfigWatcher) -> None:
        try:
            config = await run_in_background(watcher.load_config)
        except UserError as error:
            log.error("the edit is refused, and the last good one stays", cause=str(error))
            self._metrics.record_reload(ok=False)
            return
        if keys := _find_restart_keys(self._pool.config, config):
            log.warning("a change to these keys takes a restart", keys=keys)
        self._config = self._console.current_config = config
        self._reloader.entries = config.watchlist
        self._publisher.apply_settings(config.zeromq, config.retention)
        self._plans.apply_config(config)
        self._pool.assign_channels(config.channels)
        self._update_semantic_clips()
        self._metrics.record_reload(ok=True)
        log.info("configuration reloaded", channels=len(config.channels))


def _find_restart_keys(running: Config, edited: Config) -> list[str]:
    zeromq = edited.zeromq.model_copy(update={"client_keys": running.zeromq.client_keys})
    edited = edited.model_copy(update={"zeromq": zeromq})
    fixed = Config.model_fields.keys() - {"channels", "watchlist", "retention", "plans"}
    return sorted(key for key in fixed if getattr(running, key) != getattr(edited, key))
