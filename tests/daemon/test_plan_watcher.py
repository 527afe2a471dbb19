from monitor.config import load_config
from monitor.daemon.supervisor.plan_watcher import PlanWatcher
from monitor.outputs import EventLog, EventPublisher, Metrics, Registration, Subscriber
from tests.manual_clock import ManualClock
from tests.outputs.helpers import (
    BASE_TIME,
    YEAR_SECONDS,
    make_airing,
    make_zeromq_settings,
    query_rows,
    receive_events,
)

PLAN = """Order,Station,Date,Time,Spots,Rate,ISCI
4471,news,2027-01-15,08:00-08:30,3,400.50,cola
4471,news,TBD,TBD,1,400.50,cola
"""


def test_unfilled_window_is_published_once_across_restarts(tmp_path):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/week.csv").write_text(PLAN)
    (tmp_path / "monitor.yaml").write_text("channels: []\nwatchlist: []\nplans: plans\n")
    config, zeromq = load_config(tmp_path / "monitor.yaml"), make_zeromq_settings()
    with EventLog(config.state_dir) as log:
        log.register_clips([Registration("cola", "1", True)], BASE_TIME - 3600)
        log.mark_watched("news", BASE_TIME - 3600, BASE_TIME + 3600)
        log.append_events([make_airing("a-1", 60)])
    for elapsed_seconds, expected_count in [(1790, 0), (1850, 1), (1900, 0)]:
        metrics, clock = Metrics(), ManualClock(BASE_TIME + elapsed_seconds)
        with EventPublisher(config.state_dir, zeromq, 100 * YEAR_SECONDS, metrics) as publisher:
            PlanWatcher(config, publisher, metrics, clock).check_plans()
            if expected_count:
                with Subscriber(zeromq, after=1) as subscriber:
                    (event,) = receive_events(subscriber, 1)
        assert f"monitor_shortfalls_total {expected_count}".encode() in metrics.render_text()
        assert b"monitor_plan_errors 1" in metrics.render_text()
    expected = {"plan": "week.csv", "line": 2, "ordered": 3, "delivered": 1, "credit": 801}
    assert event.items() >= {**expected, "window_ended_at": "2027-01-15T08:30:00.000Z"}.items()
    assert query_rows(config.state_dir, "SELECT type FROM events") == [("airing",), ("shortfall",)]
