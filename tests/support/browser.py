"""Headless Chromium, installed if need be. Without one the test fails."""

import fcntl
import os
import shutil
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from podwake.sandbox.process import SandboxError, run
from podwake.sandbox.tools import cache_dir

_NAMES = "chromium", "chromium-browser", "google-chrome"
_QUIET = "--disable-quic", "--disable-background-networking", "--disable-component-update"


def _executable():
    """The browser's path, or None for Playwright's own build, which installs without root."""
    if found := next(filter(None, map(shutil.which, _NAMES)), None):
        return found
    try:
        if os.geteuid() or not shutil.which("apt-get"):
            run("Fetching Chromium", [sys.executable, "-m", "playwright", "install", "chromium"])
            return None
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get update", ["apt-get", "update"])
        install = "install", "--yes", "--no-install-recommends", "chromium", "fonts-liberation"
        run("apt-get install", ["apt-get", *install], env=env)
    except SandboxError as error:
        raise SandboxError(f"{error}: install Chromium, so that it is on PATH") from None
    return shutil.which("chromium")


@contextmanager
def chromium():
    cache_dir().mkdir(parents=True, exist_ok=True)
    # A second apt-get fails at once, and the program is on PATH before its install has ended.
    with (cache_dir() / "chromium.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executable = _executable()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def checked_page(browser, url, **options):
    """Fails the test if a page asks for anything from elsewhere, or the browser complains."""
    page, trouble = browser.new_page(base_url=url, **options), []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    yield page
    page.close()
    # Chromium also complains of a page whose status is 400, as that of a form with a mistake is.
    assert not [text for text in trouble if "status of 400" not in text]
