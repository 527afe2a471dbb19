import json

import pytest

from monitor.demo import stream_builder
from tests.daemon.helpers import run_monitor

SMALL = stream_builder.Encoding(width=96, height=54, rate=1, gop=1, audio=None)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, ad = tmp_path_factory.mktemp("train"), stream_builder.make_ad(1, 6)
    (directory / "footage").mkdir()
    stream_builder.write_footage(
        directory / "footage/day.mp4", stream_builder.make_ad(5, 240), SMALL
    )
    stream_builder.write_footage(directory / "cola.mp4", ad)
    stream_builder.write_broadcast(
        directory / "air.ts",
        [stream_builder.make_programme(1, 2), ad, stream_builder.make_programme(2, 2)],
    )
    return directory


@pytest.mark.parametrize("method", ["default", "paper-4"])
def test_a_trained_alphabet_finds_clips(directory, method):
    trained = run_monitor(
        "train", directory / "footage", "-o", directory / "own.npz", "--method", method
    )
    assert trained.returncode == 0, trained.stderr
    config = directory / "monitor.yaml"
    config.write_text("channels: []\nwatchlist: [{file: cola.mp4}]\nalphabet: own.npz\n")
    airing = json.loads(
        run_monitor("scan", "-c", config, "--format", "jsonl", directory / "air.ts").stdout
    )
    assert (airing["complete"], airing["start"]) == (True, pytest.approx(2, abs=0.05))


def test_too_little_footage_is_refused(directory):
    result = run_monitor("train", directory / "cola.mp4", "-o", directory / "none.npz")
    assert result.returncode == 2
    assert "too few different pictures" in result.stderr
