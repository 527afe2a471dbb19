"""Time each feature through each interface, at a usual size and at ten times that.

python -m benchmarks.interfaces [--seed N] [--times 10] [JOB ...]

The footage is made afresh from the seed. FFmpeg's signature filter and vPDQ (`pip install vpdq`)
only extract their hashes from it, and match nothing.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from threading import Barrier

import httpx2
import psutil

from benchmarks import daemon, live, service
from benchmarks.markdown import print_table
from benchmarks.suites import Suite
from monitor.demo import stream_builder
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures
from tests.ingest.helpers import run_ffmpeg
from tests.outputs.helpers import wait_until

MONITOR = (sys.executable, "-m", "monitor")
SCAN = (*MONITOR, "scan", "--format", "jsonl", "--clips")
CLIP_COUNT, CLIP_SECONDS, EVENT_COUNT = 10, 10, 10_000
AD_START_SECONDS, LOOP_SECONDS, LIVE_SECONDS = 10, 60, 25
STANDARD_DEFINITION = (
    *("-vf", "scale=720:576,noise=alls=4:allf=t", "-c:v", "libx264", "-preset", "superfast"),
    *("-bf", 3, "-g", 50, "-b:v", "2500k", "-c:a", "mp2", "-ac", 2),
)
PYTHON_SCAN = "import sys, monitor; list(monitor.scan(sys.argv[1], clips=sys.argv[2]))"
VPDQ = "import sys, vpdq; vpdq.computeHash(sys.argv[1], seconds_per_hash=1, thread_count=1)"


def run_timed(*command, **environment):
    """Return the wall seconds, the CPU seconds and the output."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2]), output


def format_timing(*command):
    return "{:.1f} s ({:.1f} s CPU)".format(*run_timed(*command))


def create_suite(directory, seed):
    """Ten clips, and a minute of air that contains the first."""
    ads = {str(i): stream_builder.make_ad(seed + i, CLIP_SECONDS) for i in range(CLIP_COUNT)}
    show = stream_builder.make_programme(seed, LOOP_SECONDS - CLIP_SECONDS)
    pieces = [show.cut(0, AD_START_SECONDS), ads["0"].with_name("0"), show.cut(AD_START_SECONDS)]
    suite = Suite.create(directory, ads, pieces, STANDARD_DEFINITION)
    run_timed(*SCAN, suite.clips_directory, suite.stream)
    return suite


def measure_usage(_suite, _directory, times):
    seconds = service.measure_seconds(lambda: run_timed(*MONITOR, "--help"), repeats=5)
    return {("`monitor --help`", ""): f"{seconds:.2f} s" if times == 1 else ""}


def write_recording(suite, directory, loop_count):
    recording, playlist = directory / "recording.ts", directory / "loops.txt"
    playlist.write_text(f"file {suite.stream}\nduration {LOOP_SECONDS}\n" * loop_count)
    run_ffmpeg("-f", "concat", "-safe", 0, "-i", playlist, "-c", "copy", recording)
    return recording


def measure_scan(suite, directory, times):
    recording, size = write_recording(suite, directory, times), "1 min of 576p H.264"
    wall, cpu, airings = run_timed(*SCAN, suite.clips_directory, recording)
    if airings.count('"complete": true') != times or airings.count("\n") != times:
        raise SystemExit(f"expected {times} complete airings, and got:\n{airings}")
    signature = ("-v", "fatal", "-threads", "1", "-i", recording, "-an", "-vf", "signature")
    return {
        ("`monitor scan`", size): f"{wall:.1f} s ({cpu:.1f} s CPU)",
        ("`monitor.scan()`", size): format_timing(
            sys.executable, "-c", PYTHON_SCAN, recording, suite.clips_directory
        ),
        ("FFmpeg `signature`", size): format_timing("ffmpeg", *signature, "-f", "null", "-"),
        ("vPDQ, a hash a second", size): format_timing(sys.executable, "-c", VPDQ, recording)
        if find_spec("vpdq")
        else "not installed",
    }


def measure_archive(suite, directory, times):
    """The loop's ad is registered, and its programme is a repeat for the catalogue."""
    recording, size = write_recording(suite, directory, 2 * times), "2 min of air"
    day, master = str(date.today() - timedelta(days=1)), suite.clips_directory / "0.mp4"
    watchlist = [{"folder": str(suite.clips_directory), "labels": {"advertiser": "Cola"}}]
    os.mkfifo(fifo := directory / "idle")
    running = Daemon(directory, channels=[{"id": "one", "source": str(fifo)}], watchlist=watchlist)
    plan = directory / "plan.csv"
    plan.write_text(f"Station,Date,Time,Spots,ISCI\none,{day},06:00-07:00,{2 * times},0\n")
    commands = {
        "import": ("--channel", "one", "--recorded-at", f"{day}T06:00:00Z", recording),
        "search": (master,),
        "discover": (),
        "report --breaks": ("--day", day),
        "reconcile": (plan,),
        "proof": ("--label", "advertiser=Cola", plan, "-o", directory / "proof"),
        "backup": ("-o", directory / "backup.db"),
    }
    rows = {
        (f"`monitor {name}`", size): format_timing(
            *MONITOR, *name.split(), "-c", running.config_path, *arguments
        )
        for name, arguments in commands.items()
    }
    with running, httpx2.Client(base_url=f"http://127.0.0.1:{running.http_port}") as client:
        wait_until(lambda: running.get_metric("monitor_watchlist_clips"), 120)
        wait_until(lambda: psutil.Process(running.process.pid).cpu_percent(2) < 10, 120)
        requests = {
            f"GET {path}": partial(client.get, path, params=parameters)
            for path, parameters in {
                "/airings": {},
                "/breaks": {"from": day},
                "/catalogue": {},
                "/api/report": {"from": day},
                "/api/proof": {"from": day, "to": day, "label": "advertiser=Cola"},
            }.items()
        }
        files = {"file": (master.name, master.read_bytes())}
        requests["POST /api/searches"] = partial(client.post, "/api/searches", files=files)
        for name, request in requests.items():
            seconds = service.measure_seconds(
                lambda send=request: send(timeout=60).raise_for_status()
            )
            rows[f"`{name}`", size] = f"{1000 * seconds:.0f} ms"
    return rows


def measure_enrolment(suite, directory, times):
    """Each copy differs by a few bytes at its end, so that no fingerprint can be shared."""
    clips, one_second = directory / "clips", directory / "moment.ts"
    clips.mkdir()
    for index in range(CLIP_COUNT * times):
        data = (suite.clips_directory / f"{index % CLIP_COUNT}.mp4").read_bytes()
        (clips / f"{index}.mp4").write_bytes(data + b"\0\0\0\x0cfree" + index.to_bytes(4))
    run_ffmpeg("-i", suite.stream, "-t", 1, "-c", "copy", one_second)
    first, again = (
        run_timed(*SCAN, clips, one_second, XDG_CACHE_HOME=str(directory)) for _ in range(2)
    )
    size = f"{CLIP_COUNT} clips of {CLIP_SECONDS} s"
    return {
        ("`monitor scan`: start and enrol", size): f"{first[0]:.1f} s",
        ("`monitor scan`: start with them cached", size): f"{again[0]:.1f} s",
    }


def measure_watching(suite, _directory, times):
    options = live.Options(channels=times, seconds=LIVE_SECONDS, signature=[suite.name])
    airings, costs = live.measure_suite(suite.stream.parent, options, Barrier(1))
    row = airings | costs
    shown = ("Right", "`detected`", "`airing`", "A worker (core)", "Signature")
    return {
        (f"`monitor run`: {name}", "1 channel"): row[name] for name in row if name.startswith(shown)
    }


def measure_lifecycle(_suite, directory, times):
    media = MediaFixtures(directory)
    media.get_master("soap")
    with FakeSource(media.get_stream("filler")) as source:
        row = daemon.measure_daemon(100 * times, directory, source, media)
    return {(f"`monitor run`: {name}", "100 clips"): row[name] for name in row if name != "Clips"}


def measure_serving(suite, directory, times):
    (directory / "state").mkdir()
    service.measure_store(directory / "state", EVENT_COUNT * times)
    fifos = [directory / f"idle-{index}" for index in range(times)]
    for fifo in fifos:
        os.mkfifo(fifo)
    channels = [{"id": fifo.name, "source": str(fifo)} for fifo in fifos]
    with Daemon(
        directory, channels=channels, watchlist=[{"folder": str(suite.clips_directory)}]
    ) as running:
        wait_until(lambda: running.query_log("SELECT 1 FROM registrations"), 120)
        time.sleep(5 + times)  # For the workers to start.

        def catch_up():
            while running.subscriber.after < EVENT_COUNT * times:
                running.subscriber.receive_events(1)

        replay = service.measure_seconds(catch_up)
        scrape = service.measure_seconds(lambda: running.http_get("/metrics"), repeats=9)
    return {
        ("Replay socket", f"{EVENT_COUNT:,} events"): f"{replay:.2f} s",
        ("`GET /metrics`", "1 channel"): f"{1000 * scrape:.0f} ms",
    }


JOBS = {
    "usage": measure_usage,
    "scan": measure_scan,
    "archive": measure_archive,
    "enrolment": measure_enrolment,
    "watching": measure_watching,
    "lifecycle": measure_lifecycle,
    "serving": measure_serving,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--times", type=int, default=10, help="how much larger the large size is")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        suite, rows = create_suite(Path(scratch), options.seed), []
        for name in options.jobs or JOBS:
            usual, large = (
                JOBS[name](suite, Path(tempfile.mkdtemp(dir=scratch)), times)
                for times in (1, options.times)
            )
            rows += [
                {
                    "What": what,
                    "Usual size": size,
                    "At that size": usual[what, size],
                    f"At {options.times} times that": large[what, size],
                }
                for what, size in usual
            ]
    print_table(rows)


if __name__ == "__main__":
    main()
