"""The engine alone, on decoded media played in a loop: cost, look-back and soak.

python -m benchmarks.engine SUITE [cost] [look_back] [soak] [--hours 72]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.markdown import print_table
from benchmarks.suites import Suite, feed_engine
from monitor.airings import Engine, Retraction, Verdict, warm_up
from monitor.align import Catalogue
from monitor.daemon.worker.thumbnail_store import ThumbnailStore
from monitor.watchlist import open_catalogue


def get_private_megabytes():
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def create_worker_engine(catalogue, buffer_seconds=6 * 3600):
    return Engine(
        catalogue, buffer_seconds, store_blob=ThumbnailStore(Path(tempfile.gettempdir())).store_data
    )


def measure_cost(suite, catalogue, _options):
    engine = Engine(catalogue)
    found, cpu = feed_engine(engine, suite.items)
    found += engine.flush_results()
    confidences = [each.confidence for each in found if isinstance(each, Verdict)]
    yield {
        "Clips": len(catalogue.clip_indices),
        "Hours": f"{suite.seconds / 3600:.2f}",
        "Share of a core": f"{cpu / suite.seconds:.2%}",
        **suite.score_findings(found),
        "Retracted": sum(isinstance(each, Retraction) for each in found),
        "Least confidence of an airing": min(confidences, default=""),
        "Highest of a rejected candidate": f"{engine.publisher.max_rejected_confidence:.2f}",
    }


def create_filled_engine(suite, catalogue, loop_count, transformed=False):
    """An engine that has processed `loop_count` loops with nothing registered."""
    engine = create_worker_engine(
        Catalogue.from_fingerprints(catalogue.alphabet, {}), loop_count * suite.seconds + 60
    )
    for loop in range(loop_count):
        feed_engine(engine, suite.iter_loop(loop, transformed))
    engine.flush_results()
    return engine


def measure_look_back(suite, catalogue, _options):
    """Each clip aired twice, as in the aligner paper's 3.5 hours."""
    loop_count = round(3.5 * 3600 / suite.seconds)
    engine, found, seconds = (
        create_filled_engine(suite, catalogue, loop_count, transformed=True),
        [],
        [],
    )
    engine.set_catalogue(catalogue)
    while engine.has_pending_search:
        started = time.perf_counter()
        found += engine.search_next_clip()
        seconds.append(time.perf_counter() - started)
    yield {
        "Buffer (h)": f"{loop_count * suite.seconds / 3600:.1f}",
        "Complete airings": f"{sum(each.complete for each in found)} of {len(suite.truth)}",
        "Other airings": sum(not each.complete for each in found),
        "A clip, median (ms)": f"{1000 * median(seconds):.1f}",
        "Mean (ms)": f"{1000 * sum(seconds) / len(seconds):.1f}",
    }


def measure_soak(suite, catalogue, options):
    loop_count, engine = (
        math.ceil(options.hours * 3600 / suite.seconds),
        create_worker_engine(catalogue),
    )
    for loop in range(loop_count):
        found, cpu = feed_engine(engine, suite.iter_loop(loop))
        if loop in (
            0,
            loop_count // 8,
            loop_count // 4,
            loop_count // 2,
            loop_count * 3 // 4,
            loop_count - 1,
        ):
            yield {
                "After (h)": f"{(loop + 1) * suite.seconds / 3600:.1f}",
                "Memory (MB)": f"{get_private_megabytes() - options.megabytes_before:.0f}",
                "Share of a core": f"{cpu / suite.seconds:.2%}",
                **suite.score_findings(found, loop),
            }


JOBS = {
    "cost": measure_cost,
    "look_back": measure_look_back,
    "soak": measure_soak,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--hours", type=float, default=72)
    options = parser.parse_args()
    suite = Suite(options.suite)
    catalogue = open_catalogue(suite.build_manifest())
    warm_up()
    print(f"{suite.name}: {suite.seconds} s")
    options.megabytes_before = get_private_megabytes()
    for job in options.jobs:
        print_table(list(JOBS[job](suite, catalogue, options)))


if __name__ == "__main__":
    main()
