"""A quick share of the simulation that `benchmarks.schedules` runs in full."""

from collections import Counter

import pytest

from monitor.outputs import open_log_reader
from tests.daemon.schedules import Fault, Schedule
from tests.daemon.simulation import (
    ACCEPTED_OUTCOMES,
    Scenario,
    build_scenarios,
    simulate_schedule,
    simulate_seed,
)


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return build_scenarios(tmp_path_factory.mktemp("scenarios"))


@pytest.mark.parametrize("seed", [56, 88, 174, 201, 276, 282, 338, 440, 540, 728])
def test_each_airing_is_reported_once_or_its_time_is_unwatched(scenarios, tmp_path, seed):
    schedule, outcomes, _ = simulate_seed(seed, scenarios, tmp_path)
    assert outcomes.keys() <= ACCEPTED_OUTCOMES, schedule


@pytest.mark.parametrize(
    ("medium", "source_kind", "fault"),
    [
        ("radio", "icecast", Fault("disconnect", 13, 16)),
        ("radio", "icecast", Fault("disconnect", 21, 21.5)),
        ("radio", "icecast", Fault("sigkill", 14, 17)),
        ("radio", "icecast", Fault("slow link", 5, 50)),
        ("tv", "http", Fault("disconnect", 13, 16)),
        ("tv", "hls", Fault("disconnect", 13, 53)),
        ("radio", "file", Fault("sigterm", 14, 500)),
        ("radio", "file", Fault("sigkill", 55, 60)),
    ],
)
def test_recoverable_fault_loses_nothing(scenarios, tmp_path, medium, source_kind, fault):
    schedule = Schedule(source_kind, backlog_seconds=16, burst_speed=10, faults=(fault,))
    outcomes, _ = simulate_schedule(schedule, scenarios[medium], tmp_path)
    assert outcomes == Counter(complete=3)


def test_dead_sound_is_unseen_and_not_covered(tmp_path):
    scenario = Scenario(tmp_path, is_radio=False, is_muted=True)
    simulate_schedule(Schedule("udp", 0, 10, faults=()), scenario, tmp_path)
    with open_log_reader(tmp_path) as db:
        query = "SELECT DISTINCT value ->> 'kind' FROM airings, json_each(differences)"
        assert [kind for (kind,) in db.execute(query)] == ["unseen"]
        query = "SELECT total(ended_at - started_at) FROM {}"
        assert db.execute(query.format("watched")).fetchone()[0] > 60
        assert db.execute(query.format("sound_watched")).fetchone()[0] < 0.5
