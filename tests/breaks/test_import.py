"""Separators, cues and loudness, from a recording to the reports."""

import json
from datetime import UTC, datetime
from pathlib import Path

import av
import pytest

from monitor.demo.stream_builder import (
    concatenate_footage,
    make_ad,
    make_black,
    make_gain_filter,
    make_programme,
    write_footage,
)
from monitor.span import Span
from tests.breaks.helpers import build_splice_insert, insert_cues
from tests.ingest.helpers import encode_ts
from tests.ingest.test_loudness import measure_reference
from tests.outputs.helpers import query_rows
from tests.reports.conftest import monitor  # noqa: F401

COLA, BLACK = make_ad(1, 4), make_black(0.6)
QUIET = make_programme(1, 5).apply_filters(sound=make_gain_filter(-9))
AIR = concatenate_footage([QUIET, BLACK, make_ad(2, 10), BLACK, COLA, BLACK, make_programme(2, 11)])
START = datetime(2027, 1, 5, tzinfo=UTC)


def test_imported_air_has_breaks_and_loudness(monitor, tmp_path, monkeypatch):  # noqa: F811
    def run_command(*arguments):
        status, output, messages = monitor(*arguments, "--format", "jsonl")
        assert status == 0, messages
        return [json.loads(line) for line in output.splitlines()]

    monkeypatch.chdir(tmp_path)
    write_footage(Path("cola.mp4"), COLA)
    path = Path("air.ts")
    stream = encode_ts(path, AIR, width=160, height=90)
    with av.open(path) as container:
        origin = container.streams.video[0].start_time / 90_000
    path.write_bytes(insert_cues(stream, {0.5: build_splice_insert(origin + 26, 4)}))
    Path("monitor.yaml").write_text(
        "channels: [{id: other, source: feed.ts}]\nwatchlist: [{file: cola.mp4}]\n"
    )
    assert monitor("import", "--channel", "tv", "--recorded-at", START.isoformat(), path)[0] == 0

    breaks = run_command("report", "--breaks")
    starts = [datetime.fromisoformat(each["started_at"]) - START for each in breaks]
    assert [start.total_seconds() for start in starts] == pytest.approx([5.6, 26], abs=0.15)
    assert [each["seconds"] for each in breaks] == pytest.approx([14.6, 4], abs=0.15)
    assert [each["unidentified_seconds"] for each in breaks] == pytest.approx([10, 4], abs=0.2)
    assert [each["started_by"] for each in breaks] == ["separator", "cue"]
    assert query_rows(Path("state"), "SELECT count(*) FROM published_breaks") == [(2,)]

    (listed,), (scanned,) = run_command("report"), run_command("scan", path)
    assert (listed["position"], listed["break_size"]) == (2, 2)
    ad_lufs = pytest.approx(measure_reference(path, Span(16.2, 20.2)), abs=0.21)
    assert (listed["loudness_lufs"], scanned["loudness_lufs"]) == (ad_lufs, ad_lufs)
    # The report knows that the spot before the airing is not programme.
    for row, end in (listed, 5.6), (scanned, 16.2):
        expected = measure_reference(path, Span(0, end))
        assert row["programme_loudness_lufs"] == pytest.approx(expected, abs=0.31)
