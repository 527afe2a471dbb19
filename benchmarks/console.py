"""Times the console's pages over HTTP, on the event log of `benchmarks.reports`.

    python -m benchmarks.console [--airings N] [--directory DIR]

The catalogue has an entry for every 100 airings, with 20 sightings each. One plan has 1,000 rows,
and one a row for every 10 airings. Fixed channel states stand in for a daemon's. A page whose
result is slow is first sent with a placeholder, so the last column times its API route, which
waits, on an empty cache. `--directory` keeps the files for another run.
"""

import argparse
import gc
import random
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

from benchmarks.markdown import print_table
from benchmarks.reports import SyntheticLog
from benchmarks.service import measure_seconds
from monitor.catalogue import open_database
from monitor.config import Address, load_config
from monitor.daemon.supervisor.http_server import open_listener, serve_http
from monitor.errors import UserError
from monitor.outputs import Metrics
from monitor.reports import get_upload_directory
from monitor.web import ChannelStatus, Watchlist, create_app

EDITOR_TOKEN = "benchmark"
REQUEST_COUNT = 5
PAGES = (
    *("/", "/timeline?hours=24", "/airings", "/airings?channel=channel-0&clip=clip-9"),
    *("/airings?label=advertiser=brand-7", "/airings/0-0", "/plans", "/catalogue"),
    *("/catalogue?channel=channel-0&from=yesterday", "/catalogue/entry-0", "/search"),
    *("/watchlist", "/watchlist?q=brand-7"),
)
DEFERRED_PAGES = ("/breaks", "/breaks?channel=channel-0", "/plans/small.csv", "/plans/large.csv")


class SyntheticDaemon:
    """As much of a daemon as the timed pages ask for."""

    def __init__(self, log: SyntheticLog, directory: Path) -> None:
        self.config_path = directory / "monitor.yaml"
        self._config, self._channel_ids = load_config(self.config_path), log.channel_ids
        tracks = {"seconds": 30.0, "has_picture": True, "has_sound": True}
        tracks["info"] = SimpleNamespace(body=(0, 750))
        self._clips = {clip.id: SimpleNamespace(clip=clip, **tracks) for clip in log.clips}

    def get_config(self):
        return self._config

    def list_channels(self) -> list[ChannelStatus]:
        return [ChannelStatus(id, "up") for id in self._channel_ids]

    def get_watchlist(self) -> Watchlist:
        return Watchlist(self._clips, (), ())

    def find_evidence(self, airing_id: str) -> None:
        raise UserError("none is kept")


def write_catalogue(log: SyntheticLog, state_dir: Path) -> None:
    rng, ids = random.Random(2), [f"entry-{n}" for n in range(log.airings // 100)]
    with open_database(state_dir, writable=True) as db, db:
        db.execute("BEGIN")
        db.executemany(
            """INSERT INTO entries (id, kind, started_at, ended_at, has_picture, has_sound)
               VALUES (?, 'ad', 0, 30, 1, 1)""",
            zip(ids),
        )
        db.executemany(
            """INSERT INTO sightings
                   (id, entry, kind, channel, started_at, ended_at, shift, is_exact, similarity)
               VALUES (?1, ?2, 'ad', ?3, ?4, ?4 + 30, ?4, 1, 1)""",
            (
                (f"{id}-{n}", id, rng.choice(log.channel_ids), rng.uniform(log.start, log.end))
                for id in ids
                for n in range(20)
            ),
        )


def write_plans(directory: Path) -> None:
    (plans := get_upload_directory(directory / "state", None)).mkdir()
    with (directory / "windows.csv").copy(plans / "large.csv").open() as lines:
        (plans / "small.csv").write_text("".join(islice(lines, 1001)))


@contextmanager
def serve_console(daemon: SyntheticDaemon) -> Iterator[int]:
    app = create_app(daemon, daemon.get_config().state_dir, None, EDITOR_TOKEN)
    with (
        open_listener(Address("127.0.0.1", 0)) as listener,
        serve_http(listener, Metrics(), lambda: None, app),
    ):
        yield listener.getsockname()[1]


def fetch_page(port: int, path: str) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    assert response.status == 200, path


def measure_page(daemon: SyntheticDaemon, path: str) -> dict[str, str]:
    result = ""
    with serve_console(daemon) as port:
        times = [measure_seconds(partial(fetch_page, port, path)) for _ in range(REQUEST_COUNT)]
        if path in DEFERRED_PAGES:
            fetch_page(port, f"/api{path}")  # Waits until the background work has ended.
    if path in DEFERRED_PAGES:
        with serve_console(daemon) as port:
            result = f"{measure_seconds(partial(fetch_page, port, f'/api{path}')):.2f}"
    median, slowest = f"{statistics.median(times):.3f}", f"{max(times):.3f}"
    return {"Page": f"`{path}`", "Median, s": median, "Slowest, s": slowest, "Result, s": result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airings", type=int, default=1_000_000)
    parser.add_argument("--directory", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        log, directory = SyntheticLog(options.airings), options.directory or Path(temporary)
        if not (directory / "monitor.yaml").exists():
            log.write_files(directory)
        if not (directory / "state/plans").exists():
            write_catalogue(log, directory / "state")
            write_plans(directory)
        daemon = SyntheticDaemon(log, directory)
        gc.freeze()  # As the daemon does once it has started.
        print_table([measure_page(daemon, path) for path in (*PAGES, *DEFERRED_PAGES)])


if __name__ == "__main__":
    main()
