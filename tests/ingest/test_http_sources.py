"""Streams over HTTP: radio servers, files, credentials and certificates."""

import base64
import hashlib
import io
import re

import pytest

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Source, probe_source
from tests.ingest.helpers import create_certificate, encode_ts, find_free_port, run_ffmpeg
from tests.ingest.origin import Reply, demux_payloads, read_source, serve_http
from tests.manual_clock import ManualClock

PASSWORD, QUOTED_PASSWORD = "p@ss/w:rd#?%", "p%40ss%2Fw%3Ard%23%3F%25"
PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n"


@pytest.fixture(scope="module")
def stream_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("http") / "stream.ts"
    encode_ts(path, stream_builder.make_ad(1, 4))
    return path


@pytest.fixture(scope="module")
def data(stream_path):
    return stream_path.read_bytes()


def read_replies(replies, seconds):
    """The server gives each reply once, and the last one from then on."""
    with serve_http(lambda _: replies.pop(0) if replies[1:] else replies[0]) as root:
        return read_source(Source(f"{root}/live"), ManualClock(), seconds)


@pytest.mark.parametrize("protocol", ["ICY", "HTTP/1.0"])
def test_radio_server_is_live(protocol, stream_path, tmp_path):
    run_ffmpeg("-i", stream_path, "-vn", "-c", "copy", tmp_path / "radio.aac")
    headers = {"icy-name": "Radio", "Content-Length": None}
    result = read_replies([Reply((tmp_path / "radio.aac").read_bytes(), 200, headers, protocol)], 1)
    assert result.get_payloads(0) == demux_payloads(tmp_path / "radio.aac", "audio")
    assert "the stream ended" in result.errors[0]


def test_content_length_does_not_end_a_live_stream(data, tmp_path):
    other = encode_ts(tmp_path / "other.ts", stream_builder.make_ad(2, 1))
    other += (b"\x47\x1f\xff\x10" + bytes(184)) * ((len(data) - len(other)) // 188)
    result = read_replies([data, other], 3)
    assert result.get_payloads() == demux_payloads(io.BytesIO(data + other), "video")
    assert f"the same {len(data)} bytes again" in result.errors[-1] and not result.has_ended


def test_interrupted_file_is_resumed_and_played_once(data):
    headers = {"ETag": '"1"', "Content-Length": len(data)}
    result = read_replies([Reply(data[:-9400], 200, headers), Reply(data, 200, headers)], 60)
    payloads = result.get_payloads(0)
    assert result.has_ended and len(payloads) == len(set(payloads)) > 180


@pytest.mark.parametrize(
    "links",
    [
        "#EXTM3U\n#EXTINF:-1,My Radio\n{0}/down\n#EXTINF:-1,Mirror\n{0}/stream?a=1\n",
        "\ufeff{0}/down\r\n{0}/stream?a=1\r\n",
        "[playlist]\nNumberOfEntries=2\nFile1={0}/down\nTitle1=Radio\nFile2={0}/stream?a=1\n",
    ],
    ids=["extended-m3u", "plain-m3u", "pls"],
)
def test_link_list_is_followed_to_a_working_mirror(data, links):
    with serve_http(lambda request: replies.get(request.path, 404)) as root:
        replies = {"/radio": links.format(root), "/stream?a=1": data}
        assert probe_source(Source(f"{root}/radio"))[0].tracks[0] == "h264 320×180"


def is_authorized(header, scheme):
    if scheme == "Basic":
        return header == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"

    def compute_md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    fields = dict(re.findall(r'(\w+)="([^"]*)"', header))
    parts = compute_md5(f"me:tv:{PASSWORD}"), "1", compute_md5(f"GET:{fields.get('uri')}")
    return fields.get("response") == compute_md5(":".join(parts))


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_password_goes_only_to_its_origin_and_is_redacted(data, scheme):
    def handle_origin(request):
        if not is_authorized(request.headers.get("Authorization", ""), scheme):
            return Reply(
                status=401, headers={"WWW-Authenticate": f'{scheme} realm="tv", nonce="1"'}
            )
        if request.path.endswith(".ts"):
            return Reply(status=302, headers={"Location": f"{cdn}/0.ts"})
        return PLAYLIST.format("0.ts")

    with (
        serve_http(lambda request: 400 if "Authorization" in request.headers else data) as cdn,
        serve_http(handle_origin) as root,
    ):
        url = root.replace("//", f"//me:{QUOTED_PASSWORD}@") + "/live.m3u8"
        assert probe_source(Source(url))[0].tracks[0] == "h264 320×180"
        with pytest.raises(UserError, match=r"\*\*\*@.*401") as caught:
            probe_source(Source(url.replace("%25@", "@")))
    assert "p%40ss" not in str(caught.value)


def test_certificates_are_verified_for_playlists_and_segments(data, tmp_path):
    authority = create_certificate(tmp_path / "ca.pem", None)
    valid = create_certificate(tmp_path / "valid.pem", issuer=authority)
    misnamed = create_certificate(tmp_path / "misnamed.pem", "DNS:tv.example", authority)
    with (
        serve_http(lambda _: data, misnamed) as other,
        serve_http(lambda request: replies[request.path], valid) as root,
    ):
        replies = {"/good": PLAYLIST.format("ts"), "/bad": PLAYLIST.format(other), "/ts": data}
        assert probe_source(Source(f"{root}/good", ca_file=authority))[0].tracks
        for url, ca_file in (
            (f"{root}/good", None),
            (other, authority),
            (f"{root}/bad", authority),
        ):
            with pytest.raises(UserError, match="certificate verify failed"):
                probe_source(Source(url, ca_file=ca_file), ManualClock())


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<html>Sign in</html>" * 99, "no picture or sound"),
        ("<?xml version='1.0'?><MPD><Period>", "DASH manifest is malformed"),
        (404, "404"),
        (Reply(status=302, headers={"Location": "/again"}), "redirected more than"),
    ],
    ids=["html", "dash", "404", "redirect-loop"],
)
def test_unreadable_response_error_names_the_cause(reply, cause):
    with serve_http(lambda _: reply) as root, pytest.raises(UserError, match=cause):
        probe_source(Source(f"{root}/live"))


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_refused_connection_error_names_the_url(scheme):
    with pytest.raises(UserError, match=f"{scheme}://127.0.0.1.*refused"):
        probe_source(Source(f"{scheme}://127.0.0.1:{find_free_port()}/tv"))
