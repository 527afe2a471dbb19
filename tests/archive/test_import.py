"""`monitor import` and `monitor search`, as a user runs them."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest

from monitor.archive import SegmentWriter
from monitor.archive import query as archive_query
from monitor.demo.stream_builder import make_ad, make_programme, write_footage
from monitor.errors import UserError
from monitor.outputs import EventLog
from monitor.scanning.recording_times import parse_time_in_name
from tests.ingest.helpers import encode_ts, run_ffmpeg
from tests.reports.conftest import monitor  # noqa: F401

COLA, BANK = make_ad(1, 6), make_ad(2, 6)
AIR = make_programme(1, 3) + BANK + make_programme(2, 2) + COLA + make_programme(3, 3)
START = (datetime.now(UTC) - timedelta(days=2)).replace(hour=12, minute=0, second=0, microsecond=0)
NAMES = [f"tv-{START + timedelta(seconds=each):%Y%m%d-%H%M%S}.ts" for each in (0, 14)]
BY_NAME = ("--time-in-name", "%Y%m%d-%H%M%S", "--timezone", "UTC")
EXPECTED = [("bank", True, 3, 9), ("cola", True, 11, 17)]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    """The two named files split the airing of cola."""
    directory = tmp_path_factory.mktemp("import")
    write_footage(directory / "cola.mp4", COLA)
    write_footage(directory / "bank.mp4", BANK)
    encode_ts(directory / "whole.ts", AIR)
    encode_ts(directory / NAMES[0], AIR.cut(0, 14))
    encode_ts(directory / NAMES[1], AIR.cut(14))
    return directory


@pytest.fixture
def run(monitor, media, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "clips").mkdir()
    for name in ("cola.mp4", "bank.mp4"):
        shutil.copy(media / name, tmp_path / "clips")
    config = tmp_path / "monitor.yaml"
    config.write_text(
        "channels: [{id: other, source: feed.ts}]\nwatchlist: [{folder: clips}]\n"
        "state_dir: state\nevidence: {quota: 100MB}\n"
    )
    monkeypatch.chdir(media)
    return lambda command, *arguments: monitor(command, "-c", config, *arguments)


def import_files(run, *arguments):
    status, output, messages = run("import", "--channel", "tv", *arguments)
    assert (status, messages) == (0, "")
    return output


def query_log(tmp_path, query):
    with closing(sqlite3.connect(tmp_path / "state" / "events.db")) as db:
        return db.execute(query).fetchall()


def list_logged(tmp_path):
    rows = query_log(tmp_path, "SELECT clip, complete, started_at, ended_at FROM current_airings")
    origin = START.timestamp()
    return sorted((clip, whole, round(a - origin), round(b - origin)) for clip, whole, a, b in rows)


def list_found(run, *arguments):
    status, output, _ = run("search", "--format", "jsonl", *arguments)
    assert status == 0
    rows = map(json.loads, output.splitlines())
    return [(r["clip"], r["complete"], round(r["start"]), round(r["end"])) for r in rows]


def test_airing_across_two_files_is_one_event_with_evidence(run, tmp_path):
    import_files(run, "--recorded-at", START.isoformat(), *NAMES)
    assert list_logged(tmp_path) == list_found(run, "cola.mp4", "bank.mp4") == EXPECTED
    rows = query_log(tmp_path, "SELECT body FROM events WHERE type != 'break'")
    events = [json.loads(body) for (body,) in rows]
    assert len(events) == 2
    for path in (each["evidence"][key] for each in events for key in ("excerpt", "thumbnail")):
        assert (tmp_path / "state" / path).stat().st_size > 1000
    searches = query_log(tmp_path, "SELECT round(ended_at - started_at) FROM current_searches")
    assert searches == [(20,), (20,)]


@pytest.mark.parametrize("names", [NAMES, NAMES[::-1]])
def test_separate_and_repeated_imports_double_nothing(run, tmp_path, names):
    for name in names:
        import_files(run, *BY_NAME, name)
    assert import_files(run, *BY_NAME, *names).count("already imported") == 2
    assert "New airings: 0" in import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    assert list_logged(tmp_path) == list_found(run, "cola.mp4", "bank.mp4") == EXPECTED


def test_overlapping_file_and_new_clip_are_added(run, media, tmp_path):
    (tmp_path / "clips" / "bank.mp4").unlink()
    import_files(run, *BY_NAME, NAMES[0])
    import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    assert list_logged(tmp_path) == EXPECTED[1:]
    shutil.copy(media / "bank.mp4", tmp_path / "clips")
    assert "already" in import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    assert list_logged(tmp_path) == EXPECTED


def test_search_selects_a_period_and_registers_nothing(run, tmp_path):
    (tmp_path / "clips" / "cola.mp4").unlink()
    import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    start = (START + timedelta(seconds=10)).isoformat()
    assert (
        list_found(run, "--channel", "tv", "--from", start, "cola.mp4", "bank.mp4") == EXPECTED[1:]
    )
    assert list_logged(tmp_path) == EXPECTED[:1]
    assert "the archive has no 'tw'; it has tv" in run("search", "--channel", "tw", "cola.mp4")[2]


@pytest.mark.slow
def test_long_search_moves_to_a_process_pool(run, monkeypatch):
    for days in range(4):
        import_files(run, "--recorded-at", (START - timedelta(days)).isoformat(), NAMES[0])
    expected = list_found(run, "bank.mp4")
    pool_opener = Mock(wraps=archive_query.open_process_pool)
    monkeypatch.setattr(archive_query, "open_process_pool", pool_opener)
    monkeypatch.setattr(archive_query, "_MIN_POOL_SECONDS", 0)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    assert list_found(run, "bank.mp4") == expected and len(expected) == 4
    pool_opener.assert_called_once_with(2)


@pytest.mark.slow
def test_chunks_on_two_cores_leave_no_seam(run, media, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    (tmp_path / "long.ts").write_bytes((media / "whole.ts").read_bytes() * 11)
    import_files(run, "--recorded-at", START.isoformat(), tmp_path / "long.ts")
    expected = [(c, w, a + 20 * i, b + 20 * i) for i in range(11) for c, w, a, b in EXPECTED]
    assert list_found(run, "cola.mp4", "bank.mp4") == expected
    assert list_logged(tmp_path) == sorted(expected)
    ends = query_log(tmp_path, f"SELECT round(ended_at - {START.timestamp()}) FROM watched")
    assert all(end % 20 == 0 for (end,) in ends)  # Only a splice loses frames.


@pytest.mark.parametrize("step", ["append_block", "record_import", "record_search"])
def test_interrupted_import_resumes(run, tmp_path, monkeypatch, step):
    """It stops within the second file, or in the search of the files' edges."""
    owner = SegmentWriter if step == "append_block" else EventLog
    original, calls = getattr(owner, step), count(1)

    def interrupt(*arguments, **options):
        if next(calls) == {"append_block": 3, "record_import": 2, "record_search": 3}[step]:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, interrupt)
        assert run("import", "--channel", "tv", *BY_NAME, *NAMES)[0] == 130
    assert f"{NAMES[0]}: already imported" in import_files(run, *BY_NAME, *NAMES)
    assert list_logged(tmp_path) == list_found(run, "cola.mp4", "bank.mp4") == EXPECTED
    searches = query_log(tmp_path, "SELECT round(ended_at - started_at) FROM current_searches")
    assert searches == [(20,), (20,)]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("sound_watched", ("-af", "volume=0:enable='between(t,2,15)'")),
        ("watched", ("-vf", "drawbox=t=fill:enable='between(t,2,15)'")),
    ],
)
def test_dead_sound_or_black_picture_is_not_watched(run, tmp_path, table, options):
    run_ffmpeg("-i", "whole.ts", *options, "-q:v", 4, tmp_path / "dead.ts")
    import_files(run, "--recorded-at", START.isoformat(), tmp_path / "dead.ts")
    rows = query_log(tmp_path, f"SELECT started_at, ended_at FROM {table} ORDER BY 1")
    edges = [edge - START.timestamp() for row in rows for edge in row]
    assert edges == pytest.approx([0, 2, 15, 20], abs=0.9)


def test_short_mute_clip_is_searched_but_not_vouched_for(run, media, tmp_path):
    import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    write_footage(tmp_path / "clips" / "blip.mp4", make_ad(9, 2).without_sound())
    assert "already" in import_files(run, "--recorded-at", START.isoformat(), "whole.ts")
    assert query_log(tmp_path, "SELECT DISTINCT clip FROM current_searches ORDER BY 1") == [
        ("bank",),
        ("cola",),
    ]
    _, _, message = run("search", tmp_path / "clips" / "blip.mp4")
    assert "20 s have too few pictures to rule out blip" in message


def test_missing_file_in_a_series_is_refused(run, tmp_path):
    run_ffmpeg("-i", NAMES[1], "-c", "copy", "-output_ts_offset", 3600, tmp_path / "later.ts")
    arguments = ("--channel", "tv", "--recorded-at", START.isoformat(), NAMES[0])
    for name, cause in ((tmp_path / "later.ts", "s after the end of"), ("gone.ts", "gone.ts")):
        status, _, message = run("import", *arguments, name, NAMES[1])
        assert status == 2 and cause in message
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--channel", "tv"], "either --recorded-at or --time-in-name"),
        (["--channel", "../tv", *BY_NAME], "not a valid id"),
        (["--channel", "tv", *BY_NAME], "no valid time of the form"),
        (["--channel", "tv", "--time-in-name", "%H%M"], "needs a date and an hour"),
    ],
)
def test_invalid_import_names_its_cause(run, arguments, cause):
    status, _, message = run("import", *arguments, "whole.ts")
    assert status == 2 and cause in message


def test_time_in_name_takes_a_zone_and_refuses_a_repeated_hour(tmp_path):
    zone, pattern = ZoneInfo("Europe/Paris"), "%Y-%m-%d/%H"
    start = parse_time_in_name(tmp_path / "2026-07-01/20.ts", pattern, zone)
    assert start == datetime(2026, 7, 1, 18, tzinfo=UTC).timestamp()
    with pytest.raises(UserError, match="ambiguous"):
        parse_time_in_name(tmp_path / "2026-10-25/02.ts", pattern, zone)
