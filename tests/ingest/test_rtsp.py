"""RTSP from a real server."""

import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote

import numpy as np
import pytest
import yaml

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Source, probe_source
from tests.ingest.helpers import (
    DatagramSender,
    ReaderHarness,
    create_certificate,
    encode_ts,
    find_free_port,
    require_program,
    wait_until,
)

PASSWORD = "p@ss#&+=!$*"


@pytest.fixture(scope="module")
def stream_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stream_bytes")
    encode_ts(directory / "lap.ts", stream_builder.make_ad(1, 4), b_frames=0)
    return (directory / "lap.ts").read_bytes()


@contextmanager
def run_mediamtx(directory, stream_bytes, **settings):
    sender, port = DatagramSender(), find_free_port()
    reader = {"user": "me", "pass": PASSWORD, "permissions": [{"action": "read"}]}
    secure = "rtspServerCert" in settings
    settings |= {
        **dict.fromkeys(["rtmp", "webrtc", "srt", "hls"], False),
        "rtspTransports": ["tcp"],
        "rtspsAddress" if secure else "rtspAddress": f"127.0.0.1:{port}",
        "authInternalUsers": [reader],
        "paths": {"tv": {"source": sender.url.replace("udp:", "udp+mpegts:")}},
    }
    (directory / "mediamtx.yml").write_text(yaml.safe_dump(settings))
    with (directory / "mediamtx.log").open("w") as log:
        server = subprocess.Popen([require_program("mediamtx")], cwd=directory, stdout=log)
    try:
        with sender.play_stream(stream_bytes * 30, 120):
            wait_until(lambda: is_listening(port))
            yield server, f"rtsp{'s' * secure}://me:{quote(PASSWORD, '')}@127.0.0.1:{port}/tv"
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_suspended_server_times_out_and_reconnects(tmp_path, stream_bytes):
    with (
        run_mediamtx(tmp_path, stream_bytes) as (server, url),
        ReaderHarness(Source(url)) as harness,
    ):
        wait_until(lambda: harness.media.pictures and harness.media.sounds)
        with pytest.raises(UserError, match=r"\*\*\*@.*401"):
            probe_source(Source(url.replace("ss", "zz")))
        harness.errors.clear()
        server.send_signal(signal.SIGSTOP)
        assert "no data came in time" in wait_until(lambda: harness.errors)[0]
        suspended_at = harness.media.pictures[-1].time
        server.send_signal(signal.SIGCONT)
        wait_until(lambda: harness.media.pictures[-1].time > suspended_at + 5)
    # The server may still deliver its backlog. Whatever it does not deliver must count as lost.
    intervals = np.diff([picture.time for picture in harness.media.pictures])
    assert harness.media.lost_seconds > max(intervals[intervals > 1].sum() - 1, 0)


def test_rtsps_certificate_is_verified(tmp_path, stream_bytes):
    ours, other = (
        create_certificate(tmp_path / "ours.pem"),
        create_certificate(tmp_path / "other.pem"),
    )
    keys = {"rtspServerCert": str(ours), "rtspServerKey": str(ours.with_suffix(".key"))}
    with run_mediamtx(tmp_path, stream_bytes, rtspEncryption="strict", **keys) as (_, url):
        with ReaderHarness(Source(url, ca_file=ours)) as harness:
            wait_until(lambda: harness.media.pictures)
        misnamed = Source(url.replace("127.0.0.1", "localhost"), ca_file=ours)
        for source in (Source(url), Source(url, ca_file=other), misnamed):
            with pytest.raises(UserError, match="certificate"):
                probe_source(source)
