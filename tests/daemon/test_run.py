"""The outputs of one daemon for one broadcast."""

import json
import socket
from types import SimpleNamespace

import pytest
import zmq

from monitor.demo import stream_builder
from monitor.demo.daemon_process import find_free_ports
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import FOOTAGE, Daemon, parse_unix_time, run_monitor
from tests.outputs.helpers import wait_until

PASSWORD = "p@ss:w/rd#1?"


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, media_fixtures):
    directory = tmp_path_factory.mktemp("run")
    pieces = [
        stream_builder.make_programme(1, 2),
        FOOTAGE["cola"].with_name("cola"),
        stream_builder.make_programme(2, 1),
    ]
    (file_airing,) = stream_builder.write_broadcast(directory / "tape.ts", pieces)
    (directory / "broken.mp4").write_text("not bodies")
    (closed_port,) = find_free_ports(1)
    with FakeSource(media_fixtures.get_stream("filler")) as source, zmq.Context() as context:
        daemon = Daemon(
            directory,
            channels=[
                {"id": "news", "source": source.url},
                {"id": "late", "source": source.url, "delay": "30s"},
                {"id": "tape", "source": "tape.ts"},
                {"id": "absent", "source": f"rtsp://me:${{SECRET}}@127.0.0.1:{closed_port}/x"},
            ],
            watchlist=[
                {"file": str(media_fixtures.get_master("cola")), "labels": {"advertiser": "Cola"}},
                {"file": "broken.mp4"},
            ],
            evidence={"margin": "1s"},
        )
        daemon.environment["SECRET"] = PASSWORD
        with daemon, context.socket(zmq.SUB) as plain:
            plain.connect(daemon.zeromq.publish)
            plain.subscribe("airing/news/")
            plain.subscribe("heartbeat/")
            daemon.wait_until_up("news", "late")
            started_at = source.queue_stream(media_fixtures.get_stream("cola")).result()
            airing = daemon.wait_for_event("airing", channel="news")
            yield SimpleNamespace(
                daemon=daemon,
                started_at=started_at,
                airing=airing,
                file_airing=file_airing,
                plain=plain,
            )


def test_detected_event_precedes_airing_event(scenario):
    airing = scenario.airing
    (detected,) = scenario.daemon.get_events("detected", channel="news")
    assert detected["id"] == airing["id"] and detected["seq"] < airing["seq"]
    assert (airing["clip"], airing["labels"]) == ("cola", {"advertiser": "Cola"})
    assert airing["complete"] and not airing["look_back"]
    assert airing["end"] - airing["start"] == pytest.approx(4, abs=0.09)
    assert parse_unix_time(airing["started_at"]) == pytest.approx(scenario.started_at, abs=1)


def test_plain_subscriber_receives_its_topic_and_heartbeats(scenario):
    bodies = {}
    while len(bodies) < 2:
        assert scenario.plain.poll(30_000)
        topic, body = scenario.plain.recv_multipart()
        bodies[topic] = json.loads(body)
    assert bodies.keys() == {b"airing/news/cola/", b"heartbeat/"}
    assert bodies[b"airing/news/cola/"] == scenario.airing


def test_channels_on_one_source_share_a_worker_and_keep_their_own_delay(scenario):
    late = scenario.daemon.wait_for_event("airing", channel="late")
    assert parse_unix_time(scenario.airing["started_at"]) - parse_unix_time(
        late["started_at"]
    ) == pytest.approx(30, abs=0.2)
    assert len(scenario.daemon.list_workers()) == 3


def test_file_source_plays_in_real_time_then_goes_down(scenario):
    airing = scenario.daemon.wait_for_event("airing", channel="tape")
    assert airing["start"] == pytest.approx(scenario.file_airing.start, abs=0.05)
    assert airing["end"] == pytest.approx(scenario.file_airing.end, abs=0.05)
    assert parse_unix_time(airing["time"]) > parse_unix_time(airing["ended_at"]) - 0.5
    assert (
        "ended" in scenario.daemon.wait_for_event("signal", channel="tape", state="down")["reason"]
    )


def test_break_is_published_when_its_channel_goes_down(scenario):
    airing = scenario.daemon.wait_for_event("airing", channel="tape")
    ad_break = scenario.daemon.wait_for_event("break", channel="tape")
    assert airing["id"] in [item["id"] for item in ad_break["items"]]
    assert airing["loudness_lufs"] == pytest.approx(scenario.airing["loudness_lufs"], abs=0.5)
    assert ad_break["programme_loudness_lufs"] == pytest.approx(
        airing["programme_loudness_lufs"], abs=0.2
    )
    assert airing["programme_loudness_lufs"] < 0


def test_unreachable_source_and_invalid_clip_are_logged_once(scenario):
    assert scenario.daemon.wait_for_event("signal", channel="absent", state="down")["reason"]
    entries = [json.loads(line) for line in scenario.daemon.log_path.read_text().splitlines()]
    assert sum(entry.get("channel") == "absent" for entry in entries) == 1
    assert sum("broken.mp4" in entry.get("cause", "") for entry in entries) == 1


def test_password_is_redacted_everywhere(scenario):
    daemon = scenario.daemon
    pages = [daemon.http_get(path)[1].decode() for path in ("/", "/metrics", "/api/channels")]
    for text in (*pages, daemon.log_path.read_text(), json.dumps(daemon.get_events())):
        assert "w/rd" not in text and "w%2Frd" not in text


def test_metrics_and_health(scenario):
    metric = scenario.daemon.get_metric
    assert metric("monitor_airings_total", channel="news") == 1
    assert metric("monitor_channel_up", channel="news") == 1
    assert metric("monitor_channel_up", channel="absent") == 0
    assert metric("monitor_reconnects_total", channel="absent") > 0
    assert metric("monitor_watchlist_clips") == 1
    assert scenario.daemon.http_get("/healthz") == (200, b"ok\n")


def test_event_log_records_coverage_and_registrations(scenario):
    wait_until(lambda: scenario.daemon.is_watched("news", scenario.started_at + 4))
    assert scenario.daemon.is_watched("news", scenario.started_at)
    assert not scenario.daemon.is_watched("absent", scenario.started_at)
    assert scenario.daemon.query_log("SELECT clip, removed_at FROM registrations") == [
        ("cola", None)
    ]


def test_evidence_excerpt_scans_to_the_same_verdict(scenario):
    state, evidence = scenario.daemon.directory / "state", scenario.airing["evidence"]
    wait_until((state / evidence["thumbnail"]).exists)
    scan = run_monitor(
        "scan", "-c", scenario.daemon.config_path, "--format", "jsonl", state / evidence["excerpt"]
    )
    (again,) = map(json.loads, scan.stdout.splitlines())
    assert (again["clip"], again["complete"]) == ("cola", True)
    assert again["start"] >= 1


def test_console_api_returns_live_channel_state(scenario):
    channels = {each["id"]: each for each in scenario.daemon.fetch_json("channels")["channels"]}
    assert (channels["news"]["state"], channels["absent"]["state"]) == ("up", "down")
    assert scenario.daemon.http_get("/api/channels/news/thumbnail")[1].startswith(b"\xff\xd8")
    assert scenario.daemon.fetch_json("repeats?channel=tape") == {"repeats": []}


def test_worker_imports_no_unused_library(scenario):
    for worker in scenario.daemon.list_workers():
        mapped = " ".join(region.path for region in worker.memory_maps())
        assert "/numba/" in mapped
        assert not any(f"/{name}/" in mapped for name in ("sklearn", "ray", "zmq", "cv2"))


def test_second_daemon_on_same_state_directory_is_refused(scenario):
    second = run_monitor("run", "-c", scenario.daemon.config_path, SECRET=PASSWORD)
    assert second.returncode == 2 and "already" in second.stderr
    assert len(second.stderr.splitlines()) == 1
    assert scenario.daemon.http_get("/healthz")[0] == 200


def test_bind_error_names_the_port(tmp_path):
    daemon = Daemon(tmp_path, channels=[], watchlist=[])
    with socket.create_server(("127.0.0.1", daemon.http_port)):
        refused = run_monitor("run", "-c", daemon.config_path)
    assert refused.returncode == 2
    assert f"{daemon.http_port}: Address already in use" in refused.stderr
