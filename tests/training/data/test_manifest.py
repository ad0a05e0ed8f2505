import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from model.errors import UserError
from tests.pictures import blot, class_folders
from tests.running import Notes
from training.data import decoding
from training.data.splits import load_training_data
from training.recipe import load_recipe


def load(source, *settings, unrelated=None):
    notes = Notes()
    return load_training_data(str(source), unrelated, load_recipe("quick", settings), notes), notes.text


@pytest.fixture
def folder(tmp_path):
    return class_folders(tmp_path / "data", {"red": 20, "green": 20})


def test_splits_are_stratified_and_share_no_image(blots):
    data, _ = load(blots, "data.held_out=0.2", "data.test=0.25")
    assert data.classes == ["blue", "green", "red"]
    assert (data.train.labels.bincount().tolist(), data.held_out.labels.bincount().tolist()) == (
        [22, 33, 33],
        [8, 12, 12],
    )
    assert len(torch.cat([data.train.pixels, data.held_out.pixels]).unique(dim=0)) == 88 + 32


def test_names_formats_copies_and_clutter_change_nothing(folder, tmp_path):
    messy = tmp_path / "messy"
    for number, file in enumerate(sorted(folder.glob("*/*"), reverse=True)):
        place = messy / file.parent.name / f"trip {number % 3}"
        place.mkdir(parents=True, exist_ok=True)
        Image.open(file).save(place / f"é {number}{'.BMP' * (number % 2)}", "BMP")
    shutil.copy(folder / "red" / "0.png", messy / "red" / "copy.PNG")
    for name in (
        ".DS_Store",
        "red/Thumbs.db",
        "red/notes.txt",
        "red/._1.png",
        "__MACOSX/red/1.png",
        ".ipynb_checkpoints/1.png",
    ):
        (messy / name).parent.mkdir(parents=True, exist_ok=True)
        (messy / name).write_text("clutter")
    (clean, _), (found, notes) = load(folder), load(messy)
    assert (found.origin.fingerprint, notes) == (clean.origin.fingerprint, "")
    assert torch.equal(found.train.pixels, clean.train.pixels)


def test_the_seed_and_the_limits_change_the_fingerprint(folder):
    settings = ["seed=0", "seed=1", "data.train_limit=10"]
    assert len({load(folder, setting)[0].origin.fingerprint for setting in settings}) == 3


def test_a_download_gives_the_split_of_the_same_images_in_a_folder(tmp_path, monkeypatch):
    def cifar(_root, train, download):
        seeds = range(20) if train else range(50, 55)
        pixels = np.stack([blot(kind, seed) for seed in seeds for kind in (0, 1)])
        return SimpleNamespace(data=pixels, targets=[0, 1] * len(seeds), classes=["red", "green"])

    monkeypatch.setattr("torchvision.datasets.CIFAR10", cifar)
    class_folders(tmp_path / "train", {"red": 20, "green": 20})
    class_folders(tmp_path / "test", {"red": 5, "green": 5}, first_seed=50)
    assert load("cifar10")[0].origin == load(tmp_path)[0].origin


def test_every_flaw_of_a_folder_is_named(tmp_path):
    class_folders(tmp_path / "Train", {"007": 12, "crème brûlée": 12, "empty": 0})
    class_folders(tmp_path / "valid", {"007": 3, "crème brûlée": 3}, first_seed=100)
    class_folders(tmp_path / "test", {"007": 2, "crème brûlée": 2, "late": 2}, first_seed=200)
    (tmp_path / "Train/007/broken.jpg").write_bytes(b"\xff\xd8\xff")
    shutil.copy(tmp_path / "Train/007/0.png", tmp_path / "Train/crème brûlée/twice.png")
    shutil.copy(tmp_path / "test/007/200.png", tmp_path / "Train/007/leak.png")
    data, notes = load(tmp_path)
    assert (data.classes, len(data.train), len(data.held_out)) == (["007", "crème brûlée"], 23, 6)
    for named in ("broken.jpg: the image is truncated", "empty: this class has no", "'late' is only in the test"):
        assert named in notes
    assert "twice.png: the same image under two labels" in notes
    assert "leak.png: the same image as" in notes


@pytest.mark.parametrize(
    ("counts", "cause"), [({"a": 20, "rare": 3}, "'rare' has 3 and needs 5"), ({"a": 20}, "two class")]
)
def test_too_little_data_is_refused(tmp_path, counts, cause):
    with pytest.raises(UserError, match=cause):
        load(class_folders(tmp_path, counts))


def test_a_class_called_train_is_not_a_split(tmp_path):
    assert load(class_folders(tmp_path, {"train": 8, "bus": 8}))[0].classes == ["bus", "train"]


def test_groups_give_coarse_labels(blots):
    assert load(blots, 'data.groups.cold=["Green", "blue"]')[0].classes == ["cold", "red"]


def test_unrelated_images_leave_out_the_named_folders(folder, tmp_path):
    others = class_folders(tmp_path / "others", {"bus": 3, "cup": 4}, first_seed=500)
    assert len(load(folder, 'unrelated.leave_out=["bus"]', unrelated=str(others))[0].unrelated) == 4


def test_only_a_changed_file_is_decoded_again(folder, monkeypatch):
    before, reads, read_image = load(folder)[0], [], decoding.read_image
    monkeypatch.setattr(decoding, "read_image", lambda path: reads.append(path) or read_image(path))
    assert (load(folder)[0].origin, reads) == (before.origin, [])
    blot(0, 777).save(folder / "red" / "3.png")
    assert load(folder)[0].origin != before.origin
    assert reads == [folder / "red" / "3.png"]
