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

from howsure.teach import store as module
from howsure.teach.listing import PILE, Listing
from howsure.teach.names import class_name, classes_by_folder, photo_name
from howsure.teach.store import Store
from model.errors import UserError
from tests.pictures import blot, class_folders, encoded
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
    st.sampled_from(["make", "rename", "drop", "add", "add", "label", "label", "remove", "undo", "restart"]),
    st.sampled_from(["red", "Red", "green", "blue", PILE]),
    st.integers(0, 20),
)


@given(st.lists(STEPS, max_size=14))
def test_no_order_of_actions_loses_a_file_and_undoing_them_all_restores_the_folder(steps):
    with tempfile.TemporaryDirectory() as temp:
        root = class_folders(Path(temp), {"red": 2, "green": 2, PILE: 2})  # each holds a 0.png and a 1.png
        store, before = Store(root), files_in(root)
        contents = Counter(before.values())
        for action, (deed, name, number) in ((str(place), step) for place, step in enumerate(steps)):
            photos, content = sorted(store.listing.found)[number % 4 :][:2], b"photo %d" % number
            with suppress(UserError):
                match deed:
                    case "make":
                        store.make_class(action, name)
                    case "rename":
                        store.rename_class(action, ["red", "green", "blue"][number % 3], name)
                    case "drop":
                        store.remove_class(action, name)
                    case "add":
                        contents[content] += store.add(action, name, "0.png", content, make=number % 2)
                    case "label":
                        store.label(action, photos, name, make=number % 2)
                    case "remove":
                        store.remove(action, photos)
                    case "undo":
                        store.undo(str(number % len(steps)))
                    case "restart":
                        store = Store(root)
            assert Counter(files_in(root, hidden=True).values()) == contents
            assert store.listing == Listing.of(store.root)
        for action in reversed(Store(root).journal.stack):
            store.undo(action)
        assert (files_in(root), store.listing.classes) == (before, ["green", "red"])
        assert Counter(files_in(root, hidden=True).values()) == contents


def test_looking_changes_nothing(root):
    before = sorted(root.rglob("*"))
    Store(root).look()
    assert sorted(root.rglob("*")) == before


UNSAFE = ["..", ".", ".hidden", "a/b", "../out", "a\\b", "CON", "nul.txt", "dot.", "a\0b", "a\u202eb", " ", "_"]
MISREAD = ["test", "Validation", "val images", "_unlabelled", "__MACOSX", "RED", "test tube"]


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


def test_the_same_file_again_is_not_added_so_undoing_that_removes_nothing(root):
    store = Store(root)
    assert not store.add("1", "red", "again.png", (root / "red" / "0.png").read_bytes())
    assert (len(files_in(root)), store.journal.actions) == (6, {})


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


@pytest.mark.parametrize(("code", "said"), [(errno.ENOSPC, "is full"), (errno.EROFS, "read-only")])
def test_what_the_disk_refuses_gets_a_sentence_and_leaves_no_trace(root, monkeypatch, code, said):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    store, before = Store(root), files_in(root)
    monkeypatch.setattr(module, "move", refuse)
    for attempt in (lambda: store.add("1", "red", "a.png", PNG), lambda: store.label("2", ["red/0.png"], "green")):
        with pytest.raises(UserError, match=said):
            attempt()
    assert (files_in(root), Store(root).journal.actions) == (before, {})
    assert {file.name for file in (root / ".howsure").iterdir()} <= {"journal.jsonl", "lock"}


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


def test_undoing_a_new_class_leaves_what_was_put_in_it_on_disk(root):
    store = Store(root)
    store.make_class("1", "blue")
    (root / "blue" / "mine.png").write_bytes(PNG)
    store.undo("1")
    assert files_in(root)["blue/mine.png"] == PNG
