import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pytest

from monitor.outputs import Registration
from monitor.reports import (
    Calendar,
    compute_share_of_voice,
    measure_ad_seconds,
    open_event_log_reader,
)
from monitor.span import Span
from monitor.zones import parse_zone
from tests.outputs.helpers import BASE_TIME, make_airing, make_utc

HOUR = ("--from", make_utc(0).isoformat(), "--to", make_utc(3600).isoformat())


@pytest.fixture
def report(log, monitor):
    cola = {"advertiser": "=Cola"}
    log.append_events(
        [
            make_airing("a", 100, labels=cola),
            make_airing("jingle", 107, 3, clip="sting"),
            make_airing("b", 110, clip="bank", complete=False),
            make_airing("c", 121, labels=cola),
            make_airing("old", 1000, clip="cola-b", complete=False),
            make_airing("d", 1000, labels=cola, look_back=True, replaces=["old"]),
        ]
    )

    def run(*options, keys):
        status, out, err = monitor("report", "--format", "jsonl", *options)
        assert status == 0, err
        return [tuple(json.loads(line)[key] for key in keys.split()) for line in out.splitlines()]

    return run


def test_airings_are_listed_with_their_position_in_the_break(report):
    assert report(keys="id position break_size") == [
        ("a", 1, 3),
        ("jingle", 1, 3),
        ("b", 2, 3),
        ("c", 3, 3),
        ("d", 1, 1),
    ]


def test_a_selection_does_not_change_positions(report):
    assert report("--clip", "bank", keys="id position break_size") == [("b", 2, 3)]
    late = ("--from", make_utc(120).isoformat(), "--label", "advertiser==Cola")
    assert report(*late, keys="id position") == [("c", 3), ("d", 1)]


def test_totals_tell_a_blind_channel_from_a_quiet_one(log, report):
    log.mark_unwatched("news", BASE_TIME + 1800, BASE_TIME + 2700)
    assert report(*HOUR, "--by", "channel", keys="channel airings partial breaks watched") == [
        ("news", 5, 1, 2, 0.75),
        ("sport", 0, 0, 0, 0),
    ]


def test_totals_by_label_and_period(report):
    assert report("--by", "day,label:advertiser", keys="day label:advertiser airings seconds") == [
        ("2027-01-15", "", 1, 3),
        ("2027-01-15", "=Cola", 3, 30),
        ("2027-01-15", "Bank", 1, 10),
    ]
    assert report("--by", "day", "--timezone", "Pacific/Honolulu", keys="day") == [("2027-01-14",)]
    assert report("--by", "day", "--day-start", "10:00", keys="day") == [("2027-01-14",)]
    assert report("--day", "2027-01-14", keys="id") == []


def test_a_clips_share_counts_only_while_it_was_registered(log, report):
    log.register_clips([Registration("cola", "cola", True)], BASE_TIME + 900)
    shares = dict(report(*HOUR, "--channel", "news", "--by", "clip", keys="clip watched"))
    assert (shares["cola"], shares["bank"]) == (1, 0.25)


def test_a_workbook_is_chosen_by_its_suffix(report, monitor):
    monitor("report", "--by", "label:advertiser", "-o", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=Cola", "s")


@pytest.mark.parametrize(
    "options",
    [
        ["--by", "colour"],
        ["--by", "day,week"],
        ["--breaks", "--by", "day"],
        ["--channel", "nesw"],
        ["--clip", "coal"],
        ["--label", "Cola"],
        ["--label", "advertiser=Colla"],
        ["--by", "label:advertizer"],
        ["--day", "03/04/2026"],
        ["--from", "2026-03-02", "--to", "2026-03-01"],
    ],
)
def test_a_bad_option_is_named(log, monitor, options):
    status, out, err = monitor("report", *options)
    assert (status, out) == (2, "")
    assert options[0] in err


def test_a_report_imports_nothing_heavy(log):
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "report"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "sqlite3" in imported
    assert not imported & {
        "numpy",
        "numba",
        "av",
        "zmq",
        "prometheus_client",
        "structlog",
        "python_calamine",
    }


@pytest.mark.parametrize(("day", "hours"), [(date(2026, 3, 28), 23), (date(2026, 10, 24), 25)])
def test_a_broadcast_day_over_a_clock_change(day, hours):
    calendar = Calendar(parse_zone("Europe/London"), timedelta(hours=6))
    assert len(dict(calendar.list_periods("hour", calendar.get_day_span(day)))) == hours
    assert calendar.list_periods("day", calendar.get_day_span(day)) == [
        (str(day), calendar.get_day_span(day))
    ]


def test_weeks_and_months_tile_a_year():
    calendar = Calendar(parse_zone("Australia/Lord_Howe"))
    year = calendar.get_day_span(date(2026, 1, 1), 365)
    for unit, count in (("week", 53), ("month", 12)):
        periods = dict(calendar.list_periods(unit, year))
        assert len(periods) == count
        assert sum(span.seconds for span in periods.values()) == year.seconds


def test_a_repeated_label_selects_either_value(report):
    labels = ("--label", "advertiser==Cola", "--label", "advertiser=Bank")
    assert report(*labels, keys="id") == [("a",), ("b",), ("c",), ("d",)]


def test_a_selection_is_watched_as_much_as_its_least_searched_clip(log, report):
    cola, new = (Registration(id, id, True, labels={"brand": "Cola"}) for id in ("cola", "new"))
    log.register_clips([cola, new], BASE_TIME + 2700)
    totals = (*HOUR, "--channel", "news", "--by", "channel")
    assert report(*totals, "--clip", "cola", keys="watched") == [(1,)]
    assert report(*totals, "--clip", "cola", "--clip", "new", keys="watched") == [(0.25,)]
    log.record_search("news", ["new"], BASE_TIME + 1800, BASE_TIME + 3000)
    assert report(*totals, "--label", "brand=Cola", keys="watched") == [(0.5,)]


def test_each_channel_has_its_own_zone_and_broadcast_day(log, report):
    settings = "timezone: Asia/Tokyo, day_start: '18:00'"
    channels = f"- {{id: news, source: a.ts}}\n- {{id: sport, source: b.ts, {settings}}}"
    Path("monitor.yaml").write_text(f"channels:\n{channels}\nwatchlist: []")
    log.append_events([make_airing("tokyo", 0, channel="sport")])
    assert report("--day", "2027-01-14", keys="started_at") == [("2027-01-15T17:00:00.000+09:00",)]
    assert report("--by", "day", keys="day airings") == [("2027-01-14", 1), ("2027-01-15", 5)]
    assert report("--day", "2027-01-14", "--day-start", "00:00", keys="id") == []


@pytest.mark.parametrize(("clips", "expected"), [(None, 5), (["cola"], 3), (["cola-b", "bank"], 1)])
def test_counts_agree_with_queries(report, clips, expected):
    hour = Span(BASE_TIME, BASE_TIME + 3600)
    with open_event_log_reader(Path("state")) as reader:
        assert reader.count_airings(hour, clips=clips) == expected
        assert len(list(reader.query_airings(hour, clips=clips))) == expected


def test_reports_count_corrections(log, report, monitor):
    for arguments in (("a", "--reject"), ("b", "--complete"), ("c", "--clip", "bank")):
        status, _, errors = monitor("correct", *arguments, "--reason", "checked")
        assert status == 0, errors
    assert report("--by", "clip", keys="clip airings complete") == [
        ("bank", 2, 2),
        ("cola", 1, 1),
        ("sting", 1, 1),
    ]
    rows = "".join(f"\n2027-01-15 08:00-08:10,news,{clip},2" for clip in ("cola", "bank"))
    Path("plan.csv").write_text(f"time,channel,clip,spots{rows}")
    lines = monitor("reconcile", "plan.csv", "--format", "jsonl")[1].splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["not-aired", "aired"]


def test_breaks_are_listed_with_what_is_unidentified(log, report, monitor):
    log.append_events([make_airing("e", 1030, clip="bank")])
    keys = "channel seconds unidentified_seconds size"
    assert report("--breaks", keys=keys) == [("news", 31, 0, 3), ("news", 40, 20, None)]
    assert report("--breaks", "--clip", "cola-b", keys="seconds") == []
    assert report("--breaks", "--clip", "bank", keys="seconds") == [(31,), (40,)]
    assert report("--breaks", "--break-gap", "10s", keys="seconds") == [(31,), (10,), (10,)]
    assert report(keys="id position")[-2:] == [("d", 1), ("e", None)]
    assert "cola 10.0 s; unidentified 20.0 s; bank 10.0 s" in monitor("report", "--breaks")[1]


def test_ad_minutes_are_split_at_the_hour_and_include_unidentified_air(log, report):
    log.append_events([make_airing("e", 3560), make_airing("f", 3602)])
    log.mark_watched("news", BASE_TIME, BASE_TIME + 4000)
    rows = report("--channel", "news", "--by", "hour", keys="ad_minutes")
    assert rows == [(pytest.approx(seconds / 60, abs=0.001),) for seconds in (80, 12)]


def test_share_of_voice_is_of_all_ads_whatever_is_selected(log, report):
    with log.begin_transaction() as db:
        row = [BASE_TIME + 1010, BASE_TIME + 1020]
        db.execute("INSERT INTO current_sightings VALUES ('s', 'news', 'entry', ?, ?)", row)
    by_label = ("--by", "label:advertiser")
    assert report(*by_label, keys="label:advertiser share_of_voice") == [
        ("", 0),
        ("=Cola", 0.6),
        ("Bank", 0.2),
    ]
    assert report(*by_label, "--clip", "bank", keys="share_of_voice ad_minutes") == [(0.2, 0.167)]
    hour = Span(BASE_TIME, BASE_TIME + 3600)
    with open_event_log_reader(Path("state")) as reader:
        breaks = reader.list_breaks(hour)
        assert compute_share_of_voice(reader, breaks, "advertiser") == [
            ("airing", "=Cola", 30, 0.6),
            ("sighting", "", 10, 0.2),
            ("airing", "Bank", 10, 0.2),
        ]
    assert measure_ad_seconds(breaks, [hour]) == [(50, 0)]


def test_break_across_two_days_of_a_report_is_listed_once(log, report):
    log.append_events([make_airing("e", 86_390), make_airing("f", 86_400)])
    log.mark_watched("news", BASE_TIME, BASE_TIME + 90_000)
    period = ("--from", make_utc(0).isoformat(), "--to", "2027-01-20")
    assert report(*period, "--breaks", keys="seconds") == [(31,), (10,), (20,)]
    assert report(*period, "--by", "channel", keys="airings breaks ad_minutes")[0] == (7, 3, 1)
