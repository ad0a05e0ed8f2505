import os
import re
import shlex
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from model.errors import UserError
from tests.pictures import blot
from tests.running import Notes, recipe_with
from training.data.entries import entries_in_folders, list_entries
from training.data.sources import File
from training.data.training_set import list_classes
from training.recipe import DataSettings, InspectionData


def listed(root, *paths, settings=()):
    """The files hold only their names: a layout is judged before anything is decoded."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(Path(path).name)
    notes = Notes()
    entries, _ = list_classes(str(root), recipe_with("quick", *settings), notes)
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
        ("a/1.png b/1.png test/a/1.png Val/b/1.png", TWO | {"test a": 1, "val b": 1}),
        ("a/1.png b/1.png test/1.png", TWO | {"test": 1}),
        ("photos/a/1.png photos/b/1.png test_set/a/1.png", TWO | {"test a": 1}),
        (
            "a/1.png train/1.png test/a/1.png test/train/1.png",
            {"train a": 1, "train train": 1, "test a": 1, "test train": 1},
        ),
        ("a/train/1.png b/train/1.png a/test/1.png", TWO | {"test a": 1}),
        ("control/1.png test/1.png", {"train control": 1, "train test": 1}),
        ("control/burst-1/1.png test/burst-2/1.png", {"train control": 1, "train test": 1}),
        ("photos/raw/a/1.png photos/raw/b/1.png test/a/1.png", TWO | {"test a": 1}),
        ("photos/a/1.png photos/b/1.png val/a/1.png test_set/unknown/1.png", TWO | {"val a": 1, "test": 1}),
        ("valid/x/1.png invalid/y/1.png invalid/z/2.png", {"train valid": 1, "train invalid": 2}),
        ("valid/monday/1.png invalid/friday/1.png", {"train valid": 1, "train invalid": 1}),
        ("train/a/1.png train/b/1.png valid/a/1.png invalid/1.png", TWO | {"val a": 1, "train": 1}),
        ("valid/1.png invalid/1.png test/1.png", {"train valid": 1, "train invalid": 1, "test": 1}),
        ("valid/1.png invalid/1.png a/1.png", {"train valid": 1, "train invalid": 1, "train a": 1}),
        ("valid/1.png expired/1.png forged/1.png", {"train valid": 1, "train expired": 1, "train forged": 1}),
        ("valid/front/1.png a/front/2.png b/front/3.png", TWO | {"train valid": 1}),
        ("a/1.png b/1.png valid/a/2.png", TWO | {"val a": 1}),
        ("photos/a/1.png photos/b/1.png valid/a/2.png", TWO | {"val a": 1}),
        ("a/1.png b/1.png no_label/1.png Unlabeled/1.png", TWO | {"train": 2}),
        ("labeled/a/1.png labeled/b/1.png unlabeled/monday/1.png", TWO | {"train": 1}),
        ("a/_model-chosen/1.png b/_model-chosen/burst-1/1.png", TWO),
        ("burst-pipe/1.png a/1.png", {"train burst-pipe": 1, "train a": 1}),
        ("a/1.png b/1.png #recycle/1.png $RECYCLE.BIN/1.png .trash/1.png _unlabelled/1.png", TWO | {"train": 1}),
        ("set/a/1.png set/b/1.png _unlabelled/burst-1/1.png", TWO | {"train": 1}),
        ("a/1.png b/1.png copy/a/1.png copy/b/1.png", TWO),
        ("Set/a/1.png Set/b/1.png set/Set/a/1.png set/Set/b/1.png", TWO),
        ("x/train/a/1.png x/train/b/1.png x/x/train/a/1.png x/x/train/b/1.png", TWO),
        ("A/1.png a/1.png b/1.png", {"train A": 1, "train b": 1}),
        ("a/1.png b/2.png 1.png 2.png", TWO | {"train": 2}),
        ("a/1.png a/2.png A/3.png b/1.jxl", {"train a": 3, "train b": 1}),
    ],
)
def test_layouts_as_people_have_them(tmp_path, paths, expected):
    assert listed(tmp_path, *paths.split())[0] == expected


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ("train/1.png test/1.png", "no class"),
        ("1.png 2.png", "no class"),
        ("a/1.png", "only the class 'a'"),
        ("train/a/1.png train/b/1.png val/a/1.png valid/a/1.png", "two folders for one split"),
    ],
)
def test_a_bad_layout_is_refused_with_the_expected_one(tmp_path, paths, cause):
    with pytest.raises(UserError, match=f"{cause}.*expected FOLDER/<class>"):
        listed(tmp_path, *paths.split())


def test_the_classes_and_case_twins_are_told(tmp_path):
    notes = listed(tmp_path, "cat/1.png", "cat/2.png", "Cat/3.png", "dog/1.png")[1]
    assert notes.startswith("The labels are from the class folders\n'cat' and 'Cat' are taken as one class\nFound 2 cl")


def test_groups_give_coarse_labels_and_must_match(tmp_path):
    assert listed(tmp_path, "a/1.png", "x/1.png", "y/1.png", settings=['data.groups.b=["X", "y"]'])[0] == TWO | {
        "train b": 2
    }
    with pytest.raises(UserError, match="names 'z', which is no class"):
        listed(tmp_path, settings=['data.groups.b=["x", "z"]'])


def test_a_zip_is_its_folder_less_clutter_and_a_cut_one_is_named(blots, tmp_path):
    archive = tmp_path / "photos.zip"
    shutil.make_archive(tmp_path / "photos", "zip", blots.parent, blots.name)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("__MACOSX/red/._1.png", "clutter")
    assert listed(archive) == listed(blots)
    archive.write_bytes(archive.read_bytes()[:-99])
    with pytest.raises(UserError, match="damaged or incomplete zip"):
        listed(archive)


def offered(source):
    """The settings that its refusal names."""
    with pytest.raises(UserError) as refusal:
        listed(source)
    return [shlex.split(word)[0] for word in re.findall(r"--set ('[^']*'|\S+)", str(refusal.value))]


@pytest.mark.parametrize("held", ["test/1.png test/2.png", "test/c/1.png test/c/2.png", "test/c/1.png test/d/2.png"])
def test_a_test_folder_that_may_be_a_class_or_a_split_is_refused_with_both_ways_on(tmp_path, held):
    with pytest.raises(UserError, match="rename control to train"):
        listed(tmp_path, "control/a/1.png", "control/b/2.png", *held.split())
    assert listed(tmp_path, settings=offered(tmp_path))[0] == {"train control": 2, "train test": 2}
    (tmp_path / "control").rename(tmp_path / "train")
    assert {key: count for key, count in listed(tmp_path)[0].items() if key.startswith("train")} == TWO


def test_loose_images_are_not_trained_against_a_test_folder_of_classes(tmp_path):
    with pytest.raises(UserError, match="test beside images, with no class in common"):
        listed(tmp_path, "images/1.png", "test/a/2.png", "test/b/3.png")


def zipped(path, names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return path


@pytest.mark.parametrize(
    "form",
    ["train/{}.{}.jpg", "{}-!-{}.jpg", "{}{}.png", "part_{1}/{0} ({1}).jpg", "{}_x{}y.jpg", "part_{1}/{0}/{1}.jpg"],
)
def test_labels_in_file_names_are_refused_with_the_pattern_that_reads_them(tmp_path, form):
    source = zipped(tmp_path / "project.tm", [form.format(label, k) for label in "ab" for k in range(2)])
    assert listed(source, settings=offered(source)[:1])[0] == {"train a": 2, "train b": 2}


@pytest.mark.parametrize(("value", "cause"), [("breed", "with a .group."), ("(", "nor a regular"), ("(x)", "a/1.png")])
def test_a_setting_that_finds_nothing_is_refused_unless_it_is_a_models(tmp_path, value, cause):
    for key in ("label", "subject"):
        with pytest.raises(UserError, match=f"data.{key} .*{cause}"):
            listed(tmp_path, "a/1.png", "b/1.png", settings=[f"data.{key}={value}"])
    for stored in (DataSettings(label=value, subject=value), DataSettings(label=r"(\d)")):
        assert [entry.label for entry in list_entries(str(tmp_path), stored, Notes(), ["a", "b"])] == ["a", "b"]


@pytest.mark.parametrize(
    ("subject", "groups"),
    [(None, "0 0 1 2 3 3 -"), ("none", "- - - - - - -"), ("folder", "0 0 0 1 2 2 1"), (r"_(\d)\.", "0 0 1 2 3 3 3")],
)
def test_subjects_are_read_from_paths(tmp_path, subject, groups):
    paths = "a/x.rf.1.jpg a/x.rf.2.jpg a/y.rf.3.jpg b/x.rf.4.jpg b/burst-1/_1.jpg b/burst-1/_2.jpg b/p_1.jpg"
    listed(tmp_path, *paths.split())
    names = {
        "/".join(e.file.parts): e.subject for e in list_entries(str(tmp_path), DataSettings(subject=subject), Notes())
    }
    numbers = {}
    found = [str(numbers.setdefault(names[path], len(numbers))) if names[path] else "-" for path in paths.split()]
    assert found == groups.split()


def test_excluded_paths_are_passed_over(tmp_path):
    paths = ["a/1.png", "a/1_GT.png", "a/old/2.png", "b/gold/1.png", "junk/1.png"]
    found, notes = listed(tmp_path, *paths, settings=['data.exclude=["*_gt.png", "old", "junk/", "typo"]'])
    assert found == TWO and "'typo' passes over 0 files" in notes


def test_a_folder_with_the_same_names_and_other_pictures_is_no_repeat(tmp_path):
    listed(tmp_path, "a/1.png", "b/1.png", "c/a/1.png")
    (tmp_path / "c/a/1.png").write_text("other")
    assert listed(tmp_path)[0] == TWO | {"train c": 1}


def test_an_archive_or_a_workbook_within_the_source_is_named(tmp_path):
    with pytest.raises(UserError, match=r"labels\.xlsx: .* as CSV; train\.zip: an archive .*data.label=folder"):
        listed(tmp_path, "part_1/1.png", "part_2/2.png", "train.zip", "labels.xlsx")
    assert "train.zip: an archive" in listed(tmp_path, "a/1.png")[1]


def test_only_class_names_need_to_be_in_utf8(tmp_path):
    source = zipped(tmp_path / "old.zip", ["a/QQ.png", "b/1.png"])
    source.write_bytes(source.read_bytes().replace(b"QQ", "表".encode("cp932")))  # its second byte is a backslash
    assert listed(source)[0] == TWO
    source.write_bytes(source.read_bytes().replace(b"b/1", b"\x82/1"))
    assert listed(source, settings=offered(source))[0] == {"train a": 1, "train class1": 1}


def test_every_real_arrival_gives_three_classes_at_once_or_with_the_setting_that_is_offered(real_data):
    for case in (real_data / "arrivals").iterdir():
        source = next(case.iterdir()) if len(os.listdir(case)) == 1 else case
        settings = offered(source) if case.name in ("label_in_name", "teachable_project", "windows_zip") else []
        if case.name == "stale_table":
            settings = offered(source)[-1:]
        found = listed(source, settings=settings)[0]
        assert len({count for place, count in found.items() if place.startswith("train ")}) == 1, case.name
        expected = 2 if case.name == "clips_and_stills" else 3  # one of its classes has only videos
        assert sum(place.startswith("train ") for place in found) == expected, case.name


def test_a_models_pattern_gives_way_to_class_folders_that_fit_it_better(tmp_path):
    listed(tmp_path, "a/a_1.png", "b/IMG_2.png")
    entries = list_entries(str(tmp_path), DataSettings(label=r"(\w+)_\d"), Notes(), ["a", "b"])
    assert [entry.label for entry in entries] == ["a", "b"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("train/good/1.png test/crack/1.png ground_truth/crack/1_mask.png", "test crack, train good"),
        ("train/good/1.png test/good/2.png test/cut/1.png", "test cut, test good, train good"),
        ("train/good/1.png test/unknown/1.png", "test , train good"),
        ("train/1.png test/good/2.png test/cut/1.png", "test cut, test good, train "),
        ("left_1.png left_2.png right_1.png right_2.png", "train , train , train , train "),
        ("good/burst-1/1.png good/burst-2/1.png", "train good, train good"),
    ],
)
def test_one_class_or_none_is_listed_for_inspection(tmp_path, paths, expected):
    source = str(zipped(tmp_path / "parts.zip", paths.split()))
    entries = list_entries(source, InspectionData(), Notes())
    assert ", ".join(f"{entry.split} {entry.label}" for entry in entries) == expected


@pytest.mark.parametrize("aside", ["_unlabelled", "no_label", "masks"])
def test_only_loose_training_photos_are_taken_for_good_parts(tmp_path, aside):
    source = str(zipped(tmp_path / "parts.zip", ["train/1.png", "test/cut/2.png", f"{aside}/3.png"]))
    entries, _ = list_classes(source, recipe_with("inspection"), Notes())
    assert [entry.file.parts for entry in entries if entry.label == "good"] == [("train", "1.png")]


def test_a_lone_class_may_hold_a_folder_for_each_subject(tmp_path):
    source = str(zipped(tmp_path / "parts.zip", ["set/good/part-1/1.png", "set/good/part-2/1.png"]))
    entries = list_entries(source, InspectionData(subject="folder"), Notes())
    assert [entry.label for entry in entries] == ["good", "good"]


def test_photos_that_a_model_chose_keep_their_class_and_burst():
    paths = ["mug/burst-1/1.jpg", "mug/_model-chosen/burst-1/2.jpg", "mug/_model-chosen/3.jpg", "_unlabelled/a/4.jpg"]
    entries = entries_in_folders([File(path, tuple(path.split("/"))) for path in paths], DataSettings(), Notes())
    assert [entry.label for entry in entries] == ["mug", "mug", "mug", ""]
    assert entries[0].subject == entries[1].subject != entries[2].subject


@pytest.mark.parametrize(
    ("photos", "masks"), [("{}/{}.png", "masks/{1}_mask.png"), ("images/{}/{}.png", "masks/{}/{}.png")]
)
def test_a_folder_of_only_masks_is_passed_over_but_not_a_class_named_mask(tmp_path, photos, masks):
    for number, label in enumerate(["mask", "no_mask"]):
        for form, picture in (photos, blot(1, number)), (masks, Image.new("L", blot(1, number).size)):
            path = tmp_path / form.format(label, number)
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path)
    found, notes = listed(tmp_path)
    assert found == {"train mask": 1, "train no_mask": 1} and "masks holds only masks" in notes


def test_videos_are_counted(tmp_path):
    found, notes = listed(tmp_path, "a/1.png", "a/2.MOV", "b/1.png", "b/2.mp4")
    assert found == TWO and "2 videos were not read" in notes


def test_folders_nested_past_the_limit_are_refused(tmp_path):
    with pytest.raises(UserError, match="deeper than the limit of 64"):
        listed(tmp_path, "a/" * 70 + "1.png")
    with pytest.raises(UserError, match="deeper than the limit of 64"):
        listed(zipped(tmp_path / "deep.zip", ["a/" * 1100 + "1.png"]))
