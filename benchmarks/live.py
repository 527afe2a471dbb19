"""Play scorecard suites in real time into the real daemon, each into its own, side by side.

Delays run from when a frame was sent to when the subscriber has the event. That of `detected`
counts from the clip's first frame that is not black or flat. Each is given as median / most.
"""

import argparse
import multiprocessing
import shutil
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from threading import Barrier

import psutil

from benchmarks.markdown import format_median_and_max, print_table
from benchmarks.playout import SuitePlayout, measure_lead_in
from benchmarks.suites import Suite
from monitor.config import Channel
from monitor.daemon import warm_up_worker
from monitor.daemon.protocol.messages import AssignChannels
from monitor.daemon.worker.channel_pipeline import ChannelPipeline
from monitor.demo.daemon_process import find_free_ports
from monitor.ingest import Recording
from monitor.watchlist import open_catalogue
from tests.daemon.helpers import Daemon, parse_unix_time
from tests.manual_clock import ManualClock
from tests.outputs.helpers import wait_until

EDGE_SECONDS = 4.0
"""An airing this near the start or end of play is neither expected nor false."""
SCRAPE_INTERVAL_SECONDS = 15.0
"""As often as Prometheus scrapes."""


@dataclass(frozen=True)
class Options:
    channels: int = 1
    seconds: float = 240
    signature: Sequence[str] = ()
    hwaccel: str | None = None
    prepared_directory: Path | None = None
    """Has more clips in synthetic/, and their fingerprints in state/."""


def get_cpu_seconds(processes):
    """Includes the children that have exited."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def list_process_tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def start_signature_filter(port, stack):
    source = f"udp://127.0.0.1:{port}?buffer_size=4000000&overrun_nonfatal=1"
    command = ["ffmpeg", "-nostdin", "-v", "quiet", "-threads", "1", "-i", source]
    ffmpeg = stack.enter_context(
        psutil.Popen([*command, "-an", "-vf", "signature", "-f", "null", "-"])
    )
    stack.callback(ffmpeg.kill)
    return ffmpeg


def start_daemon(playout, ports, options, stack):
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    channels = [{"id": str(port), "source": f"udp://127.0.0.1:{port}"} for port in ports]
    if options.hwaccel:
        channels = [channel | {"hwaccel": options.hwaccel} for channel in channels]
    directories = [playout.suite.clips_directory]
    if prepared := options.prepared_directory:
        shutil.copytree(prepared / "state", directory / "state")
        directories.append(prepared / "synthetic")
    manifest, fingerprints = playout.suite.build_manifest(), directory / "state" / "fingerprints"
    fingerprints.mkdir(parents=True, exist_ok=True)
    for name in (*manifest.files, *manifest.detail_files):  # Saves fingerprinting at each run.
        if not (fingerprints / name).exists():
            shutil.copy(manifest.directory / name, fingerprints)
    watchlist = [{"folder": str(each.resolve())} for each in directories]
    daemon = stack.enter_context(Daemon(directory, channels=channels, watchlist=watchlist))
    wait_until(lambda: daemon.get_metric("monitor_watchlist_clips"), 600, interval_seconds=1)
    wait_until(lambda: len(daemon.get_events("signal")) >= len(ports), 600, interval_seconds=1)
    supervisor = psutil.Process(daemon.process.pid)
    wait_until(lambda: supervisor.cpu_percent(3) < 10, 600)  # The lint is no part of watching.
    return daemon


def collect_events(daemon, seconds, start):
    """The events, each with when it came, and the most that any channel lagged."""
    events, lag, sampled = [], 0.0, start + EDGE_SECONDS
    while time.monotonic() < start + seconds:
        batch = daemon.subscriber.receive_events(0.2)
        events += [event | {"received": time.monotonic() - start} for event in batch]
        if time.monotonic() > sampled + SCRAPE_INTERVAL_SECONDS:
            sampled = time.monotonic()
            lag = max(lag, *daemon.get_samples("monitor_lag_seconds"))
    return events, lag


def measure_unpaced_share(suite, seconds):
    """The share of a core for a worker's work when it reads a file and never sleeps."""
    warm_up_worker()
    channel, clock = Channel(id="unpaced", source=str(suite.stream)), ManualClock()
    with tempfile.TemporaryDirectory() as directory:
        pipeline = ChannelPipeline(
            channel,
            AssignChannels((channel,), {}, 300, None),
            open_catalogue(suite.build_manifest()),
            defaultdict(dict),
            lambda _report: None,
            Path(directory, "spool"),
            clock,
        )
        packets, start = Recording.open(suite.stream).read_packets(), time.thread_time()
        for packet in takewhile(lambda _: pipeline.receiver.now < seconds, packets):
            clock.advance(max(pipeline.receiver.now - clock.monotonic(), 0))
            packet.arrival = clock.monotonic()
            pipeline.process_packet(packet)
        return (time.thread_time() - start) / pipeline.receiver.now


def measure_suite(suite, options, all_ready):
    playout, seconds = SuitePlayout(Suite(suite.resolve())), options.seconds
    *ports, spare = find_free_ports(options.channels + 1, socket.SOCK_DGRAM)
    cues = {port: playout.seconds * number / len(ports) for number, port in enumerate(ports)}
    with ExitStack() as stack:
        stack.callback(all_ready.abort)
        daemon = start_daemon(playout, ports, options, stack)
        parts = {"daemon": list_process_tree(daemon.process.pid), "workers": daemon.list_workers()}
        if suite.name in options.signature:
            parts["signature"] = [start_signature_filter(spare, stack)]
        all_ready.wait()
        start, started_at = time.monotonic() + 5, time.time() + 5
        job = cues | ({spare: 0} if "signature" in parts else {}), start, seconds + 5
        sender = multiprocessing.get_context("spawn").Process(target=playout.send_streams, args=job)
        sender.start()
        stack.callback(sender.kill)
        parts["playout"] = [psutil.Process(sender.pid)]
        time.sleep(start - time.monotonic())
        before = {name: get_cpu_seconds(processes) for name, processes in parts.items()}
        events, lag = collect_events(daemon, seconds, start)
        parts["daemon"] = list_process_tree(daemon.process.pid)
        cores = {name: (get_cpu_seconds(parts[name]) - before[name]) / seconds for name in parts}
        private = max(worker.memory_full_info().uss for worker in parts["workers"])
        total = sum(process.memory_full_info().pss for process in parts["daemon"])
        clip_count = daemon.get_metric("monitor_watchlist_clips")
        shed = daemon.get_metric("monitor_shed_seconds_total")
    ours = cores["daemon"] / len(ports)
    theirs = cores.get("signature")
    costs = {
        "Suite": suite.name,
        "Channels": len(ports),
        "Clips": f"{clip_count:,.0f}",
        "Most lag (s)": f"{lag:.2f}",
        "Shed (s)": f"{shed:.0f}",
        "A worker (core)": f"{cores['workers'] / len(ports):.2%}",
        "Unpaced (core)": f"{measure_unpaced_share(playout.suite, seconds):.2%}",
        "A worker (private MB)": round(private / 1e6),
        "All processes (PSS, MB)": round(total / 1e6),
        "Other processes (core)": f"{cores['daemon'] - cores['workers']:.2%}",
        "Playout (core)": f"{cores['playout']:.1%}",
        "Signature (core)": f"{theirs:.1%}" if theirs else "",
        "Less CPU than signature": f"{theirs / ours:.1f}×" if theirs else "",
    }
    return {"Suite": suite.name, **score_events(playout, cues, events, started_at, seconds)}, costs


def score_events(playout, cues, events, started_at, seconds):
    detected = {event["id"]: event for event in events if event["type"] == "detected"}
    unclaimed = [event for event in events if event["type"] == "airing"]
    figures, expected = defaultdict(list), 0
    aired = [
        (port, row)
        for port, cue in cues.items()
        for row in playout.list_expected_airings(cue, seconds)
    ]
    for port, row in aired:
        matching = [
            airing
            for airing in unclaimed
            if airing["channel"] == str(port)
            and airing["clip"] in row["clips"]
            and row["start"] < get_midpoint(airing) - started_at < row["end"]
        ]
        whole = row["verdict"] == "complete"
        unclaimed = [a for a in unclaimed if a not in matching or (a["complete"] and not whole)]
        inside = row["start"] > EDGE_SECONDS and row["end"] < seconds - EDGE_SECONDS
        if row["verdict"] == "not-complete" or not inside:
            continue
        expected += 1
        right = [each for each in matching if each["complete"] == whole]
        unclaimed += right[1:]
        for airing in right[:1]:
            first_distinctive_time = row["start"] + (
                measure_lead_in(playout.suite.clips_directory, airing["clip"]) if whole else 0
            )
            figures["detected"].append(detected[airing["id"]]["received"] - first_distinctive_time)
            figures["airing"].append(airing["received"] - row["end"])
            figures["started_at"].append(
                abs(parse_unix_time(airing["started_at"]) - started_at - row["start"])
            )
    return {
        "Right": f"{len(figures['airing'])}/{expected}",
        "False": len(unclaimed),
        "Retracted": sum(event["type"] == "retracted" for event in events),
        "`detected` (s)": format_median_and_max(figures["detected"]),
        "`airing` (s)": format_median_and_max(figures["airing"]),
        "`started_at` error (s)": format_median_and_max(figures["started_at"]),
    }


def get_midpoint(airing):
    return (parse_unix_time(airing["started_at"]) + parse_unix_time(airing["ended_at"])) / 2


def print_side_by_side(jobs):
    """Each job is a suite's directory and its `Options`."""
    all_ready = Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = list(pool.map(lambda job: measure_suite(*job, all_ready), jobs))
    for table in zip(*results, strict=True):
        print_table(table)
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, help="with stream.ts, clips/, truth.json")
    parser.add_argument("--channels", type=int, default=1, help="for each suite")
    parser.add_argument("--hwaccel", help="a hardware decoder for every channel, such as cuda")
    parser.add_argument("--seconds", type=float, default=240, help="how long to play")
    parser.add_argument(
        "--signature", nargs="+", default=[], metavar="NAME", help="suites that FFmpeg gets too"
    )
    arguments = vars(parser.parse_args())
    suites = arguments.pop("suites")
    print_side_by_side([(suite, Options(**arguments)) for suite in suites])


if __name__ == "__main__":
    main()
