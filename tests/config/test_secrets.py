import json
import os
import string
import subprocess
import sys
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor import logs
from monitor.config import load_config
from monitor.errors import UserError
from monitor.logs import redact_secrets

PASSWORDS = st.text(string.punctuation + " é0a", max_size=10).map(lambda text: f"{text}Zq7x")


@pytest.fixture(autouse=True)
def reset_secrets():
    with mock.patch.multiple(logs, _secrets=(), _secret_hosts=set(), _secret_segments=set()):
        yield


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    file = tmp_path_factory.mktemp("config") / "monitor.yaml"

    def load(source, more="", credentials=True, **environment):
        text = f"watchlist:\nchannels:\n- id: a\n  source: {source}\n{more}"
        file.write_text(text, "utf-8")
        with mock.patch.dict(os.environ, environment):
            return load_config(file, credentials=credentials).channels[0]

    return load


def assert_parsed_and_redacted(channel, password):
    url = urlsplit(channel.source)
    assert (url.username, unquote(url.password), url.netloc[-8:]) == ("me", password, "@cam:554")
    redacted = redact_secrets(f"cannot open '{channel.source}'")
    assert redacted in ("cannot open 'rtsp://***@cam:554/a'", "cannot open 'rtsp://***'")
    assert "Zq7x" not in redact_secrets(f"wrong password: {password}") + repr(channel)


@given(PASSWORDS)
def test_password_from_environment(load, password):
    assert_parsed_and_redacted(load("rtsp://me:${P}@cam:554/a", P=password), password)


@given(PASSWORDS.filter(lambda text: "%" not in text and "${" not in text))
def test_literal_password(load, password):
    assert_parsed_and_redacted(load(json.dumps(f"rtsp://me:{password}@cam:554/a")), password)


def test_variable_holds_login_or_url(load):
    assert_parsed_and_redacted(load("rtsp://${L}@cam:554/a", L="me:%41/Zq7x"), "%41/Zq7x")
    assert_parsed_and_redacted(load("${U}", U="rtsp://me:#@/Zq7x@cam:554/a"), "#@/Zq7x")


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:p%40ss@cam/a",
        "udp://@239.0.0.1:1234",
        "udp://[ff3e::1]:1234",
        "https://cdn.example/i/one@123/master.m3u8",
        "https://cdn.example:8443/a?mail=me@example.org",
    ],
)
def test_valid_url_is_unchanged(load, url):
    assert load(url).source == url


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://me:Zq7x: y@cam/a",
        "rtsp://me:Zq7x #y@cam/a",
        "rtsp:/me:Zq7x@cam/a",
        "me:Zq7x@cam/a",
        "'rtsp://me:Zq7x@cam/a",
        "[rtsp://me:Zq7x@cam/a]",
        "rtsp://me:${P:-Zq7x}@cam/a",
        "udp://x:1\n  rtsp://me:Zq7x@cam/a: b",
    ],
)
def test_error_contains_no_password(load, source):
    with pytest.raises(UserError) as error:
        load(source)
    assert "Zq7x" not in str(error.value)


def test_stream_keys_and_commands_are_redacted(load):
    command = "  ffmpeg: ffmpeg -passphrase ${SRT_PASSPHRASE} -i {source} -f mpegts -"
    channel = load("srt://host:1/${STREAM_KEY}", command, SRT_PASSPHRASE="a b'c", STREAM_KEY="k3y5")
    assert channel.ffmpeg[:5] == ("ffmpeg", "-passphrase", "a b'c", "-i", "{source}")
    assert redact_secrets(f"{channel.source} with a b'c") == "srt://host:1/*** with ***"


def test_password_in_path_is_redacted():
    assert (
        redact_secrets("rtsp://cam/user=a&password=xy&ch=1")
        == "rtsp://cam/user=a&password=***&ch=1"
    )


def test_reading_the_log_needs_no_password(load):
    more = "http: 0.0.0.0:80\nhttp_token: ${MONITOR_UNSET}"
    assert load("rtsp://me:${MONITOR_UNSET}@cam/a", more, credentials=False).id == "a"
    with pytest.raises(UserError, match=r":4: source: .* MONITOR_UNSET is not set"):
        load("rtsp://me:${MONITOR_UNSET}@cam/a", more)


def test_log_write_failure_is_ignored():
    program = "import structlog, monitor.logs as l; l.configure_logging(); "
    program += "structlog.get_logger().error('lost'); print('carried on')"
    with Path("/dev/full").open("w") as full:
        run = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=full)
    assert run.stdout == b"carried on\n"


def test_logs_are_json_with_no_secret():
    program = """
import logging, structlog
from monitor.logs import register_secrets, configure_logging
configure_logging()
register_secrets("Zq7x-1")
logging.getLogger("libav").warning("opening %s", "https://cdn/a.ts?token=Zq7x&b=Zq7x")
try:
    raise OSError("rtsp://me:Zq7x@cam/a")
except OSError as error:
    structlog.get_logger().exception("failed", cause=error, argv=["-p", "Zq7x-1"], tries=2)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    library, ours = map(json.loads, run.stderr.splitlines())
    assert library["event"] == "opening https://cdn/a.ts?token=***&b=***"
    assert (ours["cause"], ours["argv"], ours["tries"]) == ("rtsp://***@cam/a", ["-p", "***"], 2)
    assert "Traceback" in ours["exception"]
    assert "Zq7x" not in run.stderr + run.stdout


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://Zq7x@cdn/a", "http://***@cdn/a"),
        ("https://Zq7x:@cdn/a", "https://***@cdn/a"),
        ("http://cdn/a?Zq7x", "http://cdn/a?***"),
        ("http://cdn/a?Zq7x==&b=Zq7x&Zq7x=", "http://cdn/a?***&b=***&***"),
        ("http://cdn/a.m3u8#Zq7x", "http://cdn/a.m3u8#***"),
        ("http://cdn/token=Zq7x/a", "http://cdn/token=***/a"),
        ("udp://@[ff3e::1]:1234", "udp://@[ff3e::1]:1234"),
    ],
)
def test_tokens_in_a_url_are_redacted(url, expected):
    assert redact_secrets(f"cannot open {url}: 403") == f"cannot open {expected}: 403"


def test_secret_url_redacts_its_segments_and_redirects():
    logs.register_secrets("https://Cdn.example:443/live/me/Zq7xZq7x/1.m3u8")
    assert redact_secrets("https://cdn.example/live/me/2.ts") == "https://***"
    assert redact_secrets("https://edge/Zq7xZq7x/2.ts") == "https://edge/***/2.ts"
    assert redact_secrets("GET /live/me/Zq7xZq7x/1.m3u8 live") == "GET *** live"
