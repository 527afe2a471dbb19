import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.expected_conditions import alert_is_present

from tests.ingest.helpers import run_ffmpeg
from tests.outputs.helpers import wait_until
from tests.web.browser import (
    click_element,
    get_text,
    list_violations,
    read_property,
    set_viewport,
    start_chromium,
    start_firefox,
    type_text,
    wait_for_text,
)
from tests.web.conftest import EDITOR_TOKEN, MARKUP, REGION, serve_console

PAGES = (
    *("/", "/airings?label=advertiser=Cola", "/airings/changed", "/plans", "/plans/week.csv"),
    *("/breaks", "/catalogue", "/catalogue/shoes", "/search", "/watchlist", "/timeline"),
)
BROADCAST_FORMATS = {
    "mpeg2-ac3.ts": "-c:v mpeg2video -c:a ac3",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params log-level=none -c:a eac3",
    "pcm.mxf": "-c:v mpeg2video -pix_fmt yuv422p -c:a pcm_s24le -ar 48000",
}

in_both_browsers = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox():
    with start_firefox() as browser:
        yield browser


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture
def browser(browser_name, client, request):
    set_viewport(browser := request.getfixturevalue(browser_name), 1280)
    if browser_name == "chromium":
        browser.get_log("browser")
    yield browser
    browser.delete_all_cookies()
    browser.get("about:blank")


def press_keys(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def tab_to(browser, selector):
    for _ in range(60):
        if browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return
        press_keys(browser, Keys.TAB)
    raise AssertionError(f"{selector} is not in the tab order")


def sign_in_as_editor(browser, url):
    browser.get(url)
    tab_to(browser, "#sign-in-button")
    press_keys(browser, Keys.ENTER, EDITOR_TOKEN, Keys.ENTER)
    wait_for_text(browser, "Sign out")


@pytest.mark.parametrize("path", ["/", "/timeline", "/airings", "/airings/marked", "/watchlist"])
def test_a_page_loads_cleanly_and_shows_markup_as_text(browser, client, path):
    browser.get(client.url + path)
    assert MARKUP in get_text(browser)
    assert read_property(browser, "img[src=x]", "src") is None
    assert browser.get_log("browser") == []


def test_refresh_updates_page_and_preserves_input(browser, client, daemon):
    browser.get(client.url)
    browser.find_element("name", "q").send_keys("ne")
    wait_until(lambda: read_property(browser, "#channel-news img", "naturalWidth"))
    first_picture = read_property(browser, "#channel-news img", "src")
    daemon.states["news"] = "frozen"
    daemon.add_airing("fresh", 3500, clip="lemonade")
    wait_until(lambda: "lemonade" in get_text(browser) and "1 frozen" in get_text(browser))
    assert read_property(browser, "#channel-news img", "src") != first_picture
    assert read_property(browser, "[name=q]", "value") == "ne"

    client.stop()
    wait_until(lambda: "out of date" in get_text(browser))


def test_from_the_timeline_to_a_difference_beside_the_master(browser, client):
    browser.get(client.url + "/timeline")
    click_element(browser, "#mark-changed")
    wait_until(lambda: "picture differs" in get_text(browser))
    wait_until(
        lambda: (
            read_property(browser, "#aired", "videoWidth")
            and read_property(browser, "#master", "videoWidth")
        )
    )
    click_element(browser, "[data-seek]")
    assert read_property(browser, "#master", "currentTime") == pytest.approx(5, abs=0.05)
    assert read_property(browser, "#aired", "currentTime") == pytest.approx(7, abs=0.05)


def test_differing_region_is_outlined_and_enlarged_beside_the_master(browser, client):
    browser.get(client.url + "/airings/changed")
    wait_until(lambda: len(browser.find_elements("css selector", ".halo.current")) == 2)
    video, outline = (
        read_property(browser, selector, "getBoundingClientRect().toJSON()")
        for selector in ("#master", ".master .region")
    )
    left = (outline["left"] - video["left"]) / video["width"]
    bottom = (outline["bottom"] - video["top"]) / video["height"]
    assert (left, bottom) == pytest.approx((REGION["left"], REGION["bottom"]), abs=0.01)
    crops = [
        read_property(browser, f".{side} image", "href.baseVal") for side in ("aired", "master")
    ]
    assert [crop.partition("?")[2] for crop in crops] == ["at=7.0&width=1920", "at=5.0&width=1920"]
    assert client.get(crops[0]).headers["Content-Type"] == "image/jpeg"
    assert all(text in get_text(browser) for text in ("12%", "cola-b would fit", "picture, detail"))
    assert "-20.5 LUFS" in get_text(browser) and "+2.5 LU" in get_text(browser)


def test_broadcast_codecs_play_in_step_after_a_cut(browser, client, daemon):
    daemon.excerpt = daemon.media.unplayable
    differences = [{"kind": "missing", "from": 1, "to": 3}]
    daemon.add_airing("changed-cut", 3000, 4, complete=False, differences=differences)
    browser.get(client.url + "/airings/changed-cut")
    wait_until(lambda: read_property(browser, "#aired", "videoWidth"))
    click_element(browser, "[data-seek]")
    assert "did not air here" in get_text(browser) and "2.00 s of 6.00 s" in get_text(browser)
    click_element(browser, "#play")
    wait_until(lambda: "6.00 s of" in get_text(browser) and "Play both" in get_text(browser))
    assert read_property(browser, "#aired", "currentTime") == pytest.approx(2 + 4, abs=0.05)
    assert read_property(browser, "#aired", "webkitAudioDecodedByteCount") > 0


@in_both_browsers
def test_focus_stays_on_its_row_and_card_across_a_refresh(browser, client, daemon):
    browser.get(client.url)
    read_property(browser, "#channel-news a", "focus()")
    daemon.states |= {"news": "down", MARKUP: "up"}
    wait_until(lambda: read_property(browser, ".card", "id") == "channel-news")
    assert browser.switch_to.active_element.text == "news"
    read_property(browser, "#airing-changed a", "focus()")
    daemon.add_airing("fresh", 3500, clip="lemonade")
    wait_until(lambda: "lemonade" in get_text(browser))
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    wait_until(lambda: browser.current_url.endswith("/airings/changed"))


@in_both_browsers
def test_pages_are_accessible_and_fit_a_phone(browser, client, daemon):
    daemon.write_plan()
    daemon.fill_catalogue()
    sign_in_as_editor(browser, client.url)
    for path in PAGES:
        browser.get(client.url + path)
        wait_until(lambda: "…" not in (read_property(browser, "p.empty", "innerText") or ""))
        browser.execute_script(
            "for (const e of document.querySelectorAll('details')) e.open = true"
        )
        assert read_property(browser, "h1", "innerText") not in (None, "Cannot show this"), path
        for width in (1280, 390):
            set_viewport(browser, width)
            assert read_property(browser, "html", "scrollWidth") <= width, path
            if browser.name != "firefox":  # There, axe-core takes twice as long.
                assert list_violations(browser) == [], path
    assert read_property(browser, "#mark-whole", "getBoundingClientRect().width") >= 24


@in_both_browsers
@pytest.mark.parametrize("name", BROADCAST_FORMATS)
def test_each_broadcast_format_plays(browser, client, daemon, name):
    path = daemon.excerpt.with_name(name)
    if not path.exists():
        run_ffmpeg("-i", daemon.excerpt, "-t", "3", *BROADCAST_FORMATS[name].split(), path)
    daemon.excerpt = path
    daemon.add_airing("changed-short", 3000, 1, clip="removed")
    browser.get(client.url + "/airings/changed-short")
    wait_until(lambda: read_property(browser, "#aired", "videoWidth"))
    click_element(browser, "#aired")
    wait_until(lambda: read_property(browser, "#aired", "ended"))
    assert read_property(browser, "#aired", "getVideoPlaybackQuality().totalVideoFrames")
    has_sound = "mozHasAudio" if browser.name == "firefox" else "webkitAudioDecodedByteCount"
    assert read_property(browser, "#aired", has_sound)


@in_both_browsers
def test_an_editor_corrects_an_airing_by_keyboard(browser, client):
    sign_in_as_editor(browser, client.url + "/airings/whole")
    tab_to(browser, "[name=action]")
    press_keys(browser, Keys.DOWN * 2, Keys.TAB.join(["", "<b>", "why", "ann"]), Keys.ENTER)
    wait_until(lambda: "No clip with the id '<b>'" in get_text(browser))
    browser.find_element("name", "clip").clear()
    type_text(browser, "[name=action]", Keys.DOWN)
    type_text(browser, "[name=author]", Keys.ENTER)
    wait_until(lambda: "ann rejected it: why" in get_text(browser))


@in_both_browsers
def test_an_uploaded_plan_opens_and_can_be_removed(browser, client, daemon, tmp_path):
    (file := tmp_path / "#1 & 2.csv").write_text(
        f"time,channel,clip\n{daemon.format_time(1000)},news,cola"
    )
    sign_in_as_editor(browser, client.url + "/plans")
    type_text(browser, "[type=file]", str(file))
    click_element(browser, ".submit button")
    wait_for_text(browser, "1 of 1")
    click_element(browser, ".footer button")
    wait_until(lambda: alert_is_present()(browser)).accept()
    wait_until(lambda: "0 plans" in get_text(browser))


def test_the_search_form_names_a_bad_date_and_an_oversized_file(browser, client, daemon):
    browser.get(client.url + "/search")
    type_text(browser, "[type=file]", str(daemon.excerpt))
    type_text(browser, "[name=from]", "soon\n")
    wait_for_text(browser, "From: cannot read 'soon'")
    read_property(browser, "[type=file]", "setAttribute('data-max-bytes', 10)")
    type_text(browser, "[type=file]", str(daemon.media.unplayable))
    assert "larger than 2 GB" in read_property(browser, "[type=file]", "validationMessage")


def test_a_discovered_ad_plays_and_is_named(browser, client, daemon):
    daemon.fill_catalogue()
    sign_in_as_editor(browser, client.url + "/catalogue")
    assert MARKUP in get_text(browser)
    click_element(browser, "#entry-shoes a")
    assert wait_until(lambda: read_property(browser, "video", "duration")) == pytest.approx(5, 0.1)
    assert read_property(browser, "[name=label]", "value") == "advertiser=Cola"
    type_text(browser, "[name=clip]", "sprint\n")
    wait_until(lambda: "sprint named" in get_text(browser))


def test_times_are_shown_and_read_in_the_viewers_zone(browser, client, daemon):
    def format_local(seconds_in):
        return daemon.format_time(seconds_in + 9 * 3600).replace("T", " ").removesuffix("Z")

    browser.get(client.url + "/airings")
    click_element(browser, "#zone-button")
    click_element(browser, "option[value='Asia/Tokyo']")
    click_element(browser, "#zone-form .primary")
    wait_until(lambda: format_local(1000) in get_text(browser))
    type_text(browser, "[name=from]", format_local(2200) + "\n")
    wait_until(lambda: "1 airing\n" in get_text(browser))
    assert read_property(browser, "#downloads [name=timezone]", "value") == "Asia/Tokyo"


def test_invalid_filter_is_named_beside_the_form(browser, client):
    browser.get(client.url + "/airings")
    assert read_property(browser, "#label-choices option:last-child", "value") == "advertiser=Cola"
    browser.find_element("name", "clip").send_keys("colla\n")
    wait_until(lambda: read_property(browser, "[aria-invalid]", "value") == "colla")
    assert "no clip 'colla'" in get_text(browser) and "No airings" not in get_text(browser)


def test_a_missing_picture_gives_way_to_the_reason(browser, client, daemon):
    daemon.states["radio"] = "up"
    browser.get(client.url)
    wait_until(lambda: read_property(browser, "#channel-radio [data-client-failed]", "src"))
    assert "sound only" in read_property(browser, "#channel-radio", "innerText")


@pytest.mark.parametrize("token", ["first"])
def test_two_daemons_on_one_host_keep_separate_sessions(browser, client, daemon, tmp_path):
    with serve_console(daemon, tmp_path, "second") as other:
        for url, token in ((client.url, "first"), (other.url, "second")):
            browser.get(url + "/watchlist")
            browser.find_element("name", "token").send_keys(token + "\n")
            wait_until(lambda: "Sign out" in get_text(browser))
        click_element(browser, "#sign-out")
        wait_until(lambda: "Sign in" in get_text(browser))
    browser.get(client.url + "/watchlist")
    assert "2 registered" in get_text(browser)


@pytest.mark.parametrize("token", ["correct horse & é"])
def test_sign_in_redirects_to_requested_page(browser, client, token):
    browser.get(client.url + "/watchlist?q=cola")
    browser.find_element("name", "token").send_keys("wrong\n")
    wait_until(lambda: "not the token" in get_text(browser))
    browser.find_element("name", "token").send_keys(token + "\n")
    wait_until(lambda: "1 registered" in get_text(browser))
    (cookie,) = browser.get_cookies()
    assert cookie["httpOnly"]
    assert "horse" not in cookie["value"]
