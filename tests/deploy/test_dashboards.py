"""Prometheus, with the shipped configuration, scrapes the daemon and answers every panel."""

import json
import math
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures, parse_unix_time
from tests.outputs.helpers import find_free_ports, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
VARIABLES = {
    "$label": "advertiser",
    "$channel": "news",
    "$__range": "5m",
    "$__interval": "5m",
    "$__rate_interval": "5m",
}

pytestmark = pytest.mark.skipif(
    not shutil.which("prometheus"), reason="prometheus is not installed"
)


def list_queries():
    for file in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        text = file.read_text()
        for variable, value in VARIABLES.items():
            text = text.replace(variable, value)
        for panel in json.loads(text)["panels"]:
            yield from ((panel["title"], target["expr"]) for target in panel["targets"])


@contextmanager
def run_prometheus(directory, target_port):
    shutil.copytree(DEPLOY / "prometheus", directory)
    config = directory / "prometheus.yml"
    config.write_text(config.read_text().replace("9478", str(target_port)).replace("15s", "1s"))
    address = f"127.0.0.1:{find_free_ports(1)[0]}"

    def run_query(query):
        url = f"http://{address}/api/v1/query?{urlencode({'query': query})}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
                return [float(each["value"][1]) for each in json.load(reply)["data"]["result"]]
        except HTTPError as error:
            with error:
                assert error.code == 503, f"{query}: {error.read()}"
        except OSError:
            pass
        return []  # Prometheus is still starting.

    command = ["prometheus", f"--web.listen-address={address}", f"--config.file={config}"]
    with subprocess.Popen([*command, f"--storage.tsdb.path={directory}/data"]) as server:
        try:
            yield run_query
        finally:
            server.kill()


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """A daemon that has seen one airing, and the function that queries its Prometheus."""
    directory = tmp_path_factory.mktemp("dashboards")
    (directory / "plans").mkdir()
    media_fixtures = MediaFixtures(directory)
    with FakeSource(media_fixtures.get_stream("filler")) as source:
        channels = [{"id": "news", "source": source.url}]
        watchlist = [
            {**media_fixtures.build_watchlist("cola")[0], "labels": {"advertiser": "Cola"}}
        ]
        daemon = Daemon(directory, channels=channels, watchlist=watchlist, plans="plans")
        daemon.enable_fault_injection()
        with daemon, run_prometheus(directory / "prometheus", daemon.http_port) as run_query:
            wait_until(lambda: run_query("monitor_channel_up") == [1], 90)
            source.queue_stream(media_fixtures.get_stream("cola"))
            wait_until(lambda: run_query('monitor_clip_airings_total{clip="cola"}') == [1], 90)
            yield daemon, run_query


def test_every_panel_has_data(scenario):
    _, run_query = scenario
    wait_until(lambda: any(run_query('monitor_label_seconds_total{value="Cola"}')))
    answers = {title: run_query(query) for title, query in list_queries()}
    assert len(answers) == 22
    assert [title for title, values in answers.items() if not any(map(math.isfinite, values))] == []
    assert min(answers["Airings"] + answers["By channel"] + answers["By clip, all channels"]) >= 1
    assert answers["Share of voice, all channels"] == [1]
    assert (answers["Signal"], answers["Channels down"]) == ([1], [0])


def test_unfilled_window_publishes_a_shortfall_and_fires_its_alert(scenario):
    daemon, run_query = scenario
    alert = 'ALERTS{alertname="MonitorPlanShortfall", alertstate="firing"}'
    start = int(parse_unix_time(daemon.wait_for_event("airing")["started_at"]))
    edges = ",".join(f"{datetime.fromtimestamp(start + each, UTC):%F %T}" for each in (0, 6))
    (daemon.directory / "plans/week.csv").write_text(
        f"Station,Start time,End time,Spots,Rate,ISCI\nnews,{edges},2,400,cola\n"
    )
    wait_until(lambda: daemon.is_watched("news", start + 10))
    assert run_query(alert) == []
    daemon.step_clock(15)  # The time that a closed window waits for a spot in progress.
    expected = {"plan": "week.csv", "verdict": "short", "delivered": 1, "credit": 400}
    assert daemon.wait_for_event("shortfall").items() >= expected.items()
    wait_until(lambda: run_query(alert) == [1])
