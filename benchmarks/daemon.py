"""How long the daemon takes to start, to take an edit, and to stop."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.markdown import print_table
from monitor.demo import stream_builder
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures
from tests.outputs.helpers import wait_until

IDLE_SECONDS = 10


def time_job(job):
    started_at = time.monotonic()
    job()
    return f"{time.monotonic() - started_at:.1f}"


def measure_daemon(count, directory, source, media_fixtures):
    """The clips are sound only and 2 s long, so that thousands can be made and enrolled quickly."""
    clips = directory / "clips"
    clips.mkdir()
    for number in range(count):
        encoding = stream_builder.Encoding(sample_rate=8000)
        stream_builder.write_footage(
            clips / f"{number}.wav", stream_builder.make_jingle(number, 2), encoding
        )
    channels = [{"id": "news", "source": source.url}]
    daemon = Daemon(directory, channels=channels, watchlist=[{"folder": "clips"}])
    daemon.environment["NUMBA_CACHE_DIR"] = str(directory / "kernels")
    row = {"Clips": count}

    def start_cold():
        daemon.__enter__()
        wait_until(lambda: daemon.get_metric("monitor_watchlist_clips") == count, 3600)

    def drop_clip():
        shutil.copy(media_fixtures.get_master("soap"), clips)
        daemon.wait_for_event("airing", clip="soap", look_back=True)

    def add_channel():
        daemon.write_config(channels=[*channels, {"id": "copy", "source": source.url}])
        daemon.wait_until_up("copy")

    try:
        row["Cold start: compile and enrol (s)"] = time_job(start_cold)
        row["Stop (s)"] = time_job(daemon.stop)
        row["Warm start (s)"] = time_job(daemon.start)
        wait_until(lambda: daemon.get_metric("monitor_channel_up"))
        source.queue_stream(media_fixtures.get_stream("soap")).result()
        supervisor = psutil.Process(daemon.process.pid)
        wait_until(
            lambda: daemon.query_log("SELECT 1 FROM watched WHERE ended_at > ?", time.time() - 2)
        )
        before = sum(supervisor.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        row["Supervisor (core)"] = (
            f"{(sum(supervisor.cpu_times()[:2]) - before) / IDLE_SECONDS:.1%}"
        )
        row["Dropped clip to its look-back airing (s)"] = time_job(drop_clip)
        row["Saved edit to new channel up (s)"] = time_job(add_channel)
    finally:
        daemon.__exit__()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, nargs="+", default=[100, 1000])
    rows = []
    for count in parser.parse_args().clips:
        with tempfile.TemporaryDirectory() as name:
            media_fixtures = MediaFixtures(Path(name))
            media_fixtures.get_master("soap")
            with FakeSource(media_fixtures.get_stream("filler")) as source:
                rows.append(measure_daemon(count, Path(name), source, media_fixtures))
    print_table(rows)


if __name__ == "__main__":
    main()
