from datetime import datetime
from itertools import pairwise
from urllib.parse import quote

import pytest

from monitor.events import Correction
from monitor.outputs import Registration, correct_airing
from tests.outputs.helpers import BASE_TIME, make_utc, wait_until
from tests.web.conftest import MARKUP

JPEG = b"\xff\xd8"


def list_ids(items):
    return [item["id"] for item in items]


def test_channel_list_sorts_faults_first_and_supports_search_and_paging(client):
    assert list_ids(client.get_json("/api/channels")["channels"]) == [MARKUP, "news"]
    assert list_ids(client.get_json("/api/channels?q=NEW")["channels"]) == ["news"]
    second = client.get_json("/api/channels?limit=1&page=2")
    assert (list_ids(second["channels"]), second["pages"]) == (["news"], 2)
    assert second["states"] == {"up": 1, "down": 1}


def test_the_timeline_has_airings_and_blind_spots(client, daemon):
    blind, news = client.get_json("/api/timeline")["lanes"]
    (gap,) = news["blind"]
    assert datetime.fromisoformat(gap["started_at"]).timestamp() == daemon.started_at + 600
    assert (news["watched"], blind["watched"]) == (pytest.approx(0.9, abs=0.002), 0)
    assert [(m["id"], m["complete"]) for m in news["marks"]] == [
        ("whole", True),
        ("changed", False),
    ]


def test_timeline_default_hours_follow_log_age(client, daemon):
    early = quote(make_utc(daemon.started_at + 300 - BASE_TIME).isoformat())
    assert client.get_json(f"/api/timeline?to={early}")["hours"] == 0.25
    assert client.get_json(f"/api/timeline?to={early}&hours=6")["hours"] == 6
    assert client.get_json("/api/timeline")["hours"] == 1


def test_adjacent_airings_merge_into_one_mark(client, daemon):
    daemon.add_airing("next", 1006, complete=False)
    mark = client.get_json("/api/timeline?q=news&hours=24")["lanes"][0]["marks"][0]
    assert (mark["count"], mark["complete"]) == (2, False)


def test_paging_gives_each_airing_once_though_times_tie(client, daemon):
    for number in range(3):
        daemon.add_airing(f"tie-{number}", 2000, channel=f"regional-{number}")
    seen, earlier = [], ""
    while earlier is not None:
        page = client.get_json(f"/api/airings?limit=2&to={earlier}")
        seen, earlier = seen + list_ids(page["airings"]), page["earlier"]
    assert sorted(seen) == ["changed", "marked", "tie-0", "tie-1", "tie-2", "whole"]
    assert list_ids(client.get_json("/api/airings?channel=news&clip=cola")["airings"]) == [
        "changed",
        "whole",
    ]


def test_paging_returns_the_same_pages_in_both_directions(client, daemon):
    for number in range(4):
        daemon.add_airing(f"tie-{number}", 1500.001 + number // 2, channel=f"regional-{number}")
    pages = [client.get_json("/api/airings?limit=2")]
    while cursor := pages[-1]["earlier"]:
        pages.append(client.get_json(f"/api/airings?limit=2&before={cursor}"))
    assert [(len(page["airings"]), page["total"]) for page in pages] == [(2, 7)] * 3 + [(1, 7)]
    assert pages[0]["later"] is None
    for later, earlier in pairwise(pages):
        page = client.get_json(f"/api/airings?limit=2&after={earlier['later']}")
        assert set(list_ids(page["airings"])) == set(list_ids(later["airings"]))


def test_label_selects_one_clients_airings(client, daemon):
    soap = Registration("soap", "soap", True, labels={"advertiser": "Soap"})
    daemon.log.declare_clips([soap], daemon.started_at)
    daemon.add_airing("soap", 3000, clip="soap", digest="soap")

    def select_ids(query):
        return list_ids(client.get_json(f"/api/airings?{query}")["airings"])

    assert select_ids("label=advertiser=Cola") == ["changed", "whole"]
    assert select_ids("label=advertiser=Cola&label=advertiser=Soap") == ["soap", "changed", "whole"]
    assert select_ids("label=advertiser=Cola&clip=soap") == []


def test_corrections_are_listed_with_the_airing(client, daemon):
    correction = Correction(action="complete", reason="the price is right", author="ann")
    corrected = correct_airing(daemon.log, "changed", correction, complete=True)
    assert b"corrected" in client.get("/airings").body
    correct_airing(daemon.log, corrected.id, correction.model_copy(update={"action": "reject"}))
    corrections = client.get_json("/api/airings/changed")["corrections"]
    assert [each["action"] for each in corrections] == ["complete", "reject"]
    page = client.get(f"/airings/{corrected.id}").body
    assert b"was rejected" in page and b"marked it complete: the price is right" in page
    assert list_ids(client.get_json("/api/airings?channel=news")["airings"]) == ["whole"]


def test_short_outages_stay_separate_in_the_day_view(client, daemon):
    for start in (3000, 3030, 3060):
        daemon.log.mark_unwatched("news", daemon.started_at + start, daemon.started_at + start + 5)
    (lane,) = client.get_json("/api/timeline?q=news&hours=24")["lanes"]
    assert (len(lane["blind"]), lane["blind_count"]) == (4, 4)  # None before monitoring began.
    assert client.get("/timeline?q=news&hours=24").body.count(b">5.0 s<") == 3


def test_timeline_marks_an_airing_across_its_left_edge(client, daemon):
    end = quote(make_utc(daemon.started_at + 1003 + 180 - BASE_TIME).isoformat())
    (lane,) = client.get_json(f"/api/timeline?q=news&hours=0.05&to={end}")["lanes"]
    assert list_ids(lane["marks"]) == ["whole"]


def test_down_channel_shows_its_cause_without_the_password(client, daemon):
    daemon.states = {"sport": "down", "film": "starting"}
    for path in ("/", "/api/channels"):
        body = client.get(path).body
        assert b"connection refused" in body and b"starting" in body
        assert b"hunter22" not in body and b"lag 0.0 s" not in body


def test_watchlist_search_by_label_finds_problems_and_advice(client):
    assert client.get_json("/api/watchlist?q=soap")["problem_count"] == 1
    assert client.get_json("/api/watchlist?q=advertiser=Cola")["advice_count"] == 1
    assert b"found no problems" not in client.get("/watchlist?q=soap").body
    assert b"40% of the archive searched" in client.get("/watchlist").body


def test_downloads_have_distinct_names_and_readable_errors(client):
    paths = (
        "/api/excerpt?channel=news&start=500&end=512",
        "/api/channels/news/export?from=600&to=612",
    )
    assert [client.get(path).headers.get_filename() for path in paths] == [
        "news-500-512.mp4",
        "news-600-612.mp4",
    ]
    page = client.get("/api/excerpt?channel=news&start=1&end=2", Accept="text/html")
    assert page.headers.get_content_type() == "text/html" and b"packets are gone" in page.body


def test_a_replaced_airing_leaves_the_list_and_names_its_successor(client, daemon):
    daemon.add_airing("better", 2000, clip="cola-b", look_back=True, replaces=["changed"])
    assert list_ids(client.get_json("/api/airings?channel=news")["airings"]) == ["better", "whole"]
    assert client.get_json("/api/airings/changed")["airing"]["replaced_by"] == "better"
    assert b"left the watchlist" in client.get("/airings/better").body


def test_evidence_is_served_or_explained(client, daemon):
    assert client.get("/api/airings/changed/excerpt").body == daemon.excerpt.read_bytes()
    assert client.get("/api/airings/changed/excerpt", Range="bytes=0-9").status == 206
    assert client.get("/api/airings/changed/frame?at=3").body.startswith(JPEG)
    assert client.get(f"/api/clips/{quote(MARKUP)}/frame").body.startswith(JPEG)
    assert client.get_json("/api/airings/whole")["evidence"] == {
        "unavailable": "it fell out of the quota"
    }


def test_first_aired_accounts_for_missing_start(client, daemon):
    daemon.add_airing(
        "late", 3000, complete=False, differences=[{"kind": "missing", "from": 0, "to": 2}]
    )
    assert client.get_json("/api/airings/late")["first_aired"] == 2
    assert client.get_json("/api/airings/changed")["first_aired"] == 0


def test_the_watchlist_with_its_lint(client):
    watchlist = client.get_json("/api/watchlist?q=cola")
    (clip,) = watchlist["clips"]
    assert (clip["labels"], clip["lint"]) == ({"advertiser": "Cola"}, ["padding"])
    assert clip["seconds"] == pytest.approx(6, abs=0.1)
    assert client.get_json("/api/watchlist")["problems"] == [{"clip": "broken", "message": MARKUP}]


def test_repeat_excerpt_requires_spooled_packets(client, daemon):
    (repeat,) = client.get_json("/api/repeats?channel=news")["repeats"]
    old, recent = (
        client.get("/api/excerpt?channel=news&start={start}&end={end}".format(**each))
        for each in repeat["occurrences"]
    )
    assert (old.status, b"packets are gone" in old.body) == (404, True)
    assert recent.body == daemon.excerpt.read_bytes()
    wait_until(lambda: not daemon.last_cut.parent.exists())
    assert client.get("/api/channels/news/frame?at=500").body.startswith(JPEG)
    assert client.get("/api/channels/news/frame?at=10").status == 204


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/timeline?hours=nan", 400, "hours"),
        ("/api/timeline?hours=25", 400, "hours"),
        ("/api/airings?to=soon", 400, "to"),
        ("/api/watchlist?page=0", 400, "page"),
        ("/api/excerpt?channel=news", 400, "start"),
        ("/api/airings?from=2026-03-14&to=2026-03-12", 400, "earlier than from"),
        ("/api/airings?channel=absent", 400, "no channel 'absent'"),
        ("/api/airings?clip=absent", 400, "no clip 'absent'"),
        ("/api/airings?clip=cola&clip=bank", 400, "one value"),
        ("/api/airings?label=advertiser=Colla", 400, "advertiser=Colla"),
        ("/api/airings?label=Cola", 400, "NAME=VALUE"),
        ("/api/airings?advertiser=Cola", 400, "unknown parameter"),
        ("/api/airings/absent", 404, "no such airing"),
        ("/api/clips/absent/master", 404, "no such clip"),
        ("/api/repeats?channel=absent", 404, "no channel"),
    ],
)
def test_a_bad_request_is_explained(client, path, status, cause):
    assert client.get(path).status == status
    assert cause in client.get_json(path)["error"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:9478", "127.0.0.1", "[::1]:9478", "[::1]")),
        *((host, 403) for host in ("tv.example", "127.0.0.1.tv.example:9478", "0.0.0.0:9478")),
    ],
)
def test_without_a_token_only_loopback_names_are_served(client, host, status):
    assert client.get("/api/channels", Host=host).status == status


@pytest.mark.parametrize("token", ["pâté €"])
def test_non_ascii_token_works_as_bearer(client, token):
    assert client.get("/api/channels", Authorization=f"Bearer {token}".encode()).status == 200


@pytest.mark.parametrize("token", ["correct horse"])
def test_with_a_token_everything_needs_it(client, token):
    for path in ("/", "/airings/whole", "/api/channels", "/api/clips/cola/master"):
        assert client.get(path).status == 401
        assert client.get(path, Authorization="Bearer wröng").status == 401
        assert client.get(path, Authorization=f"Bearer {token}", Host="tv.example").status == 200
    assert client.get("/", data=b"token=" + b"x" * 5000).status == 413
