import hashlib
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from monitor.cli import main
from monitor.events import Correction
from monitor.ingest import encode_jpeg
from monitor.outputs import EventLog, Registration, correct_airing
from tests.outputs.helpers import BASE_TIME, make_airing, make_utc
from tests.web.browser import get_text, read_property, start_chromium

MARKUP = "<script>document.title=1</script>"
CLIPS = {"cola": "Cola", "cola-b": "Cola", "zebrabank": "Zebrabank", MARKUP: "Other"}
DAY = make_utc(0).date().isoformat()
COLA = ("--label", "advertiser=Cola")


@pytest.fixture
def log(tmp_path, monkeypatch):
    """`news` is watched for an hour from BASE_TIME, except from minute 30 to 35."""
    monkeypatch.chdir(tmp_path)
    Path("monitor.yaml").write_text("channels: [{id: news, source: news.ts}]\nwatchlist: []\n")
    with EventLog(tmp_path / "state") as log:
        Path("state/evidence").mkdir()
        registrations = [
            Registration(id, id, True, labels={"advertiser": advertiser}, seconds=10)
            for id, advertiser in CLIPS.items()
        ]
        log.register_clips(registrations, BASE_TIME)
        log.mark_watched("news", BASE_TIME, BASE_TIME + 1800)
        log.mark_watched("news", BASE_TIME + 2100, BASE_TIME + 3600)
        yield log


@pytest.fixture
def run_proof(monkeypatch, capsys):
    def run_proof(*arguments, output="proof"):
        monkeypatch.setattr(sys, "argv", ["monitor", "proof", "-o", output, *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr().err

    return run_proof


def add_airing(log, id, start, clip="cola", **fields):
    evidence = {"excerpt": f"evidence/{id}.mp4", "thumbnail": f"evidence/{id}.jpg"}
    Path("state", evidence["excerpt"]).write_text(f"an excerpt of {clip}, {id}")
    Path("state", evidence["thumbnail"]).write_bytes(encode_jpeg(np.full((36, 64, 3), 99, "u1")))
    fields |= {"clip": clip, "digest": clip, "labels": {"advertiser": CLIPS[clip]}}
    log.append_events([make_airing(id, start, evidence=evidence, **fields)])
    log.index_airings()


def write_plan(*rows):
    """Each row is an offset from BASE_TIME in minutes, a clip and a spot count."""
    lines = ["Order,Station,Date,Start,End,Spots,Rate,ISCI"]
    for minutes, clip, count in rows:
        start, end = (f"{make_utc(60 * each):%H:%M}" for each in (minutes, minutes + 5))
        lines.append(f"{len(clip)},news,{DAY},{start},{end},{count},400.00,{clip}")
    Path("plan.csv").write_text("\n".join(lines))
    return "plan.csv"


def read_sheet(name):
    headings, *rows = openpyxl.load_workbook("proof/proof.xlsx")[name].values
    return [dict(zip(headings, row, strict=True)) for row in rows]


def read_page_text():
    html = Path("proof/index.html").read_text().partition("<body>")[2]
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_proof_has_totals_excerpts_blind_spots_and_valid_hashes(log, run_proof):
    add_airing(log, "a-1", 60)
    add_airing(log, "a-2", 120, "cola-b", complete=False)
    add_airing(log, "a-3", 180)
    Path("state/evidence/a-3.mp4").unlink()
    assert run_proof(*COLA) == (0, "Wrote proof/index.html: 3 airings, 2 with an excerpt.\n")
    assert "3 airings 2 complete 1 incomplete or different 30.0 s on air" in read_page_text()
    first, _, evicted = read_sheet("Airings")
    assert Path("proof", first["excerpt"]).read_text() == "an excerpt of cola, a-1"
    assert (first["started_at"], evicted["excerpt"]) == (make_utc(60).replace(tzinfo=None), None)
    assert [(row["seconds"], row["cause"]) for row in read_sheet("Blind spots")] == [
        (300, "Not monitored")
    ]
    manifest = Path("proof/manifest.sha256")
    files = [path for path in Path("proof").rglob("*") if path.is_file() and path != manifest]
    assert set(manifest.read_text().splitlines()) == {
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to('proof')}"
        for path in files
    }


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"kind": "missing", "from": 0, "to": 2}, "The first 2.0 s did not air."),
        ({"kind": "missing", "from": 7, "to": 10}, "The last 3.0 s did not air."),
        ({"kind": "missing", "from": 4, "to": 5}, "The part from 4.0 to 5.0 s did not air."),
        ({"kind": "unseen", "from": 4, "to": 5}, "Our monitor lost the signal from 4.0 to 5.0 s"),
        ({"kind": "sound", "from": 1, "to": 3}, "The sound differs from the master from 1.0 to"),
        (
            {"kind": "picture", "from": 1, "to": 3}
            | {"region": {"left": 0.7, "top": 0.8, "right": 0.9, "bottom": 0.9}},
            "The picture differs from the master from 1.0 to 3.0 s, at the bottom right.",
        ),
    ],
)
def test_incomplete_airing_has_its_reason_in_words(log, run_proof, difference, reason):
    add_airing(log, "a-1", 60, complete=False, differences=[difference])
    run_proof(*COLA)
    assert reason in read_page_text()
    assert reason in read_sheet("Airings")[0]["reason"]


def test_plan_gives_credit_only_for_watched_shortfall(log, run_proof):
    add_airing(log, "a-1", 60)
    add_airing(log, "a-2", 120)
    add_airing(log, "a-3", 1200)
    cut = {"kind": "missing", "from": 7, "to": 10}
    add_airing(log, "a-4", 180, complete=False, differences=[cut])
    assert run_proof(*COLA, write_plan((0, "cola", 3), (30, "cola", 1)))[0] == 0
    rows = [(row["verdict"], row["delivered"], row["credit"]) for row in read_sheet("Plan")]
    assert rows == [("short", 2, 400), ("not-monitored", 0, 0)]
    assert [row["line"] for row in read_sheet("Airings")] == [2, 2, 2, None]
    assert "Short Not counted: airing 3 ." in read_page_text()
    expected = "4 spots ordered 2 delivered 1 missed 1 unconfirmed 400.00 credit due"
    assert expected in read_page_text()


def test_period_selects_airings_and_plan_rows_on_the_channels_calendar(log, run_proof):
    add_airing(log, "a-1", 60)
    add_airing(log, "a-2", 660)
    plan = write_plan((0, "cola", 1), (10, "cola", 1))
    run_proof(plan, "--from", make_utc(300).isoformat())
    assert [row["line"] for row in read_sheet("Plan")] == [3]
    assert [row["id"] for row in read_sheet("Airings")] == ["a-2"]

    day_start = f"{make_utc(600 + 9 * 3600):%H:%M}"
    channel = f"{{id: news, source: news.ts, timezone: Asia/Tokyo, day_start: '{day_start}'}}"
    Path("monitor.yaml").write_text(f"channels: [{channel}]\nwatchlist: []\n")
    run_proof(*COLA, "--from", DAY, "--to", DAY)
    assert [(row["id"], row["zone"]) for row in read_sheet("Airings")] == [("a-2", "JST")]


def test_nothing_of_another_client_is_in_any_file(log, run_proof):
    log.record_relations([("cola", "zebrabank", False)])
    add_airing(log, "z-1", 60, "zebrabank")
    add_airing(log, "a-1", 660, alternatives=["zebrabank", "cola-b"])
    add_airing(log, "a-2", 1260)
    correction = Correction(action="incomplete", reason="Zebrabank cut in", author="ann")
    correct_airing(log, "a-2", correction, complete=False)
    assert run_proof("--label", "advertiser=Zebrabank")[0] == 0
    plan = write_plan((0, "cola", 1), (10, "cola", 1), (40, "zebrabank", 1))
    assert run_proof(*COLA, plan)[0] == 0
    with zipfile.ZipFile("proof/proof.xlsx") as workbook:
        contents = [workbook.read(name) for name in workbook.namelist()]
    contents += [path.read_bytes() for path in Path("proof").rglob("*.*")]
    assert not any(b"zebra" in content.lower() or b"z-1" in content for content in contents)
    text = read_page_text()
    assert "Another version aired instead" in text and "[withheld] cut in" in text
    assert "could equally be another version or cola-b" in text


def test_clip_that_was_registered_late_is_a_blind_spot(log, run_proof):
    late = Registration("cola-c", "cola-c", False, labels={"advertiser": "Late"})
    log.register_clips([late], BASE_TIME + 600)
    run_proof("--label", "advertiser=Late")
    assert [(row["seconds"], row["cause"]) for row in read_sheet("Blind spots")] == [
        (600, "Not searched for cola-c"),
        (300, "Not monitored"),
    ]


def test_omitted_plan_rows_are_named_to_the_user_only(log, run_proof):
    plan = write_plan((0, "cola", 1), (10, "colla", 1), (20, "cola", "TBD"))
    status, errors = run_proof(*COLA, plan)
    assert status == 2 and "'colla' is unknown" in errors and "TBD" in errors
    assert "Part of the plan could not be read" in read_page_text()
    assert "colla" not in read_page_text()


@pytest.mark.parametrize(
    ("output", "arguments", "message"),
    [
        ("proof", ("--label", "advertiser=Colla"), "advertiser=Colla"),
        ("proof", ("--from", "soon"), "cannot read 'soon'"),
        ("state/proof", (), "state directory"),
        (".", (), "give a new or empty directory"),
        ("monitor.yaml", (), "found a file"),
    ],
)
def test_invalid_arguments_change_nothing(log, run_proof, output, arguments, message):
    status, errors = run_proof(*arguments, output=output)
    assert status == 2 and message in errors
    assert sorted(path.name for path in Path().iterdir()) == ["monitor.yaml", "state"]


def test_page_renders_alone_and_shows_markup_as_text(log, run_proof, tmp_path):
    add_airing(log, "a-1", 60, MARKUP)
    run_proof("--label", "advertiser=Other", "--label", "advertiser=Cola")
    page = Path("proof/index.html").rename(tmp_path / "alone.html")
    with start_chromium() as browser:
        browser.get(page.as_uri())
        assert browser.title == "Proof of performance: Cola, Other"
        assert MARKUP in get_text(browser)
        assert read_property(browser, "img", "naturalWidth") == 64
        assert browser.get_log("browser") == []
