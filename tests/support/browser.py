"""A real browser for the report, where Chromium and its driver are installed."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync"


@contextmanager
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *QUIET
    for flag in (*flags, "--window-size=1360,1100", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Browser(browser)


class Browser:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path):
        self.driver.get(Path(path).resolve().as_uri())
        self.wait(self.labels)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def labels(self):
        """Those on the map."""
        return self.run(
            "return [...document.querySelectorAll('#labels span')].map(t => t.textContent)"
        )

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition())

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]
