"""Plans, breaks, downloads and search of the archive."""

import csv
import io
import threading
from unittest.mock import ANY
from zipfile import ZipFile

import pytest

from monitor.web.result_cache import ResultCache
from tests.daemon.helpers import run_monitor


def read_rows(response):
    return list(csv.DictReader(io.StringIO(response.body.decode("utf-8-sig"))))


def test_a_plan_counts_ordered_against_delivered_as_airings_arrive(client, daemon):
    daemon.write_plan()
    plan = client.get_json("/api/plans/week.csv")
    assert [row["verdict"] for row in plan["rows"]] == ["aired", "not-aired", "pending"]
    totals = [plan["totals"][name] for name in ("ordered", "delivered", "missed", "credit")]
    assert (totals, plan["error_count"]) == ([4, 1, 2, 501], 1)
    daemon.add_airing("late", 3100)
    plan = client.get_json("/api/plans/week.csv?verdict=short")
    assert (plan["totals"]["delivered"], plan["rows"][0]["airings"]) == (2, ["late"])
    assert client.get_json(f"/api/plans/week.csv?to={daemon.format_time(1500)}")["total"] == 1
    assert client.get("/api/plans/week.csv?channel=absent").status == 400


def test_a_large_plan_gives_the_same_result_from_a_child_process(client, daemon, monkeypatch):
    daemon.write_plan()
    expected = client.get_json("/api/plans/week.csv")
    monkeypatch.setattr("monitor.web.plan_views.MAX_THREAD_PLAN_BYTES", 0)
    assert client.get_json("/api/plans/week.csv") == expected | {"checked_at": ANY}


def test_a_plans_proof_downloads_as_an_archive(client, daemon):
    daemon.write_plan()
    response = client.get("/api/plans/week.csv/proof?label=advertiser=Cola")
    assert response.headers.get_filename() == "week-proof-advertiser-Cola.zip"
    with ZipFile(io.BytesIO(response.body)) as archive:
        assert {"proof.xlsx", "manifest.sha256"} < set(archive.namelist())
        assert b"501.00" in archive.read("index.html")


def test_a_report_has_the_airings_that_the_list_shows(client, daemon):
    start = daemon.format_time(1500 + 9 * 3600).removesuffix("Z")
    query = f"label=advertiser=Cola&timezone=Asia/Tokyo&from={start}"
    (listed,) = client.get_json(f"/api/airings?{query}")["airings"]
    (row,) = read_rows(client.get(f"/api/report?{query}"))
    assert row["id"] == listed["id"] == "changed" and row["started_at"].endswith("+09:00")


def test_the_charts_of_breaks_agree_with_the_download(client, daemon):
    daemon.fill_catalogue()
    result = client.get_json("/api/breaks?channel=news")
    shares = {(each["kind"], each["value"]): each["seconds"] for each in result["share_of_voice"]}
    assert shares == {("airing", "Cola"): 12, ("sighting", ""): 55}
    assert sum(each["seconds"] for each in result["periods"]) == pytest.approx(67)
    assert [item["name"] for item in result["breaks"][2]["items"]] == ["cola", "shoes"]
    query = f"channel=news&from={result['from']}&to={result['to']}"
    rows = read_rows(client.get(f"/api/report?breaks=true&{query}"))
    assert [row["started_at"] for row in rows[::-1]] == [b["started_at"] for b in result["breaks"]]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/api/breaks?by=label:colour", "no clip in the event log has the label 'colour'"),
        ("/api/breaks?from=1999-01-01", "at most 400 days"),
        ("/api/catalogue?state=old", "state: expected one of"),
        ("/api/report?advertiser=Cola", "unknown parameter"),
        ("/api/report?format=pdf", "format: expected one of"),
        ("/api/report?timezone=Mars", "unknown time zone"),
        ("/api/report?clip=--help", "is not in the event log"),
        ("/api/proof", "label: a proof needs one"),
    ],
)
def test_a_bad_request_is_explained(client, path, cause):
    assert cause in client.get_json(path)["error"]


def test_an_uploaded_clip_is_found_in_the_archive_and_not_registered(client, daemon):
    def search(content):
        return client.send("POST", "/api/searches", files={"file": ("-x.mp4", content)}, headers={})

    master = daemon.media.clips["cola"].clip.file.read_bytes()
    arguments = "--channel", "logger", "--recorded-at", daemon.format_time(0), daemon.excerpt
    assert run_monitor("import", "-c", daemon.config_path, *arguments).returncode == 0
    result = search(master).json()
    (airing,) = result["airings"]
    assert (airing["channel"], airing["complete"]) == ("logger", False)
    assert airing["started_at"].startswith(daemon.format_time(2).removesuffix("Z"))
    assert b"1 airing of -x.mp4" in client.get(result["url"]).body
    assert read_rows(client.get(f"/api/searches/{result['id']}/report"))[0]["channel"] == "logger"
    assert client.get_json("/api/timeline?q=logger&hours=2")["lanes"][0]["watched"] > 0
    assert client.get_json("/api/airings?channel=logger")["total"] == 0


def test_words_select_and_rank_discovered_ads_and_clips(client, daemon):
    daemon.fill_catalogue()
    entries = client.get_json("/api/catalogue?words=running+shoes")["entries"]
    assert [(each["id"], each["score"]) for each in entries] == [("shoes", 0.9), ("boots", 0.4)]
    (clip,) = client.get_json("/api/watchlist?words=running+shoes")["clips"]
    assert clip["id"] == "cola"
    for page in ("/catalogue", "/watchlist"):
        assert b"3 ads could not be" in client.get(f"{page}?words=running+shoes").body
        assert b"Words: search in words is disabled" in client.get(f"{page}?words=cats").body


def test_a_slow_result_gives_way_to_the_previous_one():
    cache, finished = ResultCache(), threading.Event()
    assert cache.get_result("key", lambda: "first", None) == "first"
    assert cache.get_result("other", finished.wait, 0) is None
    assert cache.get_result("key", lambda: finished.wait() and "second", 0) == "first"
    finished.set()
    assert cache.get_result("key", lambda: "second", None) == "second"
