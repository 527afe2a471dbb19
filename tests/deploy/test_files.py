"""Each file in deploy/ is checked by the program that will read it, where that can run here."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from monitor.config import load_config
from monitor.outputs import Metrics

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = DEPLOY / "systemd/monitor.service"


def run_program(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/monitor/bin/monitor", sys.executable))
    run_program("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit)


def test_unit_is_hardened_and_allows_capture_devices():
    report = run_program(
        "systemd-analyze", "security", "--offline=true", "--threshold=20", "--json=short", UNIT
    )
    checks = {check["name"]: check for check in json.loads(report.splitlines()[0])}
    assert not checks["PrivateDevices="]["set"]
    assert {"char-video4linux:rw", "char-alsa:rw"} <= set(
        checks["DeviceAllow="]["description"].split()
    )


def test_prometheus_accepts_its_configuration():
    assert "SUCCESS" in run_program(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_every_alert_fires_and_clears():
    rules, tests = (DEPLOY / f"prometheus/alerts{part}.yml" for part in ("", ".test"))
    run_program("promtool", "test", "rules", tests)
    alerts = set(re.findall(r"alert: (\w+)", rules.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", tests.read_text()))


def test_metrics_pass_lint_and_cover_alerts():
    metrics = Metrics()
    metrics.set_channels(["news"])
    scrape = metrics.render_text().decode()
    run_program("promtool", "check", "metrics", input=scrape)
    needed = set(re.findall(r"monitor_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert needed <= set(re.findall(r"^monitor_\w+", scrape, re.MULTILINE))


def test_compose_mounts_provisioned_dashboards():
    compose = DEPLOY / "docker/compose.yaml"
    volumes = yaml.safe_load(compose.read_text())["services"]["grafana"]["volumes"]
    mounted = {target: source for source, target, *_ in (each.split(":") for each in volumes)}
    provisioning = compose.parent / mounted["/etc/grafana/provisioning"]
    (provider,) = yaml.safe_load((provisioning / "dashboards/monitor.yml").read_text())["providers"]
    dashboards = (compose.parent / mounted[provider["options"]["path"]]).glob("*.json")
    uids = {json.loads(file.read_text())["uid"] for file in dashboards}
    assert uids == {"monitor-detections", "monitor-health"}


def test_kuberay_configuration_is_valid(tmp_path):
    config_map, *_ = yaml.safe_load_all((DEPLOY / "kuberay/monitor.yaml").read_text())
    (tmp_path / "monitor.yaml").write_text(config_map["data"]["monitor.yaml"])
    assert load_config(tmp_path / "monitor.yaml", credentials=False).ray
