"""One real supervisor, and simulated channels that each report to it on a TCP socket of their own.

That is how Ray's workers report too. Each channel sends its status every second, and 30
airings an hour. Half-way through, all of them report an airing at once.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import random
import resource
import socket
import tempfile
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import zmq

from benchmarks.markdown import print_table
from monitor.daemon import WorkerLostError, read_report
from monitor.daemon.protocol.framing import encode_message
from monitor.daemon.protocol.messages import (
    AssignChannels,
    ChannelStats,
    CoverageInterval,
    WorkerStatus,
)
from monitor.daemon.supervisor.service import run_daemon
from monitor.demo.daemon_process import DaemonProcess
from monitor.events import Airing, Detected
from monitor.logs import configure_logging

AIRINGS_PER_SECOND = 30 / 3600


class SimulatedPlacement:
    """A placement whose workers are connections to the simulator."""

    def __init__(self, port):
        self._port = port

    def serialize_manifest(self, manifest):
        return None

    async def compile_kernels(self):
        pass

    async def start_worker(self, node, _hwaccel):
        return Connection(*await asyncio.open_connection("127.0.0.1", self._port))


class Connection:
    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    def send_command(self, command):
        if isinstance(command, AssignChannels):
            self._writer.write(f"{command.channels[0].id}\n".encode())

    async def receive_report(self):
        if report := await read_report(self._reader):
            return report
        raise WorkerLostError("hung up")

    def kill(self):
        self._writer.close()

    async def close(self):
        self.kill()


def run_supervisor(rig_config, log, port):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    configure_logging()
    run_daemon(rig_config, lambda _: nullcontext(SimulatedPlacement(port)))


def build_messages(channels, seconds, began):
    """Everything that will be sent, made beforehand so that the simulator costs little."""
    generator, lines = random.Random(1), []

    def add_airing(channel, name, due):
        start = datetime.fromtimestamp(began + due, UTC) - timedelta(seconds=5)
        shared = {"id": f"{name}-{channel}", "channel": channel, "clip": name, "started_at": start}
        end = start + timedelta(seconds=5)
        verdict = {"complete": True, "coverage": 1, "confidence": 0.9, "ended_at": end}
        lines.append(
            (due - generator.uniform(2, 5), channel, Detected(**shared, expected_end_at=end))
        )
        lines.append((due, channel, Airing(**shared, **verdict, start=due - 5, end=due)))

    for channel in channels:
        phase = generator.random()
        for second in range(-10, seconds):
            due = second + phase
            seen = (CoverageInterval(began + due - 1, began + due),)
            lines.append(
                (due, channel, WorkerStatus((ChannelStats(channel, "up", None, due, 0.05, seen),)))
            )
            if second >= 5 and generator.random() < AIRINGS_PER_SECOND:
                add_airing(channel, f"usual{second}", due)
        add_airing(channel, "burst", seconds / 2)
    lines.sort(key=lambda line: line[0])
    return [
        (
            due,
            channel,
            encode_message(message),
            (message.type, message.id) if hasattr(message, "id") else None,
        )
        for due, channel, message in lines
    ]


def subscribe(address, results):
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvhwm = 0
        subscriber.subscribe("")
        subscriber.connect(address)
        received = []
        while not results.poll():
            while subscriber.poll(100):
                subscriber.recv()
                received.append((subscriber.recv(), time.monotonic()))
    events = [(json.loads(body), at) for body, at in received]
    results.send({(event["type"], event.get("id")): at for event, at in events})


def measure_supervisor(count, seconds, directory):
    spawn, names = multiprocessing.get_context("spawn"), [f"tv{n}" for n in range(count)]
    channels = [{"id": name, "source": f"udp://127.0.0.1:{n + 1}"} for n, name in enumerate(names)]
    rig = DaemonProcess(directory, channels=channels, watchlist=[])
    lines = build_messages(names, seconds, time.time())
    listener = socket.create_server(("127.0.0.1", 0), backlog=count)
    results, theirs = spawn.Pipe()
    port = listener.getsockname()[1]
    supervisor = spawn.Process(target=run_supervisor, args=(rig.config_path, rig.log_path, port))
    subscriber = spawn.Process(target=subscribe, args=(rig.zeromq.publish, theirs), daemon=True)
    supervisor.start()
    subscriber.start()
    try:
        workers = {}
        for connection, _ in (listener.accept() for _ in names):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            workers[connection.recv(100).decode().strip()] = connection
        process, sent, start, before = (
            psutil.Process(supervisor.pid),
            {},
            time.monotonic() + 10,
            None,
        )
        for due, channel, data, key in lines:
            if (wait := start + due - time.monotonic()) > 0:
                time.sleep(wait)
            if due > 0 and before is None:
                before = sum(process.cpu_times()[:2])
            workers[channel].sendall(data)
            sent[key] = start + due
        cores = (sum(process.cpu_times()[:2]) - before) / seconds
        time.sleep(2)
        scraped = time.monotonic()
        rig.http_get("/metrics")
        scraped = time.monotonic() - scraped
        memory = process.memory_full_info().uss
        results.send("stop")
        received = results.recv()
    finally:
        supervisor.kill()
        supervisor.join()
    del sent[None]
    delays = {key: 1000 * (received[key] - at) for key, at in sent.items() if key in received}
    burst = {key for key in delays if key[0] == "airing" and key[1].startswith("burst")}
    usual = [delays[key] for key in delays.keys() - burst]
    return {
        "Channels": count,
        "Events": len(sent),
        "Lost": len(sent) - len(delays),
        "p50 (ms)": f"{np.median(list(delays.values())):.1f}",
        "p99 (ms)": f"{np.percentile(list(delays.values()), 99):.0f}",
        "p99 outside the burst (ms)": f"{np.percentile(usual, 99):.0f}",
        "Supervisor (core)": f"{cores:.1%}",
        "Private (MB)": round(memory / 1e6),
        "/metrics (ms)": round(1000 * scraped),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    rows = []
    for count in options.channels:
        with tempfile.TemporaryDirectory() as directory:
            rows.append(measure_supervisor(count, options.seconds, Path(directory)))
    print_table(rows)


if __name__ == "__main__":
    main()
