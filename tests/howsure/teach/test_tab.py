"""The Teach tab in Chromium."""

import random
import shutil

import pytest
from playwright.sync_api import expect

import howsure
from howsure.teach.folder.listing import PILE
from tests.browsing import PHONE, VERDICT, as_file, button, choose, gesture, wait_until
from tests.howsure.teach.test_learner import with_pile
from tests.howsure.teach.test_store import files_in
from tests.pictures import blot, class_folders, encoded
from training.data.labels.names import MODEL_CHOSEN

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
        return visit(url, size, shows="#teach .work > *:first-child")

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


def look(page):
    """Take a moment to see the photo that is asked about, and return its name."""
    wait_until(page, lambda: page.locator(ASKED).evaluate("picture => picture.complete"))
    page.wait_for_timeout(350)
    return page.locator(ASKED).get_attribute("alt")


def are_all_in_their_classes(root):
    return all(path.startswith(path.split("/")[-1].split()[0]) for path in files_in(root) if " " in path)


def learnt(page, count):
    expect(page.locator("#standing .accuracy")).to_contain_text(f"From {count} photos")
    expect(page.locator("#standing .activity")).to_have_text("Up to date")


def test_from_an_empty_folder_to_a_saved_model_by_files(open_tab, root, tmp_path):
    page = open_tab()
    expect(page.locator("#teach")).to_contain_text("Make a class for each kind of thing")
    make_class(page, "red")
    card(page, "red").locator("input").set_input_files([*photos(0, 8), as_file("notes.jpg", b"no image")])
    expect(page.locator(NOTICE)).to_contain_text("Not added: 1 of 9.\nnotes.jpg: not an image")
    card(page, "red").locator("input").set_input_files(photos(0, 1))
    expect(page.locator(NOTICE)).to_contain_text("0.png: The folder has this photo already")
    page.get_by_label("Choose photos").set_input_files(photos(1, 8))
    page.get_by_label("Class name").fill("test")
    page.keyboard.press("Enter")
    expect(page.locator("#chooser .notice")).to_contain_text("Choose another word")
    page.get_by_label("Class name").fill(ODD)
    page.keyboard.press("Enter")
    learnt(page, 16)
    assert (root / ODD / "3.png").read_bytes() == encoded(blot(1, 3))
    button(page, "Save model").click()
    expect(page.locator(NOTICE)).to_contain_text("notes.jpg")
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
    wait_until(page, lambda: page.inner_text("#burst .taken") == f"{len(files_in(root))} photos in 2 holds")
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


def test_inspection_is_shown_a_good_part_by_camera_and_then_fails_another(open_tab, teaching, tmp_path):
    with teaching(root := tmp_path / "parts", "--recipe", "inspection") as server:
        page = open_tab(PHONE, server.url)
        expect(page.locator("#teach")).to_contain_text("Teach it what a good part looks like")
        make_class(page, "good")
        card(page, "good").get_by_role("button", name="Camera").click()
        button(page, "Hold to take photos").hover()
        expect(button(page, "Hold to take photos")).to_be_enabled()
        page.mouse.down()
        wait_until(page, lambda: len(files_in(root)) > 5)
        page.mouse.up()
        button(page, "Done").click()
        expect(page.locator("#standing")).to_contain_text("With 1 good subject, there are too few")
        expect(page.locator("#standing")).to_contain_text("How many faults it misses has not been measured")
        button(page, "Try it").click()
        choose(page, as_file("other.png", encoded(blot(0, 0))))
        expect(page.locator(VERDICT)).to_contain_text("Fail")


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
    expect(page.locator(LAST)).to_contain_text("Moved image.png to 'green'")
    button(page, "Remove class").click()
    expect(page.locator("#teach .card")).to_have_count(1)
    step(page, "history")
    picture = page.locator(".done", has_text="Moved image.png").get_by_alt_text("image.png")
    wait_until(page, lambda: picture.evaluate("picture => picture.naturalWidth"))
    for words in ("Removed the class", "Moved image.png", "Added image.png", "Renamed 'red'"):
        page.locator(".done", has_text=words).get_by_role("button").click()
        expect(page.locator(".done", has_text=words)).to_have_count(0)
    assert files_in(root) == files_in(dropped)


def test_a_pile_is_labelled_by_keyboard_and_a_kill_loses_nothing(open_tab, teaching, tmp_path):
    root = with_pile(class_folders(tmp_path / "data", {"red": 6, "green": 6}), 6)

    def press(key):
        name = look(page)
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
        look(page)
        page.keyboard.press("1")
        expect(page.locator(NOTICE)).to_contain_text("could not be reached")
    assert sorted(files_in(root, hidden=True).values()) == before
    with teaching(root, GRADIO_SERVER_PORT=str(server.port)):
        expect(page.locator(NOTICE)).to_be_hidden()
        button(page, "Undo").click()
        expect(page.locator(ASKED)).to_have_attribute("alt", last)
        expect(page.locator(".suggestion")).to_contain_text("%")
        assert press("Enter") == last
        press("z")
        expect(page.locator(ASKED)).to_have_attribute("alt", last)
        press("z")
        expect(page.locator(ASKED)).to_have_attribute("alt", removed)
        for _ in range(4):
            press(None)
        page.keyboard.press("12"[look(page).startswith("red")])
        expect(page.locator("#teach h2")).to_have_text("No photos are waiting")
        learnt(page, 18 - len(list(root.glob(f"*/{MODEL_CHOSEN}/*"))))
    assert sorted(files_in(root).values()) == before
    assert are_all_in_their_classes(root)


def test_confident_photos_wait_for_a_person_and_doubts_are_mended_in_place(open_tab, root):
    page = open_tab()
    with_pile(class_folders(root, {"red": 30, "green": 30}), 30)  # on disk, while the page is open
    (root / "red" / "0.png").rename(root / "green" / "<img src=x onerror=alert(1)>.png")
    (root / "red" / "bad \udcff.jpg").touch()
    blot(0, 77).save(root / "green" / "meant.png")
    shutil.copy(root / "red" / "1.png", root / "green" / "twice.png")
    learnt(page, 60)
    step(page, "check")
    card(page, "<img src=x onerror=alert(1)>.png").get_by_role("button", name="It is 'red'").click()
    expect(page.locator(LAST)).to_contain_text("Moved <img src=x onerror=alert(1)>.png to 'red'")
    page.locator(".doubt", has_text="The file is empty").get_by_role("button", name="Remove").click()
    expect(page.locator(LAST)).to_contain_text("Removed bad")
    expect(page.locator(".doubt", has_text="the same picture").locator("img")).to_have_count(2)
    button(page, "Both are 'red'").click()
    expect(page.locator(LAST)).to_contain_text("Moved twice.png to 'red'")
    card(page, "meant.png").get_by_role("button", name="Keep in 'green'").click()
    learnt(page, 61)
    expect(card(page, "meant.png")).to_have_count(0)
    assert (root / "green" / "meant.png").exists()
    step(page, "confirm")
    names = [image.get_attribute("alt") for image in page.locator(".ticks img").all()]
    assert len(list(root.glob(f"{PILE}/*"))) == 30 and len(names) > 2
    page.get_by_alt_text(names[0]).click()
    (root / PILE / names[1]).rename(root / names[1].split()[0] / names[1])  # someone else labels one of them
    page.wait_for_timeout(2500)
    assert [image.get_attribute("alt") for image in page.locator(".ticks img").all()] == names
    page.keyboard.press("Enter")
    wait_until(page, lambda: not page.get_by_alt_text(names[0]).count())
    page.keyboard.press("Enter")  # too soon for the next screen to have been seen
    page.wait_for_timeout(500)
    expect(page.locator(LAST)).to_contain_text(f"Labelled {len(names) - 2} photos")
    expect(page.locator(NOTICE)).to_contain_text("someone else got there first: 1 photo")
    assert sorted(file.name for file in root.glob(f"{names[0].split()[0]}/{MODEL_CHOSEN}/*")) == sorted(names[2:])
    expect(page.locator("#teach .work")).to_contain_text("Picked at random")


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
    assert (root / "blue" / MODEL_CHOSEN / "new.png").read_bytes() == blue
    page.locator("#one").get_by_role("button", name="Undo").click()
    expect(page.locator("#one .bars")).not_to_contain_text("blue")
    expect(page.locator(VERDICT)).to_be_visible()
    assert not (root / "blue").exists()
    button(page, "This is really…").click()
    button(page, "red").click()
    expect(page.locator("#one .correction")).to_contain_text("It is now in 'red'")
    page.get_by_role("tab", name="Teach").click()
    page.locator(LAST).get_by_role("button", name="Undo").click()
    page.get_by_role("tab", name="One photo").click()
    expect(button(page, "This is really…")).to_be_visible()
    expect(page.locator("#one .correction")).not_to_contain_text("It is now in")


def test_two_people_label_at_a_human_pace_and_each_label_lands_on_the_photo_that_was_seen(open_tab, root):
    with_pile(class_folders(root, {"red": 4, "green": 4}), 16)
    people, chance, answered = [open_tab(), open_tab(PHONE)], random.Random(0), []
    for page in people:
        step(page, "label")
    seen = {page: look(page) for page in people}
    while seen:
        assert len(set(seen.values())) == len(seen)
        page = chance.choice(list(seen))  # the other is still judging what they saw some time ago
        assert page.locator(ASKED).get_attribute("alt") == seen[page]
        page.keyboard.press("12"[seen[page].startswith("red")])
        expect(page.locator(LAST)).to_contain_text(f"Labelled {seen[page]}")
        answered.append(seen.pop(page))
        page.wait_for_timeout(chance.randrange(400))
        if page.locator(ASKED).count():
            seen[page] = look(page)
    assert len(answered) == len(set(answered)) == 16 and are_all_in_their_classes(root)
    other = people[page is people[0]]
    own = other.locator(LAST).inner_text()
    other.reload()
    expect(other.locator(LAST)).to_have_text(own, use_inner_text=True)
    expect(open_tab().locator(LAST)).to_be_empty()


def test_a_bare_pile_is_sorted_by_ticking_look_alikes(open_tab, root):
    with_pile(root, 30)
    wait_until(page := open_tab(), lambda: page.inner_text(".steps [data-view=label]").endswith("30"))
    page.goto(page.url.partition("#")[0])
    expect(page.locator(".look-alikes img")).to_have_count(12)
    name = look(page)
    label = name.split()[0]
    ticked = page.locator(f".look-alikes img[alt^={label}]").all()[:3]
    names = [image.get_attribute("alt") for image in ticked]
    for image in ticked:
        image.click()
    page.keyboard.press("Enter")
    page.get_by_label("Class name").fill(label)
    page.keyboard.press("Enter")
    expect(page.locator(LAST)).to_contain_text(f"Labelled 4 photos as '{label}'")
    assert sorted(file.name for file in root.glob(f"{label}/{MODEL_CHOSEN}/*")) == sorted([name, *names])
    name = look(page)
    expect(page.locator(".asking")).to_contain_text("Picked at random")
    expect(page.locator(".look-alikes")).to_have_count(0)
    page.keyboard.press("o")
    page.get_by_label("Class name").fill(f"{label}s")
    page.keyboard.press("Enter")
    button(page, f"Use '{label}'").click()
    expect(page.locator(LAST)).to_contain_text(f"Labelled {name} as '{label}'")
    assert (root / label / name).exists()


def test_classes_are_merged_or_sent_to_the_pile_and_back_and_reload_keep_their_meaning(open_tab, root, tmp_path):
    page = open_tab()
    class_folders(root, {"red": 2, "rot": 2, "Camera 2021": 2})
    card(page, "rot").get_by_role("button", name="Edit").click()
    expect(page.locator("#teach h2")).to_have_text("rot")
    page.reload()
    page.get_by_label("Name", exact=True).fill("Red")
    button(page, "Rename").click()
    button(page, "Merge this class into 'red'").click()
    expect(page.locator(LAST)).to_contain_text("Merged 'rot' into 'red'")
    expect(card(page, "red")).to_contain_text("4 photos")
    card(page, "Camera 2021").get_by_role("button", name="Edit").click()
    expect(page.locator("#teach h2")).to_have_text("Camera 2021")
    page.go_back()
    card(page, "Camera 2021").get_by_role("button", name="Edit").click()
    button(page, "Not a class: send to the pile").click()
    expect(page.locator(".steps [data-view=label]")).to_have_text("Label 2")
    dropped = class_folders(tmp_path / "mine", {"red": 1, "green": 1}, 50)
    # A folder cannot be dropped from a test, so the card's input is made to take one, even after the view refreshes.
    takes_a_folder = "input => { input.webkitdirectory = true; input.removeAttribute = () => {}; }"
    card(page, "red").locator("input").evaluate(takes_a_folder)
    with page.expect_file_chooser() as choosing:
        card(page, "red").locator("input").click()
    choosing.value.set_files(dropped)
    button(page, "As their folders say").click()
    expect(card(page, "green")).to_contain_text("1 photo")
