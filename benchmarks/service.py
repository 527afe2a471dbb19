"""Loading monitor.yaml, storing, replaying and scraping, at a usual size and at ten times that.

python -m benchmarks.service [--scale 0.1]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import zmq

from monitor.config import ZeroMQ, load_config
from monitor.events import Airing
from monitor.outputs import EventLog, EventPublisher, Metrics, Subscriber

RETENTION_SECONDS = 1e9
HISTORY_AIRING_COUNT = 100
"""Airings that each channel has in the log before a burst."""


def make_airing(number: int, channels: int) -> Airing:
    start = 1.8e9 + 30.0 * (number // channels)
    return Airing(
        id=f"{number % channels:012x}-{number // channels}",
        channel=f"channel-{number % channels}",
        clip=f"clip-{number * 7919 % 10_000}",
        labels={"advertiser": "Cola"},
        start=start,
        end=start + 30,
        started_at=datetime.fromtimestamp(start, UTC),
        ended_at=datetime.fromtimestamp(start + 30, UTC),
        complete=True,
        coverage=1,
        confidence=0.9,
    )


def measure_seconds(job: Callable[[], object], repeats: int = 1) -> float:
    def measure_once() -> float:
        began = time.perf_counter()
        job()
        return time.perf_counter() - began

    return statistics.median(measure_once() for _ in range(repeats))


def make_endpoints(directory: Path) -> ZeroMQ:
    return ZeroMQ(publish=f"ipc://{directory}/publish", replay=f"ipc://{directory}/replay")


def measure_config_load(directory: Path, entries: int) -> float:
    file = directory / "monitor.yaml"
    entry = "  - file: clips/clip-{}.mp4\n    labels:\n      advertiser: Cola\n"
    file.write_text("channels:\nwatchlist:\n" + "".join(map(entry.format, range(entries))))
    return measure_seconds(lambda: load_config(file), repeats=3)


def measure_store(directory: Path, count: int, channels: int = 100) -> float:
    seconds = 0.0
    with EventLog(directory) as log:
        for first in range(0, count, 500):
            batch = [
                make_airing(number, channels) for number in range(first, min(count, first + 500))
            ]
            seconds += measure_seconds(lambda batch=batch: log.append_events(batch))
    return seconds


def measure_replay(directory: Path, count: int) -> float:
    measure_store(directory, count)
    zeromq = make_endpoints(directory)
    with (
        EventPublisher(directory, zeromq, RETENTION_SECONDS, Metrics()),
        Subscriber(zeromq) as subscriber,
    ):

        def catch_up() -> None:
            while subscriber.after != count:
                subscriber.receive_events(1)

        return measure_seconds(catch_up)


def measure_burst(directory: Path, channels: int) -> float:
    measure_store(directory, HISTORY_AIRING_COUNT * channels, channels)
    zeromq, metrics = make_endpoints(directory), Metrics()
    metrics.set_channels(f"channel-{number}" for number in range(channels))
    with (
        EventPublisher(directory, zeromq, RETENTION_SECONDS, metrics) as publisher,
        zmq.Context() as context,
        context.socket(zmq.SUB) as socket,
    ):
        socket.rcvhwm = 0
        socket.subscribe(b"")
        socket.connect(zeromq.publish)
        socket.recv_multipart()

        def deliver(events: list[Airing]) -> None:
            for event in events:
                publisher.publish_event(event)
            waiting = len(events)
            while waiting:
                waiting -= socket.recv().startswith(b"airing/")

        delays = []
        for turn in range(HISTORY_AIRING_COUNT, HISTORY_AIRING_COUNT + 9):
            events = [make_airing(turn * channels + number, channels) for number in range(channels)]
            time.sleep(1.3)
            delays.append(measure_seconds(lambda events=events: deliver(events)))
        return statistics.median(delays)


def measure_scrape(_directory: Path, channels: int) -> float:
    metrics = Metrics()
    metrics.set_channels(f"channel-{number}" for number in range(channels))
    metrics.set_clips([f"clip-{number}" for number in range(10_000)])
    metrics.observe_events(make_airing(number, channels) for number in range(10_000))
    return measure_seconds(metrics.render_text, repeats=5)


JOBS = [
    ("Load monitor.yaml", measure_config_load, 1000, "clips"),
    ("Store airings, 500 a commit", measure_store, 10_000, "events"),
    ("Replay to a subscriber", measure_replay, 10_000, "events"),
    ("A burst, until its last airing is received", measure_burst, 100, "channels"),
    ("Render /metrics with 10,000 clips", measure_scrape, 100, "channels"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    scale = parser.parse_args().scale
    print("| Job | Usual size | Time | At ten times the size | Ratio |\n|---|---|---|---|---|")
    for name, job, usual, unit in JOBS:
        size, seconds = max(1, round(usual * scale)), []
        for factor in (1, 10):
            with tempfile.TemporaryDirectory() as directory:
                seconds.append(job(Path(directory), size * factor))
        small, large = (f"{1000 * each:,.0f} ms" for each in seconds)
        print(f"| {name} | {size:,} {unit} | {small} | {large} | {seconds[1] / seconds[0]:.1f} |")


if __name__ == "__main__":
    main()
