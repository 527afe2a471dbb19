import json
from pathlib import Path

import pytest

from monitor.events import Difference
from monitor.outputs import Registration
from tests.outputs.helpers import BASE_TIME, make_airing, make_detected, make_utc


@pytest.fixture
def reconcile(log, monitor):
    def run(*rows, options=()):
        lines = [f"{make_utc(row[0]):%Y-%m-%d %H:%M:%S},{','.join(row[1:])}\n" for row in rows]
        Path("plan.csv").write_text("time,channel,clip\n" + "".join(lines))
        status, out, err = monitor("reconcile", "plan.csv", "--format", "jsonl", *options)
        assert status == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return run


def build_booking(time, clip="cola", channel="news"):
    return time, channel, clip


def list_verdicts(rows):
    return [row["verdict"] for row in rows]


def build_incomplete_airing(id, start, *differences, **fields):
    listed = [Difference(kind=kind, start=a, end=b) for kind, a, b in differences]
    return make_airing(id, start, complete=False, differences=listed, **fields)


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([("missing", 6, 10)], "partial"),
        ([("unseen", 6, 10)], "not-monitored"),
        ([("unseen", 0, 5), ("missing", 9, 10)], "partial"),
        ([("picture", 7, 10)], "wrong-version"),
        ([("sound", 0, 10)], "wrong-version"),
        ([("sound", 4.5, 5), ("missing", 5, 10)], "partial"),
    ],
)
def test_differences_decide_the_verdict(log, reconcile, differences, verdict):
    log.append_events([build_incomplete_airing("a", 1000, *differences)])
    assert list_verdicts(reconcile(build_booking(1000))) == [verdict]


def test_rows_keep_their_order_and_an_airing_satisfies_one(log, reconcile):
    log.append_events([make_airing("a", 1030)])
    rows = reconcile(build_booking(2000), build_booking(1100), build_booking(1000, "COLA ", "News"))
    assert list_verdicts(rows) == ["not-aired", "not-aired", "aired"]
    assert [rows[2][key] for key in ("line", "clip", "airing", "offset")] == [4, "cola", "a", 30]


def test_a_row_gives_up_its_nearest_airing_so_that_both_air(log, reconcile):
    log.append_events([make_airing("early", 750), make_airing("near", 1010)])
    assert [row["airing"] for row in reconcile(build_booking(1000), build_booking(1200))] == [
        "early",
        "near",
    ]


def test_a_complete_airing_beats_a_nearer_cut_one(log, reconcile):
    log.append_events(
        [build_incomplete_airing("cut", 1000, ("missing", 5, 10)), make_airing("whole", 1200)]
    )
    assert list_verdicts(reconcile(build_booking(1000))) == ["aired"]


def test_the_tolerance_is_inclusive(log, reconcile):
    log.append_events([make_airing("a", 1010), make_airing("b", 2010.001)])
    rows = reconcile(build_booking(1000), build_booking(2000), options=["--tolerance", "10s"])
    assert list_verdicts(rows) == ["aired", "not-aired"]


def test_only_a_spare_airing_of_a_relative_is_a_wrong_version(log, reconcile):
    log.record_relations([("cola-b", "cola", False)])
    log.append_events([make_airing("a", 500, clip="cola-b"), make_airing("b", 1500, clip="cola-b")])
    log.append_events([make_airing("c", 2500, clip="bank")])
    rows = reconcile(
        build_booking(500), build_booking(1500), build_booking(1600, "cola-b"), build_booking(2500)
    )
    assert list_verdicts(rows) == ["wrong-version", "not-aired", "aired", "not-aired"]
    assert rows[0]["aired_clip"] == "cola-b"


def test_a_duplicate_under_another_id_is_the_same_ad(log, reconcile):
    log.record_relations([("cola", "cola-b", True)])
    log.append_events([make_airing("a", 500, clip="cola-b")])
    assert list_verdicts(reconcile(build_booking(500))) == ["aired"]


def test_a_duplicate_has_the_versions_of_its_twin(log, reconcile):
    log.record_relations([("bank", "cola", True), ("bank", "cola-b", False)])
    log.append_events([make_airing("a", 500, clip="cola-b")])
    assert list_verdicts(reconcile(build_booking(500))) == ["wrong-version"]


def test_a_relative_that_may_be_the_clip_itself_proves_nothing(log, reconcile):
    log.record_relations([("cola", "cola-b", False)])
    log.append_events([build_incomplete_airing("unseen", 500, ("unseen", 7, 10), clip="cola-b")])
    log.append_events([build_incomplete_airing("before", -900, ("picture", 7, 10), clip="cola-b")])
    assert (
        list_verdicts(reconcile(build_booking(500), build_booking(-900))) == ["not-monitored"] * 2
    )


def test_a_replaced_airing_does_not_count(log, reconcile):
    log.append_events([build_incomplete_airing("first", 1000, ("picture", 7, 10))])
    log.append_events(
        [make_airing("second", 1000, clip="cola-b", look_back=True, replaces=["first"])]
    )
    assert list_verdicts(reconcile(build_booking(1000), build_booking(1000, "cola-b"))) == [
        "not-aired",
        "aired",
    ]


def test_not_aired_needs_the_whole_window_watched(log, reconcile):
    log.mark_unwatched("news", BASE_TIME + 1292, BASE_TIME + 1302)
    rows = reconcile(
        build_booking(990),
        build_booking(1000),
        build_booking(3400),
        build_booking(1000, channel="sport"),
    )
    assert list_verdicts(rows) == ["not-aired", *["not-monitored"] * 3]
    assert "unwatched for 8 s" in rows[1]["note"]


def test_not_aired_needs_the_clip_looked_for(log, reconcile):
    log.register_clips(
        [Registration("new", "n", True), Registration("sting", "s", False)], BASE_TIME + 2000
    )
    log.record_look_back("news", BASE_TIME + 2000, BASE_TIME + 600, BASE_TIME + 2000)
    cases = {
        build_booking(1000, "new"): "not-aired",
        build_booking(2000, "new"): "not-aired",
        build_booking(800, "new"): "not-monitored",
        build_booking(1000, "sting"): "not-monitored",
        build_booking(2400, "sting"): "not-aired",
        build_booking(1600): "not-aired",
        build_booking(1800): "not-monitored",
        build_booking(1000, "misspelt"): "not-monitored",
    }
    assert list_verdicts(reconcile(*cases)) == list(cases.values())


def test_not_aired_needs_a_track_that_could_carry_the_clip(log, reconcile):
    clips = [
        Registration("cola", "cola", True),
        Registration("jingle", "j", True, has_picture=False),
        Registration("mute", "m", True, has_sound=False),
    ]
    log.register_clips(clips, BASE_TIME)
    log.record_tracks("news", BASE_TIME, picture=True, sound=False)
    log.record_tracks("news", BASE_TIME + 1800, picture=False, sound=True)
    rows = reconcile(*(build_booking(time, each.clip) for time in (900, 2700) for each in clips))
    blind = [(row["line"], row["clip"]) for row in rows if row["verdict"] != "not-aired"]
    assert blind == [(3, "jingle"), (7, "mute")]


def test_a_clip_that_is_still_on_air_is_not_called_missing(log, reconcile):
    log.append_events([make_detected("a", 3590)])
    log.append_events([make_airing("b", 1000)], defer_indexing=True)
    assert (
        list_verdicts(reconcile(build_booking(3295), build_booking(1000))) == ["not-monitored"] * 2
    )


def test_unscheduled_airings_follow_on_request(log, reconcile):
    log.append_events(
        [
            make_airing("a", 500),
            make_airing("b", 3000, clip="bank"),
            make_airing("tomorrow", 90_000),
        ]
    )
    rows = reconcile(build_booking(500), options=["--unscheduled"])
    assert [(row["verdict"], row["airing"]) for row in rows] == [
        ("aired", "a"),
        ("unscheduled", "b"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--timezone", "Mars/Base"], "unknown time zone"),
        (["--tolerance", "soon"], "--tolerance: expected a duration"),
        (["--tolerance", "2d"], "expected at most 24h"),
        (["--day-start", "6"], "--day-start"),
        (["-o", "plan.csv"], "overwrite an input"),
    ],
)
def test_a_bad_option_gets_one_message(log, monitor, options, message):
    Path("plan.csv").write_text("time,channel,clip\n")
    status, out, err = monitor("reconcile", "plan.csv", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
