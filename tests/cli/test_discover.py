import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from monitor.demo import stream_builder
from monitor.outputs import open_log_reader
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures, run_monitor
from tests.outputs.helpers import wait_until
from tests.reports.conftest import monitor  # noqa: F401

AD = stream_builder.make_ad(1, 5).with_name("cola")


def run_jsonl(*arguments):
    result = run_monitor(*arguments, "--format", "jsonl")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_saved_repeat_is_ready_to_be_watched(tmp_path):
    ad, air, output_directory = (
        AD,
        tmp_path / "air.ts",
        tmp_path / "output_directory",
    )
    truth = stream_builder.write_broadcast(
        air, [stream_builder.make_programme(1, 3), ad, stream_builder.make_programme(2, 3.3), ad]
    )
    (repeat,) = run_jsonl("discover", air, "--save", output_directory)
    assert repeat["seconds"] == pytest.approx(5, abs=0.3)
    assert [(each["start"], each["end"]) for each in repeat["occurrences"]] == [
        pytest.approx((each.start, each.end), abs=0.3) for each in truth
    ]
    assert [each["complete"] for each in run_jsonl("scan", "--clips", output_directory, air)] == [
        True,
        True,
    ]
    assert run_jsonl("discover", "--clips", output_directory, air) == []


@pytest.mark.slow
def test_daemon_catalogues_a_repeat_and_watches_for_it_once_named(tmp_path):
    media = MediaFixtures(tmp_path)
    settings = {"watchlist": media.build_watchlist("cola"), "evidence": {}}
    with (
        FakeSource(media.get_stream("black")) as fake_source,
        Daemon(
            tmp_path, channels=[{"id": "news", "source": fake_source.url}], **settings
        ) as daemon,
    ):
        wait_until(lambda: daemon.get_signal_state("news") not in (None, "down"), 90)
        for name in ("bank", "cola", "bank", "cola"):
            fake_source.queue_stream(media.get_stream(name))
        discovered = daemon.wait_for_event("discovered", timeout_seconds=90)
        (row,) = run_jsonl("discover", "-c", daemon.config_path)
        assert (row["id"], row["count"]) == (discovered["id"], 2)
        assert (tmp_path / "state" / discovered["picture"]).read_bytes().startswith(b"\xff\xd8")
        assert len(daemon.fetch_json("repeats?channel=news")["repeats"][0]["occurrences"]) == 2
        result = run_monitor("discover", "-c", daemon.config_path, "--name", f"{row['id']}=bank")
        assert "2 of its 2 sightings" in result.stdout, result.stderr
        wait_until(lambda: len(daemon.get_events("airing", clip="bank", complete=True)) == 2, 30)
        wait_until(lambda: len(daemon.fetch_json("watchlist")["clips"]) == 2, 30)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    for seed in (1, 2):
        before, after = (stream_builder.make_programme(seed + n, 1 + seed) for n in (0, 2))
        stream_builder.write_broadcast(directory / f"{seed}.ts", [before, AD, after])
    return directory


@pytest.fixture
def run(monitor, tmp_path):  # noqa: F811
    config = tmp_path / "monitor.yaml"
    config.write_text("channels: [{id: a, source: a.ts}]\nwatchlist: []\n")
    return lambda command, *arguments: monitor(command, "-c", config, *arguments)


def import_both(run, recordings):
    for seed in (1, 2):
        started_at = (datetime.now(UTC) - timedelta(days=seed)).isoformat()
        path = recordings / f"{seed}.ts"
        assert run("import", "--channel", f"tv{seed}", "--recorded-at", started_at, path)[0] == 0


def list_rows(run, command, *arguments):
    status, output, messages = run(command, "--format", "jsonl", *arguments)
    assert status == 0, messages
    return [json.loads(line) for line in output.splitlines()]


def test_imports_fill_the_catalogue_with_no_daemon(run, recordings, tmp_path):
    import_both(run, recordings)
    (row,) = list_rows(run, "discover", "--save", tmp_path / "found")
    assert [each["channel"] for each in row["occurrences"]] == ["tv2", "tv1"]
    assert all(Path(row[key]).stat().st_size for key in ("picture", "copy", "file"))
    assert run("discover", "--ignore", row["id"])[0] == 0
    assert list_rows(run, "discover") == []
    assert list_rows(run, "discover", "--all")[0]["state"] == "ignored"
    assert "2 of its 2 sightings" in run("discover", "--name", f"{row['id']}=cola")[1]
    with open_log_reader(tmp_path / "state") as db:
        airings = db.execute("SELECT clip, complete FROM current_airings").fetchall()
    assert airings == [("cola", 1), ("cola", 1)]


def test_copies_are_kept_within_their_quota(run, recordings, tmp_path):
    with (tmp_path / "monitor.yaml").open("a") as file:
        file.write("discovery_quota: 1kB\n")
    import_both(run, recordings)
    status, output, messages = run("discover", "--format", "jsonl", "--save", tmp_path / "found")
    assert (status, "no playable copy" in messages) == (2, True)
    assert Path(json.loads(output)["picture"]).exists()
    assert list(tmp_path.glob("state/catalogue/media/*.mp4")) == []


def test_discovery_can_be_turned_off(run, recordings, tmp_path):
    with (tmp_path / "monitor.yaml").open("a") as file:
        file.write("discovery: false\n")
    import_both(run, recordings)
    assert not (tmp_path / "state" / "catalogue").exists()
    assert "`discovery` is off" in run("discover")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "cola"], "expected ID=CLIP"),
        (["--name", "absent=cola"], "no entry 'absent'"),
        (["--ignore", "absent"], "no entry 'absent'"),
        (["--ignore", "absent", "air.ts"], "give no file"),
    ],
)
def test_invalid_edit_is_an_error(run, tmp_path, arguments, message):
    status, _, messages = run("discover", *arguments)
    assert (status, message in messages, (tmp_path / "state").exists()) == (2, True, False)
