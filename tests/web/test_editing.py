"""Changes through the JSON API, and who may make them."""

import json
from http.client import HTTPConnection

import pytest

from monitor.demo import stream_builder
from monitor.reports import PlanChecker
from monitor.watchlist import list_clips
from tests.web.conftest import EDITOR, EDITOR_TOKEN, MARKUP

CORRECTION = {"action": "reject", "reason": "a test card", "author": "ann"}
CHANGES = (
    ("POST", "/api/airings/whole/corrections"),
    ("POST", "/api/clips"),
    ("POST", "/api/plans"),
    ("POST", "/api/catalogue/shoes/name"),
    ("POST", "/api/catalogue/shoes/ignored"),
    ("DELETE", "/api/catalogue/shoes/ignored"),
    ("DELETE", "/api/clips/cola"),
    ("DELETE", "/api/plans/week.csv"),
)


def list_statuses(client, headers):
    return {client.send(method, path, headers=headers).status_code for method, path in CHANGES}


@pytest.mark.parametrize("editor_token", [None])
def test_nothing_changes_without_a_configured_editor_token(client):
    assert list_statuses(client, {}) == list_statuses(client, EDITOR) == {403}
    assert b"Upload" not in client.get("/watchlist").body


@pytest.mark.parametrize("token", [None, "viewer"])
def test_a_viewer_changes_nothing_and_an_editor_also_reads(client, token):
    assert list_statuses(client, {"Authorization": "Bearer viewer", "HX-Request": "true"}) == {403}
    assert client.get("/api/channels", **EDITOR).status == 200


def test_a_session_changes_data_only_from_the_consoles_forms(client):
    cookie = client.send("POST", "/", data={"token": EDITOR_TOKEN}).headers["Set-Cookie"]
    session = {"Cookie": cookie.partition(";")[0]}
    assert list_statuses(client, session) == {403}
    form = session | {"HX-Request": "true"}
    assert list_statuses(client, form | {"Sec-Fetch-Site": "same-site"}) == {403}
    preflight = client.send("OPTIONS", "/api/clips", headers={"Origin": "http://tv.example"})
    assert "Access-Control-Allow-Origin" not in preflight.headers
    assert client.send(*CHANGES[0], headers=form, data=CORRECTION).status_code == 200


def test_an_airing_is_corrected_and_restored(client):
    def correct(id, **fields):
        response = client.send("POST", f"/api/airings/{id}/corrections", json=CORRECTION | fields)
        return response.json()["event"]

    assert correct("whole")["type"] == "withdrawn"
    assert client.get_json("/api/airings")["total"] == 2
    restored = correct("whole", action="undo")
    renamed = correct(restored["id"], action="clip", clip=MARKUP)
    assert (renamed["clip"], renamed["correction"]["author"]) == (MARKUP, "ann")
    assert client.get_json("/api/airings")["total"] == 3


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (CORRECTION | {"action": "delete"}, "action: expected one of"),
        (CORRECTION | {"reason": " "}, "reason must have"),
        (CORRECTION | {"clip": "cola"}, "clip: give one"),
        (CORRECTION | {"action": "clip", "clip": "absent"}, "'absent' was ever registered"),
        (CORRECTION | {"dry_run": True}, "dry_run: unknown parameter"),
        (["reject"], "not a JSON object"),
    ],
)
def test_a_bad_correction_is_explained_and_changes_nothing(client, body, cause):
    response = client.send(*CHANGES[0], json=body)
    assert (response.status_code, cause in response.json()["error"]) == (400, True)
    assert client.get_json("/api/airings/whole")["corrections"] == []


def test_a_master_is_stored_kept_after_a_bad_replacement_and_removed(client, tmp_path):
    jingle = stream_builder.write_footage(tmp_path / "a.wav", stream_builder.make_jingle(1, 2))

    def upload(name="C:\\ads\\bell.wav", content=jingle.read_bytes(), **fields):  # noqa: B008
        return client.send("POST", "/api/clips", files={"file": (name, content)}, data=fields)

    assert upload(label=["advertiser=Bell", "offer=-5"]).json()["seconds"] == pytest.approx(2, 0.05)
    assert upload().status_code == upload(id="cola", replace="true").status_code == 409
    assert "cannot contain '/'" in upload(id="../bell").json()["error"]
    assert "media type" in upload("bell.pdf").json()["error"]
    broken = upload(content=b"not media", replace="true").json()["error"]
    assert broken.startswith("file: bell.wav")
    (clip,), _ = list_clips([], tmp_path)
    assert (clip.id, clip.labels) == ("bell", {"advertiser": "Bell", "offer": "-5"})
    assert clip.file.read_bytes() == jingle.read_bytes()
    assert client.send("DELETE", "/api/clips/cola").status_code == 400
    assert client.send("DELETE", "/api/clips/bell").status_code == 200
    assert list_clips([], tmp_path) == ([], []) and not list(tmp_path.glob(".upload-*"))


def test_an_uploaded_plan_is_watched_with_its_date_order(client, daemon):
    def upload(text, name="week.csv", **fields):
        files = {"file": (name, f"time,channel,clip\n{text}")}
        return client.send("POST", "/api/plans", files=files, data=fields)

    ambiguous = "03/04/2026 20:15,news,cola"
    assert upload(ambiguous).json()["error"].startswith("week.csv")
    assert upload(ambiguous, date_order="dmy").json()["total"] == 1
    assert upload(ambiguous, date_order="mdy").status_code == 409
    assert upload("never,news,cola", replace="true").status_code == 400
    assert upload(ambiguous, "week.pdf").status_code == 400
    assert client.get_json("/api/plans/week.csv")["rows"][0]["time"].startswith("2026-04-03")
    assert b"2026-04-03" in client.get("/api/plans/week.csv/report").body
    assert upload(f"{daemon.format_time(1500)},news,cola", replace="true").status_code == 200
    assert client.get_json("/api/plans")["total"] == 1
    now = daemon.started_at + 3600
    (shortfall,) = PlanChecker(daemon.get_config()).check_plans(now).shortfalls
    assert (shortfall.plan, shortfall.verdict) == ("week.csv", "not-aired")
    assert client.get_json("/api/plans/week.csv")["totals"]["ordered"] == 1
    assert client.send("DELETE", "/api/plans/week.csv").status_code == 200
    assert client.get("/api/plans/week.csv").status == 404


def test_a_discovered_ad_is_ignored_restored_and_named(client, daemon):
    def list_ids(query=""):
        return [entry["id"] for entry in client.get_json(f"/api/catalogue?{query}")["entries"]]

    daemon.fill_catalogue()
    assert list_ids() == list_ids("order=count")[::-1] == ["boots", "shoes"]
    assert list_ids(f"channel=news&to={daemon.format_time(500)}") == ["boots"]
    client.send("POST", "/api/catalogue/boots/ignored")
    assert (list_ids(), list_ids("state=ignored")) == (["shoes"], ["boots"])
    assert client.send("DELETE", "/api/catalogue/boots/ignored").json()["state"] == "new"
    path = "/api/catalogue/shoes/name"
    assert "already in use" in client.send("POST", path, json={"clip": "cola"}).json()["error"]
    assert client.send("POST", path, json={"clip": "run"}).json()["clip"] == "run"
    assert list_ids("state=named") == ["shoes"]


@pytest.mark.parametrize(
    ("path", "limit"), [("/api/plans", "64 MB"), ("/api/clips", "2 GB"), ("/api/searches", "2 GB")]
)
def test_an_oversized_upload_is_refused_before_it_is_sent(client, path, limit):
    connection = HTTPConnection(client.url.removeprefix("http://"), timeout=30)
    headers = {"Content-Length": str(3 * 2**30), "Content-Type": "multipart/form-data; boundary=a"}
    connection.request("POST", path, headers=EDITOR | headers)
    with connection.getresponse() as response:
        assert (response.status, limit in json.load(response)["error"]) == (413, True)
    connection.close()


def test_the_limit_applies_to_a_body_of_unstated_length(client):
    headers = EDITOR | {"Content-Type": "application/json"}
    response = client.send(*CHANGES[0], content=iter([b" " * 70_000]), headers=headers)
    assert response.status_code == 413
