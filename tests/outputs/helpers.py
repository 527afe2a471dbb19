"""Builders shared by the tests of outputs."""

import socket
import time
from contextlib import ExitStack
from datetime import UTC, datetime

from monitor.config import ZeroMQ
from monitor.events import Airing, Detected, Signal
from monitor.outputs import open_log_reader

BASE_TIME = 1_800_000_000.0
YEAR_SECONDS = 365 * 86_400.0


def make_utc(seconds):
    return datetime.fromtimestamp(BASE_TIME + seconds, UTC)


def make_detected(id, start=0.0, channel="news", clip="cola"):
    return Detected(
        id=id,
        channel=channel,
        clip=clip,
        started_at=make_utc(start),
        expected_end_at=make_utc(start + 10),
    )


def make_airing(id, start=0.0, seconds=10.0, **fields):
    defaults = {
        "channel": "news",
        "clip": "cola",
        "complete": True,
        "coverage": 1,
        "confidence": 0.9,
    }
    times = {"started_at": make_utc(start), "ended_at": make_utc(start + seconds)}
    return Airing(id=id, start=start, end=start + seconds, **times, **defaults | fields)


def make_signal(state="up", channel="news", **fields):
    return Signal(channel=channel, state=state, **fields)


def find_free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def make_zeromq_settings(**keys):
    publish, replay = (f"tcp://127.0.0.1:{port}" for port in find_free_ports(2))
    return ZeroMQ(publish=publish, replay=replay, **keys)


def wait_until(predicate, timeout_seconds=30, interval_seconds=0.02):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval_seconds)
    return result


def receive_events(subscriber, count):
    events = []
    wait_until(lambda: events.extend(subscriber.receive_events(0.1)) or len(events) >= count)
    return events


def query_rows(state_dir, query):
    with open_log_reader(state_dir) as db:
        return db.execute(query).fetchall()
