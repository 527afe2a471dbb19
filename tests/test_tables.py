import csv
import json
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from monitor.errors import UserError
from monitor.sheets import CLIP_COLUMN, read_records
from monitor.tables import Format, validate_output, write_rows

SPECIAL_TEXTS = [
    '=HYPERLINK("x")',
    "+1",
    "-2+3",
    "@sum",
    "#N/A",
    "007",
    "[red]x[/red]",
    'a,"b"',
    "é日本",
]
SPECIAL_TEXTS += ["{=1+1}", "<r><t>a</t></r>", "https://tv.example", "_x0041_"]
ROWS = [{"clip": text, "offset": -1.5} for text in SPECIAL_TEXTS]


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    write_rows(ROWS, ["clip", "offset"], output=tmp_path / "out.xlsx")
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(clip.value, clip.data_type) for clip, _ in rows] == [
        (text, "s") for text in SPECIAL_TEXTS
    ]
    assert {offset.value for _, offset in rows} == {-1.5}


def test_a_workbook_holds_times_on_their_own_clock(tmp_path):
    evening = datetime(2026, 7, 14, 20, 15, 0, 500_000)
    row = {"at": evening.replace(tzinfo=ZoneInfo("Asia/Tokyo")), "whole": True, "note": None}
    write_rows([row], list(row), output=tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.values) == [tuple(row), (evening, True, None)]


def test_csv_defuses_formulas_but_not_negative_numbers(capsys):
    write_rows(ROWS, ["clip", "offset"], Format.CSV)
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["clip"] for row in rows] == [
        f"'{text}" for text in SPECIAL_TEXTS[:4]
    ] + SPECIAL_TEXTS[4:]
    assert {float(row["offset"]) for row in rows} == {-1.5}


def test_json_lines_carry_every_key(capsys):
    write_rows([{"clip": "=a", "at": datetime(2026, 1, 2, tzinfo=UTC)}], ["clip"], Format.JSONL)
    assert json.loads(capsys.readouterr().out) == {"clip": "=a", "at": "2026-01-02T00:00:00.000Z"}


def test_a_table_aligns_wide_characters_and_drops_terminal_escapes(capsys):
    write_rows([{"clip": "日本", "n": 1}, {"clip": "[b]\x1b[2J", "n": 10}], ["clip", "n"])
    assert capsys.readouterr().out.splitlines() == [
        "clip      n",
        "-------  --",
        "日本      1",
        "[b] [2J  10",
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_unwritable_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=f"{name}: cannot write"):
        write_rows(ROWS, ["clip"], output=tmp_path / "absent" / name)


def test_a_missing_extra_says_how_to_get_it(tmp_path, monkeypatch):
    write_rows(ROWS, ["clip"], output=tmp_path / "out.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(UserError, match=r"pip install 'broadcast-monitor\[reports\]'"):
        read_records(tmp_path / "out.xlsx", {"clip": CLIP_COLUMN})


def test_money_is_a_number_in_json(capsys):
    write_rows([{"rate": Decimal("400.00"), "credit": Decimal("0.10") * 3}], [], Format.JSONL)
    assert capsys.readouterr().out == '{"rate": 400, "credit": 0.3}\n'


def test_an_interrupted_write_leaves_the_previous_file(tmp_path):
    def generate_rows():
        yield from ROWS
        raise KeyboardInterrupt

    output = tmp_path / "out.csv"
    output.write_text("previous")
    with pytest.raises(KeyboardInterrupt):
        write_rows(generate_rows(), ["clip"], output=output)
    assert (output.read_text(), list(tmp_path.iterdir())) == ("previous", [output])


def test_a_replaced_file_keeps_its_mode_and_symbolic_link(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "latest.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_rows([], ["clip"], output=link)
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("clip\n", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize("name", ["out.xls", "out"])
def test_an_unknown_suffix_needs_a_format(tmp_path, name):
    with pytest.raises(UserError, match="unknown suffix"):
        write_rows(ROWS, ["clip"], output=tmp_path / name)
    assert not list(tmp_path.iterdir())
    write_rows([], ["clip"], Format.CSV, tmp_path / name)
    assert (tmp_path / name).read_text() == "clip\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plan.csv", "overwrite an input"),
        ("link.csv", "overwrite an input"),
        ("new-state/out.csv", "state directory"),
        ("other-state/evidence/out.csv", "state directory"),
        ("absent/out.csv", "No such file"),
    ],
)
def test_a_destructive_or_unwritable_output_is_refused(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    Path("other-state").mkdir()
    for path in ("plan.csv", "other-state/events.db", "other-state/lock"):
        Path(path).touch()
    Path("link.csv").symlink_to("plan.csv")
    validate_output(Path("out.csv"), [Path("plan.csv"), None], Path("new-state"))
    with pytest.raises(UserError, match=message):
        validate_output(Path(name), [Path("plan.csv"), None], Path("new-state"))
