"""Random faults against a running daemon, on UDP, HTTP and HLS channels at once.

After each fault its channel must be watched again. An ad airs through every other fault, and may
then be unseen, but never doubled, blamed on the broadcaster, or absent from air that counts as
watched. Between rounds the fault is in the daemon itself, while an ad airs on every channel.
"""

import argparse
import json
import math
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil
import zmq

from benchmarks.markdown import format_median_and_max, print_table
from tests.daemon.fake_source import FakeSource, corrupt_packets
from tests.daemon.helpers import (
    ENCODINGS,
    FOOTAGE,
    Daemon,
    MediaFixtures,
    parse_unix_time,
    run_monitor,
)
from tests.daemon.transports import TRANSPORTS, HlsTransport
from tests.outputs.helpers import wait_until

# The daemon is killed first, so that one supervisor lives through most of the faults.
ROUNDS = ["daemon killed"] * 2 + ["full disk", "stalled subscriber", "second daemon"] * 2
ROUNDS += ["clock steps"] * 2
RECOVERY_TIMEOUT_SECONDS = 40


class Ad(NamedTuple):
    channel: str
    clip: str
    start: float
    fault: str
    must_be_complete: bool


class Channel:
    def __init__(self, name, source, trial, killable):
        self.name, self.source, self.killable = name, source, killable
        self._trial, self._encoding = trial, "usual"
        self._rng = random.Random(trial.rng.random())
        self._faults = {
            "source stops": self._stop_source,
            "source hangs": self._stall_source,
            "lost packets": lambda: self._corrupt_packets(junk_bytes=0),
            "junk packets": lambda: self._corrupt_packets(junk_bytes=self._rng.randrange(1, 500)),
            "timestamps jump": lambda: self._restart_encoder(
                clock_seconds=self._rng.uniform(1, 90_000)
            ),
            "timestamps wrap": lambda: self._restart_encoder(clock_seconds=2**33 / 90_000 - 1),
            "PIDs change": lambda: self._restart_encoder(first_pid=self._rng.randrange(100, 4000)),
            "size, codec or layout changes": self._change_encoding,
        }
        if killable:
            self._faults["worker killed"] = self._kill_worker
        if isinstance(source.transport, HlsTransport):
            self._faults["HLS discontinuity"] = self._restart_encoder
            self._faults["HLS sequence reset"] = source.transport.reset_sequence

    def inject_faults(self, count):
        for kind in self._rng.choices(list(self._faults), k=count):
            if self._rng.random() < 0.5:
                self.air_clip("bank", kind, must_be_complete=False)
                time.sleep(self._rng.uniform(0, 5))
            self._trial.counts[kind] += 1
            self._faults[kind]()
            self.wait_for_recovery(kind)

    def air_clip(self, clip, fault, must_be_complete):
        started_at = self.source.queue_stream(
            self._trial.media_fixtures.get_stream(clip, self._encoding)
        ).result()
        self._trial.ads.append(
            Ad(self.name, clip, started_at + self._trial.offset, fault, must_be_complete)
        )

    def wait_for_recovery(self, kind):
        """From the fault's end to the start of the stretch that is then watched without a break."""
        trial, seconds = self._trial, math.inf
        ended = trial.get_daemon_time()
        latest = """SELECT started_at FROM watched WHERE channel = ?
            AND ended_at BETWEEN ? AND ? AND ended_at - started_at > 2"""
        while seconds == math.inf and trial.get_daemon_time() < ended + RECOVERY_TIMEOUT_SECONDS:
            time.sleep(0.5)
            for (start,) in trial.daemon.query_log(
                latest, self.name, ended + 3, trial.get_daemon_time() + 5
            ):
                seconds = max(0.0, start - ended)
        trial.recoveries[kind].append(seconds)
        if seconds > 6:
            print(f"{self.name} took {seconds:.1f} s after '{kind}' at {ended}", file=sys.stderr)

    def _stop_source(self):
        self.source.set_online(is_online=False)
        self._wait_out_outage()
        self.source.set_online(is_online=True)

    def _stall_source(self):
        with self._transform_output(lambda data: b""):
            self._wait_out_outage()

    def _wait_out_outage(self):
        if self._rng.random() < 0.5:
            time.sleep(self._rng.uniform(0.5, 4))
            return
        daemon, started_at = self._trial.daemon, time.monotonic()
        wait_until(
            lambda: not daemon.get_metric("monitor_channel_up", channel=self.name),
            interval_seconds=0.2,
        )
        self._trial.alarms.append(time.monotonic() - started_at)

    def _corrupt_packets(self, junk_bytes):
        fraction = self._rng.choice([0.002, 0.02, 0.2])
        with self._transform_output(
            lambda data: corrupt_packets(data, self._rng, fraction, junk_bytes)
        ):
            time.sleep(self._rng.uniform(0.5, 3))

    @contextmanager
    def _transform_output(self, change):
        before, self.source.transform_output = self.source.transform_output, change
        yield
        self.source.transform_output = before

    def _restart_encoder(self, **change):
        self.source.restart_encoder(**change).result()

    def _change_encoding(self):
        self._encoding = self._rng.choice(sorted(ENCODINGS.keys() - {self._encoding}))
        self._restart_encoder(
            filler=self._trial.media_fixtures.get_stream("filler", self._encoding)
        )

    def _kill_worker(self):
        wait_until(lambda: self._trial.daemon.find_worker(self.source)).kill()


class Trial:
    def __init__(self, daemon, sources, media_fixtures, seed):
        self.daemon, self.media_fixtures, self.rng = daemon, media_fixtures, random.Random(seed)
        self.counts, self.recoveries = Counter(), defaultdict(list)
        self.ads, self.alarms, self.footprints = [], [], []
        self.offset = 0.0
        # One worker of each kind is never killed, so that a leak in it would show.
        self.channels = [
            Channel(name, source, self, killable=number >= len(TRANSPORTS))
            for number, (name, source) in enumerate(sources.items())
        ]

    def get_daemon_time(self):
        """By the daemon's clock."""
        return time.time() + self.offset

    def run_rounds(self, faults):
        turns = list(islice(cycle(self.channels), faults - len(ROUNDS)))
        with ThreadPoolExecutor(len(self.channels)) as pool:
            for number, kind in enumerate(ROUNDS):
                first, last = (len(turns) * each // len(ROUNDS) for each in (number, number + 1))
                shares = Counter(turns[first:last])
                list(pool.map(Channel.inject_faults, shares, shares.values()))
                self._inject_daemon_fault(kind, pool)
                self.footprints.append({"After round": number + 1, **self._measure_footprint()})

    def _inject_daemon_fault(self, kind, pool):
        self.counts[kind] += 1
        killed = kind == "daemon killed"
        with self._hold_fault(kind):
            list(pool.map(lambda each: each.air_clip("cola", kind, not killed), self.channels))
            time.sleep(2 if killed else FOOTAGE["cola"].seconds + 4)
        if kind == "clock steps":
            self.offset += -7200 if self.offset else 3600
            self.daemon.step_clock(self.offset)
        elif killed:
            self.daemon.process.kill()
            self.daemon.process.wait()
            self.daemon.start()
        list(pool.map(lambda each: each.wait_for_recovery(kind), self.channels))

    @contextmanager
    def _hold_fault(self, kind):
        with ExitStack() as stack:
            if kind == "full disk":
                stack.enter_context(self.daemon.simulate_full_disk())
            elif kind == "stalled subscriber":
                stack.enter_context(self.daemon.connect_stalled_subscriber())
            yield
        if kind == "second daemon":
            assert run_monitor("run", "-c", self.daemon.config_path).returncode == 2

    def _measure_footprint(self):
        never_killed = [each.source for each in self.channels if not each.killable]
        workers = [
            wait_until(lambda each=each: self.daemon.find_worker(each)) for each in never_killed
        ]
        groups = {"Supervisor": [psutil.Process(self.daemon.process.pid)], "Workers": workers}
        figures = {
            "MB": lambda process: round(process.memory_full_info().uss / 1e6),
            "descriptors": psutil.Process.num_fds,
            "threads": psutil.Process.num_threads,
        }
        return {
            f"{group}: {unit}": " / ".join(str(measure(each)) for each in processes)
            for group, processes in groups.items()
            for unit, measure in figures.items()
        }


def classify_outcome(ad, airings, daemon):
    end = ad.start + FOOTAGE[ad.clip].seconds
    found = [
        each
        for each in airings
        if (each["channel"], each["clip"]) == (ad.channel, ad.clip)
        and ad.start
        < (parse_unix_time(each["started_at"]) + parse_unix_time(each["ended_at"])) / 2
        < end + 2
    ]
    for each in found:
        airings.remove(each)
    kinds = {difference["kind"] for each in found for difference in each["differences"]}
    covering = "SELECT 1 FROM watched WHERE channel = ? AND started_at <= ? AND ended_at >= ?"
    if len(found) > 1:
        outcome = "doubled"
    elif kinds - {"unseen"}:
        outcome = "blamed on the broadcaster"
    elif found and not kinds:
        return "whole"
    elif ad.must_be_complete or (
        not found and daemon.query_log(covering, ad.channel, ad.start, end + 2)
    ):
        outcome = "lost"
    else:
        return "partly unseen" if found else "unwatched"
    print(f"{outcome}: {ad} {found}", file=sys.stderr)
    return outcome


def print_report(trial, published):
    daemon = trial.daemon
    stored = [json.loads(body) for (body,) in daemon.query_log("SELECT body FROM events")]
    wait_until(lambda: daemon.seq >= len(stored))
    verdicts = Counter(each["id"] for each in stored if each["type"] in ("airing", "retracted"))
    opened = Counter(each["id"] for each in stored if each["type"] == "detected")
    numbers = [each["seq"] for each in published]
    checks = {
        "The subscriber got each stored event once": daemon.get_events()[: len(stored)] == stored,
        "Each published event is stored, and came once": numbers == sorted(set(numbers))
        and all(each == stored[each["seq"] - 1] for each in published),
        "Each detection has one verdict": verdicts == opened,
    }
    airings = [each for each in stored if each["type"] == "airing"]
    replaced = {name for each in airings for name in each["replaces"]}
    airings = [each for each in airings if each["id"] not in replaced]
    outcomes = Counter(classify_outcome(ad, airings, daemon) for ad in trial.ads)
    for airing in airings:
        print(f"false: {airing}", file=sys.stderr)
    faults = dict.fromkeys(["lost", "doubled", "blamed on the broadcaster"], 0)
    print_table(
        [
            {
                "Fault": kind,
                "Times": count,
                "Watching again (s)": format_median_and_max(trial.recoveries[kind]),
            }
            for kind, count in trial.counts.most_common()
        ]
    )
    print()
    print_table([trial.footprints[number] for number in (3, 6, 9)])
    print()
    print_table([{"Ads": len(trial.ads), **outcomes, **faults | outcomes, "false": len(airings)}])
    print(f"\n- Reported down after {format_median_and_max(trial.alarms)} s (median / maximum)")
    print(f"- {len(stored)} events", *(f"- {name}: {ok}" for name, ok in checks.items()), sep="\n")
    returned = all(math.isfinite(max(each)) for each in trial.recoveries.values())
    return returned and all(checks.values()) and not (airings or faults.keys() & outcomes.keys())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--channels", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the daemon's state and log")
    options = parser.parse_args()
    with ExitStack() as stack:
        directory = (
            options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ).resolve()
        directory.mkdir(exist_ok=not options.keep)
        media_fixtures = MediaFixtures(directory)
        for encoding in ENCODINGS:
            for name in ("filler", "cola", "bank"):
                media_fixtures.get_stream(name, encoding)
        sources = {
            f"{transport}{number}": stack.enter_context(
                FakeSource(media_fixtures.get_stream("filler"), transport)
            )
            for number, transport in enumerate(islice(cycle(TRANSPORTS), options.channels))
        }
        daemon = Daemon(
            directory,
            channels=[{"id": name, "source": each.url} for name, each in sources.items()],
            watchlist=media_fixtures.build_watchlist("cola", "bank"),
            buffer="1m",
            evidence={"quota": "10MB", "spool": "5MB"},
        )
        daemon.enable_fault_injection()
        plain = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
        plain.rcvhwm = 0
        plain.subscribe("")
        plain.connect(daemon.zeromq.publish)
        stack.enter_context(daemon).wait_until_up(*sources)
        trial = Trial(daemon, sources, media_fixtures, options.seed)
        trial.run_rounds(options.faults)
        heard = [json.loads(plain.recv_multipart()[1]) for _ in iter(lambda: plain.poll(0), 0)]
        sys.exit(not print_report(trial, [each for each in heard if each["type"] != "heartbeat"]))


if __name__ == "__main__":
    main()
