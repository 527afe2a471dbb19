"""The real daemon as a child process on free loopback ports, with a subscriber."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import yaml

from monitor.config import ZeroMQ
from monitor.errors import UserError
from monitor.outputs import Subscriber

START_TIMEOUT_SECONDS, STOP_TIMEOUT_SECONDS = 240.0, 20.0


def find_free_ports(count: int, kind: int = socket.SOCK_STREAM) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket(type=kind)) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


class DaemonProcess:
    """Keeps monitor.yaml, the daemon's log and its state in `directory`."""

    def __init__(self, directory: Path, **settings: Any) -> None:
        publish, replay, self.http_port = find_free_ports(3)
        self.directory = directory
        self.config_path = directory / "monitor.yaml"
        self.log_path = directory / "daemon.log"
        self.zeromq = ZeroMQ(
            publish=f"tcp://127.0.0.1:{publish}", replay=f"tcp://127.0.0.1:{replay}"
        )
        self.settings: dict[str, Any] = {
            "zeromq": self.zeromq.model_dump(include={"publish", "replay"}),
            "http": f"127.0.0.1:{self.http_port}",
            "tag_model": "off",  # It would download a model.
        }
        self.environment: dict[str, str] = {}
        self.write_config(**settings)

    def write_config(self, **settings: Any) -> None:
        self.settings |= settings
        self.config_path.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def __enter__(self) -> Self:
        self.start()
        self.subscriber = Subscriber(self.zeromq, after=0)
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()
        self.subscriber.__exit__(*details)

    def start(self) -> None:
        """Returns once the daemon is ready."""
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "monitor", "run", "-c", self.config_path],
                stderr=log,
                env={**os.environ, **self.environment},
            )
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def http_get(self, path: str, timeout_seconds: float = 60.0) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.http_port, timeout_seconds)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.http_get("/healthz", timeout_seconds=5.0)
                return
            except OSError:
                time.sleep(0.05)
        raise UserError(f"the daemon did not start:\n{self.log_path.read_text()[-2000:]}")
