"""Time `monitor proof` on a synthetic month: one client's airings among another's, and its plan."""

import argparse
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.markdown import print_table
from monitor.demo import stream_builder
from monitor.events import Airing
from monitor.ingest import render_still
from monitor.outputs import EventLog, Registration

START = datetime(2026, 11, 2, tzinfo=UTC)
CHANNELS = ("channel-one", "news-24", "sport-plus", "metro-tv")
CLIPS = {"cola-summer-30": "Cola", "cola-zero-30": "Cola", "bank-30": "Bank"}
SPOTS_PER_ROW = 5
REGION = {"left": 0.6, "top": 0.8, "right": 0.9, "bottom": 0.9}
DIFFERENCES = (
    {"kind": "missing", "from": 26, "to": 30},
    {"kind": "picture", "from": 24, "to": 28, "region": REGION},
    {"kind": "unseen", "from": 3, "to": 7},
)


def write_state(directory, airing_count, excerpt_bytes):
    generator, state = random.Random(2), directory / "state"
    channels = "".join(f"- {{id: {id}, source: {id}.ts, timezone: UTC}}\n" for id in CHANNELS)
    (directory / "monitor.yaml").write_text(f"channels:\n{channels}watchlist: []\n")
    video = stream_builder.write_footage(directory / "ad.mp4", stream_builder.make_ad(1, 4))
    pictures = [render_still(video, second) for second in range(4)]
    excerpt, airings = generator.randbytes(excerpt_bytes), []
    rows = ["Order,Station,Date,Time,Spots,Rate,ISCI"]
    (state / "evidence").mkdir(parents=True)
    for number in range(3 * airing_count // 2 // SPOTS_PER_ROW):
        channel, clip = CHANNELS[number // 3 % 4], list(CLIPS)[number % 3]
        day = START + timedelta(days=number // 12)
        order = 4471 + number % 3
        rows.append(f"{order},{channel},{day:%F},18:00-23:00,{SPOTS_PER_ROW},400.00,{clip}")
        for spot in range(SPOTS_PER_ROW):
            id, at = f"run-{len(airings)}", day + timedelta(hours=18 + spot, minutes=number % 50)
            paths = {"excerpt": f"evidence/{id}.mp4", "thumbnail": f"evidence/{id}.jpg"}
            if CLIPS[clip] == "Cola":
                (state / paths["excerpt"]).write_bytes(excerpt)
                (state / paths["thumbnail"]).write_bytes(generator.choice(pictures))
            differences = [each for each in DIFFERENCES if generator.random() < 0.06][:1]
            times = {"started_at": at, "ended_at": at + timedelta(seconds=30)}
            names = {"id": id, "channel": channel, "clip": clip, "digest": clip}
            verdict = {"complete": not differences, "coverage": 1, "confidence": 1}
            fields = {"differences": differences, "evidence": paths, "start": 0, "end": 30}
            airings.append(Airing(**names, **times, **verdict, **fields))
    (directory / "plan.csv").write_text("\n".join(rows))
    with EventLog(state) as log:
        start = START.timestamp()
        log.register_clips(
            [Registration(c, c, True, labels={"advertiser": CLIPS[c]}, seconds=30) for c in CLIPS],
            start,
        )
        for index, channel in enumerate(CHANNELS):
            log.mark_watched(channel, start, day.timestamp() + 86_400)
            log.mark_unwatched(channel, start + 9000 * index, start + 9090 * index)
        log.append_events(airings)
        log.index_airings()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airings", type=int, default=1000)
    parser.add_argument("--excerpt-mb", type=float, default=1)
    parser.add_argument("--keep", type=Path, help="move the proof to this directory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_state(directory := Path(name), arguments.airings, int(1e6 * arguments.excerpt_mb))
        command = ["monitor", "proof", "--label", "advertiser=Cola", "plan.csv", "-o", "proof"]
        cpu_before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.time()
        subprocess.run([sys.executable, "-m", *command], cwd=directory, check=True)
        row = {
            "Airings": arguments.airings,
            "Excerpt (MB)": arguments.excerpt_mb,
            "Wall (s)": f"{time.time() - started:.1f}",
            "CPU (s)": f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before:.1f}",
            "Page (MB)": f"{(directory / 'proof/index.html').stat().st_size / 1e6:.1f}",
        }
        print_table([row])
        if arguments.keep:
            shutil.move(directory / "proof", arguments.keep)


if __name__ == "__main__":
    main()
