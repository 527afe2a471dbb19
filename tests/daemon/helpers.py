"""The real daemon with a real subscriber, and media fixtures."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

import psutil
import zmq
from prometheus_client.parser import text_string_to_metric_families

from monitor.demo import stream_builder
from monitor.demo.daemon_process import DaemonProcess
from monitor.outputs import open_log_reader
from tests.daemon.fake_source import EncodedStream
from tests.outputs.helpers import wait_until

FOOTAGE = {
    "filler": stream_builder.make_programme(7, 12),
    "cola": stream_builder.make_ad(11, 4),
    "bank": stream_builder.make_ad(12, 6),
    "soap": stream_builder.make_ad(13, 6),
    "black": stream_builder.make_black(2),
    "frozen": stream_builder.make_programme(7, 2).with_frozen_picture(),
    "silent": stream_builder.make_programme(7, 3).with_sound(stream_builder.make_silence(3)),
}
DEFAULT_ENCODING = stream_builder.Encoding(b_frames=0, video_options={"sc_threshold": "0"})
ENCODINGS = {
    "usual": DEFAULT_ENCODING,
    "larger": replace(DEFAULT_ENCODING, width=480, height=270),
    "stereo": replace(DEFAULT_ENCODING, layout="stereo", sample_rate=44100),
    "mute": replace(DEFAULT_ENCODING, audio=None),
    "mpeg2": replace(DEFAULT_ENCODING, video="mpeg2video", audio="mp2", video_options={}),
}

FAULT_INJECTION_SOURCE = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(11))
real, offset = time.time, os.environ["CLOCK_OFFSET_LINK"]
time.time = lambda: real() + float(os.readlink(offset))
"""


class MediaFixtures:
    """Encodes each file on first use."""

    def __init__(self, directory):
        self.directory = directory
        self._encode_stream = cache(self._encode_stream)
        self.get_master = cache(self._encode_master)

    def get_stream(self, name, encoding="usual"):
        return self._encode_stream(name, encoding)

    def _encode_stream(self, name, encoding):
        path = self.directory / f"{name}-{encoding}.ts"
        return EncodedStream(stream_builder.write_footage(path, FOOTAGE[name], ENCODINGS[encoding]))

    def _encode_master(self, name):
        return stream_builder.write_footage(self.directory / f"{name}.mp4", FOOTAGE[name])

    def build_watchlist(self, *names):
        return [{"file": str(self.get_master(name))} for name in names]


def run_monitor(*arguments, **environment):
    command = [sys.executable, "-m", "monitor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def parse_unix_time(text):
    return datetime.fromisoformat(text).timestamp()


class Daemon(DaemonProcess):
    def __init__(self, directory, **settings):
        super().__init__(directory, **settings)
        self.received = []

    def get_events(self, type=None, after=0, **fields):
        while batch := self.subscriber.receive_events(0.01):
            self.received += batch
        expected = (fields | {"type": type} if type else fields).items()
        return [e for e in self.received if e["seq"] > after and expected <= e.items()]

    @property
    def seq(self):
        return max((event["seq"] for event in self.get_events()), default=0)

    def wait_for_event(self, type, after=0, timeout_seconds=60, **fields):
        try:
            return wait_until(lambda: self.get_events(type, after, **fields), timeout_seconds)[0]
        except AssertionError:
            context = "\n".join([*map(str, self.received[-20:]), self.log_path.read_text()[-4000:]])
            raise AssertionError(f"no {type} with {fields} after {after}:\n{context}") from None

    def get_signal_state(self, channel):
        signals = self.get_events("signal", channel=channel)
        return signals[-1]["state"] if signals else None

    def wait_until_up(self, *channels):
        wait_until(lambda: all(self.get_signal_state(channel) == "up" for channel in channels), 90)

    def get_samples(self, name, **labels):
        families = text_string_to_metric_families(self.http_get("/metrics")[1].decode())
        found = [sample for family in families for sample in family.samples]
        return [s.value for s in found if s.name == name and labels.items() <= s.labels.items()]

    def get_metric(self, name, **labels):
        return sum(self.get_samples(name, **labels))

    def fetch_json(self, path):
        status, body = self.http_get(f"/api/{path}")
        assert status == 200, body
        return json.loads(body)

    def query_log(self, sql, *values):
        with open_log_reader(self.directory / "state") as db:
            return [tuple(row) for row in db.execute(sql, values)]

    def is_watched(self, channel, unix_time):
        spans = self.query_log(
            "SELECT started_at, ended_at FROM watched WHERE channel = ?", channel
        )
        return any(start <= unix_time <= end for start, end in spans)

    def list_fork_servers(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found += [child] * ("monitor.daemon.worker" in child.cmdline())
        return found

    def list_workers(self):
        return [worker for server in self.list_fork_servers() for worker in server.children()]

    def find_worker(self, source):
        return source.find_reader_process(self.list_workers())

    @contextmanager
    def simulate_full_disk(self):
        processes, unlimited = [self.process, *self.list_workers()], resource.RLIM_INFINITY
        for process in processes:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
        yield
        for process in processes:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

    @contextmanager
    def connect_stalled_subscriber(self):
        with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
            stalled.rcvhwm = stalled.rcvbuf = 1
            stalled.subscribe("")
            stalled.connect(self.zeromq.publish)
            yield

    def enable_fault_injection(self):
        """Call before the start. Enables `step_clock`; SIGUSR1 blocks a worker's main thread."""
        site = self.directory / "site"
        site.mkdir()
        (site / "sitecustomize.py").write_text(FAULT_INJECTION_SOURCE)
        self.step_clock(0)
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        self.environment |= {"PYTHONPATH": path, "CLOCK_OFFSET_LINK": str(site / "offset")}

    def step_clock(self, offset):
        link = self.directory / "site" / "next"
        link.symlink_to(str(offset))
        link.replace(link.with_name("offset"))
