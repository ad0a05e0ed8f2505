import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from model.errors import UserError
from tests.pictures import blot, class_folders
from tests.running import Notes, recipe_with
from training.data import sources
from training.data.splits import split
from training.data.training_set import load_training_set
from training.scratch.training_data import load_pixels


def load(source, *settings, unrelated=None):
    notes, recipe = Notes(), recipe_with("quick", *settings)
    images = load_training_set(str(source), unrelated, recipe, notes)
    splits = split(images, recipe)
    data = load_pixels(splits, images.classes, recipe.preprocessing, notes)
    return SimpleNamespace(data=data, splits=splits, origin=splits.origin(recipe), notes=notes.text)


def places(found):
    return {row.file.parts: name for name in ("train", "held_out") for row in getattr(found.splits, name)}


@pytest.fixture
def folder(tmp_path):
    return class_folders(tmp_path / "data", {"red": 20, "green": 20})


def test_a_small_set_gives_more_to_calibration(folder):
    assert load(folder).data.held_out.labels.bincount().tolist() == [6, 6]


def test_adding_photos_moves_no_old_photo(tmp_path):
    before = places(load(class_folders(tmp_path, {"red": 150, "green": 150}), "data.held_out=0.4"))
    after = places(load(class_folders(tmp_path, {"red": 99, "green": 30}, first_seed=150), "data.held_out=0.4"))
    assert 0.1 < 1 - len(before) / 300 < 0.2
    assert {parts: name for parts, name in after.items() if int(parts[1][:-4]) < 150} == before


def test_near_copies_stay_together_and_count_once_when_held_out(tmp_path):
    for file in list(class_folders(tmp_path, {"red": 20, "green": 20}, side=64).glob("*/*")):
        for quality in (50, 70, 90):
            Image.open(file).save(file.with_suffix(f".{quality}.jpg"), quality=quality)
    found = load(tmp_path).splits
    train, held_out = (
        [(row.label, row.file.parts[1].split(".")[0]) for row in part] for part in (found.train, found.held_out)
    )
    assert len(held_out) == len(set(held_out)) == 12 and set(held_out).isdisjoint(train)
    assert len(train) == 4 * len(set(train))
    assert len(load(tmp_path, "data.near_copies=false").splits.held_out) == 48


def test_names_formats_copies_clutter_and_zipping_change_nothing(folder, tmp_path):
    messy = tmp_path / "messy"
    for number, file in enumerate(sorted(folder.glob("*/*"), reverse=True)):
        place = messy / file.parent.name / f"trip {number % 3}"
        place.mkdir(parents=True, exist_ok=True)
        Image.open(file).save(place / f"é {number}{'.BMP' * (number % 2)}", "BMP")
    shutil.copy(folder / "red" / "0.png", messy / "red" / "copy.PNG")
    for name in (".DS_Store", "red/Thumbs.db", "red/notes.txt", "red/._1.png", "__MACOSX/red/1.png"):
        (messy / name).parent.mkdir(parents=True, exist_ok=True)
        (messy / name).write_text("clutter")
    clean = load(folder)
    for found in (load(messy), load(shutil.make_archive(messy, "zip", messy))):
        assert (found.origin.fingerprint, found.notes.count("\n")) == (
            clean.origin.fingerprint,
            clean.notes.count("\n"),
        )
        assert torch.equal(found.data.train.pixels, clean.data.train.pixels)


def test_the_seed_and_the_limits_change_the_fingerprint(folder):
    assert (
        len({load(folder, setting).origin.fingerprint for setting in ("seed=0", "seed=1", "data.train_limit=10")}) == 3
    )


def test_a_download_is_made_by_one_caller_at_a_time_and_splits_as_its_folder_does(tmp_path, monkeypatch):
    busy = threading.Lock()

    def cifar(_root, train, download):
        assert busy.acquire(blocking=False)
        threading.Event().wait(0.05)
        busy.release()
        seeds = range(20) if train else range(50, 55)
        pixels = np.stack([blot(kind, seed) for seed in seeds for kind in (0, 1)])
        return SimpleNamespace(data=pixels, targets=[0, 1] * len(seeds), classes=["red", "green"])

    monkeypatch.setattr("torchvision.datasets.CIFAR10", cifar)
    class_folders(tmp_path / "train", {"red": 20, "green": 20})
    class_folders(tmp_path / "test", {"red": 5, "green": 5}, first_seed=50)
    with ThreadPoolExecutor(2) as pool:
        assert [found.origin for found in pool.map(load, ["cifar10"] * 2)] == [load(tmp_path).origin] * 2


def test_every_flaw_of_a_folder_is_named(tmp_path):
    class_folders(tmp_path / "Train", {"007": 12, "crème brûlée": 12, "empty": 0})
    class_folders(tmp_path / "valid", {"007": 3, "crème brûlée": 3}, first_seed=100)
    class_folders(tmp_path / "test", {"007": 2, "crème brûlée": 2, "late": 2}, first_seed=200)
    (tmp_path / "Train/007/broken.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "Train/007/loop").symlink_to(tmp_path)
    shutil.copy(tmp_path / "Train/007/0.png", tmp_path / "Train/crème brûlée/twice.png")
    shutil.copy(tmp_path / "Train/007/1.png", tmp_path / "Train/loose.png")
    Image.open(tmp_path / "test/007/200.png").save(tmp_path / "Train/007/leak.jpg")
    found = load(tmp_path)
    assert (found.data.classes, len(found.data.train), len(found.data.held_out)) == (["007", "crème brûlée"], 23, 6)
    for named in (
        "broken.jpg: the image is truncated",
        "empty: this class has no images",
        "loop: a symbolic link loop",
        "has no class 'late'",
        "twice.png: the same image as",
        "loose.png: without a class",
        "leak.jpg: a copy of",
    ):
        assert named in found.notes


def test_a_class_of_five_trains_and_one_of_three_is_refused(tmp_path):
    assert len(load(class_folders(tmp_path, {"a": 5, "b": 5})).data.held_out) == 4
    with pytest.raises(UserError, match="'rare' has 3 and needs 4"):
        load(class_folders(tmp_path, {"rare": 3}, first_seed=50))


def test_unrelated_images_leave_out_the_named_folders_and_keep_some_back(folder, tmp_path):
    others = class_folders(tmp_path / "others", {"bus": 3, "cup": 10}, first_seed=500)
    found = load(folder, 'unrelated.leave_out=["bus"]', unrelated=str(others)).splits
    assert (len(found.unrelated), len(found.unrelated_held_out)) == (8, 2)


def test_only_a_changed_file_is_decoded_again(folder, monkeypatch):
    before, reads, read_image = load(folder), [], sources.read_image
    monkeypatch.setattr(sources, "read_image", lambda path: reads.append(path) or read_image(path))
    assert (load(folder).origin, reads) == (before.origin, [])
    blot(0, 777).save(folder / "red" / "3.png")
    assert load(folder).origin != before.origin
    assert reads == [str(folder / "red" / "3.png")]


@pytest.mark.parametrize("harm", ["garbage", "cut", "flipped pixels", "full disk"])
def test_a_damaged_or_full_cache_costs_only_time(folder, tmp_path, monkeypatch, harm):
    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path / "cache"))
    before = load(folder)
    (file,) = (tmp_path / "cache").rglob("*.sqlite")
    content, connect = file.read_bytes(), sqlite3.connect

    def cramped(*arguments, **options):
        (database := connect(*arguments, **options)).execute("PRAGMA max_page_count = 4")
        return database

    if harm == "full disk":
        monkeypatch.setattr(sqlite3, "connect", cramped)
    flipped = content.replace(bytes([220, 40, 40]) * 4, bytes(12))
    file.write_bytes(
        {"garbage": b"x" * 9999, "cut": content[:20000], "flipped pixels": flipped, "full disk": b""}[harm]
    )
    after = load(folder)
    assert torch.equal(after.data.train.pixels, before.data.train.pixels)
    assert ("going on without it" in after.notes) == (harm != "flipped pixels")
