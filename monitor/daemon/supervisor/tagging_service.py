"""Runs the tagging of ads and the search in words, each in a child that exits when it is idle."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, closing
from pathlib import Path

import structlog

from monitor import semantic
from monitor.catalogue import AdCatalogue
from monitor.errors import UserError
from monitor.process_pool import open_process_pool
from monitor.watchlist import Manifest, Registry, build_registry

POLL_INTERVAL_SECONDS = 10.0
RETRY_SECONDS = 1800.0
SEARCH_IDLE_TIMEOUT_SECONDS = 60.0

log = structlog.get_logger()


class TaggingService:
    """Loads no model until there is a discovered ad or a search. `model` None disables it."""

    def __init__(self, state_dir: Path, model: str | None) -> None:
        self._state_dir, self._model = state_dir, model
        self._clips: Registry = {}
        self._failure: str | None = None
        self._tagging_child, self._search_child = _ChildProcess(), _ChildProcess()
        self._requested, self._search_lock = threading.Event(), threading.Lock()
        self._idle_timer = threading.Timer(0, self._search_child.close)
        self._thread: threading.Thread | None = None
        self._is_closed = False

    def register_manifest(self, manifest: Manifest) -> None:
        clips = build_registry(each for each in manifest.clips.values() if each.has_picture)
        is_changed, self._clips = clips != self._clips, clips
        if is_changed and semantic.get_store_path(self._state_dir).exists():
            self._requested.set()
        if self._model and not self._thread:
            self._thread = threading.Thread(target=self._run_loop, args=[self._model], daemon=True)
            self._thread.start()

    def find_ads(self, words: str, limit: int = 50) -> semantic.AdSearchResult:
        """Blocks, so call it off the event loop. It starts the tagging of any pending ads."""
        if not self._model:
            raise UserError("search in words is disabled by 'tag_model: off'")
        semantic.require_neural_extra("Search in words")
        semantic.validate_query(words)
        digests = {clip.id: digest for clip, digest in self._clips.values()}
        # The store is created once the model has loaded, so no request waits for a download.
        if semantic.get_store_path(self._state_dir).exists():
            with self._search_lock:
                self._idle_timer.cancel()
                try:
                    arguments = self._state_dir, digests, self._model, words, limit
                    result = self._search_child.call_function(semantic.find_ads, *arguments)
                finally:
                    self._start_idle_timer()
        elif self._failure:
            self._requested.set()
            raise UserError(self._failure)
        else:
            result = semantic.AdSearchResult([], len(digests) + self._count_untagged_entries())
        if result.pending_count:
            self._requested.set()
        return result

    def close(self) -> None:
        self._is_closed = True
        self._requested.set()
        self._idle_timer.cancel()
        for child in (self._tagging_child, self._search_child):
            child.close(is_final=True)

    def _start_idle_timer(self) -> None:
        self._idle_timer = threading.Timer(SEARCH_IDLE_TIMEOUT_SECONDS, self._search_child.close)
        self._idle_timer.daemon = True
        self._idle_timer.start()

    def _count_untagged_entries(self, limit: int = -1) -> int:
        with AdCatalogue(self._state_dir) as catalogue:
            return len(catalogue.list_unannotated(limit))

    def _run_loop(self, model: str) -> None:
        while not self._is_closed:
            was_requested = self._requested.is_set()
            self._requested.clear()
            try:
                if was_requested or self._count_untagged_entries(limit=1):
                    self._tag_ads(model)
                self._failure = None
            except Exception as error:  # No failure of tagging may end this thread.
                if str(error) != self._failure and not self._is_closed:
                    log.warning("ads are not tagged", cause=str(error))
                self._failure = str(error)
            self._requested.wait(RETRY_SECONDS if self._failure else POLL_INTERVAL_SECONDS)

    def _tag_ads(self, model: str) -> None:
        semantic.require_neural_extra("Tagging")
        with closing(self._tagging_child) as child:
            warnings = child.call_function(semantic.tag_ads, self._state_dir, self._clips, model)
        for warning in warnings:
            log.warning("a clip is skipped", cause=warning)


class _ChildProcess:
    """A process at the lowest priority, started by the first call after each `close`."""

    def __init__(self) -> None:
        self._lock, self._resources = threading.Lock(), ExitStack()
        self._pool: Executor | None = None
        self._is_final = False

    def call_function[*Args, T](self, function: Callable[[*Args], T], *arguments: *Args) -> T:
        try:
            with self._lock:
                if self._is_final:
                    raise UserError("the daemon is stopping")
                if not self._pool:
                    self._pool = self._resources.enter_context(open_process_pool(1, niceness=19))
                future = self._pool.submit(function, *arguments)
            return future.result()
        except BrokenExecutor as error:
            self.close()
            raise UserError("the process of the image-text model ended unexpectedly") from error

    def close(self, *, is_final: bool = False) -> None:
        with self._lock:
            self._pool, self._is_final = None, self._is_final or is_final
            self._resources.close()
