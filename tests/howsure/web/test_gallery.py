"""The tab for many files, in headless Chromium."""

import csv
import shutil

from playwright.sync_api import expect

from model.images.reader import MAX_BYTES
from tests.browsing import VERDICT, choose, hold, wait_until
from tests.pictures import CAT, COFFEE


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def test_a_batch_is_sorted_filtered_opened_and_downloaded_with_its_bad_files(visit, server, tmp_path):
    (tmp_path / "=bad é.jpg").write_text("no picture")
    (tmp_path / "huge.jpg").write_bytes(bytes(MAX_BYTES + 1))
    page = visit(server.url, tab="Many files")
    choose(page, [CAT, tmp_path / "=bad é.jpg", tmp_path / "huge.jpg", COFFEE], "#many")
    expect(page.locator("#results h2")).to_have_text("2 answered, 2 unreadable")
    expect(page.locator(".tile small")).to_have_text(["=bad é.jpg", "huge.jpg", "coffee.jpg", "cat.jpg"])
    cat, bad, huge, coffee = downloaded(page)
    assert (cat["label_1"], coffee["verdict"], bad["file"]) == ("cat", "unfamiliar", "'=bad é.jpg")
    assert "not an image" in bad["error"] and "50 MB" in huge["error"]
    page.get_by_role("button", name="Unfamiliar 1").click()
    expect(page.locator(".tile:visible small")).to_have_text(["coffee.jpg"])
    page.get_by_role("button", name="All 4").click()
    page.get_by_label("Class", exact=True).select_option("cat")
    page.locator(".tile:visible").click()
    expect(page.locator("#opened").locator(VERDICT)).to_contain_text("cat")
    page.locator("#opened select.rival").select_option("8")
    expect(page.locator("#opened .rivalry")).to_contain_text("cat called ship")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#results")).to_be_hidden()


def test_a_second_batch_joins_the_first_and_stopping_loses_nothing(visit, server):
    page = visit(server.url, tab="Many files")
    held = hold(page, "**/page/tile")
    choose(page, [CAT] * 4, "#many")
    wait_until(page, lambda: len(held) == 3)
    choose(page, [COFFEE], "#many")
    held[0].continue_()
    expect(page.locator("#results h2")).to_have_text("1 answered, 4 waiting")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#results h2")).to_have_text("1 answered, 4 not sent")
    assert sorted(row["error"] for row in downloaded(page)) == ["", *["not sent"] * 4]
    page.unroute_all(behavior="ignoreErrors")
    page.get_by_role("button", name="Send the rest").click()
    expect(page.locator("#results h2")).to_have_text("5 answered")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"


def test_a_busy_server_is_waited_for_and_a_lost_connection_is_told(visit, server):
    page = visit(server.url, tab="Many files")
    page.route("**/page/tile", lambda route: route.fulfill(status=503), times=1)
    choose(page, [CAT], "#many")
    expect(page.locator("#results h2")).to_have_text("1 answered")
    page.route("**/page/tile", lambda route: route.abort())
    choose(page, [COFFEE] * 5, "#many")
    expect(page.locator("#results h2")).to_have_text("1 answered, 5 not sent")
    expect(page.locator("#many .notice")).to_contain_text("could not be reached")


def test_a_folder_dropped_on_the_first_tab_goes_to_the_gallery_less_its_documents(visit, server, tmp_path):
    (tmp_path / "trip" / "day 1").mkdir(parents=True)
    shutil.copy(CAT, tmp_path / "trip")
    shutil.copy(COFFEE, tmp_path / "trip" / "day 1")
    for name in ("notes.txt", "._cat.jpg"):
        (tmp_path / "trip" / name).write_text("private")
    page = visit(server.url)
    session, data = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(tmp_path / "trip")], "dragOperationsMask": 1},
    )
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data})
    expect(page.locator(".tile:visible:has(img) small")).to_have_text(["trip/day 1/coffee.jpg", "trip/cat.jpg"])
    expect(page.locator("#many .notice")).to_contain_text("passed over: 1")
