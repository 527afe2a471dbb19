import json

from monitor.demo import stream_builder
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import FOOTAGE, Daemon, MediaFixtures, run_monitor
from tests.outputs.helpers import wait_until
from tests.web.browser import (
    click_element,
    get_text,
    read_property,
    start_chromium,
    type_text,
    wait_for_text,
)


def test_an_airing_reaches_the_console_and_the_reports_of_a_running_daemon(tmp_path):
    fixtures = MediaFixtures(tmp_path)
    dubbed = stream_builder.write_footage(
        tmp_path / "dubbed.mp4", FOOTAGE["cola"].with_sound(FOOTAGE["soap"])
    )
    watchlist = [*fixtures.build_watchlist("cola", "bank"), {"file": str(dubbed)}]
    settings = {"watchlist": watchlist, "evidence": {}, "http_editor_token": "edit"}
    with (
        start_chromium() as browser,
        FakeSource(fixtures.get_stream("filler")) as source,
        Daemon(tmp_path, channels=[{"id": "news", "source": source.url}], **settings) as daemon,
    ):
        daemon.wait_until_up("news")
        browser.get(f"http://127.0.0.1:{daemon.http_port}/")
        wait_until(lambda: read_property(browser, "#channel-news img", "naturalWidth"))
        source.queue_stream(fixtures.get_stream("cola"))
        airing = daemon.wait_for_event("airing", clip="cola")

        wait_until(lambda: read_property(browser, "td .name", "textContent") == "cola")
        click_element(browser, "td .name")
        wait_until(lambda: read_property(browser, "#aired", "videoWidth"), 60)
        assert "No differences" in get_text(browser)
        assert (
            read_property(browser, "#aired", "duration")
            > read_property(browser, "#master", "duration") + 2
        )

        click_element(browser, "nav [href='/watchlist']")
        wait_until(
            lambda: "versions" in (read_property(browser, "#clip-dubbed", "innerText") or ""),
            60,
        )
        wait_until(lambda: daemon.query_log("SELECT * FROM relatives"))

        def get_verdicts(*clips):
            rows = [f"{airing['started_at']},news,{clip}" for clip in clips]
            (plan := tmp_path / "plan.csv").write_text("\n".join(["time,channel,clip", *rows]))
            checked = run_monitor("reconcile", plan, "--tolerance", "0.1s", *options).stdout
            return [json.loads(line)["verdict"] for line in checked.splitlines()]

        options = ("-c", daemon.config_path, "--format", "jsonl")
        assert get_verdicts("cola", "bank", "soap") == ["aired", "not-aired", "not-monitored"]
        assert get_verdicts("dubbed") == ["wrong-version"]
        assert json.loads(run_monitor("report", *options).stdout)["id"] == airing["id"]
        assert run_monitor("proof", *options[:2], "-o", tmp_path / "proof").returncode == 0
        (copy,) = tmp_path.glob("proof/excerpts/*")
        assert copy.read_bytes() == daemon.http_get(f"/api/airings/{airing['id']}/excerpt")[1]

        click_element(browser, "#sign-in-button")
        type_text(browser, "[name=token]", "edit\n")
        wait_for_text(browser, "Upload a master")
        click_element(browser, ".editor summary")
        type_text(browser, "[type=file]", str(fixtures.get_master("soap")))
        type_text(browser, "[name=label]", "advertiser=Soap")
        click_element(browser, ".submit button")
        wait_until(lambda: "Soap" in (read_property(browser, "#clip-soap", "innerText") or ""), 60)

        browser.get(f"http://127.0.0.1:{daemon.http_port}/airings/{airing['id']}")
        click_element(browser, "option[value=reject]")
        type_text(browser, "[name=reason]", "a test card\tann\n")
        assert daemon.wait_for_event("withdrawn")["correction"]["author"] == "ann"
