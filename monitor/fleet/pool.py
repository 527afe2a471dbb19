"""Runs the chunks of a scan or an import, and the partitions of a search, on a cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray

from monitor.errors import UserError
from monitor.fleet.cluster import connect_cluster
from monitor.fleet.index_transfer import IndexRef, IndexUploader
from monitor.fleet.node import get_node_address
from monitor.scanning import ChunkExecutor
from monitor.watchlist import Manifest


@contextmanager
def open_scan_pool(address: str) -> Iterator[ChunkExecutor]:
    with connect_cluster(address):
        yield _ClusterPool()


class _ClusterPool:
    """Ray retries a task if its node is lost."""

    def __init__(self) -> None:
        self.workers = max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._uploaded: tuple[Manifest, IndexRef] | None = None
        self._task: Any = ray.remote(_run_task).options(scheduling_strategy="SPREAD")

    def submit[T, R](
        self, function: Callable[[Manifest, T], R], manifest: Manifest, task: T, /
    ) -> Future[R]:
        if self._uploaded is None or self._uploaded[0] is not manifest:
            self._uploaded = manifest, IndexUploader().upload_index(manifest)
        outcome: Future[R] = Future()

        def forward_result(done: Future[R | UserError]) -> None:
            result = done.exception() or done.result()
            if isinstance(result, BaseException):
                outcome.set_exception(result)
            else:
                outcome.set_result(result)

        reference = self._task.remote(function, self._uploaded[1], task)
        reference.future().add_done_callback(forward_result)
        return outcome


def _run_task[R](
    function: Callable[[Manifest, Any], R], index: IndexRef, task: Any
) -> R | UserError:
    """Return a `UserError` instead of raising it, since Ray adds a traceback to the message."""
    if not task.path.exists():
        node = get_node_address()
        return UserError(
            f"{task.path}: the node {node} needs the recording or archive at that path too"
        )
    try:
        return function(index.load_manifest(), task)
    except UserError as error:
        return error
