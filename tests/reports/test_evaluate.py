import json

import pytest

from monitor.airings.findings import Verdict
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.reports.evaluation import evaluate_airings
from monitor.reports.truth import TrueAiring, read_truth


def build_verdict(clip, start, end, confidence=0.9, complete=True):
    return Verdict(0, clip, start, end, complete, 1.0, confidence)


def test_scores_by_their_definitions():
    truth = [TrueAiring("a", 0, 10), TrueAiring("a", 10, 20, False), TrueAiring("b", 50, 60)]
    airings = [
        build_verdict("a", 10, 20.5),
        build_verdict("a", 0, 10, 0.8),
        build_verdict("a", 50, 60, 0.85),
    ]
    result = evaluate_airings(truth, airings)
    assert result.compute_scores(reference_seconds=1800, query_seconds=8 * 3600) == pytest.approx(
        {"hits": 2, "misses": 1, "false_alarms": 1, "misjudged": 1}
        | {"precision": 2 / 3, "recall": 2 / 3, "f_measure": 2 / 3, "ndcr": 1 / 3 + 2 / 4}
        | {"edge_error_median": 0, "edge_error_p95": 0.5, "edge_error_max": 0.5}
    )
    assert [row["mistake"] for row in result.list_mistakes()] == [
        "misjudged",
        "miss",
        "false alarm",
    ]
    assert list(result.compute_curve()) == [(1 / 3, 1), (1 / 3, 1 / 2), (2 / 3, 2 / 3)]


def test_an_airing_reported_twice_is_a_false_alarm():
    result = evaluate_airings(
        [TrueAiring("a", 0, 10)], [build_verdict("a", 0, 6), build_verdict("a", 0, 10)]
    )
    assert [each.end for each in result.false_alarms] == [6]


def test_nothing_to_find_gives_no_division_by_zero():
    scores = evaluate_airings([], []).compute_scores(60, 60)
    assert (scores["precision"], scores["recall"], scores["ndcr"]) == (None, None, 0)


def test_truth_in_seconds_or_clock_times(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Clip;In;Out;Complete\nCola 30;75,2;0:01:45.2;\nbank;2:00;130;No"
    )
    assert read_truth(tmp_path / "t.csv", ["cola-30", "bank"], 600) == [
        TrueAiring("cola-30", 75.2, 105.2),
        TrueAiring("bank", 120, 130, False),
    ]


@pytest.mark.parametrize(
    "rows", ["cola;2,125;1234,5", 'cola;2.125;"1,234.5"\nTotal;;', "cola;2.125E+00;1.2345E+03"]
)
def test_numbers_as_spreadsheets_save_them(tmp_path, rows):
    (tmp_path / "t.csv").write_text(f"clip;start;end\n{rows}")
    assert read_truth(tmp_path / "t.csv", ["cola"], 3600) == [TrueAiring("cola", 2.125, 1234.5)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("coal;1;2", "not on the watchlist"),
        ("cola;2;1", "must come after"),
        ("cola;1,234;2000", "ambiguous; write 1.234 or 1234"),
        ("cola;0,5;1.234", "ambiguous"),
        ("cola;01:30:00;01:40:00", "past the recording's end"),
        ("cola;00:00:01:12;5", "cannot read the start"),
        ("cola;1;2\ncola;1;2", "line 3: repeats line 2"),
    ],
)
def test_doubtful_truth_is_refused(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(f"clip;start;end\n{rows}")
    with pytest.raises(UserError, match=message):
        read_truth(tmp_path / "t.csv", ["cola"], 600)


def test_a_recording_is_scanned_scored_and_plotted(tmp_path, monkeypatch, monitor):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()
    cola, bank = (
        stream_builder.make_ad(1, 6).with_name("cola"),
        stream_builder.make_ad(2, 6).with_name("bank"),
    )
    for ad in (cola, bank):
        stream_builder.write_footage(tmp_path / "clips" / f"{ad.name}.mp4", ad)
    stream_builder.write_broadcast(
        tmp_path / "air.ts",
        [stream_builder.make_programme(3, 4), cola, bank, stream_builder.make_programme(4, 4)],
    )
    (tmp_path / "truth.csv").write_text("clip,start,end\ncola,4,10\ncola,16,20\n")
    command = ("evaluate", "air.ts", "--clips", "clips", "--truth", "truth.csv")

    status, out, err = monitor(*command, "--format", "jsonl", "--plot", "pr.png")

    assert status == 0, err
    scores = json.loads(out)
    assert (scores["precision"], scores["recall"]) == (0.5, 0.5)
    assert scores["edge_error_max"] < 0.1
    assert [(m["mistake"], m["clip"]) for m in scores["mistakes"]] == [
        ("false alarm", "bank"),
        ("miss", "cola"),
    ]
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")
    assert "false alarm" in monitor(*command)[1]
