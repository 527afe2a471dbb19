"""A real Ray cluster on loopback: a head without CPUs, and nodes that each have their own disk."""

import os
import secrets
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

NODE_OPTIONS = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}


class LocalCluster:
    def __init__(self, cluster, home):
        self.address = cluster.address
        self.nodes, self.caches = {}, {}
        self._cluster, self._home = cluster, home

    def add_node(self, name):
        self.caches[name] = self._home / name
        with patch.dict(os.environ, XDG_CACHE_HOME=str(self.caches[name])):
            self.nodes[name] = self._cluster.add_node(
                num_cpus=1, resources={name: 1}, **NODE_OPTIONS
            )

    def list_processes(self, name):
        (started,) = self.nodes[name].all_processes["raylet"]
        raylet = psutil.Process(started.process.pid)
        return [raylet, *raylet.children(recursive=True)]

    def find_reading_node(self, source):
        return next(
            (name for name in self.nodes if source.find_reader_process(self.list_processes(name))),
            None,
        )

    def kill_node(self, name):
        for process in self.list_processes(name):
            with suppress(psutil.Error):
                process.kill()
        self._cluster.remove_node(self.nodes.pop(name), allow_graceful=False)


@contextmanager
def start_local_cluster(*names):
    with ExitStack() as stack:
        # A short path, as Ray keeps Unix sockets in it.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        # Without this file the head asks cloud metadata servers, even with usage statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # Or it reports that they are off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps every node on loopback.
            "RAY_raylet_start_wait_time_s": "180",  # The default expires on a busy machine.
            "RAY_worker_niceness": "0",  # At the default of 15, other jobs starve live workers.
            "RAY_enable_worker_prestart": "0",
            "RAY_memory_monitor_refresh_ms": "0",
        }
        stack.enter_context(patch.dict(os.environ, settings))
        from ray.cluster_utils import Cluster  # Ray reads some of the settings as it is imported.

        cluster = Cluster()
        stack.callback(cluster.shutdown)
        with patch.dict(os.environ, HOME=str(home)):
            cluster.add_node(num_cpus=0, include_dashboard=False, **NODE_OPTIONS)
        fleet = LocalCluster(cluster, home)
        for name in names:
            fleet.add_node(name)
        yield fleet
