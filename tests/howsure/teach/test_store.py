"""The folder as a store: whatever is done to it, no file is lost, and all of it can be undone."""

import errno
import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsure.teach.folder import store as module
from howsure.teach.folder.journal import Journal
from howsure.teach.folder.listing import PILE, Listing
from howsure.teach.folder.names import class_name, classes_by_folder, photo_name, similar_class
from howsure.teach.folder.store import Store
from model.errors import UserError
from tests.pictures import blot, class_folders, encoded
from training.data.labels.names import MODEL_CHOSEN
from training.data.training_set import list_classes
from training.progress import Progress
from training.recipe import pretrained_recipe

PNG = encoded(blot(0, 99))


def files_in(root, hidden=False):
    found = {file.relative_to(root).as_posix(): file for file in root.rglob("*") if file.is_file()}
    shown = {name: file for name, file in found.items() if not name.startswith(".")}
    removed = {name: file for name, file in found.items() if name.startswith(".howsure/removed/")}
    return {name: file.read_bytes() for name, file in (shown | (removed if hidden else {})).items()}


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "data", {"red": 2, "green": 2, PILE: 2})


STEPS = st.tuples(
    st.sampled_from(["make", "rename", "merge", "drop", "add", "add", "label", "label", "remove", "undo", "restart"]),
    st.sampled_from(["red", "Red", "green", "blue", PILE]),
    st.integers(0, 20),
)


@given(st.lists(STEPS, max_size=14))
def test_no_order_of_actions_loses_a_file_and_undoing_them_all_restores_the_folder(steps):
    with tempfile.TemporaryDirectory() as temp:
        root = class_folders(Path(temp), {"red": 2, "green": 2, PILE: 2})  # each holds a 0.png and a 1.png
        store, before = Store(root), files_in(root)
        contents = Counter(before.values())
        for action, (kind, name, number) in ((str(place), step) for place, step in enumerate(steps)):
            photos, content = sorted(store.listing.found)[number % 4 :][:2], b"photo %d" % number
            shown = files_in(root).values()
            with suppress(UserError):
                match kind:
                    case "make":
                        store.make_class(action, name)
                    case "rename":
                        store.rename_class(action, ["red", "green", "blue"][number % 3], name)
                    case "merge":
                        store.merge_class(action, ["red", "green", "blue"][number % 3], name)
                    case "drop":
                        store.remove_class(action, name)
                    case "add":
                        store.add(action, name, "0.png", content, make=number % 2, correction=number % 3 == 0)
                        contents[content] += content not in shown
                    case "label":
                        store.label(action, photos, name, make=number % 2, model_chosen=photos[:1])
                    case "remove":
                        store.remove(action, photos)
                    case "undo":
                        store.undo(str(number % len(steps)))
                    case "restart":
                        store = Store(root)
            assert Counter(files_in(root, hidden=True).values()) == contents
            assert store.listing == Listing.of(store.root)
        for action in reversed(Store(root).journal.undo_stack):
            store.undo(action)
        assert (files_in(root), store.listing.classes) == (before, ["green", "red"])
        assert Counter(files_in(root, hidden=True).values()) == contents


def test_looking_changes_nothing(root):
    before = sorted(root.rglob("*"))
    Store(root).look()
    assert sorted(root.rglob("*")) == before


UNSAFE = ["..", ".", ".hidden", "a/b", "../out", "a\\b", "CON", "nul.txt", "dot.", "a\0b", "a\u202eb", " ", "_"]
MISREAD = ["test", "Validation", "val images", "_unlabelled", MODEL_CHOSEN, "no_label", "__MACOSX", "RED", "test tube"]


@pytest.mark.parametrize("name", [*UNSAFE, *MISREAD, "x" * 61, "🙂" * 55])
def test_a_name_that_is_unsafe_or_that_train_would_misread_is_refused(root, name):
    store = Store(root)
    store.make_class("0", "bullet train")
    for attempt in (lambda: store.make_class("1", name), lambda: store.rename_class("2", "green", name)):
        with pytest.raises(UserError):
            attempt()
    assert sorted(path.name for path in root.iterdir()) == [".howsure", PILE, "bullet train", "green", "red"]
    assert list(root.parent.iterdir()) == [root]


WORDS = ["train", "Training", "test", "tube", "valid", "invalid", "set", "burst-", "data", "_", "é", "pred", "1", "."]


@given(st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=2).map(" ".join), min_size=2, max_size=4))
def test_train_reads_any_classes_that_were_allowed_as_just_those(wanted):
    with tempfile.TemporaryDirectory() as temp:
        store, names = Store(Path(temp)), []
        for name in [*wanted, "mug", "cup"]:
            with suppress(UserError):
                names += [class_name(name, names)] * (len(names) < 2 or name in wanted)
        for number, name in enumerate(names):
            store.add("0", name, f"camera/burst-{number}/1.png", encoded(blot(number, 0)), make=True)
        entries, classes = list_classes(temp, pretrained_recipe(), Progress())
        assert (classes, {entry.split for entry in entries}) == (sorted(names), {"train"})


def test_a_class_can_be_respelt(root):
    store = Store(root)
    assert store.rename_class("1", "red", " Red  ") == "Red" and (root / "Red" / "0.png").exists()
    store.undo("1")
    assert store.listing.classes == ["green", "red"]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("a/b/Café 1.PNG", "Café 1.PNG"),
        ("pasted image", "pasted image.png"),
        ("labels.csv", "labels.csv.png"),
        ("..", "__.png"),
        (".hidden.jpg", "_hidden.jpg"),
        ("..\\CON:.jpg", "_._CON_.jpg"),
        ("é" * 300 + ".jpg", "é" * 100 + ".jpg"),
    ],
)
def test_a_photo_keeps_its_name_as_far_as_that_is_safe(given, kept):
    assert photo_name(given, PNG) == kept


def test_a_dropped_folder_is_sorted_as_train_would_read_it():
    paths = ["all/cat/1.jpg", "all/cat/old/2.jpg", "all/dog/burst-1/1.jpg", "all/_unlabelled/3.jpg", "all/4.jpg"]
    assert classes_by_folder(paths) == ["cat", "cat", "dog", PILE, PILE]
    assert classes_by_folder(["mug/burst-1/1.jpg", "mug/burst-2/1.jpg"]) == ["mug", "mug"]
    assert classes_by_folder([f"mug/{MODEL_CHOSEN}/burst-1/1.jpg", "mug/2.jpg"]) == ["mug", "mug"]
    assert classes_by_folder(["control/a/1.jpg", "control/b/1.jpg", "test/c/1.jpg"]) == [PILE] * 3


def test_a_burst_stays_one_subject_when_it_is_moved(root):
    store = Store(root)
    store.add("1", "red", "camera/burst-7/1.png", PNG)
    store.label("2", ["red/burst-7/1.png"], "green")
    assert (root / "green" / "burst-7" / "1.png").read_bytes() == PNG


def test_photos_that_an_undo_took_back_can_be_had_again(root):
    store, before = Store(root), files_in(root)
    store.add("1", "blue", "a.png", PNG, make=True)
    store.undo("1")
    assert (files_in(root), store.listing.classes) == (before, ["green", "red"])
    store.undo(*store.journal.actions)
    assert files_in(root) == before | {"blue/a.png": PNG} and store.listing == Listing.of(store.root)


def test_the_folder_never_gets_a_second_copy_of_a_file(root):
    store, before = Store(root), files_in(root)
    for label in ("red", "green", "new", PILE):
        with pytest.raises(UserError, match=r"already, as red/0\.png"):
            store.add("1", label, "again.png", before["red/0.png"], make=True)
    assert (files_in(root), store.listing.classes, store.journal.actions) == (before, ["green", "red"], {})
    store.add("2", "blue", "again.png", before["red/0.png"], make=True, correction=True)
    store.add("3", "blue", "again.png", before[f"{PILE}/1.png"])
    assert list(store.listing.photos["blue"]) == ["blue/0.png", "blue/1.png"] and len(files_in(root)) == 6


def test_a_photo_that_the_model_chose_keeps_its_mark_wherever_it_goes(root):
    store, content = Store(root), files_in(root)[f"{PILE}/0.png"]

    def place():
        return next(path for path, held in files_in(root).items() if held == content)

    store.label("1", [f"{PILE}/0.png", f"{PILE}/1.png"], "blue", make=True, model_chosen=[f"{PILE}/0.png"])
    assert sorted(store.listing.photos["blue"]) == ["blue/1.png", f"blue/{MODEL_CHOSEN}/0.png"]
    changes = [
        lambda action: store.label(action, [place()], "red"),
        lambda action: store.rename_class(action, "red", "rose"),
        lambda action: store.merge_class(action, "rose", "green"),
        lambda action: store.merge_class(action, "green", PILE),
        lambda action: store.label(action, [place()], "blue"),
    ]
    places = []
    for number, change in enumerate(changes):
        places.append(place())
        change(f"change {number}")
        assert place() != places[-1] and place().endswith(f"/{MODEL_CHOSEN}/0.png")
    for number in reversed(range(len(changes))):
        store.undo(f"change {number}")
        assert place() == places[number]
    store.undo("1")
    assert not list(root.glob(f"*/{MODEL_CHOSEN}")) and not (root / "blue").exists()


def test_a_merge_takes_the_documents_along(root):
    (root / "red" / "notes.txt").write_text("mine")
    (store := Store(root)).merge_class("1", "red", "green")
    assert files_in(root)["green/notes.txt"] == b"mine"
    assert store.listing == Listing.of(root) and len(store.listing.photos["green"]) == 4


@pytest.mark.parametrize(
    ("name", "similar"),
    [("daisies", "daisy"), ("Rose", "roses"), ("tulpis", "tulips"), ("part 2", None), ("dandelion", None)],
)
def test_a_name_that_is_nearly_an_old_one_is_noticed(name, similar):
    assert similar_class(name, ["daisy", "roses", "tulips", "part 1"]) == similar


def test_no_link_or_path_reaches_outside(root, tmp_path):
    outside = class_folders(tmp_path / "outside", {"secret": 1}) / "secret"
    (root / "linked").symlink_to(outside)
    (root / "red" / "burst-1").symlink_to(outside)
    (root / "red" / "link.png").symlink_to(outside / "0.png")
    store = Store(root)
    shutil.rmtree(root / "green")
    (root / "green").symlink_to(outside)  # since it last looked
    for path in ("linked/0.png", "red/link.png", "green/0.png", "../outside/secret/0.png", str(outside / "0.png")):
        for attempt in (store.photo, lambda path: store.remove("1", [path])):
            with pytest.raises(UserError):
                attempt(path)
    for label, name in (("linked", "a.png"), ("green", "a.png"), ("..", "a.png"), ("red", "x/burst-1/a.png")):
        with pytest.raises(UserError):
            store.add("2", label, name, PNG, make=True)
    with (root / ".howsure" / "journal.jsonl").open("a") as journal:
        journal.write('{"action": "3", "deed": "move", "source": "../stolen.png", "target": "red/0.png"}\n')
    with pytest.raises(UserError, match="leads out"):
        store.undo("3")
    assert sorted(file.name for file in tmp_path.rglob("*") if root not in file.parents) == [
        *("0.png", "data", "outside", "secret")
    ]


def test_its_own_folder_may_not_be_a_link(root, tmp_path):
    (tmp_path / "outside").mkdir()
    (root / ".howsure").symlink_to(tmp_path / "outside")
    with pytest.raises(UserError, match="link"):
        Store(root).remove("1", ["red/0.png"])
    assert list((tmp_path / "outside").iterdir()) == []


@pytest.mark.parametrize(
    ("code", "on_windows", "said"),
    [(errno.ENOSPC, None, "is full"), (errno.EROFS, None, "read-only"), (errno.EACCES, 32, "Another program")],
)
def test_what_the_disk_refuses_gets_a_sentence_and_leaves_no_trace(root, monkeypatch, code, on_windows, said):
    def refuse(*_):
        error = OSError(code, os.strerror(code))
        error.winerror = on_windows
        raise error

    store, before = Store(root), files_in(root)
    monkeypatch.setattr(module, "move", refuse)
    for attempt in (lambda: store.add("1", "red", "a.png", PNG), lambda: store.label("2", ["red/0.png"], "green")):
        with pytest.raises(UserError, match=said):
            attempt()
    assert (files_in(root), Store(root).journal.actions) == (before, {})
    assert {file.name for file in (root / ".howsure").iterdir()} <= {"journal.jsonl", "lock"}


@pytest.mark.parametrize("lines", range(4))
def test_an_action_or_an_undo_that_fills_the_disk_half_way_changes_nothing(root, monkeypatch, lines):
    store, append, room = Store(root), Journal.append, iter(range(lines))

    def append_while_there_is_room(journal, step):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "full")
        return append(journal, step)

    store.remove("1", ["red/0.png", "red/1.png"])
    before = files_in(root, hidden=True), store.listing.classes, store.journal.actions
    monkeypatch.setattr(Journal, "append", append_while_there_is_room)
    photos = [f"{PILE}/0.png", f"{PILE}/1.png", "green/0.png"]
    for attempt in (lambda: store.label("2", photos, "new", make=True), lambda: store.undo("1")):
        with pytest.raises(UserError, match="is full"):
            attempt()
        assert (files_in(root, hidden=True), store.listing.classes, store.journal.actions) == before
        assert store.listing == Listing.of(root)


def test_an_action_that_a_kill_cut_short_can_be_undone(root, monkeypatch):
    def killed_at_the_second(source, target):
        if source.name == "1.png":
            raise SystemExit
        source.rename(target)

    before = files_in(root)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(module, "move", killed_at_the_second)
        Store(root).label("1", [f"{PILE}/0.png", f"{PILE}/1.png"], "red")
    with (root / ".howsure" / "journal.jsonl").open("a") as journal:
        journal.write('{"action": "2", "de')
    Store(root).undo("1")
    assert (files_in(root), Store(root).journal.actions) == (before, {})


def test_two_servers_on_one_folder_see_each_others_changes(root):
    one, other = Store(root), Store(root)
    one.label("1", [f"{PILE}/0.png"], "red")
    with pytest.raises(UserError, match="moved or renamed"):
        other.label("2", [f"{PILE}/0.png"], "green")
    other.rename_class("3", "red", "rose")
    with pytest.raises(UserError, match="later change"):
        one.undo("1")
    one.look()
    assert sorted(one.listing.photos["rose"]) == ["rose/0 (2).png", "rose/0.png", "rose/1.png"]


@pytest.mark.parametrize("name", ["mine.png", "notes.txt"])
def test_undoing_a_new_class_leaves_what_was_put_in_it_on_disk(root, name):
    store = Store(root)
    store.make_class("1", "blue")
    (root / "blue" / name).write_bytes(b"mine")
    store.undo("1")
    assert files_in(root)[f"blue/{name}"] == b"mine"
