"""Open a page in headless Chromium, with no network."""

import contextlib
import re
import shutil

from playwright.sync_api import sync_playwright

from tests.helpers import require

NO_BACKGROUND_TRAFFIC = ["--disable-background-networking", "--disable-component-update"]
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
ON_A4 = {"width": 703, "height": 1032}  # within the margins
CUES_ARE_RIGHT = """async () => {
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return [...document.querySelectorAll(".scroll")].every((box) => !box.checkVisibility() ||
    box.scrollWidth > box.clientWidth + 1 === box.previousElementSibling.checkVisibility());
}"""


@contextlib.contextmanager
def opened(path, script=None):
    """Yield the page. Any console message, script error, broken picture or request is a failure.

    ``script`` runs before the page's own.
    """
    require(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=NO_BACKGROUND_TRAFFIC
        )
        page, problems = browser.new_page(offline=True, viewport=DESK), []
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: _is_allowed(r) or problems.append(r.url))
        if script:
            page.add_init_script(script)
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("[...document.images].every(i => i.naturalWidth || !i.complete)")
        assert problems == []


def _is_allowed(request):
    return request.is_navigation_request() or re.match(r"file:.*_thumbnail\.jpg$", request.url)


def sheets(page):
    """How many it takes to print."""
    return len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True)))


def fits_everywhere(page):
    """Nothing sticks out sideways on a desk, a phone or paper, and a table that scrolls says so."""
    for media, size in (("screen", DESK), ("screen", PHONE), ("print", ON_A4)):
        page.emulate_media(media=media)
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], media
        if media == "screen":
            assert page.evaluate(CUES_ARE_RIGHT)
    page.emulate_media(media="null")
    page.set_viewport_size(DESK)


def cells(page, rows):
    """The text of each cell in these rows of a table."""
    return page.locator(rows).evaluate_all(
        "all => all.map(r => [...r.cells].map(c => c.innerText))"
    )


def value(text):
    return float(text.replace("−", "-").replace("n/a", "nan").strip("±%<>"))
