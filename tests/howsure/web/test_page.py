"""The real page, in headless Chromium."""

import base64
import csv
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from howsure.web.answer_card import FOR_RIVAL, FOR_TOP, two_colour_map
from model.images.reader import MAX_BYTES
from model.text import percent
from tests.conftest import ODD_CLASSES
from tests.pictures import CAT, COFFEE, blot, class_folders, encoded
from tests.running import ROOT, serving, train_tiny

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, open no dialog and ask nothing of another host."""
    context, trouble = browser.new_context(), []

    def open_page(server, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("request", lambda r: r.url.startswith((server.url, "data:", "blob:")) or trouble.append(r.url))
        page.on("console", lambda m: "Content Security Policy" in m.text and trouble.append(m.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message) or dialog.dismiss())
        page.goto(server.url)
        expect(page.locator("#answer")).to_contain_text("This model knows")
        return page

    yield open_page
    context.close()
    assert trouble == []


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def upload(page, files, where="#photo"):
    page.locator(f"{where} input[type=file]").set_input_files(files)


def test_an_upload_shows_five_classes_and_the_panel_and_the_rival_can_change(visit, server, shipped):
    page, top = visit(server), shipped.predict(CAT).top
    upload(page, CAT)
    expect(page.locator(".bars .name")).to_have_text([entry.label for entry in top])
    expect(page.locator(".bars .value:visible")).to_have_text([percent(entry.probability) for entry in top])
    expect(page.locator(".meaning")).to_contain_text(re.compile(r"\d+ of [\d,]+ were right"))
    page.get_by_label("Show raw softmax").check()
    expect(page.locator(".bars .value:visible")).to_have_count(10)

    classes, confusion, maps = shipped.metadata.classes, shipped.metadata.held_out.confusion, []
    for rival in (top[1].label, "ship"):
        row, column = confusion[classes.index("cat")], classes.index(rival)
        if maps:
            page.locator("select.rival").select_option(str(column))
        panel = page.locator("div[data-rival]:visible")
        expect(panel.locator("tr").nth(1)).to_have_text(f"cat called {rival}{row[column]} of {sum(row)}")
        maps.append(page.locator(".frame img:visible").get_attribute("src"))
    assert maps[0] != maps[1]

    upload(page, as_file("again.heic", (ROOT / "tests" / "model" / "cat.heic").read_bytes()))
    expect(page.locator("div[data-rival]:visible")).not_to_contain_text("ship")
    chosen = page.locator("select.rival").input_value()
    assert page.locator(".frame img:visible").get_attribute("data-rival") == chosen


def test_an_unrelated_example_is_called_unfamiliar_by_keyboard_at_phone_width(visit, server):
    page = visit(server, width=360)
    page.get_by_role("button", name="Example: coffee").press("Enter")
    expect(page.locator("#answer h2")).to_contain_text("Unfamiliar")
    page.locator("#answer summary").press("Enter")
    expect(page.locator(".mapped")).to_be_visible()
    for tab in ("One photo", "The model"):
        page.get_by_role("tab", name=tab).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("gesture", ["paste", "drop"])
def test_a_photo_can_be_pasted_or_dropped_anywhere(visit, server, gesture):
    page = visit(server)
    page.evaluate(
        """([gesture, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "cat"));
            const details = {clipboardData: data, dataTransfer: data, bubbles: true};
            const Kind = gesture === "paste" ? ClipboardEvent : DragEvent;
            document.querySelector("h1").dispatchEvent(new Kind(gesture, details));
        }""",
        [gesture, list(CAT.read_bytes())],
    )
    expect(page.locator(".bars .name").first).to_have_text("cat")


def test_bad_files_are_named_and_a_good_one_follows(visit, server):
    page = visit(server)
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'
    for name, content, cause in [
        ("<i>.jpg", CAT.read_bytes()[:4000], "truncated"),
        ("a.svg", svg, "SVG"),
        ("b.png", b"", "empty"),
    ]:
        upload(page, as_file(name, content))
        expect(page.locator("#answer [role=alert]")).to_contain_text(re.compile(f"{name}: .*{cause}"))
    upload(page, CAT)
    expect(page.locator(".bars .name").first).to_have_text("cat")


def test_a_batch_survives_its_bad_files_and_downloads_as_csv(visit, server, tmp_path):
    (tmp_path / "=bad é.jpg").write_text("no picture")
    (tmp_path / "huge.jpg").write_bytes(bytes(MAX_BYTES + 1))
    page = visit(server)
    page.get_by_role("tab", name="Many files").click()
    upload(page, [CAT, tmp_path / "=bad é.jpg", tmp_path / "huge.jpg", COFFEE], "#batch")
    expect(page.locator("#results h2")).to_have_text("2 answered, 2 unreadable")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    cat, bad, huge, coffee = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (cat["file"], cat["label_1"], coffee["verdict"], bad["file"]) == (
        "cat.jpg",
        "cat",
        "unfamiliar",
        "'=bad é.jpg",
    )
    assert "not an image" in bad["error"] and "50 MB" in huge["error"]


def test_two_oddly_named_classes_stay_text_and_the_map_lies_on_the_evidence(visit, odd_model, tmp_path):
    photo = Image.fromarray(np.random.default_rng(0).integers(90, 160, (32, 128, 3), dtype=np.uint8))
    photo.paste(blot(0, 0).getpixel((15, 15)), (66, 2, 94, 16))  # the part that is kept runs from 32 to 96
    with serving(tmp_path, HOWSURE_MODEL=str(odd_model)) as server:
        page = visit(server)
        upload(page, as_file("wide.png", encoded(photo)))
        expect(page.locator(".bars .name")).to_have_text(ODD_CLASSES)
        whole, overlay = (page.locator(part).bounding_box() for part in (".mapped .photo", ".frame img"))
        source = page.locator(".frame img").get_attribute("src")
        page.get_by_role("tab", name="The model").click()
        expect(page.locator(".matrix th[scope=row]")).to_have_text(ODD_CLASSES)
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
    row, column = divmod((drawn[..., 3] * (drawn[..., :3] == FOR_TOP).all(-1)).argmax(), 32)
    across = (overlay["x"] - whole["x"] + overlay["width"] * (column + 0.5) / 32) / whole["width"]
    assert 66 <= across * 128 <= 94 and row <= 16


def test_a_hundred_classes_fit_a_phone(visit, tmp_path):
    data = class_folders(tmp_path / "data", {f"class number {k}": 5 for k in range(100)})
    train_tiny(data, tmp_path / "model", "epochs=1")
    with serving(tmp_path, HOWSURE_MODEL=str(tmp_path / "model")) as server:
        page = visit(server, width=360)
        upload(page, data / "class number 0" / "0.png")
        expect(page.locator(".bars li")).to_have_count(5)
        expect(page.locator("select.rival option")).to_have_count(99)
        page.get_by_role("tab", name="The model").click()
        expect(page.locator("svg.matrix")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_two_colours_share_one_scale():
    drawn = np.asarray(two_colour_map(np.float32([[4, -1, 0]])))[0]
    assert (tuple(drawn[0, :3]), tuple(drawn[1, :3])) == (FOR_TOP, FOR_RIVAL)
    assert drawn[:, 3] / drawn[0, 3] == pytest.approx([1, 0.25, 0], abs=0.01)
