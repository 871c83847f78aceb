"""A browser with no network, and what the tests of every page ask of it."""

import shutil

from tests.conftest import require

DESK = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
STYLE = "(node, names) => names.map((name) => getComputedStyle(node)[name])"


def launched():
    from playwright.sync_api import sync_playwright

    program = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on the PATH")
    with sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=program, args=quiet)


def opened(browser, device, file):
    """It must ask for nothing, raise nothing and run no user's text."""
    page, requests, errors = browser.new_context(offline=True, **device).new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.set_default_timeout(120_000)
    page.goto(file.resolve().as_uri())
    yield page
    assert (page.evaluate("window.ran"), errors) == (None, [])
    assert all(url.startswith(("data:", "blob:", "file:")) for url in requests)


def after(page, action, *arguments):
    """Returns once the page has followed the URL that the action changes."""
    page.evaluate("window.followed = new Promise((done) => addEventListener('hashchange', done, { once: true })); 0")
    action(*arguments)
    page.evaluate("followed.then(() => 0)")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def accessible(page):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    assert not [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]


def fits(page):
    parts = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
    return page.evaluate(f"{parts}.every((node) => node.scrollWidth <= node.clientWidth) && innerWidth <= 375")
