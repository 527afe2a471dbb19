"""`monitor tail` and the example in deploy/, as programs."""

import csv
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from monitor.errors import UserError
from monitor.events import Correction, Withdrawn
from monitor.outputs import EventPublisher, JsonlWriter, Metrics
from tests.outputs.helpers import (
    YEAR_SECONDS,
    make_airing,
    make_signal,
    wait_until,
)

EXAMPLE = Path(__file__).parents[2] / "deploy/log_airings.py"


@contextmanager
def run_python(*arguments):
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def tail(tmp_path, zeromq):
    config = tmp_path / "monitor.yaml"
    config.write_text(
        "channels: [{id: news, source: 'rtsp://me:${MONITOR_UNSET}@127.0.0.1/a'}]\nwatchlist:\n"
        f"zeromq: {{publish: '{zeromq.publish}', replay: '{zeromq.replay}'}}"
    )
    return ["-m", "monitor", "tail", "-c", config]


def test_tail_prints_stored_then_new_events(tail, zeromq, tmp_path):
    with EventPublisher(tmp_path, zeromq, YEAR_SECONDS, Metrics()) as publisher:
        publisher.publish_event(make_signal())
        publisher.publish_event(make_signal("black"))
        with run_python(*tail, "--after", 1) as process:
            assert json.loads(process.stdout.readline())["state"] == "black"
            publisher.publish_event(make_airing("a-1"))
            assert json.loads(process.stdout.readline())["seq"] == 3
            process.terminate()
            assert (process.wait(), process.stdout.read()) == (0, b"")


@pytest.mark.parametrize("program", ["tail", "example"])
def test_each_airing_is_written_once_across_restarts_of_both(program, tail, zeromq, tmp_path):
    file = tmp_path / "airings"
    file.touch()
    command, parse = {
        "tail": ([*tail, "--append", file], lambda lines: map(json.loads, lines)),
        "example": ([EXAMPLE, file, zeromq.publish, zeromq.replay], csv.DictReader),
    }[program]

    def air(state, *numbers):
        with EventPublisher(tmp_path / state, zeromq, YEAR_SECONDS, Metrics()) as publisher:
            for number in numbers:
                publisher.publish_event(make_airing(f"a-{number}", 10 * number, clip="=1+1, é"))
            wait_until(lambda: f"a-{numbers[-1]}" in file.read_text("utf-8"))

    with run_python(*command):
        air("state", 1, 2)
        air("state", 3)
    with run_python(*command):
        air("state", 4)
    with run_python(*command):
        air("another", 5, 6, 7, 8, 9)
    written = list(parse(file.read_text("utf-8").splitlines()))
    assert [each["id"] for each in written] == [f"a-{number}" for number in range(1, 10)]
    assert written[0]["clip"] == {"tail": "=1+1, é", "example": "'=1+1, é"}[program]


def test_example_applies_a_withdrawal(zeromq, tmp_path):
    file = tmp_path / "airings.csv"
    file.touch()
    correction = Correction(action="reject", reason="a trailer", author="me")
    with (
        EventPublisher(tmp_path, zeromq, YEAR_SECONDS, Metrics()) as publisher,
        run_python(EXAMPLE, file, zeromq.publish, zeromq.replay),
    ):
        publisher.publish_event(make_airing("a-1"))
        publisher.publish_event(make_airing("a-2", 10))
        publisher.publish_event(
            Withdrawn(id="a-1", channel="news", clip="cola", correction=correction)
        )
        wait_until(lambda: "withdrawn" in file.read_text())
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert {row["id"] for row in rows} - {row["replaces"] for row in rows} == {"a-2"}


def test_jsonl_writer_truncates_partial_line(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_text('{"type": "signal", "seq": 7, "log": "x"}\n{"type": "air')
    with JsonlWriter(file) as transcript:
        assert transcript.position == (7, "x")
        transcript.write_events([{"seq": 8}], "x")
        with pytest.raises(UserError, match="another `monitor tail`"):
            JsonlWriter(file)
    assert [json.loads(line)["seq"] for line in file.read_text().splitlines()] == [7, 8]


@pytest.mark.parametrize("text", ["notes", "notes\n", "null\n", "[1]\n", "{}\n", "\n"])
def test_jsonl_writer_rejects_foreign_file(tmp_path, text):
    file = tmp_path / "notes"
    file.write_text(text)
    with pytest.raises(UserError, match="not an event"):
        JsonlWriter(file)
    assert file.read_text() == text
