"""Generate release-0.1.0.tar.zst. Run it with the Python that has commit a125fb9 installed.

    OLD_VENV/bin/python tests/compatibility/generate_state.py

It uses that commit's API. `cola` is detected live, and `soap` by look-back.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from monitor.demo.rig import Rig

from monitor.demo import studio

ENCODING = studio.Encoding(width=160, height=90, sample_rate=16000, video_options={"crf": "34"})
FOOTAGE_ENCODING = studio.Encoding(width=96, height=54, rate=1, gop=1, audio=None)
CONFIG = """channels: []
watchlist: [{folder: clips, labels: {advertiser: Acme}}]
alphabet: alphabet.npz
evidence: {margin: 0.5s}
"""


def run_monitor(*arguments):
    subprocess.run([sys.executable, "-P", "-m", "monitor", *arguments], check=True)


def wait_for_airing(daemon):
    while not any(event["type"] == "airing" for event in daemon.subscriber.receive(1)):
        pass


def generate_state(directory):
    cola, soap, filler = studio.ad(11, 4), studio.ad(13, 6), studio.programme(7, 8)
    (directory / "clips").mkdir()
    studio.write(directory / "footage.mp4", studio.ad(5, 240), FOOTAGE_ENCODING)
    run_monitor("train", directory / "footage.mp4", "-o", directory / "alphabet.npz")
    studio.write(directory / "clips/cola.mp4", cola, ENCODING)
    pieces = [filler.cut(0, 3), soap, filler.cut(3, 5), cola, filler.cut(5)]
    studio.broadcast(directory / "air.ts", pieces, ENCODING)
    daemon = Rig(
        directory,
        channels=[{"id": "news", "source": "air.ts"}],
        watchlist=[{"folder": "clips", "labels": {"advertiser": "Acme"}}],
        alphabet="alphabet.npz",
        evidence={"margin": "0.5s"},
    )
    with daemon:
        wait_for_airing(daemon)
        shutil.move(studio.write(directory / "soap.mp4", soap, ENCODING), directory / "clips")
        wait_for_airing(daemon)
        time.sleep(5)
    daemon.config.write_text(CONFIG)


if __name__ == "__main__":
    output = Path(__file__).with_name("release-0.1.0.tar.zst")
    with tempfile.TemporaryDirectory() as name, tarfile.open(output, "w:zst", level=19) as archive:
        generate_state(Path(name))
        for member in ("monitor.yaml", "alphabet.npz", "clips", "state"):
            archive.add(Path(name, member), member)
