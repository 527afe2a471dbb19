"""The daemon's handle on the one process that tags clips and matches live pictures."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from monitor.errors import UserError
from monitor.ingest import ColourPicture
from monitor.lifetime import exit_with_parent
from monitor.semantic.loader import open_semantic_search
from monitor.semantic.messages import ChannelFrame, ErrorReport, Request, Result, SetClips
from monitor.semantic.settings import SemanticSettings
from monitor.watchlist import Clip

MAX_QUEUED_FRAMES = 256  # Of 110 KB each. On overflow the oldest is dropped.
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 600.0


class Sidecar:
    """No method blocks on the process. `deliver` is called on this object's own thread."""

    def __init__(self, settings: SemanticSettings, deliver: Callable[[Result], None]) -> None:
        self._settings = settings
        self._deliver = deliver
        self._changed = threading.Condition()
        self._clips_request = SetClips((), live=False)
        self._queue: deque[ChannelFrame] = deque(maxlen=MAX_QUEUED_FRAMES)
        self._closed = False
        self._process: BaseProcess | None = None
        self._retry_seconds = MIN_RETRY_SECONDS
        self._thread = threading.Thread(target=self._run_restart_loop, name="semantic", daemon=True)
        self._thread.start()

    def set_clips(self, clips: Sequence[Clip], live: bool) -> None:
        """Tag `clips`, and if `live`, match them against the channels' frames."""
        with self._changed:
            self._clips_request = SetClips(tuple(clips), live)
            self._changed.notify()

    def process_frame(self, channel: str, picture: ColourPicture | None) -> None:
        with self._changed:
            self._queue.append(ChannelFrame(channel, picture))
            self._changed.notify()

    def flush_channel(self, channel: str) -> None:
        self.process_frame(channel, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
            if self._process:
                self._process.kill()
        self._thread.join()

    def _run_restart_loop(self) -> None:
        context = multiprocessing.get_context("spawn")
        while not self._closed:
            parent, child = context.Pipe()
            process = context.Process(target=_serve, args=(child, self._settings), daemon=True)
            with child:
                process.start()
            with self._changed:
                self._process = process
            with parent, suppress(EOFError, OSError):
                self._exchange_messages(parent)
            process.kill()
            process.join()
            if not self._closed:
                delay = self._retry_seconds
                self._deliver(ErrorReport(f"the semantic process restarts in {delay:.0f} s"))
                self._retry_seconds = min(4 * delay, MAX_RETRY_SECONDS)
                with self._changed:
                    self._changed.wait_for(lambda: self._closed, delay)

    def _exchange_messages(self, connection: Connection) -> None:
        """Each response has the results, and whether clips remain to be indexed."""
        sent, busy = None, False
        while True:
            with self._changed:
                while not (self._closed or self._clips_request is not sent or self._queue or busy):
                    self._retry_seconds = MIN_RETRY_SECONDS
                    self._changed.wait()
                if self._closed:
                    return
                request: Request = None
                if self._clips_request is not sent:
                    request = sent = self._clips_request
                elif self._queue:
                    request = self._queue.popleft()
            connection.send(request)
            results, busy = connection.recv()
            for result in results:
                self._deliver(result)


def _serve(connection: Connection, settings: SemanticSettings) -> None:
    os.nice(19)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The supervisor handles Ctrl-C.
    exit_with_parent()  # Indexing can take minutes, in which a closed pipe would go unnoticed.
    with suppress(EOFError, ConnectionError):
        request = connection.recv()
        try:
            search = open_semantic_search(settings)
        except UserError as error:
            connection.send(([ErrorReport(str(error))], True))
            return
        from monitor.semantic.live import LiveMatcher

        matcher = LiveMatcher(search)
        while True:
            connection.send((matcher.handle_request(request), matcher.busy))
            request = connection.recv()
