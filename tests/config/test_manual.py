"""The manual names every key, field and metric, and its examples load."""

import re
from pathlib import Path
from typing import get_args

import pytest

from monitor import config, events
from monitor.config.models import SourceOption
from monitor.outputs import Metrics


def read_page(name):
    return (Path(__file__).parents[2] / f"docs/{name}.md").read_text("utf-8")


def find_documented_names(name):
    return set(re.findall(r"`(\w+)`", read_page(name)))


def test_every_key():
    models = [config.Config, config.Channel, config.WatchlistEntry, config.ZeroMQ]
    fields = [
        item
        for model in [*models, config.EvidenceSettings, config.PlanSettings]
        for item in model.model_fields.items()
    ]
    keys = {field.validation_alias or name for name, field in fields} | set(get_args(SourceOption))
    assert keys - find_documented_names("configuration") == {"secrets", "origin"}


def test_every_field():
    models = [*get_args(events.Event.__value__), events.Heartbeat, events.Evidence]
    assert {name for model in models for name in model.model_fields} <= find_documented_names(
        "events"
    )
    assert events.parse_event(
        re.search(r"```json\n(.*?)```", read_page("events"), re.DOTALL)[1]
    ).seq


def test_every_metric():
    served = set(re.findall(r"# TYPE (monitor_\w+)", Metrics().render_text().decode()))
    assert served == {
        name for name in find_documented_names("operations") if name.startswith("monitor_")
    }


@pytest.mark.parametrize("name", ["configuration", "events", "operations"])
def test_examples_load(name, tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", read_page(name), re.DOTALL)
    file = tmp_path / "monitor.yaml"
    file.write_text(example if "channels" in example else f"channels:\nwatchlist:\n{example}")
    assert config.load_config(file, credentials=False).http.is_loopback
