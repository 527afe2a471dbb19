import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.events import Retracted, parse_event
from monitor.outputs import EventLog, Registration, open_log_reader
from tests.outputs.helpers import (
    BASE_TIME,
    make_airing,
    make_detected,
    make_signal,
    make_utc,
    query_rows,
)


def test_seq_and_log_id_persist_across_restart_and_expiry(tmp_path):
    with EventLog(tmp_path) as log:
        log.append_events([make_signal(time=make_utc(0)), make_signal(time=make_utc(0))])
        log.delete_expired(BASE_TIME + 1)
        before = log.read_extent()
    with EventLog(tmp_path) as log:
        assert log.read_extent() == before == (before.log, 3, 2)
        assert log.append_events([make_signal()])[0].seq == 3


def test_airing_is_stored_as_json_and_columns(log, tmp_path):
    labels = {"it's": 'a "quote"\0; é'}
    differences = [{"kind": "missing", "from": 1, "to": 2}]
    event = make_airing("a-1", 0.123, labels=labels, differences=differences, time=make_utc(11))
    (stored,) = log.append_events([event])
    assert parse_event(stored.body) == event.model_copy(update={"seq": 1})
    assert query_rows(tmp_path, "SELECT body FROM events") == [(stored.body,)]
    ((start, *texts),) = query_rows(tmp_path, "SELECT started_at, labels, differences FROM airings")
    assert (start, *map(json.loads, texts)) == (BASE_TIME + 0.123, labels, differences)


def test_append_is_idempotent(log):
    first = [make_detected("a-1"), make_airing("a-1")]
    assert [each.seq for each in log.append_events(first + first)] == [1, 2]
    assert log.append_events([*first, Retracted.from_event(first[0], "mismatch")]) == []
    assert log.retract_open_detections() == []


def test_rollback_leaves_no_seq_gap(log):
    with pytest.raises(KeyError), log.begin_transaction():
        log.append_events([make_airing("a-1")])
        raise KeyError
    assert log.append_events([make_airing("a-1")])[0].seq == 1


def test_superseded_airing_has_replaced_by(log, tmp_path):
    log.append_events([make_airing("a-1"), make_airing("a-2", clip="cola-b", replaces=["a-1"])])
    assert query_rows(tmp_path, "SELECT id, replaced_by FROM airings") == [
        ("a-1", "a-2"),
        ("a-2", None),
    ]


@pytest.mark.parametrize(
    ("is_batched", "defer_indexing"), [(True, False), (False, False), (False, True)]
)
def test_duplicate_airing_from_restarted_worker_counts_once(
    log, tmp_path, is_batched, defer_indexing
):
    events = [
        make_airing("a-1"),
        make_airing("b-1", 6, seconds=4, complete=False, coverage=0.4),
        make_airing("b-2", 10),
        make_airing("a-2", 30, seconds=4, complete=False, coverage=0.4),
        make_airing("b-3", 30),
        make_airing("c-1", 30, channel="sport"),
    ]
    for batch in [events] if is_batched else [[event] for event in events]:
        log.append_events(batch, defer_indexing=defer_indexing)
    log.index_airings()
    counted = query_rows(tmp_path, "SELECT id FROM airings WHERE replaced_by IS NULL ORDER BY seq")
    assert counted == [("a-1",), ("b-2",), ("b-3",), ("c-1",)]
    ((body,),) = query_rows(tmp_path, "SELECT body FROM events WHERE type = 'retracted'")
    assert (parse_event(body).id, parse_event(body).reason) == ("b-1", "duplicate")


def test_interrupted_detection_marks_span_unwatched(log, tmp_path):
    log.mark_watched("news", BASE_TIME, BASE_TIME + 25)
    log.append_events([make_detected("a-1", 20), make_detected("b-1", channel="sport")])
    assert [(s.event.id, s.event.reason) for s in log.retract_open_detections("news")] == [
        ("a-1", "interrupted")
    ]
    assert query_rows(tmp_path, "SELECT * FROM watched") == [("news", BASE_TIME, BASE_TIME + 20)]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(0, 10)), max_size=12))
def test_watched_spans_match_set_model(tmp_path_factory, changes):
    directory = tmp_path_factory.getbasetemp() / "spans"
    expected = set()
    with EventLog(directory) as log, log.begin_transaction():
        log.mark_unwatched("news", 0, 100)
        for seen, start, length in changes:
            (log.mark_watched if seen else log.mark_unwatched)("news", start, start + length)
            (expected.update if seen else expected.difference_update)(range(start, start + length))
    edges = [edge for span in query_rows(directory, "SELECT * FROM watched") for edge in span[1:]]
    assert edges == sorted(expected ^ {second + 1 for second in expected})


def test_registrations_track_watchlist_changes(log, tmp_path):
    cola, tea = Registration("cola", "1", True), Registration("tea", "2", False, has_picture=False)
    log.register_clips([cola, tea], at=10)
    log.register_clips([cola, tea], at=20)
    log.register_clips([cola._replace(digest="3")], at=30)
    assert query_rows(tmp_path, "SELECT * FROM registrations") == [
        ("cola", 10, 30, "1", 1, 1, 1),
        ("cola", 30, None, "3", 1, 1, 1),
        ("tea", 10, 30, "2", 0, 0, 1),
    ]


def test_repeated_missing_track_is_one_span(log, tmp_path):
    log.record_tracks("news", 10, picture=True, sound=False)
    log.record_tracks("news", 20, picture=True, sound=False)
    log.record_tracks("news", 30, picture=False, sound=True)
    assert query_rows(tmp_path, "SELECT * FROM lacking") == [
        ("news", "picture", 30, None),
        ("news", "sound", 10, 30),
    ]


def test_expiry_deletes_event_prefix_and_watched_spans(log, tmp_path):
    log.mark_watched("news", BASE_TIME, BASE_TIME + 100)
    log.append_events(
        [make_airing(f"a-{n}", 10 * n, time=make_utc(time)) for n, time in enumerate([10, 60, 20])]
    )
    assert not log.delete_expired(BASE_TIME + 50)
    assert query_rows(tmp_path, "SELECT seq FROM airings") == [(2,), (3,)]
    assert query_rows(tmp_path, "SELECT * FROM watched") == [
        ("news", BASE_TIME + 50, BASE_TIME + 100)
    ]


def test_second_writer_is_rejected(log, tmp_path):
    with pytest.raises(UserError, match="another monitor is already running"):
        EventLog(tmp_path)


@pytest.mark.parametrize("open_log", [EventLog, open_log_reader])
def test_foreign_file_is_rejected_and_unchanged(tmp_path, open_log):
    file = tmp_path / "events.db"
    with closing(sqlite3.connect(file)) as db:
        db.executescript("CREATE TABLE t (a); PRAGMA user_version = 9")
    with pytest.raises(UserError, match="schema version 9"), open_log(tmp_path):
        pass
    (tmp_path / "other").mkdir()
    (tmp_path / "other/events.db").write_text("notes" * 100)
    with pytest.raises(UserError, match="not a database"), open_log(tmp_path / "other"):
        pass
    assert (tmp_path / "other/events.db").read_text() == "notes" * 100


def test_reading_missing_log_raises(tmp_path):
    with pytest.raises(UserError, match="no event log yet"), open_log_reader(tmp_path):
        pass


def test_coverage_is_kept_for_each_track(log, tmp_path):
    log.mark_watched("news", 0, 30)
    log.mark_unwatched("news", 10, 20, "sound")
    assert query_rows(tmp_path, "SELECT * FROM watched") == [("news", 0, 30)]
    assert query_rows(tmp_path, "SELECT * FROM sound_watched") == [
        ("news", 0, 10),
        ("news", 20, 30),
    ]
