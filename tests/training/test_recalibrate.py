import json
import shutil

import pytest
import torch

import howsure as package
from model.bundle.storage import load_bundle, save_bundle
from model.classifier import Classifier
from tests.pictures import EXAMPLES, blot, class_folders
from tests.running import ROOT


@pytest.fixture
def shifted(tmp_path):
    """A third of the labels disagree with the colours, so honest probabilities are far lower."""
    folder = class_folders(tmp_path / "data", {"red": 30, "green": 30, "blue": 5}, first_seed=500)
    for seed in range(500, 520):
        (folder / "red" / f"{seed}.png").rename(folder / "green" / f"red {seed}.png")
    return folder


@pytest.mark.parametrize("name", ["blot_model", "head_model"])
def test_only_the_calibration_changes_and_its_images_become_seen(howsure, request, shifted, tmp_path, name):
    model, out = request.getfixturevalue(name), tmp_path / "out"
    options = [
        "--data",
        shifted,
        "--unrelated",
        EXAMPLES,
        "--set",
        "answers.none_of_these=0.2",
        "--set",
        "data.subject=none",
    ]
    status, output, _ = howsure("calibrate", "--model", model, "--out", out, *options)
    assert (status, "65 held-out photos" in output) == (0, True)
    old, new = load_bundle(model), load_bundle(out)
    assert all(map(torch.equal, old.network.state_dict().values(), new.network.state_dict().values()))
    curve = new.metadata.calibration.none_of_these
    assert (curve.prior, curve.outlier_count) == (0.2, 3)
    before, after = (Classifier.load(folder).predict(blot(0, 900)) for folder in (model, out))
    assert (before.verdict, after.verdict, after.top[0].probability < 0.75) == ("confident", "uncertain", True)
    assert "is new to the model" in howsure("evaluate", "--model", out, "--data", shifted, "--out", tmp_path / "e")[2]
    assert "finished run" in howsure("calibrate", "--model", model, "--out", out, *options)[2]


def test_the_training_folder_gives_only_its_held_out_images(howsure, blots, blot_model, head_model, tmp_path):
    assert howsure("calibrate", "--model", blot_model, "--data", blots, "--out", tmp_path / "same")[0] == 0
    old, new = (load_bundle(folder).metadata for folder in (blot_model, tmp_path / "same"))
    assert new.held_out.confusion == old.held_out.confusion
    assert new.calibration.temperature == pytest.approx(old.calibration.temperature, rel=0.01)
    status, _, errors = howsure("calibrate", "--model", head_model, "--data", blots, "--out", tmp_path / "none")
    assert (status, "has 0 labelled images" in errors, (tmp_path / "none").exists()) == (2, True, False)


def test_every_class_is_needed_and_those_that_lack_are_named(howsure, head_model, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 40, "green": 2}, first_seed=500)
    status, _, errors = howsure("calibrate", "--model", head_model, "--data", data, "--out", tmp_path / "out")
    assert (status, "'blue' has 0 and 'green' has 2" in errors, (tmp_path / "out").exists()) == (2, True, False)


def test_a_test_split_beside_the_others_never_calibrates(head_model, tmp_path):
    class_folders(tmp_path / "data" / "val", {"red": 8, "green": 8, "blue": 8}, first_seed=500)
    alone = package.calibrate(tmp_path / "data", tmp_path / "alone", model=head_model).metadata
    class_folders(tmp_path / "data" / "test", {"green": 9, "blue": 9, "red": 9}, first_seed=600)  # all wrong
    beside = package.calibrate(tmp_path / "data", tmp_path / "beside", model=head_model).metadata
    assert (beside.calibration, beside.held_out.count) == (alone.calibration, 24)


def test_a_class_gets_a_promise_of_its_own_which_a_later_calibration_keeps(howsure, blot_model, shifted, tmp_path):
    options = ["--data", shifted, "--set", "answers.catch={RED=0.99}"]
    output = howsure("calibrate", "--model", blot_model, "--out", tmp_path / "once", *options)[1]
    assert "hold 'red' for 99.0% of its photos, but with fewer than 99 subjects of it, only 90.9%" in output
    left = 1 - load_bundle(tmp_path / "once").metadata.held_out.confident.value
    assert f"In all, {left:.1%} of answers are left to a person" in output
    again = package.calibrate(shifted, tmp_path / "twice", model=tmp_path / "once").metadata
    assert {again.classes[k]: promise.wanted for k, promise in again.calibration.catch.items()} == {"red": 0.99}
    mistyped = ["--data", shifted, "--set", "answers.catch.rde=0.99", "--out", tmp_path / "no"]
    assert (
        "names 'rde'; the classes are 'blue', 'green' and 'red'"
        in howsure("calibrate", "--model", blot_model, *mistyped)[2]
    )


def test_format_1_is_calibrated_into_todays_format_and_is_left_as_it_was(howsure, shifted, tmp_path):
    old = shutil.copytree(ROOT / "tests" / "model" / "released" / "1-resnet", tmp_path / "old")
    assert howsure("calibrate", "--model", old, "--data", shifted, "--out", tmp_path / "new", "--assume-new")[0] == 0
    assert [json.loads((f / "bundle.json").read_text())["format_version"] for f in (old, tmp_path / "new")] == [1, 4]


def test_a_published_model_calibrates_only_on_photos_that_are_said_to_be_new(howsure, head_model, shifted, tmp_path):
    save_bundle(load_bundle(head_model), tmp_path / "public", public=True)
    words = "calibrate", "--model", tmp_path / "public", "--data", shifted, "--out", tmp_path / "out"
    status, _, errors = howsure(*words)
    assert (status, "--assume-new" in errors, (tmp_path / "out").exists()) == (2, True, False)
    status, _, errors = howsure(*words, "--assume-new", "--set", "data.subject=none")
    assert (status, "assumed to be new" in errors, "did not train on" in errors) == (0, True, False)
