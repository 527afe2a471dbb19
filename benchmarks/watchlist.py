"""What 10,000 clips cost: a channel's CPU, memory, start-up and one more clip.

python -m benchmarks.watchlist SPOTS PHOTOS SUITE... [--clips 10000]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks import live
from benchmarks.markdown import print_table
from benchmarks.synthetic_clips import FingerprintGenerator
from monitor.watchlist import (
    FingerprintCache,
    Linter,
    compute_file_digest,
    list_directory_clips,
    open_catalogue,
)
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures
from tests.outputs.helpers import wait_until

PHOTO_COUNT = 3000


def index_synthetic_clips(cache, directory, options):
    """Each clip is a few bytes on disk, whose fingerprint is put in the cache beforehand."""
    spots = open_catalogue(cache.index_clips(list_directory_clips(options.spots)[0])[0])
    real = [spots.get_reference(index).fingerprint for index in spots.clip_indices.values()]
    photos, fingerprints = sorted(options.photos.iterdir())[:PHOTO_COUNT], {}
    generator = FingerprintGenerator(photos, real, spots.alphabet)
    directory.mkdir()
    for index in range(options.clips):
        (file := directory / f"synthetic-{index}.mp4").write_text(str(index))
        fingerprints[compute_file_digest(file)] = generator.generate_fingerprint()
    return cache.store_segment(fingerprints).stat().st_size


def measure_daemon_costs(directory, count):
    media = MediaFixtures(directory)
    with FakeSource(media.get_stream("filler")) as source:
        channels = [{"id": "news", "source": source.url}]
        daemon = Daemon(directory, channels=channels, watchlist=[{"folder": "synthetic"}])

        def time_action(clips, action):
            start_time = time.monotonic()
            action()
            wait_until(lambda: daemon.get_metric("monitor_watchlist_clips") == clips, 120)
            wait_until(lambda: daemon.get_metric("monitor_channel_up"), 60)
            return f"{time.monotonic() - start_time:.1f}"

        try:
            time_action(count, daemon.__enter__)
            daemon.stop()
            warm = time_action(count, daemon.start)
            master = media.get_master("soap")
            added = time_action(count + 1, lambda: shutil.copy(master, directory / "synthetic"))
            source.queue_stream(media.get_stream("soap"))
            daemon.wait_for_event("airing", clip="soap", complete=True)
        finally:
            daemon.__exit__()
    return {"Warm start, to a channel up (s)": warm, "File dropped, to live (s)": added}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spots", type=Path, help="real ads, for their sound and stills")
    parser.add_argument("photos", type=Path)
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=240, help="how long to play")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        cache = FingerprintCache(directory / "state" / "fingerprints")
        size = index_synthetic_clips(cache, directory / "synthetic", options)
        synthetic, _ = list_directory_clips(directory / "synthetic")
        live.print_side_by_side(
            [
                (suite, live.Options(seconds=options.seconds, prepared_directory=prepared))
                for suite in options.suites
                for prepared in (None, directory)
            ]
        )
        start_time = time.process_time()
        Linter().lint_watchlist(cache.index_clips(synthetic)[0])
        lint = f"{time.process_time() - start_time:.0f}"
        costs = measure_daemon_costs(directory, options.clips)
        print_table([{"Shared index (MB)": f"{size / 1e6:,.0f}", **costs, "First lint (s)": lint}])


if __name__ == "__main__":
    main()
