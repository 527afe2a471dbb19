"""Backup, restore, a damaged log and a shortened retention."""

import shutil
import threading

import pytest
from structlog.testing import capture_logs

from monitor.errors import UserError
from monitor.outputs import EventLog, EventPublisher, Metrics, Subscriber, back_up_log
from monitor.outputs.retention import GRACE_SECONDS, update_retention
from tests.manual_clock import ManualClock
from tests.outputs.helpers import (
    BASE_TIME,
    YEAR_SECONDS,
    make_airing,
    make_signal,
    make_utc,
    query_rows,
    receive_events,
    wait_until,
)


def test_backup_of_a_busy_log_is_consistent(log, tmp_path):
    log.append_events([make_airing(f"a-{index}", 10 * index) for index in range(2000)])
    (tmp_path / "copy").mkdir()
    backup = threading.Thread(target=back_up_log, args=[tmp_path, tmp_path / "copy/events.db"])
    backup.start()
    while backup.is_alive():
        log.append_events([make_signal()])
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["events.db"]
    query = "SELECT count(*) = max(seq), (SELECT count(*) FROM airings) FROM events"
    assert query_rows(tmp_path / "copy", query) == [(True, 2000)]


@pytest.mark.parametrize("method", ["backup", "file", "directory"])
def test_subscriber_misses_and_repeats_nothing_after_restores(method, zeromq, tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"

    def publish_events(count):
        with EventPublisher(state, zeromq, YEAR_SECONDS, Metrics()) as publisher:
            for index in range(count):
                publisher.publish_event(make_signal(reason=str(index)))
            events = receive_events(subscriber, count)
        assert [event["reason"] for event in events] == [str(index) for index in range(count)]

    with Subscriber(zeromq) as subscriber:
        publish_events(3)
        shutil.copytree(state, copy)
        if method == "backup":
            (copy / "events.db").unlink()
            back_up_log(state, copy / "events.db")
        publish_events(10)
        for count in (15, 20):
            if method == "directory":
                shutil.rmtree(state)
                shutil.copytree(copy, state)
            shutil.copy(copy / "events.db", state)
            publish_events(count)


@pytest.mark.parametrize("damage", ["truncated", "zeroed page"])
def test_damaged_log_is_named_and_unchanged(tmp_path, damage):
    with EventLog(tmp_path) as log:
        log.mark_watched("news", 0, 1)
    ((page,),) = query_rows(tmp_path, "SELECT rootpage FROM sqlite_master WHERE name = 'watched'")
    data = bytearray((tmp_path / "events.db").read_bytes())
    data[(page - 1) * 4096 : None if damage == "truncated" else page * 4096] = bytes(4096)
    (tmp_path / "events.db").write_bytes(data)
    message = r"^\S+/events\.db: the event log is damaged .*`monitor backup`.*$"
    for operation in (
        lambda: EventLog(tmp_path),
        lambda: query_rows(tmp_path, "SELECT * FROM watched"),
        lambda: back_up_log(tmp_path, tmp_path / "copy.db"),
    ):
        with pytest.raises(UserError, match=message):
            operation()
    assert (tmp_path / "events.db").read_bytes() == data


def test_shortened_retention_waits_a_day_after_each_change(log):
    with log.begin_transaction() as db:
        assert update_retention(db, 1000, now=0) == (1000, None)
        assert update_retention(db, 10, now=0)[0] == 1000
        assert update_retention(db, 1000, now=5) == (1000, None)
        assert update_retention(db, 10, now=GRACE_SECONDS)[0] == 1000
        assert update_retention(db, 5, now=2 * GRACE_SECONDS)[0] == 1000
        assert update_retention(db, 5, now=3 * GRACE_SECONDS) == (5, None)


def test_shortened_retention_warns_and_its_delay_spans_restarts(zeromq, tmp_path):
    def run_publisher(retention, elapsed_seconds):
        metrics, clock = Metrics(), ManualClock(BASE_TIME + elapsed_seconds)
        with EventPublisher(tmp_path, zeromq, retention, metrics, clock):
            wait_until(clock.monotonic, interval_seconds=0.001)
        return metrics.render_text(), query_rows(tmp_path, "SELECT count(*) FROM airings")[0][0]

    with EventLog(tmp_path) as log:
        log.append_events([make_airing("a-1", -9000, time=make_utc(-9000))])
    run_publisher(YEAR_SECONDS, 0)
    with capture_logs() as entries:
        metrics, airing_count = run_publisher(3600, 0)
    assert b"monitor_retention_pending_airings 1.0" in metrics
    assert airing_count == entries[0]["airings"] == 1
    assert "will be deleted at 2027-01-16T08:00" in entries[0]["event"]
    assert run_publisher(3600, GRACE_SECONDS / 2)[1] == 1
    assert run_publisher(3600, GRACE_SECONDS)[1] == 0
