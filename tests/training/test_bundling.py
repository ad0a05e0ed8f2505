"""What `train` tells, and which images may choose anything."""

import html
import json
import re
import shutil

import pytest
from PIL import Image

import howsure as package
from howsure.engine import Photo
from howsure.web.answer_card import answer_card
from howsure.web.rendering import render
from model.bundle.schema import SplitAccuracy
from model.performance import cautions
from model.uncertainty import wilson
from tests.pictures import blot, bursts, class_folders
from tests.running import TINY, as_options, train_tiny
from training.overrides import parse_overrides

COLOURS = {"red": 12, "green": 12, "blue": 12}
SWAPPED = {"green": 12, "blue": 12, "red": 12}


@pytest.fixture
def head(tiny_backbone, tmp_path):
    def trained(data, out="out", *settings):
        return package.train(data, tmp_path / out, settings=parse_overrides([*tiny_backbone, *settings]))

    return trained


def test_bursts_with_meaningless_labels_are_reported_as_guessing(head, tmp_path):
    said = str(head(bursts(tmp_path / "data", {"a": 10, "b": 10, "c": 10}, 6, kinds=0)))
    reported = json.loads((tmp_path / "out" / "bundle.json").read_text())["held_out"]["top1"]
    assert reported["low"] < 1 / 3 < reported["high"] < 0.7 and "no better than guessing" in said
    assert (
        float(re.search(r"(?s)180 photos seem to show \d\d subjects.*Accuracy on known subjects +([\d.]+)%", said)[1])
        > 80
    )


def test_a_good_model_is_not_called_a_guess(head, blots):
    said = str(head(blots))
    assert "160 photos seem to show" in said and "guessing" not in said and "known subjects" not in said


@pytest.mark.parametrize("frames", [1, 9])
def test_one_scene_a_class_trains_and_claims_nothing(head, tmp_path, frames):
    trained = head(bursts(tmp_path / "data", {"red": 1, "green": 1}, frames))
    answer, said = trained.predict(next((tmp_path / "data" / "green").iterdir())), str(trained)
    assert (answer.top[0].label, answer.verdict, answer.top[0].probability < 0.9) == ("green", "uncertain", True)
    assert (trained.metadata.held_out.top1, trained.metadata.calibration.coverage) == (None, 0)
    assert re.search("Accuracy on new subjects +not measured", said)
    advice = "All photos of 'green' and 'red' show one thing or scene."
    assert (advice in said) == (frames > 1)


def test_the_page_and_the_card_tell_the_test_figure_and_what_was_not_measured(head, howsure, tmp_path):
    bursts(tmp_path / "data" / "train", {"red": 1, "green": 1}, 9)
    class_folders(tmp_path / "data" / "test", {"red": 4, "green": 3}, first_seed=500)
    trained, picture = head(tmp_path / "data"), Image.open(next((tmp_path / "data" / "train" / "red").iterdir()))
    photo = Photo(picture, trained.pixels(picture))
    answer = answer_card(photo, trained.examine(photo.pixels), trained.metadata)
    assert "has not been tried on new subjects" in answer and "of the time" not in answer and " of 0" not in answer
    tab = render("model.html", metadata=trained.metadata)
    assert (
        re.search(r"<h2>Accuracy on the test photos.*new subjects<br>.*Not measured", tab, re.DOTALL)
        and "coverage" not in tab
    )
    howsure("deploy", "a/b", "--model", tmp_path / "out", "--stage", tmp_path / "space")
    card = (tmp_path / "space" / "README.md").read_text()
    assert re.search(r"test photos \|.*\| 7 photos.*\n.*new subjects \| not measured", card)


def test_a_class_of_two_photos_is_named_as_the_cause_and_nothing_is_called_calibrated(head, tmp_path):
    trained, picture = head(class_folders(tmp_path / "data", {"red": 23, "green": 2})), blot(0, 900)
    photo = Photo(picture, trained.pixels(picture))
    assert "Calibrated" not in answer_card(photo, trained.examine(photo.pixels), trained.metadata)
    tab = html.unescape(render("model.html", metadata=trained.metadata))
    assert "and 'green' has 2. So the probabilities are not calibrated" in tab and "'red'" not in tab


def test_a_class_that_only_the_validation_photos_measure_is_not_said_to_be_never_confident(head, tmp_path):
    class_folders(tmp_path / "data" / "train", {"red": 12, "green": 12, "blue": 2})
    class_folders(tmp_path / "data" / "val", COLOURS, first_seed=500)
    said = str(head(tmp_path / "data"))
    assert "'blue' has 2. Only the validation photos" in said and "never" not in said


def test_a_class_of_one_photo_is_not_made_public(head, howsure, tmp_path):
    head(class_folders(tmp_path / "data", {"red": 5, "green": 1}))
    words = "deploy", "a/b", "--model", tmp_path / "out", "--stage", tmp_path / "space"
    status, _, errors = howsure(*words)
    assert (status, "'green' from one photo" in errors, (tmp_path / "space").exists()) == (2, True, False)
    assert howsure(*words, "--private")[0] == 0


def test_another_mix_of_classes_is_not_taken_for_other_photos(shipped):
    easy, hard = wilson(98, 100), wilson(40, 100)

    def cautions_for(top1, *recalls):
        test = SplitAccuracy(top1=top1, recalls=[*recalls, *[None] * 8], images=200, subjects=200)
        held_out = shipped.metadata.held_out.model_copy(update={"recalls": [easy, hard, *[None] * 8]})
        return " ".join(cautions(shipped.metadata.model_copy(update={"test": test, "held_out": held_out})))

    assert "differ" not in cautions_for(wilson(92, 200), wilson(20, 20), wilson(72, 180))
    assert "differ" in cautions_for(wilson(92, 200), wilson(60, 100), wilson(32, 100))


def test_uneven_classes_lead_with_balanced_accuracy_and_each_recall(head, tmp_path):
    for seed in range(66):  # nothing tells the classes apart
        (folder := tmp_path / "data" / ("0" if seed < 60 else "1")).mkdir(parents=True, exist_ok=True)
        blot(0, seed).save(folder / f"{seed}.png")
    trained = head(tmp_path / "data", "out", "data.subject=none")
    held_out = json.loads((tmp_path / "out" / "bundle.json").read_text())["held_out"]
    (right, _), (_, caught) = held_out["confusion"]
    assert held_out["balanced"]["value"] == pytest.approx((right / 60 + caught / 6) / 2)
    assert held_out["balanced"]["low"] < 0.5 < held_out["balanced"]["high"] and held_out["top1"]["value"] > 0.7
    rows = [
        line.split("  ")[0] or line.split("  ")[1] for line in str(trained).split("95% interval")[1].splitlines()[1:5]
    ]
    assert rows == ["Balanced accuracy on new subjects", "Recall of '1'", "Recall of '0'", "Accuracy on new subjects"]


def test_photos_that_a_model_chose_train_but_neither_measure_nor_calibrate(head, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 10, "green": 10})
    for name, kind in ("red", 0), ("green", 1):
        (data / name / "_model-chosen").mkdir()
        for seed in range(100, 130):
            blot(kind, seed).save(data / name / "_model-chosen" / f"{seed}.png")
    trained = head(data, "out", "data.subject=none")
    metadata = trained.metadata
    assert "a model chose for labelling (60)" in str(trained)
    assert (metadata.class_images, metadata.held_out.count, metadata.held_out.subjects) == ([40, 40], 20, [10, 10])
    assert metadata.calibration.coverage == pytest.approx(0.95) and metadata.held_out.top1.low < 0.85
    for file in data.glob("*/*.png"):
        file.unlink()
    metadata = head(data, "only chosen").metadata
    assert (metadata.held_out.top1, metadata.calibration.is_calibrated) == (None, False)


def test_a_class_that_cannot_be_measured_is_named_and_left_out_of_the_figure(head, tmp_path):
    trained = head(class_folders(tmp_path / "data", {"red": 20, "green": 20, "blue": 2}))
    assert (trained.metadata.held_out.count, "and 'blue' has 2. Such a class is left out" in str(trained)) == (40, True)


@pytest.mark.parametrize("recipe", ["pretrained", "quick"])
def test_a_test_split_leads_and_chooses_nothing(howsure, tiny_backbone, tmp_path, recipe):
    options, bundles = as_options(tiny_backbone if recipe == "pretrained" else [*TINY, "epochs=12"]), []
    class_folders(tmp_path / "data" / "train", dict.fromkeys(COLOURS, 30))
    for name, classes in ("right", COLOURS), ("wrong", SWAPPED):
        shutil.rmtree(tmp_path / "data" / "test", ignore_errors=True)
        class_folders(tmp_path / "data" / "test", classes, first_seed=500)
        output = howsure("train", recipe, "--data", tmp_path / "data", "--out", tmp_path / name, *options)[1]
        bundles.append(package.load(tmp_path / name).metadata)
        first_row = output.split("95% interval")[1].splitlines()[1]
        assert re.fullmatch(f"Accuracy on the test photos .*{bundles[-1].test.top1.interval()} +36 photos.*", first_row)
        assert ("howsure calibrate" in output) == (name == "wrong")
    right, wrong = bundles
    assert (right.calibration, right.held_out) == (wrong.calibration, wrong.held_out)
    assert wrong.test.top1.value < 0.1 < 0.9 < right.test.top1.value


@pytest.mark.parametrize("size", [2, 12])
def test_a_val_split_never_trains_and_calibrates_where_it_is_large(head, tmp_path, size):
    alone = head(class_folders(tmp_path / "data" / "train", COLOURS), "alone")
    class_folders(tmp_path / "data" / "val", dict.fromkeys(SWAPPED, size), first_seed=500)
    beside = head(tmp_path / "data")
    assert beside.scorer.network.classify.weight.equal(alone.scorer.network.classify.weight)
    assert (beside.metadata.val.top1.value, beside.metadata.val.images) == (0, 3 * size)
    assert (beside.predict(blot(0, 900)).top[0].probability < 0.6) == (size == 12)


def test_from_scratch_a_named_subject_is_wholly_on_one_side(tmp_path):
    data = bursts(tmp_path / "data", {"a": 12, "b": 12}, 6, kinds=0)
    bundle = train_tiny(data, tmp_path / "out", "epochs=1", r"data.subject=(\d+)-\d+[.]png", "data.near_copies=false")
    held_out, trained = bundle.metadata.held_out, bundle.metadata.origin.data.train_images
    assert (held_out.subjects, held_out.count % 6, trained % 6) == ([12, 12], 0, 0)
    assert held_out.top1.high - held_out.top1.low > 0.35


def test_an_audit_reports_where_a_class_is_tiny_or_unreadable(tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 9, "green": 1, "blue": 0})
    (data / "blue" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    found = package.audit(data, tmp_path / "out", settings=parse_overrides(tiny_backbone))
    assert "unreadable" in {finding.kind for finding in found.findings} and (tmp_path / "out" / "report.html").exists()


def test_a_home_folder_that_the_shell_left_alone_is_expanded(howsure, blots, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert howsure("train", "--data", blots, "--out", "~/run", *as_options(tiny_backbone))[0] == 0
    assert howsure("deploy", "a/b", "--model", "~/run", "--stage", "~/space")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
