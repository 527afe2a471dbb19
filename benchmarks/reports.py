"""Times reports and reconciliation on a large event log.

    python -m benchmarks.reports [--airings N ...]

The log covers 100 days. A million airings go with 1,000 channels and 10,000 clips, each registered
at its own time. Twenty channels carry half of the airings. Each plan has a row for a tenth of the
airings: one with exact times, and one with windows, counts and rates. Commands are timed as whole
processes.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.service import measure_seconds
from monitor.events import Airing
from monitor.outputs import EventLog, Registration
from monitor.tables import write_rows
from monitor.watchlist import Clip

DAYS = 100


class SyntheticLog:
    """A history of ad breaks."""

    def __init__(self, airings: int) -> None:
        self.airings = airings
        self.end = time.time()
        self.start = self.end - DAYS * 86_400
        self.channel_ids = [f"channel-{n}" for n in range(max(airings // 1000, 21))]
        self.clips = [
            Clip(f"clip-{n}", Path(), {"advertiser": f"brand-{n % 300}"})
            for n in range(airings // 100)
        ]

    def generate_airings(self, rng: random.Random) -> Iterator[Airing]:
        count = self.airings // 5
        for number in range(count):
            channel = rng.choice(self.channel_ids[:20] if number % 2 else self.channel_ids[20:])
            for position, clip in enumerate(rng.sample(self.clips, 5)):
                start = self.start + (self.end - self.start) * number / count + 30 * position
                yield Airing(
                    id=f"{number}-{position}",
                    channel=channel,
                    clip=clip.id,
                    labels=dict(clip.labels),
                    start=start,
                    end=start + 30,
                    started_at=datetime.fromtimestamp(start, UTC),
                    ended_at=datetime.fromtimestamp(start + 30, UTC),
                    complete=True,
                    coverage=1,
                    confidence=0.95,
                    look_back=True,
                )

    def write_files(self, directory: Path) -> None:
        rng, batch, times, windows = random.Random(1), [], [], []
        with EventLog(directory / "state") as log, log.begin_transaction():
            clips = [
                Registration(c.id, c.id, True, labels=c.labels, seconds=30) for c in self.clips
            ]
            log.register_clips(clips, self.start)
            for channel in self.channel_ids:
                log.record_discovery(channel, self.start, self.end)
                for day in range(DAYS):  # With a minute's outage each day.
                    log.mark_watched(
                        channel, self.end - 86_400 * day - 86_340, self.end - 86_400 * day
                    )
            for number, airing in enumerate(self.generate_airings(rng), 1):
                batch.append(airing)
                if number % 10 == 0:
                    booked = datetime.fromtimestamp(round(airing.start + rng.gauss(0, 150)), UTC)
                    row = {"channel": airing.channel, "clip": airing.clip}
                    times.append({"time": booked, **row})
                    windows.append(
                        {
                            "order": airing.labels["advertiser"],
                            "date": f"{booked:%Y-%m-%d}",
                            "time": f"{booked.hour:02}:00-{booked.hour + 3:02}:00",
                            **row,
                            "len": ":30",
                            "spots": rng.choice((1, 1, 1, 2)),
                            "rate": "400.00",
                        }
                    )
                if number % 5000 == 0:
                    log.append_events(batch)
                    batch = []
            log.append_events(batch)
        with closing(sqlite3.connect(directory / "state/events.db")) as db, db:
            db.execute("UPDATE registrations SET registered_at = registered_at - substr(clip, 6)")
        for name, rows in (
            ("times.csv", times),
            ("windows.csv", windows),
            ("windows.xlsx", windows),
        ):
            write_rows(rows, list(rows[0]), output=directory / name)
        channels = "".join(f"- {{id: {id}, source: {id}.ts}}\n" for id in self.channel_ids)
        (directory / "monitor.yaml").write_text(
            f"channels:\n{channels}watchlist:\n- folder: clips\n"
        )


def measure_commands(airings: int, directory: Path) -> dict[str, float]:
    SyntheticLog(airings).write_files(directory)
    seconds = {}
    for command, runs in (
        ("report --day yesterday --channel channel-0", 5),
        ("report --day yesterday --by channel", 5),
        ("report --day yesterday --format csv", 5),
        ("report --day yesterday --by clip", 5),
        ("report --day yesterday --breaks --format csv", 5),
        ("report --by month,label:advertiser", 1),
        ("reconcile times.csv --format csv", 1),
        ("reconcile windows.csv --format jsonl", 1),
        ("reconcile windows.xlsx -o out.xlsx", 1),
    ):
        argv = [sys.executable, "-m", "monitor", *command.split()]
        run = partial(subprocess.run, argv, cwd=directory, check=True, capture_output=True)
        seconds[f"monitor {command}"] = measure_seconds(run, runs)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airings", type=int, nargs="+", default=[1_000_000])
    # Commands should start and print as those of an installed package do.
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):
        os.environ.pop(name, None)
    columns = {}
    for airings in parser.parse_args().airings:
        with tempfile.TemporaryDirectory() as directory:
            columns[f"{airings:,} airings"] = measure_commands(airings, Path(directory))
    print_table(
        [
            {"Seconds": f"`{task}`"} | {name: f"{each[task]:.3f}" for name, each in columns.items()}
            for task in next(iter(columns.values()))
        ]
    )


if __name__ == "__main__":
    main()
