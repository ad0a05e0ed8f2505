import shutil
import zipfile
from collections import Counter

import pytest

from model.errors import UserError
from tests.running import Notes
from training.data.training_set import list_classes
from training.recipe import load_recipe


def listed(root, *paths, settings=()):
    """The files stay empty: a layout is judged before anything is decoded."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    notes = Notes()
    entries, _ = list_classes(str(root), load_recipe("quick", settings), notes)
    return Counter(f"{entry.split} {entry.label}".strip() for entry in entries), notes.text


TWO = {"train a": 1, "train b": 1}


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("outer/inner/a/1.png outer/inner/b/trip/1.png", TWO),
        ("train/train/a/1.png train/train/b/1.png test/test/a/1.png", TWO | {"test a": 1}),
        ("seg_train/a/1.png seg_train/b/1.png seg_test/b/1.png seg_pred/1.png", TWO | {"test b": 1, "train": 1}),
        ("set/Training/a/1.png set/Training/b/1.png set/valid/a/trip/1.png", TWO | {"val a": 1}),
        ("train/a/1.png train/b/1.png test/unknown/1.png", TWO | {"test": 1}),
        ("train/a/1.png train/b/1.png test/1.png", TWO | {"test": 1}),
        ("train/steam/1.png train/diesel/1.png bus/1.png", {"train train": 2, "train bus": 1}),
        ("toy_train/1.png test_tube/1.png a/1.png", {"train toy_train": 1, "train test_tube": 1, "train a": 1}),
        ("a/1.png a/2.png A/1.png b/1.jxl", {"train a": 3, "train b": 1}),
    ],
)
def test_layouts_as_people_have_them(tmp_path, paths, expected):
    assert listed(tmp_path, *paths.split())[0] == expected


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ("train/1.png test/1.png", "straight in test and train"),
        ("1.png 2.png", "no class"),
        ("a/1.png", "only the class 'a'"),
        ("train/a/1.png train/b/1.png val/a/1.png valid/a/1.png", "two folders for one split"),
    ],
)
def test_a_bad_layout_is_refused_with_the_expected_one(tmp_path, paths, cause):
    with pytest.raises(UserError, match=f"{cause}.*expected FOLDER/<class>"):
        listed(tmp_path, *paths.split())


def test_the_classes_and_case_twins_are_told(tmp_path):
    notes = listed(tmp_path, "cat/1.png", "cat/2.png", "Cat/1.png", "dog/1.png")[1]
    assert notes == "'cat' and 'Cat' are taken as one class\nFound 2 classes: cat 3, dog 1\n"


def test_groups_give_coarse_labels_and_must_match(tmp_path):
    assert listed(tmp_path, "a/1.png", "x/1.png", "y/1.png", settings=['data.groups.b=["X", "y"]'])[0] == TWO | {
        "train b": 2
    }
    with pytest.raises(UserError, match="names 'z', which is no class"):
        listed(tmp_path, settings=['data.groups.b=["x", "z"]'])


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label\nimages/1.png,a\nimages/é 2.png,b\n",
        '\ufeffLabel; File_Name;note\r\n\r\n a ;"images\\1.png";x\r\nb;./images/e\u0301 2.png;\r\n;;',
        "sep=\t\rFile name\tlabel\rimages/1.png\ta\rimages/é 2.png\tb",
    ],
)
def test_a_label_file_as_people_save_it(tmp_path, text):
    (tmp_path / "metadata.csv").write_bytes(text.encode())
    assert listed(tmp_path, "images/1.png", "images/é 2.png", "images/3.png")[0] == TWO | {"train": 1}


def test_label_files_keep_their_splits(tmp_path):
    rows = "file_name,label\n{0}1.png,a\n{0}2.png,b\n"
    files = ["train/1.png", "train/2.png", "test/1.png", "test/2.png"]
    (tmp_path / "metadata.csv").write_text(rows.format("train/") + "test/1.png,a\ntest/2.png,b")
    assert listed(tmp_path, *files)[0] == TWO | {"test a": 1, "test b": 1}
    (tmp_path / "metadata.csv").unlink()
    for split in ("train", "test"):
        (tmp_path / split / "metadata.csv").write_text(rows.format(""))
    assert listed(tmp_path)[0] == TWO | {"test a": 1, "test b": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image,class\n1.png,a", "needs the columns file_name and label"),
        ("file_name,label\n1.png,é".encode("cp1252"), "not UTF-8"),
        (b"file_name,label\n1.png,", "gives no file a label"),
        (b"file_name,label\n1.png,a,b", "line 2: more cells"),
        (b'file_name,label\n1.png,"a\n2.png,b', "not valid CSV"),
    ],
)
def test_an_ambiguous_label_file_names_its_fault(tmp_path, content, cause):
    (tmp_path / "metadata.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        listed(tmp_path, "1.png", "2.png")


def test_a_zip_is_its_folder_less_clutter_and_a_cut_one_is_named(blots, tmp_path):
    archive = tmp_path / "photos.zip"
    shutil.make_archive(tmp_path / "photos", "zip", blots.parent, blots.name)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("__MACOSX/red/._1.png", "clutter")
    assert listed(archive) == listed(blots)
    archive.write_bytes(archive.read_bytes()[:-99])
    with pytest.raises(UserError, match="damaged or incomplete zip"):
        listed(archive)
