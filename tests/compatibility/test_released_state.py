"""The files that release 0.1.0 stored. generate_state.py writes the fixture."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from monitor.events import parse_event
from monitor.outputs import EventLog, Subscriber
from tests.daemon.helpers import Daemon, run_monitor
from tests.outputs.helpers import make_signal, receive_events

TABLES = ("events", "airings", "watched", "lacking", "registrations", "look_backs")


@pytest.fixture
def directory(tmp_path):
    with tarfile.open(Path(__file__).with_name("release-0.1.0.tar.zst")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def read_tables(directory):
    with closing(sqlite3.connect(directory / "state/events.db")) as db:
        return {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES}


def run_jsonl(directory, command, *arguments):
    result = run_monitor(command, "-c", directory / "monitor.yaml", "--format", "jsonl", *arguments)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_writer_keeps_every_row_and_continues_seq(directory):
    tables = read_tables(directory)
    with EventLog(directory / "state") as log:
        assert read_tables(directory) == tables
        assert log.append_events([make_signal()])[0].seq == len(tables["events"]) + 1
    types = {parse_event(body).type for *_, body in tables["events"]}
    assert types == {"signal", "detected", "airing"}


@pytest.mark.parametrize("target", ["state", "new machine"])
def test_restored_schema_1_backup_reuses_no_seq(directory, target):
    with (
        closing(sqlite3.connect(directory / "state/events.db")) as db,
        closing(sqlite3.connect(directory / "backup.db")) as backup,
    ):
        db.backup(backup)
    with EventLog(directory / "state") as log:
        last_seq = log.append_events([make_signal()] * 5)[-1].seq
    for path in directory.glob("state/events.db*"):
        path.unlink()
    (directory / target).mkdir(exist_ok=True)
    shutil.copy(directory / "backup.db", directory / target / "events.db")
    with EventLog(directory / target) as log:
        assert log.append_events([make_signal()])[0].seq > last_seq


def test_report_lists_airings_without_a_daemon(directory):
    rows = run_jsonl(directory, "report")
    assert [(row["clip"], row["complete"], row["labels"]) for row in rows] == [
        (clip, True, {"advertiser": "Acme"}) for clip in ("soap", "cola")
    ]


def test_backup_is_migrated_and_has_digests(directory):
    copy = directory / "copy.db"
    result = run_monitor("backup", "-c", directory / "monitor.yaml", "-o", copy)
    assert result.returncode == 0, result.stderr
    digests = {clip: digest for clip, _, _, digest, *_ in read_tables(directory)["registrations"]}
    with closing(sqlite3.connect(copy)) as db:
        assert dict(db.execute("SELECT clip, digest FROM current_airings").fetchall()) == digests
        assert (
            db.execute("SELECT * FROM sound_watched").fetchall()
            == read_tables(directory)["watched"]
        )


def test_daemon_serves_stored_events_and_evidence(directory):
    events = [json.loads(body) for *_, body in read_tables(directory)["events"]]
    settings = {"watchlist": [{"folder": "clips"}], "alphabet": "alphabet.npz", "evidence": {}}
    daemon = Daemon(directory, channels=[], retention="36500d", **settings)
    with daemon, Subscriber(daemon.zeromq) as subscriber:
        assert receive_events(subscriber, len(events)) == events
        assert daemon.get_metric("monitor_watchlist_clips") == 2
        for airing in (event for event in events if event["type"] == "airing"):
            expected = (directory / "state" / airing["evidence"]["excerpt"]).read_bytes()
            assert daemon.http_get(f"/api/airings/{airing['id']}/excerpt") == (200, expected)
    # The clips have the same digests, so they keep their registrations.
    assert [removed_at for _, _, removed_at, *_ in read_tables(directory)["registrations"]] == [
        None
    ] * 2


def test_alphabet_and_cache_find_the_clip_in_its_excerpt(directory):
    excerpt = min((directory / "state/evidence").glob("*.mp4"))
    (airing,) = run_jsonl(directory, "scan", excerpt)
    assert (airing["clip"], airing["complete"]) == ("cola", True)
