"""Scores breaks and loudness on a scorecard suite, and times the loudness meter.

    python -m benchmarks.breaks edges SUITE [--unregistered]
    python -m benchmarks.breaks loudness FILE...

In a suite, airings that touch are one true break. `loudness` compares each whole file with
`ffmpeg -af ebur128`, after coding its sound as stereo AAC and as 5.1 AC-3.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from math import inf
from pathlib import Path

import av

from benchmarks.markdown import print_table
from monitor.ingest import LoudnessMeter
from monitor.span import Span
from monitor.span_set import SpanSet
from tests.ingest.helpers import run_ffmpeg
from tests.ingest.test_loudness import measure_reference

START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0).timestamp() - 86_400
LAYOUTS = {
    "stereo AAC": ("aac", "aformat=channel_layouts=stereo"),
    "5.1 AC-3": ("ac3", "aformat=channel_layouts=stereo,surround"),
}


def score_edges(suite: Path, is_registered: bool, directory: Path) -> dict[str, object]:
    def run_monitor(*arguments: object) -> str:
        command = [sys.executable, "-m", "monitor", *map(str, arguments)]
        return subprocess.check_output(command, cwd=directory, text=True)

    watchlist = [{"folder": str(suite / "clips")}] if is_registered else []
    settings = {"channels": [{"id": "other", "source": "feed.ts"}], "watchlist": watchlist}
    (directory / "monitor.yaml").write_text(json.dumps(settings) + "\n")
    recorded_at = datetime.fromtimestamp(START, UTC).isoformat()
    run_monitor("import", "--channel", "tv", "--recorded-at", recorded_at, suite / "stream.ts")
    return compare_breaks(suite, run_monitor("report", "--breaks", "--format", "jsonl"), START)


def compare_breaks(suite: Path, report: str, origin: float) -> dict[str, object]:
    rows = [json.loads(line) for line in report.splitlines()]
    starts = [datetime.fromisoformat(row["started_at"]).timestamp() - origin for row in rows]
    found = [Span(start, start + row["seconds"]) for start, row in zip(starts, rows, strict=True)]
    return score_breaks(found, json.loads((suite / "truth.json").read_text()))


def score_breaks(found: list[Span], airings: list[dict[str, float]]) -> dict[str, object]:
    expected = list(SpanSet((each["start"], each["end"] + 0.001) for each in airings))
    errors = [
        min(
            (max(abs(span.start - start), abs(span.end - end)) for start, end in found), default=inf
        )
        for span in expected
    ]
    return {
        "True breaks": len(expected),
        "Reported": len(found),
        "Both edges within 0.5 s": sum(error <= 0.5 for error in errors),
        "Largest error, s": f"{max(errors):.2f}",
    }


def measure_file(path: Path) -> tuple[float | None, float, float]:
    """Return the loudness, the seconds of sound, and the meter's CPU seconds."""
    meter, seconds, cpu_seconds, fifo = LoudnessMeter(inf), 0.0, 0.0, av.AudioFifo()
    with av.open(path) as container:
        for frame in container.decode(audio=0):
            frame.pts = None
            fifo.write(frame)
            if block := fifo.read(frame.sample_rate // 5):
                seconds += block.samples / block.sample_rate
                started = time.process_time()
                meter.add_block(block, seconds)
                cpu_seconds += time.process_time() - started
    return meter.read_series().measure_span(Span(0, seconds)), seconds, cpu_seconds


def compare_loudness(paths: list[Path], layout: str, directory: Path) -> dict[str, object]:
    (codec, graph), errors, seconds, cpu_seconds = LAYOUTS[layout], [], 0.0, 0.0
    for path in paths:
        coded = directory / f"sound.{codec}"
        run_ffmpeg("-i", path, "-vn", "-af", graph, "-ar", 48_000, "-c:a", codec, coded)
        lufs, duration, cpu = measure_file(coded)
        seconds, cpu_seconds = seconds + duration, cpu_seconds + cpu
        errors.append(abs((lufs or -70) - measure_reference(coded, Span(0, duration))))
    return {
        "Sound": layout,
        "Files": len(errors),
        "Largest difference, LU": f"{max(errors):.1f}",
        "Share of a core": f"{cpu_seconds / seconds:.3%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["edges", "loudness"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--unregistered", action="store_true")
    arguments = parser.parse_args()
    paths = [path.resolve() for path in arguments.paths]
    with tempfile.TemporaryDirectory() as name:
        if arguments.measure == "edges":
            print_table([score_edges(paths[0], not arguments.unregistered, Path(name))])
        else:
            print_table([compare_loudness(paths, layout, Path(name)) for layout in LAYOUTS])


if __name__ == "__main__":
    main()
