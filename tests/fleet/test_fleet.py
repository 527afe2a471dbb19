"""A real Ray cluster of three nodes on loopback, each with a disk of its own."""

import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from monitor.demo import stream_builder
from monitor.demo.daemon_process import find_free_ports
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import FOOTAGE, Daemon, MediaFixtures, parse_unix_time, run_monitor
from tests.fleet.cluster import start_local_cluster
from tests.outputs.helpers import wait_until

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="the fleet extra is not installed")


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    return MediaFixtures(tmp_path_factory.mktemp("fixtures"))


@pytest.fixture(scope="module")
def fleet():
    with start_local_cluster("east", "west") as fleet:
        yield fleet


def list_index_files(cache):
    files = [path for path in cache.glob("*/fleet/index/**/*") if path.is_file()]
    return {path.name: path.stat().st_ino for path in files}


@pytest.mark.slow
def test_a_scan_gives_the_same_airings_as_on_one_machine(fleet, fixtures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    for number, name in enumerate(("cola", "bank")):
        shutil.copy(fixtures.get_master(name), "clips")
        stream_builder.write_broadcast(
            Path(f"{name}.ts"), [stream_builder.make_programme(number, 2), FOOTAGE[name]]
        )
    scan = "scan", "--clips", "clips", "--format", "jsonl", "cola.ts", "bank.ts"

    # The manual's set-up: the token is in ~/.ray/auth_token, and not in the environment.
    Path(".ray").mkdir()
    Path(".ray/auth_token").write_text(os.environ["RAY_AUTH_TOKEN"])

    def scan_airings(*options):
        done = run_monitor(*scan, *options, RAY_AUTH_TOKEN="", HOME=str(tmp_path))
        assert done.returncode == 0, done.stderr
        return [json.loads(line) | {"id": 0, "time": 0} for line in done.stdout.splitlines()]

    alone = scan_airings()
    assert [airing["clip"] for airing in alone] == ["cola", "bank"]
    assert scan_airings("--ray", fleet.address) == alone
    assert any(map(list_index_files, fleet.caches.values()))

    Path("monitor.yaml").write_text(
        "channels: [{id: tv, source: tv.ts}]\nwatchlist: [{folder: clips}]"
    )
    on_ray = "--channel", "tv", "--ray", fleet.address
    imported = run_monitor("import", *on_ray, "--recorded-at", "2026-03-01T06:00Z", "bank.ts")
    assert "New airings: 1" in imported.stdout, imported.stderr
    found = run_monitor("search", *on_ray, "--format", "jsonl", "clips")
    assert [json.loads(found.stdout)[key] for key in ("clip", "complete")] == ["bank", True]


@pytest.mark.slow
def test_channels_fail_over_when_a_node_is_killed(fleet, fixtures, tmp_path):
    with (
        FakeSource(fixtures.get_stream("filler")) as news,
        FakeSource(fixtures.get_stream("filler")) as card,
    ):
        channels = [{"id": "news", "source": news.url}]
        daemon = Daemon(
            tmp_path,
            ray=fleet.address,
            channels=channels,
            watchlist=fixtures.build_watchlist("cola"),
            evidence={"margin": "1s"},
        )
        with daemon:
            daemon.wait_until_up("news")
            failing_node = fleet.find_reading_node(news)
            (surviving_node,) = fleet.nodes.keys() - {failing_node}
            daemon.write_config(
                channels=[*channels, {"id": "card", "source": card.url, "node": surviving_node}]
            )
            for name in ("bank", "soap", "cola"):
                news.queue_stream(fixtures.get_stream(name))
            first = daemon.wait_for_event("airing", clip="cola")
            wait_until(lambda: daemon.http_get(f"/api/airings/{first['id']}/excerpt")[0] == 200)
            assert daemon.http_get("/api/channels/news/thumbnail")[1].startswith(b"\xff\xd8")
            daemon.wait_until_up("card")
            assert fleet.find_reading_node(card) == surviving_node and daemon.list_workers() == []

            before = list_index_files(fleet.caches[failing_node])
            daemon.write_config(watchlist=fixtures.build_watchlist("cola", "soap"))
            assert daemon.wait_for_event("airing", clip="soap")["look_back"]
            assert before.items() < list_index_files(fleet.caches[failing_node]).items()

            seq, cut_short = daemon.seq, news.queue_stream(fixtures.get_stream("soap")).result()
            detected = daemon.wait_for_event("detected", seq)
            fleet.kill_node(failing_node)
            daemon.wait_for_event("retracted", id=detected["id"])
            down = daemon.wait_for_event("signal", seq, channel="news", state="down")
            back = daemon.wait_for_event("signal", down["seq"], channel="news", state="up")
            news.queue_stream(fixtures.get_stream("cola"))
            last = daemon.wait_for_event("airing", back["seq"], clip="cola")

            wait_until(lambda: daemon.is_watched("news", parse_unix_time(last["ended_at"])))
            assert not daemon.is_watched("news", cut_short + 0.5)
            assert daemon.get_events("airing", clip="cola") == [first, last] and last["complete"]
            assert daemon.get_events("signal", seq, channel="card") == []

            # It aired while the killed node read the channel.
            daemon.write_config(watchlist=fixtures.build_watchlist("cola", "soap", "bank"))
            past = daemon.wait_for_event("airing", clip="bank")
            assert past["complete"] and past["started_at"] < first["started_at"]
        assert daemon.process.returncode == 0
        assert fleet.find_reading_node(card) is None


def test_unreachable_cluster_prints_one_error(tmp_path):
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    refused = run_monitor(
        "run", "-c", Daemon(tmp_path, ray=address, channels=[], watchlist=[]).config_path
    )
    assert refused.returncode == 2
    assert address in refused.stderr and len(refused.stderr.splitlines()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("token", ["", "0" * 64], ids=["missing", "wrong"])
def test_invalid_token_is_named_as_the_cause(fleet, tmp_path, token):
    config = Daemon(tmp_path, ray=fleet.address, channels=[], watchlist=[]).config_path
    result = run_monitor("run", "-c", config, RAY_AUTH_TOKEN=token, HOME=str(tmp_path))
    assert result.returncode == 2
    assert "RAY_AUTH_TOKEN" in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr


@pytest.mark.usefixtures("fleet")  # It must configure Ray before Ray is imported.
def test_node_keeps_the_files_that_another_process_needs(tmp_path, monkeypatch):
    from monitor.fleet import index_transfer, node

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with node.lock_shared_directory("index") as directory:
        for name in ("leased", "unused"):
            (directory / name).touch()
            os.utime(directory / name, (0, 0))
        (node.claim_directory("leases") / "files").write_text("leased")
        index_transfer._delete_unused_files(directory)
        assert [path.name for path in directory.iterdir()] == ["leased"]


def test_every_kuberay_container_has_the_token():
    manifest = Path(__file__).parents[2] / "deploy/kuberay/monitor.yaml"
    documents = {each["kind"]: each for each in yaml.safe_load_all(manifest.read_text())}
    spec = documents["RayCluster"]["spec"]
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    containers = [each for group in groups for each in group["template"]["spec"]["containers"]]
    reference = {"secretKeyRef": {"name": "monitor-ray", "key": "auth_token"}}
    expected = {"name": "RAY_AUTH_TOKEN", "valueFrom": reference}
    assert [expected in each["env"] for each in containers] == [True] * 3
