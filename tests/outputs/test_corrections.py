import json
import sys

import pytest

from monitor.cli import main
from monitor.outputs import EventPublisher, Metrics, Registration, Subscriber
from tests.outputs.helpers import (
    BASE_TIME,
    YEAR_SECONDS,
    make_airing,
    make_signal,
    query_rows,
    receive_events,
)

ADD = ["--add", "--channel", "news", "--clip", "tea", "--at"]
PAST = "2026-03-01T20:00:00+01:00"


@pytest.fixture
def correct(tmp_path, monkeypatch, capsys):
    """Run the command, and return its event or its error message."""
    config = tmp_path / "monitor.yaml"
    config.write_text("channels: []\nwatchlist: []\nstate_dir: .\n")

    def correct(*arguments, reason="checked"):
        options = ["-c", str(config), "--reason", reason, "--author", "Zoë"]
        monkeypatch.setattr(sys, "argv", ["monitor", "correct", *options, *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        output, message = capsys.readouterr()
        return message if exit.value.code else json.loads(output)

    return correct


@pytest.fixture
def read_counted(log, tmp_path):
    clips = [
        Registration(clip, clip, True, labels={"of": clip}, seconds=8) for clip in ("cola", "tea")
    ]
    log.register_clips(clips, 0)
    log.mark_watched("news", BASE_TIME, BASE_TIME + 100)
    differences = [{"kind": "picture", "from": 1, "to": 2}]
    log.append_events([make_airing("a-1", complete=False, differences=differences)])
    return lambda: query_rows(tmp_path, "SELECT id, clip, complete FROM current_airings")


def test_corrections_are_appended_and_undone_in_reverse_order(correct, read_counted, tmp_path):
    original = query_rows(tmp_path, "SELECT body FROM events")
    event = correct("a-1", "--clip", "tea")
    assert (event["replaces"], event["labels"], event["digest"]) == (["a-1"], {"of": "tea"}, "tea")
    assert event["correction"] == {"action": "clip", "reason": "checked", "author": "Zoë"}
    assert correct("a-1.1", "--complete")["differences"] == []
    assert read_counted() == [("a-1.2", "tea", 1)]
    assert "replaced by a-1.1" in correct("a-1", "--reject")
    assert correct("a-1.2", "--reject")["type"] == "withdrawn"
    assert read_counted() == []
    for expected in [("tea", 1), ("tea", 0), ("cola", 0)]:
        restored = correct("a-1", "--undo")
        assert read_counted() == [(restored["id"], *expected)]
    assert "no correction to undo" in correct("a-1", "--undo")
    assert query_rows(tmp_path, "SELECT body FROM events WHERE seq = 1") == original
    assert query_rows(tmp_path, "SELECT count(*) FROM corrections") == [(6,)]


def test_missed_airing_is_added_once_and_can_be_undone(correct, read_counted):
    event = correct(*ADD, PAST)
    assert (event["ended_at"], event["complete"]) == ("2026-03-01T19:00:08.000Z", True)
    assert "already counts tea" in correct(*ADD, PAST)
    assert correct(event["id"], "--undo")["type"] == "withdrawn"
    assert len(read_counted()) == 1


@pytest.mark.parametrize("options", [["--reject"], ["--clip", "tea"], ["--complete"]])
@pytest.mark.parametrize("fields", [{"id": "b-1"}, {"id": "a-2", "replaces": ["a-1"]}])
def test_look_back_does_not_undo_a_correction(correct, read_counted, log, options, fields):
    correct("a-1", *options)
    expected = read_counted()
    assert log.append_events([make_airing(**fields, digest="cola", look_back=True)]) == []
    assert read_counted() == expected


def test_rejection_leaves_the_air_to_another_clip(correct, read_counted, log):
    correct("a-1", "--reject")
    log.append_events([make_airing("b-1", clip="tea", digest="tea", look_back=True)])
    assert read_counted() == [("b-1", "tea", 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a-1"], "give one of"),
        (["a-1", "--reject", "--complete"], "give one of"),
        (["--reject"], "give the id"),
        (["a-9", "--reject"], "no airing with the id 'a-9'"),
        (["a-1", "--clip", "coal"], "no clip with the id 'coal'"),
        (["a-1", "--incomplete"], "already has these values"),
        (["a-1", "--reject", "--reason", " "], "--reason must have"),
        ([*ADD, "2026-03-01 20:00"], "with its offset"),
        ([*ADD, "2999-03-01T20:00Z"], "in the past"),
        ([*ADD, PAST, "--seconds", "nan"], "--seconds"),
        ([*ADD, PAST, "--channel", "new"], "no channel 'new'"),
    ],
)
def test_invalid_correction_changes_nothing(correct, read_counted, arguments, message):
    assert message in correct(*arguments)
    assert read_counted() == [("a-1", "cola", 0)]


def test_running_daemon_publishes_a_correction(correct, zeromq, tmp_path):
    with (
        EventPublisher(tmp_path, zeromq, 100 * YEAR_SECONDS, Metrics()) as publisher,
        Subscriber(zeromq) as subscriber,
    ):
        publisher.publish_event(make_airing("a-1"))
        receive_events(subscriber, 1)
        withdrawn = correct("a-1", "--reject")
        publisher.publish_event(make_signal())
        first, second = receive_events(subscriber, 2)
    assert (first, second["seq"]) == (withdrawn, 3)
