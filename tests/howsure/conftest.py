import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import ONLY_LOOPBACK, TEST_CAMERA, find_chromium
from tests.browsing import sign_in

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := find_chromium()):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*TEST_CAMERA, ONLY_LOOPBACK])


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, open no alert and ask nothing of another host."""
    context, trouble = browser.new_context(has_touch=True), []

    def open_page(url, size=(1200, 900), tab=None, password=None, shows="#answer :text('This model knows')"):
        page, origin = context.new_page(), "/".join(url.split("/")[:3])
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.on("request", lambda r: r.url.startswith((origin, "data:", "blob:")) or trouble.append(r.url))
        page.on("console", lambda m: "Content Security Policy" in m.text and trouble.append(m.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: dialog.type != "alert" or (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        if password:
            sign_in(page, password)
        expect(page.locator(shows)).to_be_visible()
        if tab:
            page.get_by_role("tab", name=tab).click()
        return page

    yield open_page
    context.close()
    assert trouble == []
