"""The Teach tab in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

import howsure
from howsure.teach.listing import PILE
from tests.browsing import PHONE, VERDICT, as_file, button, choose, gesture, wait_until
from tests.howsure.teach.test_learner import with_pile
from tests.howsure.teach.test_store import files_in
from tests.pictures import blot, class_folders, encoded

ODD = "=1+1 {{7+7}} 100%25 &amp; 'é'"
LAST, NOTICE, ASKED = "[data-region=last]", "#teach .notice", "#teach .mount img"


@pytest.fixture(scope="module")
def running(teaching, tmp_path_factory):
    root = tmp_path_factory.mktemp("tab") / "new"
    with teaching(root) as server:
        yield root, server.url


@pytest.fixture
def root(running):
    """The one server's folder, emptied."""
    for folder in running[0].iterdir():
        shutil.rmtree(folder)
    return running[0]


@pytest.fixture
def open_tab(visit, running):
    def opened(size=(1200, 900), url=running[1]):
        return visit(url, size, shows="#teach .naming")

    return opened


def step(page, name):
    page.locator(f".steps [data-view={name}]").click()
    expect(page.locator(f".steps [data-view={name}]")).to_have_attribute("aria-pressed", "true")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def make_class(page, name):
    page.get_by_label("New class").fill(name)
    page.keyboard.press("Enter")
    expect(card(page, name)).to_be_visible()


def photos(kind, count):
    return [as_file(f"{seed}.png", encoded(blot(kind, seed))) for seed in range(count)]


def learnt(page, count):
    expect(page.locator("#standing .figure")).to_contain_text(f"From {count} photos")
    expect(page.locator("#standing .activity")).to_have_text("Up to date")


def test_from_an_empty_folder_to_a_saved_model_by_files(open_tab, root, tmp_path):
    page = open_tab()
    expect(page.locator("#teach")).to_contain_text("Make a class for each kind of thing")
    make_class(page, "red")
    card(page, "red").locator("input").set_input_files([*photos(0, 8), as_file("notes.jpg", b"no image")])
    expect(page.locator(NOTICE)).to_contain_text("Not added: 1 of 9. notes.jpg: not an image")
    page.get_by_label("Choose photos").set_input_files(photos(1, 8))
    page.get_by_label("Class name").fill(ODD)
    page.keyboard.press("Enter")
    learnt(page, 16)
    assert (root / ODD / "3.png").read_bytes() == encoded(blot(1, 3))
    button(page, "Save model").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="as a zip").click()
    download.value.save_as(tmp_path / "model.zip")
    answers = howsure.load(tmp_path / "model.zip").predict_many([blot(0, 50), blot(1, 50)])
    assert [answer.top[0].label for answer in answers] == ["red", ODD]
    expect(page.locator("#standing pre").first).to_contain_text(f"howsure serve --model {root.with_name('saved')}/")
    expect(page.locator(".saved")).to_contain_text("Saved.")
    (root / "red" / "0.png").unlink()
    expect(page.locator(".saved")).to_contain_text("Changed since it was saved.")
    page.get_by_role("tab", name="The model").click()
    expect(page.locator("#model")).to_contain_text(ODD)


def test_from_an_empty_folder_to_a_saved_model_by_camera(open_tab, root):
    page = open_tab(PHONE)
    make_class(page, "desk")
    card(page, "desk").get_by_role("button", name="Camera").click()
    for holds in (1, 2):
        button(page, "Hold to take photos").hover()
        expect(button(page, "Hold to take photos")).to_be_enabled()
        page.mouse.down()
        wait_until(page, lambda: len(list(root.glob("desk/burst-*/3.jpg"))) == holds)  # noqa: B023
        page.mouse.up()
    button(page, "Done").click()
    make_class(page, "red")
    gesture(page, "drop", "0.png", encoded(blot(0, 0)), ".card[data-into=red] .strip")
    expect(card(page, "red")).to_contain_text("1 photo")
    expect(card(page, "desk")).to_contain_text(" subject")
    assert card(page, "desk").locator(".aside").inner_text().endswith(("of 1 subject", "of 2 subjects"))
    assert not page.evaluate("document.querySelector('#burst video').srcObject")
    button(page, "Save model").click()
    line = page.locator("#standing pre").first
    expect(page.locator("#standing")).not_to_have_attribute("aria-busy", "true")
    frame = next(root.glob("desk/*/2.jpg"))
    assert howsure.load(line.inner_text().split()[-1]).predict(frame).top[0].label == "desk"
    button(page, "Try it").click()
    button(page, "Live").click()
    expect(page.locator("#webcam .bars li:not(.none) .name").first).to_have_text("desk")


def test_a_dropped_folder_gives_classes_that_can_be_edited_and_all_of_it_undone(open_tab, root, tmp_path):
    page, dropped = open_tab(), with_pile(class_folders(tmp_path / "mine", {"red": 3, "green": 3}), 2)
    page.locator("#teach").get_by_label("Choose a folder").set_input_files(dropped)
    button(page, "As their folders say").click()
    expect(page.locator(LAST)).to_contain_text("Added 8 photos to several classes")
    assert files_in(root) == files_in(dropped)
    card(page, "red").get_by_role("button", name="Edit").click()
    page.get_by_label("Name", exact=True).fill("test")
    button(page, "Rename").click()
    expect(page.locator(NOTICE)).to_contain_text("Choose another word")
    page.get_by_label("Name", exact=True).fill(ODD)
    button(page, "Rename").click()
    expect(page.locator("#teach h2")).to_have_text(ODD)
    gesture(page, "paste", "image.png", encoded(blot(0, 9)))
    expect(page.locator(LAST)).to_contain_text("Added image.png")
    page.get_by_alt_text("image.png").click()
    button(page, "Move to…").click()
    button(page, "green").click()
    expect(page.locator(LAST)).to_contain_text("Moved image.png to green")
    button(page, "Remove class").click()
    expect(page.locator("#teach .card")).to_have_count(1)
    step(page, "history")
    for words in ("Removed the class", "Moved image.png", "Added image.png", "Renamed red"):
        page.locator(".done", has_text=words).get_by_role("button").click()
        expect(page.locator(".done", has_text=words)).to_have_count(0)
    assert files_in(root) == files_in(dropped)


def test_a_pile_is_labelled_by_keyboard_and_a_kill_loses_nothing(open_tab, teaching, tmp_path):
    root = with_pile(class_folders(tmp_path / "data", {"red": 6, "green": 6}), 6)

    def press(key):
        name = page.locator(ASKED).get_attribute("alt")
        page.keyboard.press(key or "12"[name.startswith("red")])
        expect(page.locator(ASKED)).not_to_have_attribute("alt", name)
        return name

    with teaching(root) as server:
        page, before = open_tab(url=server.url), sorted(files_in(root).values())
        learnt(page, 12)
        step(page, "label")
        expect(page.locator(".suggestion")).to_contain_text("%")
        skipped = press("s")
        press("z")
        assert press("Enter") == skipped
        removed, last = press("Delete"), press(None)
        server.process.kill()
        server.process.wait()
        page.keyboard.press("1")
        expect(page.locator(NOTICE)).to_contain_text("could not be reached")
    assert sorted(files_in(root, hidden=True).values()) == before
    with teaching(root, GRADIO_SERVER_PORT=str(server.port)):
        expect(page.locator(NOTICE)).to_be_hidden()
        press("z")
        expect(page.locator(ASKED)).to_have_attribute("alt", last)
        press("z")
        expect(page.locator(ASKED)).to_have_attribute("alt", removed)
        for _ in range(4):
            press(None)
        page.keyboard.press("12"[page.locator(ASKED).get_attribute("alt").startswith("red")])
        expect(page.locator("#teach h2")).to_have_text("No photos are waiting")
        learnt(page, 18)
    assert sorted(files_in(root).values()) == before
    assert all(file.name.startswith(file.parent.name) for file in root.glob("*/* *.png"))


def test_confident_photos_wait_for_a_person_and_doubts_are_mended_in_place(open_tab, root):
    page = open_tab()
    with_pile(class_folders(root, {"red": 30, "green": 30}), 12)  # on disk, while the page is open
    (root / "red" / "0.png").rename(root / "green" / "<img src=x onerror=alert(1)>.png")
    (root / "red" / "bad \udcff.jpg").touch()
    blot(0, 77).save(root / "green" / "meant.png")
    shutil.copy(root / "red" / "1.png", root / "green" / "twice.png")
    learnt(page, 60)
    step(page, "check")
    card(page, "<img src=x onerror=alert(1)>.png").get_by_role("button", name="It is red").click()
    expect(page.locator(LAST)).to_contain_text("Moved <img src=x onerror=alert(1)>.png to red")
    page.locator(".doubt", has_text="The file is empty").get_by_role("button", name="Remove").click()
    expect(page.locator(LAST)).to_contain_text("Removed bad")
    page.locator(".doubt", has_text="the same picture").get_by_role("button", name="It is red").click()
    expect(page.locator(LAST)).to_contain_text("Moved twice.png to red")
    card(page, "meant.png").get_by_role("button", name="Keep in green").click()
    learnt(page, 61)
    expect(card(page, "meant.png")).to_have_count(0)
    assert (root / "green" / "meant.png").exists()
    step(page, "confirm")
    names = [image.get_attribute("alt") for image in page.locator(".ticks img").all()]
    assert len(list(root.glob(f"{PILE}/*"))) == 12 and len(names) > 2
    page.get_by_alt_text(names[0]).click()
    page.keyboard.press("Enter")
    expect(page.locator(LAST)).to_contain_text(f"Labelled {len(names) - 1} photos")
    assert sorted(file.name for file in root.glob(f"{names[0].split()[0]}/[rg]* *.png")) == sorted(names[1:])
    expect(page.get_by_alt_text(names[0])).to_have_count(0)


def test_a_wrong_answer_is_corrected_and_the_next_one_knows_it(open_tab, root):
    page, blue = open_tab(), encoded(blot(2, 0))
    page.get_by_role("tab", name="One photo").click()
    expect(page.locator("#answer")).to_contain_text("There is no model yet")
    button(page, "Live").click()
    expect(page.locator("#one .notice")).to_contain_text("There is no model yet")
    class_folders(root, {"red": 4, "green": 4})
    expect(page.locator("#answer")).to_contain_text("This model knows 2 things")
    choose(page, as_file("new.png", blue))
    button(page, "This is really…").click()
    page.get_by_label("Class name").fill("blue")
    page.keyboard.press("Enter")
    expect(page.locator("#one .bars li:not(.none) .name").first).to_have_text("blue")
    assert (root / "blue" / "new.png").read_bytes() == blue
    page.locator("#one").get_by_role("button", name="Undo").click()
    expect(page.locator("#one .bars")).not_to_contain_text("blue")
    expect(page.locator(VERDICT)).to_be_visible()
    assert not (root / "blue").exists()
