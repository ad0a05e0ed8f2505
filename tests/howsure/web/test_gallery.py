"""The tab for many files, in headless Chromium."""

import csv
import shutil

from PIL import Image
from playwright.sync_api import expect

from model.images.file_formats import FORMATS
from model.images.finding import find_images
from model.images.reader import MAX_BYTES
from tests.browsing import PHONE, VERDICT, as_file, button, choose, hold, swipe, wait_until
from tests.pictures import CAT, COFFEE, ROCKET, encoded


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def places(page, selector):
    """On the page, wherever it is scrolled to."""
    return page.locator(selector).evaluate_all(
        "all => all.map((one) => [one.title, one.getBoundingClientRect().x, one.getBoundingClientRect().y + scrollY])"
    )


def test_a_batch_is_sorted_filtered_opened_and_downloaded_with_its_bad_files(visit, server, tmp_path):
    (tmp_path / "=bad é.jpg").write_text("no picture")
    (tmp_path / "huge.jpg").write_bytes(bytes(MAX_BYTES + 1))
    page = visit(server.url, tab="Many files")
    choose(page, [CAT, tmp_path / "=bad é.jpg", tmp_path / "huge.jpg", COFFEE], "#many")
    expect(page.locator("#results h2")).to_have_text("2 answered, 2 unreadable")
    expect(page.locator(".tile small")).to_have_text(["coffee.jpg", "cat.jpg", "=bad é.jpg", "huge.jpg"])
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
    page.once("dialog", lambda asked: asked.dismiss())
    button(page, "Clear").click()
    expect(page.locator(".tile")).to_have_count(4)
    page.once("dialog", lambda asked: asked.accept())
    button(page, "Clear").click()
    expect(page.locator("#results")).to_be_hidden()


def test_a_second_batch_joins_the_first_and_stopping_loses_nothing(visit, server):
    page = visit(server.url, PHONE, tab="Many files")
    held = hold(page, "**/page/tile")
    choose(page, [CAT] * 4, "#many")
    wait_until(page, lambda: len(held) == 3)
    choose(page, [CAT], "#many")
    held[0].continue_()
    expect(page.locator("#results h2")).to_have_text("1 answered, 4 waiting")
    before = places(page, "#results button")
    button(page, "Stop").dblclick()
    expect(page.locator("#results h2")).to_have_text("1 answered, 4 not sent")
    assert places(page, "#results button")[:4] == before[:4]
    rows = downloaded(page)
    assert sorted(row["error"] for row in rows) == ["", *["not sent"] * 4]
    assert (len({row["file"] for row in rows}), rows[0]["file"], rows[4]["file"]) == (5, "cat.jpg", "cat.jpg (batch 2)")
    page.unroute_all(behavior="ignoreErrors")
    page.get_by_role("button", name="Send the rest").click()
    expect(page.locator("#results h2")).to_have_text("5 answered")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    asked.value.dismiss()  # Chromium can crash if a context closes with this unanswered
    assert asked.value.type == "beforeunload"
    expect(page.locator(".tile")).to_have_count(5)


def test_a_busy_server_is_waited_for_and_a_lost_connection_is_told(visit, server):
    page = visit(server.url, tab="Many files")
    page.route("**/page/tile", lambda route: route.fulfill(status=503), times=1)
    choose(page, [CAT], "#many")
    expect(page.locator("#results h2")).to_have_text("1 answered")
    page.route("**/page/tile", lambda route: route.abort())
    choose(page, [COFFEE] * 5, "#many")
    expect(page.locator("#results h2")).to_have_text("1 answered, 5 not sent")
    expect(page.locator("#many .notice")).to_contain_text("could not be reached")
    page.unroute("**/page/tile")
    page.route("**/page/csv", lambda route: route.abort(), times=1)
    button(page, "Download CSV").click()
    expect(page.locator("#many .notice")).to_contain_text("The CSV could not be made")
    assert len(downloaded(page)) == 6
    expect(page.locator("#many .notice")).to_be_hidden()
    page.locator(".tile.unsent").first.click()
    expect(page.locator("#results h2")).to_have_text("2 answered, 4 not sent")


def test_counts_follow_the_other_filter_and_an_empty_gallery_says_why(visit, server):
    page = visit(server.url, tab="Many files")
    choose(page, [CAT, COFFEE], "#many")
    expect(page.locator("#results h2")).to_have_text("2 answered")
    page.get_by_label("Class", exact=True).select_option("cat")
    expect(page.locator(".kinds b")).to_have_text(["1", "1", "0", "0", "0"])
    button(page, "Unfamiliar 0").click()
    expect(page.locator("#class-filter :checked")).to_have_text("cat (0)")
    button(page, "Show every photo").click()
    expect(page.locator(".tile:visible")).to_have_count(2)
    expect(page.locator("#no-match")).to_be_hidden()


def test_tiles_stay_put_under_the_pointer_and_are_sorted_when_it_leaves(visit, server):
    page = visit(server.url, (600, 900), tab="Many files")
    held = hold(page, "**/page/tile")
    choose(page, [CAT] * 2, "#many")
    choose(page, [COFFEE] * 6, "#many")
    expect(page.locator(".tile")).to_have_count(8)
    page.locator(".tile").first.hover()
    before = places(page, ".tile")
    for number in range(8):
        wait_until(page, lambda number=number: len(held) > number)
        held[number].continue_()
    expect(page.locator("#results h2")).to_have_text("8 answered")
    assert places(page, ".tile") == before
    expect(button(page, "Least sure first")).to_be_enabled()
    page.locator("h1").hover()
    expect(page.locator(".tile small").first).to_contain_text("coffee.jpg")  # any of its copies


def test_a_tile_opens_its_photo_whole_and_buttons_keys_and_swipes_go_through_those_on_show(visit, server):
    page = visit(server.url, PHONE, tab="Many files")
    cats = [as_file(f"{side}.png", encoded(Image.open(CAT).resize((side, 300)))) for side in (430, 440, 450)]
    choose(page, cats, "#many")
    choose(page, [COFFEE, ROCKET], "#many")
    expect(page.locator("#results h2")).to_have_text("5 answered")
    page.get_by_label("Class", exact=True).select_option("cat")
    names, picture = page.locator(".tile:visible small").all_inner_texts(), page.locator("#opened .picture")
    for step, place in [
        (page.locator(".tile:visible").first.click, 0),
        (lambda: page.keyboard.press("ArrowLeft"), 0),
        (button(page, "Next").click, 1),
        (lambda: page.keyboard.press("ArrowRight"), 2),
        (lambda: swipe(page, (100, 150), (300, 160)), 1),
        (lambda: swipe(page, (200, 100), (140, 250)), 1),  # that is scrolling
        (button(page, "Previous").click, 0),
        (lambda: swipe(page, (300, 150), (100, 150)), 1),
    ]:
        step()
        expect(page.locator("#opened .place")).to_have_text(f"{place + 1} of 3")
        expect(picture).to_have_js_property("naturalWidth", int(names[place][:3]))
    expect(page.locator("#opened").locator(VERDICT)).to_be_in_viewport()
    expect(picture).to_be_in_viewport(ratio=0.99)
    assert picture.evaluate("img => [getComputedStyle(img).objectFit, getComputedStyle(img).filter]") == [
        "contain",
        "none",
    ]
    page.keyboard.press("Escape")
    expect(page.locator(".tile:focus small")).to_have_text(names[1])


def test_a_folder_dropped_on_the_first_tab_goes_to_the_gallery_less_its_documents(visit, server, tmp_path):
    (tmp_path / "trip" / "day 1").mkdir(parents=True)
    shutil.copy(CAT, tmp_path / "trip")
    shutil.copy(COFFEE, tmp_path / "trip" / "day 1")
    for name in ("notes.txt", "._cat.jpg"):
        (tmp_path / "trip" / name).write_text("private")
    page = visit(server.url, (200, 553))  # too narrow for one row of tabs
    session, data = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(tmp_path / "trip")], "dragOperationsMask": 1},
    )
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 100, "y": 400, "data": data})
    expect(page.locator(".tile:visible:has(img) small")).to_have_text(["trip/day 1/coffee.jpg", "trip/cat.jpg"])
    expect(page.locator("#many .notice")).to_contain_text("passed over: 1")


def test_a_folder_gives_the_files_that_predict_finds_and_names_the_rest_in_a_small_notice(visit, server, tmp_path):
    for kind in FORMATS:
        Image.open(CAT).resize((48, 32)).save(tmp_path / f"scan {kind}", kind)
    for number, start in enumerate([b"BMW service", b"P1 tasks", b"\0\0\0\x18ftypmp42", b"RIFF1234WAVE", b""] * 6):
        (tmp_path / f"a document with a long name {number}").write_bytes(start * 9)
    page = visit(server.url, (320, 553), tab="Many files")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.locator("#results h2")).to_have_text(f"{len(FORMATS)} answered")
    found = {f"{tmp_path.parent}/{row['file']}" for row in downloaded(page)}
    assert found == {file.path for file in find_images(tmp_path)}
    notice = page.locator("#many .notice")
    expect(notice).to_contain_text("passed over: 30")  # though a button has been clicked since
    assert notice.bounding_box()["height"] < 553 / 5
    button(page, "Dismiss").click()
    expect(notice).to_be_hidden()


def test_back_closes_the_viewer_and_is_not_used_up_by_one_that_was_closed(visit, server):
    page = visit(server.url, tab="Many files")
    page.evaluate("location.hash = 'second'")
    choose(page, [CAT], "#many")
    for close in (lambda: page.evaluate("history.back()"), *[button(page, "Close").click] * 2):
        page.locator(".tile:has(img)").click()
        expect(page.locator("#opened")).to_be_visible()
        close()
        expect(page.locator("#opened")).to_be_hidden()
        expect(page).to_have_url(f"{server.url}/#second")
    page.evaluate("history.back()")
    expect(page).to_have_url(f"{server.url}/")
