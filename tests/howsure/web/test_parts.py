from playwright.sync_api import expect

from tests.browsing import VERDICT, as_file, choose
from tests.parts import part, part_folders
from tests.pictures import encoded
from tests.running import HOWSURE, serving, train_tiny


def test_the_page_and_the_gallery_say_pass_or_fail(visit, tiny_backbone, tmp_path):
    train_tiny(part_folders(tmp_path / "data", {"good": 39}), tmp_path / "run", *tiny_backbone, recipe="inspection")
    good, rusty, bare = (as_file(f"{flaw}.png", encoded(part(9001, flaw))) for flaw in (None, "rust", "missing"))
    with serving(tmp_path, (HOWSURE, "serve", "--model", tmp_path / "run")) as server:
        page = visit(server.url, shows="#answer :text('This model inspects parts')")
        for photo, heading in (good, "Pass: good"), (rusty, "Fail: looks flawed"):
            choose(page, photo)
            expect(page.locator(VERDICT)).to_contain_text(heading, timeout=30_000)
        page.get_by_role("tab", name="Many files").click()
        choose(page, [good, rusty, bare], "#many")
        filters = page.locator("[data-do=filter]")
        expect(filters).to_have_text(["All 3", "Pass 1", "Fail 2", "No answer 0"], timeout=30_000)
        filters.nth(1).click()
        expect(page.locator(".tile:visible .path")).to_have_text(["None.png"])
