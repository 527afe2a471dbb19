"""Installed browsers and drivers, so that selenium downloads nothing. They resolve no host name."""

import shutil
from pathlib import Path

import pytest
from selenium import webdriver

from tests.outputs.helpers import wait_until

AXE_SCRIPT = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "app.update.disabledForTesting": True,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


class GeckoService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver answers it with 405, and selenium leaves that response open."""


def find_programs(*names):
    if not all(paths := list(map(shutil.which, names))):
        pytest.skip(f"needs {' and '.join(names)} on PATH")
    return paths


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, driver = find_programs("chromium", "chromedriver")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for argument in (
        *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1280,900"),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, driver = find_programs("firefox-esr", "geckodriver")
    options.enable_bidi, options.unhandled_prompt_behavior = True, "ignore"
    options.add_argument("--headless")
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, GeckoService(driver))


def set_viewport(browser, width, height=900):
    """Neither browser lets a window be as narrow as a phone."""
    size = {"width": width, "height": height}
    if browser.name == "firefox":
        browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=size)
    else:
        metrics = size | {"deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def list_violations(browser):
    """Return the page's serious and critical violations, by axe-core."""
    if not AXE_SCRIPT.exists():
        pytest.skip("needs axe-core: npm install --prefix tests/web")
    if not browser.execute_script("return 'axe' in window"):
        browser.execute_script(AXE_SCRIPT.read_text())
    return browser.execute_async_script(
        """window.axe.run({resultTypes: ["violations"]}).then(({violations}) => arguments[0](
               violations.filter((each) => ["serious", "critical"].includes(each.impact))
                   .map((each) => `${each.id}: ${each.nodes[0].html}`)))"""
    )


def get_text(browser):
    return read_property(browser, "body", "innerText") or ""


def wait_for_text(browser, text):
    """Also wait for the page's scripts, without which its forms do nothing."""
    is_loaded = "ownerDocument.readyState == 'complete'"
    wait_until(lambda: text in get_text(browser) and read_property(browser, "body", is_loaded))


def read_property(browser, selector, expression):
    return browser.execute_script(
        f"return document.querySelector(arguments[0])?.{expression}", selector
    )


def click_element(browser, selector):
    browser.find_element("css selector", selector).click()


def type_text(browser, selector, text):
    browser.find_element("css selector", selector).send_keys(text)
