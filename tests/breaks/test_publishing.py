"""`break` events follow the evidence in the event log."""

from pathlib import Path

import pytest

from monitor.archive import Archive
from monitor.breaks import Mark
from monitor.breaks.publishing import (
    apply_update,
    plan_updates,
    publish_breaks,
    select_due_channels,
    store_marks,
)
from monitor.config import load_config
from monitor.events import Correction
from monitor.outputs import correct_airing, open_log_reader
from tests.outputs.helpers import BASE_TIME, make_airing
from tests.reports.conftest import log  # noqa: F401


@pytest.fixture
def archive(log):  # noqa: F811
    log.append_events([make_airing("a-1", 100), make_airing("a-2", 110, clip="bank")])
    return Archive.from_config(load_config(Path("monitor.yaml")))


@pytest.fixture
def publish(log, archive):  # noqa: F811
    return lambda horizon=3600: [
        each.event for each in publish_breaks(log, archive, "news", BASE_TIME + horizon)
    ]


def insert_sighting(event_log, start, end):
    with event_log.begin_transaction() as db:
        row = [f"s-{start}", BASE_TIME + start, BASE_TIME + end]
        db.execute("INSERT INTO current_sightings VALUES (?, 'news', 'entry', ?, ?)", row)


def test_break_is_published_once_when_it_cannot_grow(publish):
    assert publish(horizon=200) == []
    (event,) = publish(horizon=225)
    assert (event.topic, event.seconds, event.size) == ("break/news/", 20, 2)
    assert publish() == []


def test_channel_is_due_only_when_its_break_has_settled(archive, publish):
    publish(horizon=200)
    with open_log_reader(archive.state_dir) as db:
        assert select_due_channels(db, {"news": BASE_TIME + 200}) == {}
        assert select_due_channels(db, {"news": BASE_TIME + 225}) == {"news": BASE_TIME + 225}
        assert list(select_due_channels(db, {})) == ["news"]
        publish()
        assert select_due_channels(db, {}) == {}


def test_late_sighting_and_corrections_replace_the_break(log, publish):  # noqa: F811
    (first,) = publish()
    insert_sighting(log, 70, 100)
    (second,) = publish()
    assert (second.id, second.replaces) == (f"{first.id}.1", (first.id,))
    assert [(item.name, item.position) for item in second.items][:2] == [("entry", 1), ("cola", 2)]
    with log.begin_transaction() as db:
        db.execute("DELETE FROM current_sightings")
    rejection = Correction(action="reject", reason="checked", author="ann")
    correct_airing(log, "a-2", rejection)
    (third,) = publish()
    assert (third.replaces, third.seconds, third.withdrawn) == ((second.id,), 10, False)
    correct_airing(log, "a-1", rejection)
    (last,) = publish()
    assert (last.replaces, last.withdrawn) == ((third.id,), True)
    assert publish() == []


def test_merged_breaks_are_both_replaced(log, publish):  # noqa: F811
    log.append_events([make_airing("a-3", 240)])
    ids = tuple(event.id for event in publish())
    insert_sighting(log, 150, 180)
    (merged,) = publish()
    assert (merged.replaces, merged.seconds, merged.unidentified_seconds) == (ids, 150, 90)


def test_change_that_leaves_the_break_equal_publishes_nothing(log, publish):  # noqa: F811
    publish()
    insert_sighting(log, 120, 123)
    store_marks(log, "news", [Mark("separator", BASE_TIME + 104, BASE_TIME + 105)])
    assert publish() == []


def test_cancelled_cue_makes_no_break(log, publish):  # noqa: F811
    cues = [
        Mark("cue_out", BASE_TIME + start, BASE_TIME + start + 60, 0, start) for start in (500, 900)
    ]
    store_marks(log, "news", [*cues, Mark("cue_cancel", BASE_TIME + 490, BASE_TIME + 490, 0, 500)])
    assert [event.started_at.timestamp() - BASE_TIME for event in publish()] == [100, 900]


def test_expired_evidence_revises_no_break(log, publish):  # noqa: F811
    insert_sighting(log, 70, 100)
    publish()
    with log.begin_transaction() as db:
        db.execute("UPDATE events SET time = ?", [BASE_TIME + 200])
    log.delete_expired(BASE_TIME + 80)
    assert publish() == []


def test_two_writers_publish_a_break_once(log, archive, publish):  # noqa: F811
    with open_log_reader(archive.state_dir) as db:
        (update,) = plan_updates(db, archive, "news")
    assert len(publish()) == 1
    assert apply_update(log, update) == []
