"""Workers as Ray actors. Ray chooses the node; the supervisor replaces a lost worker."""

import asyncio
import ipaddress
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeLabelSchedulingStrategy, NotIn

from monitor.daemon import (
    Command,
    Placement,
    Report,
    WorkerHandle,
    WorkerLostError,
    read_report,
    warm_up_worker,
)
from monitor.fleet.actor import WorkerActor
from monitor.fleet.cluster import connect_cluster
from monitor.fleet.index_transfer import IndexRef, IndexUploader
from monitor.watchlist import Manifest

CPUS_PER_WORKER = 0.05  # Above 0, so that a head with `--num-cpus 0` gets no channel.
NODE_EXCLUSION_SECONDS = 60.0  # Ray keeps scheduling on a dead node for about 30 s.
SHUTDOWN_TIMEOUT_SECONDS = 1.0


@contextmanager
def open_cluster_placement(address: str) -> Iterator[Placement]:
    with connect_cluster(address):
        yield _ClusterPlacement()


class _ClusterPlacement:
    def __init__(self) -> None:
        self._uploader = IndexUploader()
        self._actor: Any = ray.remote(WorkerActor)
        self._excluded_until: dict[str, float] = {}

    def serialize_manifest(self, manifest: Manifest) -> IndexRef:
        return self._uploader.upload_index(manifest)

    async def compile_kernels(self) -> None:
        await asyncio.to_thread(warm_up_worker)

    async def start_worker(self, node: str | None, hwaccel: str | None) -> WorkerHandle:
        """Blocks until a node has the resources."""
        options = self._actor.options(
            num_cpus=CPUS_PER_WORKER,
            resources={_get_resource_name(node): 0.001} if node else {},
            scheduling_strategy=self._choose_strategy(),
        )
        try:  # Ray ends an actor whose handle is dropped, as it is if this fails or is cancelled.
            actor = await asyncio.to_thread(options.remote)
            node_id = await actor.get_node_id.remote()
            host, port, password = await actor.listen.remote()
            reader, writer = await asyncio.open_connection(host, port)
        except (RayError, OSError) as error:
            raise WorkerLostError(f"could not be started: {str(error).splitlines()[-1]}") from None
        writer.write(password)
        return _ActorHandle(actor, host, reader, writer, partial(self._exclude_node, node_id))

    def _exclude_node(self, node_id: str) -> None:
        self._excluded_until[node_id] = time.monotonic() + NODE_EXCLUSION_SECONDS

    def _choose_strategy(self) -> str | NodeLabelSchedulingStrategy:
        excluded = [id for id, until in self._excluded_until.items() if until > time.monotonic()]
        if not excluded:
            return "SPREAD"
        elsewhere = NotIn(*excluded)  # type: ignore[no-untyped-call]
        return NodeLabelSchedulingStrategy({}, soft={"ray.io/node-id": elsewhere})


def _get_resource_name(node: str) -> str:
    """Ray gives each node a resource that is named after its address."""
    try:
        return f"node:{ipaddress.ip_address(node)}"
    except ValueError:
        return node


@dataclass(frozen=True, slots=True)
class _ActorHandle:
    actor: Any
    host: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    exclude_node: Callable[[], None]

    def send_command(self, command: Command) -> None:
        self.actor.send_command.remote(command)

    async def receive_report(self) -> Report:
        if report := await read_report(self.reader):
            return report
        self.exclude_node()
        raise WorkerLostError(f"on {self.host} is gone")

    def kill(self) -> None:
        """Abort the connection, so that no later report of a partitioned node is published."""
        self.writer.transport.abort()

    async def close(self) -> None:
        with suppress(OSError, RuntimeError, TimeoutError):
            self.writer.write_eof()  # The worker deletes its spool and exits.
            await asyncio.wait_for(self.reader.read(), SHUTDOWN_TIMEOUT_SECONDS)
        self.kill()
        await asyncio.to_thread(ray.kill, self.actor)
