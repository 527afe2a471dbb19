import json
import subprocess
import sys
from pathlib import Path

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from monitor.errors import UserError
from monitor.outputs import EventLog, EventPublisher, Metrics, Subscriber, open_log_reader
from monitor.outputs.sockets import build_replay_reply
from tests.manual_clock import ManualClock
from tests.outputs.helpers import (
    BASE_TIME,
    YEAR_SECONDS,
    make_airing,
    make_detected,
    make_signal,
    make_utc,
    make_zeromq_settings,
    receive_events,
    wait_until,
)


@pytest.fixture
def start_publisher(tmp_path, zeromq):
    return lambda state=tmp_path, zeromq=zeromq: EventPublisher(
        state, zeromq, 100 * YEAR_SECONDS, Metrics()
    )


@pytest.fixture
def connect_socket():
    context, sockets = zmq.Context(), []

    def connect_socket(kind, endpoint, **options):
        sockets.append(socket := context.socket(kind))
        for name, value in {"rcvtimeo": 30_000, **options}.items():
            setattr(socket, name, value)
        socket.connect(endpoint)
        return socket

    yield connect_socket
    context.destroy(linger=0)


def test_subscriber_receives_heartbeats_and_committed_events(
    start_publisher, zeromq, connect_socket, tmp_path
):
    with start_publisher() as publisher:
        socket = connect_socket(zmq.SUB, zeromq.publish, subscribe=b"")
        topic, body = socket.recv_multipart()
        assert topic == b"heartbeat/"
        assert json.loads(body).keys() == {"type", "time", "seq", "log", "oldest"}
        publisher.publish_event(make_airing("a-1", clip="Été 30"))
        while topic == b"heartbeat/":
            topic, body = socket.recv_multipart()
        assert topic.decode() == "airing/news/Été 30/"
        with open_log_reader(tmp_path) as db:
            assert db.execute("SELECT body FROM events").fetchall() == [(body.decode(),)]
        assert json.loads(socket.recv_multipart()[1])["seq"] == 1


def test_replay_is_paginated(start_publisher, zeromq, connect_socket, tmp_path):
    with EventLog(tmp_path) as log:
        log.append_events([make_signal() for _ in range(1001)])
    with start_publisher():
        socket = connect_socket(zmq.REQ, zeromq.replay)
        for after, count, more in [(0, 1000, True), (1, 1000, False), (10**30, 0, False)]:
            socket.send_json({"after": after})
            reply = socket.recv_json()
            assert [event["seq"] for event in reply["events"]] == [
                after + n + 1 for n in range(count)
            ]
            assert (reply["more"], reply["oldest"], reply["seq"]) == (more, 1, 1001)
        for request in (b"", b"[" * 1024, b'{"after": 0}' + b" " * 1024):
            socket.send(request)
            assert socket.recv_json().keys() == {"error"}


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["after", "a"]), inner),
    max_leaves=3,
)


@given(st.binary(max_size=20) | JSON.map(lambda value: json.dumps({"after": value}).encode()))
def test_replay_request_returns_events_or_error(tmp_path_factory, request_body):
    state = tmp_path_factory.getbasetemp() / "replay"
    with EventLog(state), open_log_reader(state) as db:
        reply = json.loads(build_replay_reply(db, request_body))
    if (
        request_body.removeprefix(b'{"after": ').removesuffix(b"}").isdigit()
        and b"after" in request_body
    ):
        assert reply["events"] == []
    else:
        assert reply["error"].startswith("expected")


def test_bind_failure_names_endpoint_and_releases_resources(start_publisher, zeromq, tmp_path):
    other = make_zeromq_settings().model_copy(update={"replay": zeromq.replay})
    with (
        start_publisher(),
        pytest.raises(UserError, match=r"zeromq\.replay\): Address already in use"),
    ):
        start_publisher(tmp_path / "other", other)
    with start_publisher(tmp_path / "other", other) as publisher:
        assert publisher.is_alive


def test_stalled_subscriber_does_not_block_others(start_publisher, zeromq, connect_socket):
    with start_publisher() as publisher, Subscriber(zeromq) as subscriber:
        stalled = connect_socket(zmq.SUB, zeromq.publish, subscribe=b"", rcvhwm=1, rcvbuf=1024)
        stalled.recv_multipart()
        for _ in range(30_000):
            publisher.publish_event(make_signal(reason="x" * 500))
        assert [event["seq"] for event in receive_events(subscriber, 30_000)] == list(
            range(1, 30_001)
        )


def test_burst_is_indexed(start_publisher, tmp_path):
    with start_publisher() as publisher, open_log_reader(tmp_path) as db:
        for number in range(1000):
            publisher.publish_event(make_airing(f"a{number}-1", channel=str(number)))
        wait_until(lambda: db.execute("SELECT count(*) FROM airings").fetchall() == [(1000,)])


def test_subscriber_resumes_after_restart(start_publisher, zeromq):
    with Subscriber(zeromq) as subscriber:
        with start_publisher() as publisher:
            publisher.publish_event(make_detected("a-1"))
            events = receive_events(subscriber, 1)
        with start_publisher() as publisher:
            publisher.publish_event(make_signal())
            events += receive_events(subscriber, 2)
    assert [event["type"] for event in events] == ["detected", "retracted", "signal"]


def test_subscriber_warns_of_expiry_and_replaced_log(start_publisher, zeromq, tmp_path):
    with EventLog(tmp_path) as log:
        log.append_events([make_signal(time=make_utc(n)) for n in range(4)])
        log.delete_expired(BASE_TIME + 3)
    with EventLog(tmp_path / "new") as log:
        log.append_events([make_signal() for _ in range(5)])
    with capture_logs() as entries, Subscriber(zeromq, after=1) as subscriber:
        with start_publisher():
            assert [event["seq"] for event in receive_events(subscriber, 1)] == [4]
        with start_publisher(tmp_path / "new"):
            assert [event["seq"] for event in receive_events(subscriber, 5)] == [1, 2, 3, 4, 5]
    assert any((each.get("first"), each.get("last")) == (2, 3) for each in entries)
    assert any("was replaced" in each["event"] for each in entries)


def test_curve_authorizes_only_listed_keys(start_publisher, connect_socket):
    server, listed, unlisted = (zmq.curve_keypair() for _ in range(3))
    zeromq = make_zeromq_settings(secret_key=server[1].decode(), client_keys=[listed[0].decode()])

    def subscribe_with(keys):
        curve = {"curve_publickey": keys[0], "curve_secretkey": keys[1]}
        return connect_socket(
            zmq.SUB, zeromq.publish, subscribe=b"", curve_serverkey=server[0], **curve
        )

    with start_publisher(zeromq=zeromq) as publisher, Subscriber(zeromq) as own:
        refused = [subscribe_with(unlisted), connect_socket(zmq.SUB, zeromq.publish, subscribe=b"")]
        plain_replay = connect_socket(zmq.REQ, zeromq.replay)
        plain_replay.send_json({"after": 0})
        admitted = subscribe_with(listed)
        assert [admitted.recv_multipart()[0] for _ in range(2)] == [b"heartbeat/"] * 2
        assert not any(socket.poll(0) for socket in [*refused, plain_replay])
        publisher.apply_settings(
            zeromq.model_copy(update={"client_keys": [unlisted[0].decode()]}), YEAR_SECONDS
        )
        assert subscribe_with(unlisted).recv_multipart()
        publisher.publish_event(make_signal())
        assert receive_events(own, 1)[0]["type"] == "signal"


def test_watched_spans_are_written_in_order(start_publisher, tmp_path):
    with start_publisher() as publisher:
        for second in range(20):
            publisher.mark_watched("news", BASE_TIME + second, BASE_TIME + second + 1)
        publisher.mark_unwatched("news", BASE_TIME + 10, BASE_TIME + 20)
        publisher.mark_watched("news", BASE_TIME + 30, BASE_TIME + 40)
    with open_log_reader(tmp_path) as db:
        spans = db.execute(
            "SELECT started_at - ?1, ended_at - ?1 FROM watched", [BASE_TIME]
        ).fetchall()
    assert spans == [(0, 10), (30, 40)]


def run_publisher_script(script, state, zeromq):
    """Runs `script` in a process of its own, with `publisher` open."""
    opening = f"""
import os, resource, sys
from pathlib import Path
from tests.outputs.helpers import *
from monitor.outputs import EventPublisher, Metrics, Subscriber
zeromq = ZeroMQ(publish={zeromq.publish!r}, replay={zeromq.replay!r})
publisher = EventPublisher(Path({str(state)!r}), zeromq, YEAR_SECONDS, metrics := Metrics())
"""
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", opening + script]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)


def test_open_detection_is_retracted_after_crash(start_publisher, zeromq, tmp_path):
    script = """
publisher.publish_event(make_detected("a-1"))
receive_events(Subscriber(zeromq), 1)
os.kill(os.getpid(), 9)
"""
    assert run_publisher_script(script, tmp_path, zeromq).returncode == -9
    with start_publisher(), Subscriber(zeromq, after=1) as subscriber:
        (event,) = receive_events(subscriber, 1)
    assert (event["id"], event["type"], event["reason"]) == ("a-1", "retracted", "interrupted")


def test_events_are_queued_while_writes_fail(zeromq, tmp_path):
    script = """
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
with publisher, Subscriber(zeromq) as subscriber:
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    for n in range(600):
        publisher.publish_event(make_airing(f"a-{n}", 10 * n))
    wait_until(lambda: b"monitor_event_log_writable 0" in metrics.render_text())
    assert subscriber.receive_events(1.5) == [] and publisher.is_alive
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    events = receive_events(subscriber, 600)
    assert [each["id"] for each in events] == [f"a-{n}" for n in range(600)]
    wait_until(lambda: publisher.failure is None)
"""
    run = run_publisher_script(script, tmp_path, zeromq)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("ending", ["publisher.__exit__()", "os._exit(0)"])
def test_unstored_events_are_stored_after_a_restart(start_publisher, zeromq, tmp_path, ending):
    script = f"""
publisher.publish_event(make_detected("a-0"))
receive_events(Subscriber(zeromq), 1)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))  # Below the size of the log's WAL.
for index in range(3):
    publisher.publish_event(make_airing(f"a-{{index}}", 10 * index))
wait_until(lambda: b"a-2" in Path({str(tmp_path / "overflow")!r}).read_bytes())
{ending}
"""
    run = run_publisher_script(script, tmp_path, zeromq)
    assert run.returncode == 0, run.stderr
    with start_publisher(), Subscriber(zeromq, after=1) as subscriber:
        events = receive_events(subscriber, 3)
    assert [(each["type"], each["id"]) for each in events] == [
        ("airing", f"a-{n}") for n in range(3)
    ]
    assert not any((tmp_path / "overflow").read_bytes())


def test_checkpoint_persists_across_restart(start_publisher):
    with start_publisher() as publisher:
        publisher.save_checkpoint("news", "first")
        publisher.save_checkpoint("news", "second")
    with start_publisher() as publisher:
        assert publisher.checkpoints == {"news": "second"}


def test_events_expire_while_running(zeromq, tmp_path):
    with (
        EventPublisher(tmp_path, zeromq, 60, Metrics(), ManualClock(BASE_TIME)) as publisher,
        open_log_reader(tmp_path) as db,
    ):
        publisher.publish_event(make_signal(time=make_utc(0)))
        wait_until(lambda: json.loads(build_replay_reply(db, b'{"after": 0}'))["oldest"] == 2)
