"""RTSP and HLS from a real server."""

import shutil
import signal
import subprocess
import time
from base64 import b64encode
from contextlib import contextmanager
from hashlib import sha256

import pytest
import yaml

from monitor.demo.daemon_process import find_free_ports
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, parse_unix_time
from tests.outputs.helpers import wait_until

PASSWORD = "p@ss w/rd#1?%41"
"""With no colon, which mediamtx refuses over RTSP."""

pytestmark = pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not installed")


@contextmanager
def run_mediamtx(directory, source):
    rtsp, hls = find_free_ports(2)
    rtp = rtsp & ~1
    digest = f"sha256:{b64encode(sha256(PASSWORD.encode()).digest()).decode()}"
    settings = {
        **dict.fromkeys(["rtmp", "webrtc", "srt"], False),
        "rtspTransports": ["udp", "tcp"],
        "rtspAddress": f"127.0.0.1:{rtsp}",
        "rtpAddress": f"127.0.0.1:{rtp}",
        "rtcpAddress": f"127.0.0.1:{rtp + 1}",
        "hlsAddress": f"127.0.0.1:{hls}",
        "hlsVariant": "mpegts",
        "hlsAlwaysRemux": True,
        "authInternalUsers": [{"user": "me", "pass": digest, "permissions": [{"action": "read"}]}],
        "paths": {"tv": {"source": source.url.replace("udp:", "udp+mpegts:")}},
    }
    (directory / "mediamtx.yml").write_text(yaml.safe_dump(settings))
    with (directory / "mediamtx.log").open("w") as log:
        server = subprocess.Popen(["mediamtx"], cwd=directory, stdout=log)
    try:
        host = "me:${SECRET}@127.0.0.1"
        yield server, f"rtsp://{host}:{rtsp}/tv", f"http://{host}:{hls}/tv/index.m3u8"
    finally:
        server.kill()
        server.wait()


def is_watched(daemon, channel):
    recent = (
        "SELECT 1 FROM watched WHERE channel = ?1 AND started_at < ?2 - 4 AND ended_at > ?2 - 3"
    )
    return daemon.query_log(recent, channel, time.time())


def test_each_protocol_recovers_from_frozen_server_and_killed_workers(tmp_path, media_fixtures):
    with (
        FakeSource(media_fixtures.get_stream("filler")) as source,
        run_mediamtx(tmp_path, source) as served,
    ):
        server, rtsp, hls = served
        channels = [
            {"id": "tcp", "source": rtsp},
            {"id": "udp", "source": rtsp, "transport": "udp"},
            {"id": "hls", "source": hls},
        ]
        daemon = Daemon(
            tmp_path, channels=channels, watchlist=media_fixtures.build_watchlist("cola")
        )
        daemon.environment["SECRET"] = PASSWORD
        with daemon:
            daemon.wait_until_up("tcp", "udp", "hls")
            server.send_signal(signal.SIGSTOP)
            wait_until(lambda: not daemon.get_metric("monitor_channel_up"))
            server.send_signal(signal.SIGCONT)
            wait_until(lambda: all(is_watched(daemon, each["id"]) for each in channels), 150)
            started_at = source.queue_stream(media_fixtures.get_stream("cola")).result()
            for name in ("tcp", "udp", "hls"):
                airing = daemon.wait_for_event("airing", channel=name)
                assert airing["complete"], airing
                assert parse_unix_time(airing["started_at"]) == pytest.approx(started_at, abs=2)

            seq = daemon.seq
            for worker in daemon.list_workers():
                worker.kill()
            recovery = daemon.wait_for_event("signal", seq, channel="hls", state="up")
            wait_until(lambda: daemon.is_watched("hls", parse_unix_time(recovery["time"])))
            assert len(daemon.get_events("airing")) == 3
    assert "w/rd" not in daemon.log_path.read_text() and "w%2Frd" not in daemon.log_path.read_text()
