"""Reconciliation of windows, counts and rates. BASE_TIME is 2027-01-15 08:00 UTC."""

import json
from decimal import Decimal
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.clock import SYSTEM_CLOCK
from monitor.config import load_config
from monitor.events import Difference
from monitor.outputs import Registration
from monitor.reports import AiringRow, PlanChecker
from monitor.reports.reconciliation.assignment import Demand, assign_airings
from monitor.span import Span
from tests.outputs.helpers import BASE_TIME, make_airing, make_detected

HEADER = "Order,Station,Date,Time,Len,Spots,Rate,ISCI/Ad-ID"


def build_row(window="8:10A-8:20A", spots=3, clip="cola", order=4471, rate="400.00", length=":10"):
    return f"{order},news,2027-01-15,{window},{length},{spots},{rate},{clip}"


@pytest.fixture
def reconcile(log, monitor):
    def run(*rows, options=(), keys="verdict delivered credit", status=0):
        Path("plan.csv").write_text("\n".join([HEADER, *rows]))
        result = monitor("reconcile", "plan.csv", "--format", "jsonl", *options)
        assert result[0] == status, result[2]
        records = map(json.loads, result[1].splitlines())
        return [tuple(record[key] for key in keys.split()) for record in records]

    return run


@pytest.fixture
def two_airings(log):
    log.append_events([make_airing("a", 600), make_airing("b", 1195)])


def test_a_short_row_has_its_credit_airings_and_cells(two_airings, reconcile):
    cells = dict(zip(HEADER.split(","), build_row().split(","), strict=True))
    assert reconcile(build_row(), keys="verdict ordered delivered credit airings columns") == [
        ("short", 3, 2, 400, ["a", "b"], cells)
    ]


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        ((700, 703), ("short", 2, 800)),
        ((700, 712), ("short", 2, 400)),
        ((700, 730), ("not-monitored", 2, 0)),
        ((0, 600), ("short", 2, 800)),
        ((1200, 1800), ("short", 2, 800)),
    ],
)
def test_a_gap_explains_as_many_spots_as_it_can_hide(log, two_airings, reconcile, gap, expected):
    log.mark_unwatched("news", *(BASE_TIME + edge for edge in gap))
    assert reconcile(build_row(spots=4)) == [expected]


def test_dead_sound_hides_only_clips_that_need_sound(log, reconcile):
    clips = [
        Registration("cola", "cola", True),
        Registration("jingle", "j", True, has_picture=False),
    ]
    log.register_clips(clips, BASE_TIME)
    log.mark_unwatched("news", BASE_TIME, BASE_TIME + 3600, "sound")
    assert reconcile(build_row(), build_row(clip="jingle")) == [
        ("not-aired", 0, 1200),
        ("not-monitored", 0, 0),
    ]


def test_imported_air_counts_only_for_the_clips_that_were_searched(log, reconcile):
    log.record_import("news", BASE_TIME + 3600, BASE_TIME + 7200, True, True)
    log.record_search("news", ["cola"], BASE_TIME + 3600, BASE_TIME + 7200)
    rows = build_row("9a-10a"), build_row("9a-10a", clip="bank")
    assert reconcile(*rows, keys="verdict") == [("not-aired",), ("not-monitored",)]


def test_an_open_window_is_pending_until_it_is_filled(two_airings, reconcile, monkeypatch):
    monkeypatch.setattr(SYSTEM_CLOCK, "now", lambda: BASE_TIME + 3600)
    assert reconcile(build_row("8a-10a")) == [("pending", 2, 0)]
    assert reconcile(build_row("8a-10a", spots=2)) == [("aired", 2, 0)]


def test_a_rotation_leaves_an_airing_to_the_row_that_needs_it(log, reconcile):
    log.append_events([make_airing("a", 700), make_airing("b", 800, clip="bank")])
    rows = build_row(spots=1, clip="cola / bank"), build_row("8a-9a", spots=1)
    assert reconcile(*rows, keys="airings") == [(["b"],), (["a"],)]


@pytest.mark.parametrize(
    ("rotation", "flags", "note"),
    [
        ("cola (50%) / bank (50%)", [], ""),
        (
            "cola 25% / bank 75%",
            ["wrong-rotation"],
            "wrong rotation: cola took 2 of 3 spots, over 25%",
        ),
        ("cola (25%) / bank", [], "rotation not checked: give each clip a share, 100% in all"),
    ],
)
def test_rotation_shares_are_checked(log, two_airings, reconcile, rotation, flags, note):
    log.append_events([make_airing("c", 900, clip="bank")])
    assert reconcile(build_row(clip=rotation), keys="verdict flags note") == [
        ("aired", flags, note)
    ]


def test_a_rotation_at_an_exact_time_yields_too(log, reconcile):
    log.append_events([make_airing("a", 600), make_airing("b", 700, clip="bank")])
    rows = build_row("08:10", 1, "cola / bank"), build_row("08:11", 1)
    assert reconcile(*rows, keys="airings") == [(["b"],), (["a"],)]


def test_a_shared_airing_goes_to_the_row_that_has_no_blind_spot(log, reconcile):
    log.append_events([make_airing("a", 1500)])
    log.mark_unwatched("news", BASE_TIME + 60, BASE_TIME + 120)
    rows = build_row("8:00-8:30", spots=1), build_row("8:20-8:50", spots=1)
    assert reconcile(*rows) == [("not-monitored", 0, 0), ("aired", 1, 0)]


def test_incomplete_and_covered_airings_are_not_delivered(log, reconcile):
    cut = {"complete": False, "differences": [Difference(kind="missing", start=5, end=10)]}
    log.append_events([make_airing("cut", 700, **cut), make_airing("covered", 800, covered=0.3)])
    keys = "verdict credit airings rejected"
    assert reconcile(build_row(), keys=keys) == [("short", 800, ["covered"], ["cut"])]
    assert reconcile(build_row(), options=["--max-covered", "25%"], keys=keys) == [
        ("short", 1200, [], ["cut", "covered"])
    ]


def test_an_airing_that_fits_either_version_claims_no_credit(log, reconcile):
    log.record_relations([("cola", "cola-b", False)])
    log.append_events([make_airing("a", 700, clip="cola-b", alternatives=["cola"])])
    assert reconcile(build_row(spots=1)) == [("not-monitored", 0, 0)]


def test_a_wrong_length_and_a_late_spot_are_flagged(log, two_airings, reconcile):
    log.append_events([make_airing("late", 1260), make_airing("extra", 3000)])
    assert reconcile(build_row(length=":30"), keys="delivered flags outside_window") == [
        (2, ["wrong-length", "outside-window"], ["late"])
    ]


def test_an_end_time_of_the_spot_itself_keeps_the_tolerance(two_airings, reconcile):
    assert reconcile(build_row("08:09:00-08:09:10", 1), keys="verdict offset") == [("aired", 60)]


def test_totals_by_order_are_decimal(two_airings, reconcile):
    rows = build_row(spots=5, rate="0.10"), build_row("11a-1p"), build_row(clip="bank", order=9)
    keys = "order ordered delivered missed not_monitored cost credit"
    assert reconcile(*rows, options=["--by", "order"], keys=keys) == [
        ("4471", 8, 2, 3, 3, 1200.5, 0.3),
        ("9", 3, 0, 3, 0, 1200, 1200),
    ]


def test_a_label_selects_rows_and_unscheduled_airings(log, two_airings, reconcile):
    log.append_events([make_airing("c", 3000, clip="bank"), make_airing("d", 3100)])
    options = ["--label", "advertiser=Bank", "--unscheduled"]
    assert reconcile(build_row(), build_row(clip="bank"), options=options, keys="clip verdict") == [
        ("bank", "not-aired"),
        ("bank", "unscheduled"),
    ]


def test_exit_statuses(two_airings, reconcile):
    options = ["--fail-on-shortfall"]
    assert reconcile(build_row(spots=2), build_row("11a-1p"), options=options, status=0)
    assert reconcile(build_row(), options=options, status=1)
    assert reconcile(build_row("TBD"), build_row(), status=2) == [("short", 2, 400)]


def test_the_checker_reports_a_shortfall_once_its_window_closes(log, two_airings):
    with Path("monitor.yaml").open("a") as file:
        file.write("plans: {folder: plans}\n")
    Path("plans").mkdir()
    plan, checker = Path("plans/week.csv"), PlanChecker(load_config(Path("monitor.yaml")))
    rows = [build_row("8a-9a"), build_row("11a-1p")]
    plan.write_text("\n".join([HEADER, *rows]))
    assert checker.check_plans(BASE_TIME + 3601).shortfalls == []
    (shortfall,) = checker.check_plans(BASE_TIME + 3620).shortfalls
    assert (shortfall.line, shortfall.verdict, shortfall.credit) == (2, "short", Decimal(400))

    plan.write_text("\n".join([HEADER, build_row("TBD"), *rows]))
    status = checker.check_plans(BASE_TIME + 3700)
    assert [(each.id, each.line) for each in status.shortfalls] == [(shortfall.id, 3)]
    assert "TBD" in status.errors[0]
    plan.write_text("Order,Sta")
    assert len(checker.check_plans(BASE_TIME + 3700).shortfalls) == 1
    assert checker.check_plans(BASE_TIME + 2 * 86_400).shortfalls == []

    log.append_events([make_detected("c", 3598)])
    assert checker.check_plans(BASE_TIME + 3700).shortfalls == []


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5), st.integers(1, 2)), max_size=3),
    st.lists(st.tuples(st.integers(0, 12), st.booleans()), max_size=5).map(sorted),
)
def test_no_assignment_delivers_more(rows, observed):
    clips = frozenset({"cola"})
    demands = [
        Demand(
            SimpleNamespace(ordered=count, max_covered=None),
            [Span(start, start + length)],
            False,
            clips,
            clips,
        )
        for start, length, count in rows
    ]
    airings = [
        AiringRow(
            str(index), "", "cola", time, time, complete, 1, 1, 0, "{}", "[]", "[]", "[]", None
        )
        for index, (time, complete) in enumerate(observed)
    ]

    def score_pairs(pairs):
        is_valid = all(
            demand.windows[0].start <= airing.started_at <= demand.windows[0].end
            and sum(other is demand for other, _ in pairs) <= demand.booking.ordered
            for demand, airing in pairs
        )
        return is_valid, sum(airing.complete for _, airing in pairs), len({a for _, a in pairs})

    assign_airings(demands, {"cola": airings}, lambda demand: clips, lambda demand: (0,))
    best = max(
        score_pairs([pair for pair in zip(choice, airings, strict=True) if pair[0]])
        for choice in product([None, *demands], repeat=len(airings))
    )
    pairs = [(demand, airing) for demand in demands for airing in demand.airings]
    assert (score_pairs(pairs), len(pairs)) == (best, best[2])
