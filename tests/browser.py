"""Open a page in headless Chromium, with no network."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.helpers import require

NO_BACKGROUND_TRAFFIC = ["--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def opened(path):
    """Yield the page. Any console message, script error, broken picture or request is a failure."""
    require(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=NO_BACKGROUND_TRAFFIC
        )
        page, problems = browser.new_page(offline=True), []
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert problems == []
