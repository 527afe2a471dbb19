"""`monitor scan`, as a user runs it."""

import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pytest

import monitor as api
from monitor.cli.watchlists import load_watchlist
from monitor.demo import stream_builder
from monitor.scanning.dispatcher import scan_recordings
from tests.ingest.helpers import encode_ts, get_pid, run_ffmpeg, split_ts_packets, write_multiplex
from tests.reports.conftest import monitor  # noqa: F401

COLA, BANK = stream_builder.make_ad(1, 4), stream_builder.make_ad(2, 4)
BREAK = (
    stream_builder.make_programme(1, 3)
    + COLA
    + stream_builder.make_programme(2, 2)
    + BANK
    + stream_builder.make_programme(3, 3)
)
EXPECTED_AIRINGS = [("cola", 3, 7), ("bank", 9, 13)]
LOOP_COUNT = 15


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scan")
    (directory / "clips").mkdir()
    stream_builder.write_footage(directory / "clips" / "cola.mp4", COLA)
    stream_builder.write_footage(directory / "clips" / "bank.mp4", BANK)
    loop = encode_ts(directory / "news.ts", BREAK)
    (directory / "jumps.ts").write_bytes(loop * LOOP_COUNT)
    return directory


@pytest.fixture
def scan(monitor, directory, monkeypatch):  # noqa: F811
    monkeypatch.chdir(directory)
    return lambda *arguments: monitor("scan", "--clips", "clips", *arguments)


@pytest.fixture
def airings(scan):
    def airings(*arguments):
        status, output, messages = scan("--format", "jsonl", *arguments)
        assert (status, messages) == (0, "")
        return [json.loads(line) for line in output.splitlines()]

    return airings


def assert_airings(found, expected):
    assert [(each["clip"], each["complete"]) for each in found] == [
        (clip, True) for clip, *_ in expected
    ]
    edges = [float(each[edge]) for each in found for edge in ("start", "end")]
    assert edges == pytest.approx([edge for _, *span in expected for edge in span], abs=0.05)


def test_json_lines_are_airing_events(airings):
    found = airings("news.ts")
    assert_airings(found, EXPECTED_AIRINGS)
    assert {(each["type"], each["channel"], each["started_at"]) for each in found} == {
        ("airing", "news", None)
    }


def test_table_and_csv_list_same_airings(scan, tmp_path):
    heading, _, *lines = scan("news.ts")[1].splitlines()
    table = [dict(zip(heading.split(), line.split(), strict=True)) for line in lines]
    assert_airings(
        [row | {"complete": row["complete"] == "yes"} for row in table], EXPECTED_AIRINGS
    )
    text = scan("--format", "csv", "news.ts")[1]
    sheet = csv.DictReader(io.StringIO(text))
    assert_airings(
        [row | {"complete": row["complete"] == "true"} for row in sheet], EXPECTED_AIRINGS
    )
    assert scan("-o", tmp_path / "out.csv", "news.ts") == (0, "", "")
    assert (tmp_path / "out.csv").read_text().count("\n") == text.count("\n") == 3


def test_recorded_at_sets_utc_times(airings):
    first = airings("--recorded-at", "2026-03-01T21:00:00+01:00", "news.ts")[0]
    assert first["started_at"].startswith("2026-03-01T20:00:03")
    assert first["ended_at"].startswith("2026-03-01T20:00:07")


def test_config_supplies_ids_and_labels(monitor, directory, tmp_path):  # noqa: F811
    (tmp_path / "monitor.yaml").write_text(
        "channels: [{id: tv, source: 'rtsp://me:${UNSET_PASSWORD}@encoder.example/'}]\n"
        f"watchlist: [{{id: fizz, file: {directory}/clips/cola.mp4, labels: {{agency: '=A1'}}}}]\n"
    )
    arguments = (
        "scan",
        "-c",
        tmp_path / "monitor.yaml",
        "--format",
        "jsonl",
        directory / "news.ts",
    )
    airing = json.loads(monitor(*arguments)[1])
    assert (airing["clip"], airing["labels"]) == ("fizz", {"agency": "=A1"})


def test_program_option_selects_from_multiplex(scan, airings, directory, tmp_path):
    other = stream_builder.write_footage(
        tmp_path / "other.ts", stream_builder.make_programme(5, 1) + BANK
    )
    mux = write_multiplex(tmp_path / "mux.ts", {7: [other], 4164: [directory / "news.ts"]})
    assert_airings(airings("--program", 4164, mux), EXPECTED_AIRINGS)
    assert_airings(airings(mux), [("bank", 1, 5)])
    status, _, message = scan("--program", 9, mux)
    assert status == 2 and "there is no program 9; it carries 7, 4164" in message


def test_stream_without_pmt_is_scanned(airings, directory, tmp_path):
    packets = split_ts_packets((directory / "news.ts").read_bytes())
    (tmp_path / "bare.ts").write_bytes(b"".join(p for p in packets if get_pid(p) != 0x1000))
    assert_airings(airings(tmp_path / "bare.ts"), EXPECTED_AIRINGS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.ts"], "gone.ts: no such file"),
        (["clips"], "clips: it is not a file"),
        ([__file__], "not a picture or sound file"),
        (["-c", "monitor.yaml", "news.ts"], "either --config or --clips"),
        (["--clips", "nowhere", "news.ts"], "nowhere: no such"),
        (["--recorded-at", "noon", "news.ts"], "expected a time such as"),
        (["--recorded-at", "9999-12-31T23:59:59Z", "news.ts"], "expected a time such as"),
        (["--recorded-at", "2026-03-01 20:00", "news.ts"], "needs a zone"),
        (["--recorded-at", "2026-03-01T20:00Z", "news.ts", "jumps.ts"], "only one recording"),
        (["-o", "nowhere/out.csv", "news.ts"], "cannot write"),
    ],
)
def test_invalid_argument_prints_one_error(scan, arguments, cause):
    status, output, message = scan(*arguments)
    assert (status, output) == (2, "")
    assert cause in message and message.count("\n") == 1


def test_invalid_clip_or_recording_is_skipped(scan, directory, tmp_path):
    clips = shutil.copytree(directory / "clips", tmp_path / "clips")
    (clips / "broken.mp4").write_text("not a film")
    status, output, messages = scan("--clips", clips, "--format", "jsonl", "news.ts")
    assert (status, output.count("\n")) == (0, 2) and "broken.mp4" in messages
    status, output, messages = scan("--format", "jsonl", "gone.ts", "news.ts")
    assert (status, output.count("\n")) == (2, 2) and "gone.ts" in messages


def test_output_never_overwrites_recording(scan, directory, tmp_path):
    copy = tmp_path / "copy.ts"
    shutil.copy(directory / "news.ts", copy)
    assert scan("-o", copy, copy)[0] == 2
    assert copy.read_bytes() == (directory / "news.ts").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "cores"), [(".ts", 1), (".ts", 2), pytest.param(".mp4", 2, marks=pytest.mark.slow)]
)
def test_chunks_report_each_airing_once_across_discontinuities(
    directory, tmp_path, monkeypatch, suffix, cores
):
    path = directory / "jumps.ts"
    if suffix == ".mp4":
        (tmp_path / "laps.txt").write_text(f"file {directory}/news.ts\nduration 16\n" * LOOP_COUNT)
        path = tmp_path / "day.mp4"
        run_ffmpeg("-f", "concat", "-safe", 0, "-i", tmp_path / "laps.txt", "-c", "copy", path)
    manifest, fractions = load_watchlist(None, directory / "clips"), []
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    before = os.times().children_user
    ((_, verdicts),) = scan_recordings([path], manifest, on_progress=fractions.append)
    found = [{name: getattr(each, name) for name in each.__slots__} for each in verdicts]
    loops = range(0, 16 * LOOP_COUNT, 16)
    assert_airings(
        found, [(clip, at + a, at + b) for at in loops for clip, a, b in EXPECTED_AIRINGS]
    )
    assert (os.times().children_user > before) == (cores > 1)
    assert len(set(fractions)) > 10 and max(fractions) == pytest.approx(1)


def test_progress_goes_to_terminal_stderr(directory):
    controller, follower = pty.openpty()
    command = [sys.executable, "-m", "monitor", "scan", "--clips", "clips", "--format", "jsonl"]
    environment, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        [*command, "news.ts"],
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=follower,
    ) as process:
        os.close(follower)
        with open(controller, "rb", buffering=0) as terminal, suppress(OSError):  # noqa: PTH123
            while chunk := terminal.read(4096):
                shown += chunk
        assert_airings([json.loads(line) for line in process.stdout], EXPECTED_AIRINGS)
    assert b"Scanning" in shown


def test_api_yields_airing_events(directory):
    recorded_at = datetime(2026, 3, 1, 20, tzinfo=UTC)
    found = list(
        api.scan(directory / "news.ts", clips=directory / "clips", recorded_at=recorded_at)
    )
    assert_airings([vars(each) for each in found], EXPECTED_AIRINGS)
    assert round((found[0].started_at - recorded_at).total_seconds()) == 3
    with pytest.raises(api.UserError, match=r"gone\.ts"):
        list(api.scan("gone.ts", clips=directory / "clips"))


def test_script_without_main_guard_runs_once_on_two_cores(directory, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys, monitor\n"
        "print('numpy' in sys.modules)\n"
        "print(len(list(monitor.scan('jumps.ts', clips='clips'))), os.times().children_user > 0)\n"
    )
    command = [sys.executable, "-X", "cpu_count=2", tmp_path / "script.py"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == (f"False\n{2 * LOOP_COUNT} True\n", "")


def test_recording_named_twice_or_in_latin_1_is_listed_once(scan, directory, tmp_path):
    path = shutil.copy(directory / "news.ts", tmp_path / os.fsdecode(b"t\xe9l\xe9.ts"))
    (tmp_path / "link.ts").symlink_to(path)
    status, output, _ = scan("--format", "csv", path, tmp_path / "link.ts")
    assert (status, output.count("\n"), output.count(r"t\xe9l\xe9.ts")) == (0, 3, 2)


def test_airing_ends_within_its_recording(airings, tmp_path):
    encode_ts(tmp_path / "cut.ts", BREAK.cut(3.2, 6.8))
    (airing,) = airings(tmp_path / "cut.ts")
    assert airing["start"] == 0 and airing["end"] == pytest.approx(3.6, abs=0.05)
