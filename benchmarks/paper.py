"""The aligner paper's method beside the default, on one suite.

python -m benchmarks.paper SUITE FOOTAGE...

The paper's alphabets are trained on FOOTAGE, which must hold none of the clips.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.suites import Suite
from monitor.airings import Engine, Verdict
from monitor.align.search import align_whole_clip
from monitor.scanning import feed_recording
from monitor.symbols import STEP_SECONDS
from monitor.watchlist import open_catalogue, read_alphabet


def find_paper_airings(catalogue, buffer):
    """Every hit of the paper's alignment is an airing: nothing checks descriptors."""
    for clip_index in catalogue.clip_indices.values():
        clip = catalogue.get_reference(clip_index)
        hits = align_whole_clip(clip.fingerprint, buffer.pictures, catalogue.alphabet.method)
        for start in (hits.air_steps - hits.clip_steps) * STEP_SECONDS:
            yield Verdict(0, clip.id, start, start + clip.fingerprint.info.seconds, True, 1, 1)


def measure_method(suite, name, alphabet):
    catalogue = open_catalogue(suite.build_manifest(alphabet))
    engine, started = Engine(catalogue, live=False), time.process_time()
    found = feed_recording(suite.stream, engine)
    cpu = {"CPU (s)": f"{time.process_time() - started:.0f}"}
    if alphabet:
        printed = suite.score_findings(find_paper_airings(catalogue, engine.buffer))
        yield {"Method": f"`{name}`, as printed", **printed, "CPU (s)": ""}
    yield {"Method": f"`{name}`, in `monitor scan`", **suite.score_findings(found), **cpu}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("footage", nargs="+")
    options, rows = parser.parse_args(), []
    suite = Suite(options.suite)
    with tempfile.TemporaryDirectory() as directory:
        short, long = Path(directory, "4.npz"), Path(directory, "16.npz")
        train = [sys.executable, "-m", "monitor", "train", "--method", "paper-4", "-o", short]
        subprocess.run([*train, *options.footage], check=True, stdout=subprocess.DEVNULL)
        long.write_bytes(replace(read_alphabet(short), method_name="paper-16").to_bytes())
        for name, alphabet in (("paper-4", short), ("paper-16", long), ("default", None)):
            rows += measure_method(suite, name, alphabet)
    print_table(rows)


if __name__ == "__main__":
    main()
