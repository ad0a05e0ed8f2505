import csv
import datetime
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from sklearn import metrics as sklearn_metrics
from torchmetrics.functional.classification import binary_calibration_error, multiclass_calibration_error

import howsure as package
from model.bundle.legacy import SampledImages
from model.bundle.private import SeenImages
from model.bundle.storage import Bundle, load_bundle
from model.prediction import calibrated, judge
from model.scorer import Scores
from tests.conftest import ODD_CLASSES
from tests.pictures import EXAMPLES, blot, bursts, class_folders
from tests.running import ROOT, as_options, train_tiny
from training.calibration.out_of_sample import OutOfSample
from training.data.splits import split
from training.data.training_set import load_training_set
from training.evaluation import model_inputs, seen_images
from training.evaluation.metrics import labelled_metrics
from training.progress import Progress
from training.recipe import DataSettings, Recipe

RELEASED = ROOT / "tests" / "model" / "released"


@pytest.fixture
def evaluated(howsure, tmp_path):
    def run(data, model, *options):
        status, _, errors = howsure("evaluate", "--data", data, "--model", model, "--out", tmp_path / "out", *options)
        return json.loads((tmp_path / "out" / "summary.json").read_text()) if status < 2 else errors

    return run


def splits_of(blots, model):
    recipe = Recipe.model_validate(load_bundle(model).metadata.origin.recipe)
    return split(load_training_set(str(blots), None, recipe, Progress()), recipe)


def test_the_metrics_agree_with_other_libraries_and_with_counting(shipped):
    torch.manual_seed(0)
    labels, calibration = torch.arange(400) % 10, shipped.metadata.calibration
    by_view = Scores(2 * torch.randn(400, 6, 10) + 2 * torch.eye(10)[labels, None], torch.randn(400, 6) * 9 + 3)
    scores, unrelated = by_view.averaged(), Scores(torch.randn(100, 10) * 3, torch.randn(100) * 4)
    found, answers = (
        labelled_metrics(
            shipped.metadata, OutOfSample(scores, labels, torch.arange(400)), by_view.logits[:, 0], unrelated
        ),
        scores.logits.argmax(1),
    )
    closed, judgement = calibrated(scores.logits, calibration.temperature), judge(scores, calibration)
    shown = torch.cat([judgement.probabilities.amax(1), judge(unrelated, calibration).probabilities.amax(1)])
    right = torch.cat([answers == labels, torch.zeros(100, dtype=torch.bool)]).long()
    expected = {
        "top1": sklearn_metrics.accuracy_score(labels, answers),
        "top1_single_view": sklearn_metrics.accuracy_score(labels, by_view.logits[:, 0].argmax(1)),
        "top5": sklearn_metrics.top_k_accuracy_score(labels, closed, k=5),
        "macro_f1": sklearn_metrics.f1_score(labels, answers, average="macro"),
        "mcc": sklearn_metrics.matthews_corrcoef(labels, answers),
    }
    sets = [
        set(np.flatnonzero(row >= calibration.set_cutoff))
        | set(np.argsort(-row)[: np.sort(row)[::-1].cumsum().searchsorted(0.9) + 1])
        for row in closed.numpy()
    ]
    expected["coverage"] = np.mean([label in members for label, members in zip(labels.tolist(), sets, strict=True)])
    expected["mean_set_size"] = np.mean([len(members) for members in sets])
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert found["top1"].value > found["top1_single_view"].value + 0.2
    assert found["calibrated"].nll.value == pytest.approx(sklearn_metrics.log_loss(labels, closed))
    assert found["calibrated"].brier.value == pytest.approx(sklearn_metrics.brier_score_loss(labels, closed))
    assert found["calibrated"].ece.value == pytest.approx(
        multiclass_calibration_error(closed, labels, 10, 15).item(), abs=1e-5
    )
    assert found["open"].ece.value == pytest.approx(
        binary_calibration_error(shown[:400], right[:400], 15).item(), abs=1e-5
    )
    assert found["unrelated"].mixed.ece.value == pytest.approx(
        binary_calibration_error(shown, right, 15).item(), abs=1e-5
    )
    familiarity = torch.cat([scores.familiarity, unrelated.familiarity])
    assert found["unrelated"].auroc.value == pytest.approx(
        sklearn_metrics.roc_auc_score(np.arange(500) < 400, familiarity)
    )
    assert [row.f1 for row in found["per_class"]] == pytest.approx(
        sklearn_metrics.f1_score(labels, answers, average=None)
    )
    assert found["risk_coverage"][-1].risk == pytest.approx(1 - found["top1"].value)


@pytest.mark.parametrize("change", ["none", "in a test folder", "in a val folder", "as JPEG", "grown"])
def test_what_the_model_has_seen_is_left_out_in_every_layout(evaluated, blots, blot_model, tmp_path, change):
    splits, folder = splits_of(blots, blot_model), tmp_path / "data"
    seen = len(splits.train) + len(splits.held_out)
    shutil.copytree(blots, folder / {"in a test folder": "test", "in a val folder": "val"}.get(change, ""))
    for file in list(folder.glob("*/*.png")) * (change == "as JPEG"):
        Image.open(file).resize((48, 48)).save(file.with_suffix(".jpg"), quality=85)
        file.unlink()
    class_folders(folder, {"red": 20} if change == "grown" else {}, first_seed=300)
    summary = evaluated(folder, blot_model)
    assert (summary["images"], summary["left_out"]) == (160 - seen + 20 * (change == "grown"), {"seen": seen})
    assert (summary["whole_split"] or {}).get("images") == (160 if change == "in a test folder" else None)


def test_a_bundle_with_only_a_sample_of_its_images_still_knows_its_folder(blots, blot_model):
    bundle, splits = load_bundle(blot_model), splits_of(blots, blot_model)
    manifest = model_inputs.manifest_for(bundle.metadata, str(blots), None, DataSettings(), Progress())
    kept_back = [row for row in manifest.rows if row.digest not in {r.digest for r in splits.train + splits.held_out}]
    cutoffs = {row.label: row.key(0) for row in sorted(kept_back, key=lambda row: row.key(0))}
    origin, sampled = bundle.metadata.origin, SampledImages(markers=[splits.train[0].key(0)], test_cutoffs=cutoffs)
    origin = origin.model_copy(update={"data": origin.data.model_copy(update={"sampled": sampled})})
    old = Bundle(bundle.metadata.model_copy(update={"origin": origin}), bundle.network, bundle.ood_score, SeenImages())
    assert seen_images.new_to(old, manifest, ["train"]).of("train") == kept_back


def test_all_that_is_left_out_is_counted_and_the_run_is_named(evaluated, blots, blot_model, tmp_path):
    data = class_folders(tmp_path / "data", {"purple": 2, "GREEN": 5}, first_seed=400)
    (data / "GREEN" / "broken.png").touch()
    Image.open(data / "GREEN" / "400.png").save(data / "GREEN" / "copy.jpg", quality=90)
    blot(0, 999).save(data / "loose.png")
    others = class_folders(tmp_path / "others", {"a": 0, "b": 0, "c": 0, "yellow": 4})
    shutil.copy(splits_of(blots, blot_model).train[0].file.name, others)
    summary = evaluated(data, blot_model, "--unrelated", others)
    assert summary["left_out"] == {"unknown_class": 2, "unreadable": 1, "copy": 1, "unlabelled": 1, "seen": 1}
    assert (summary["images"], summary["unrelated"]["images"], summary["per_class"][0]["name"]) == (5, 4, "green")
    assert (summary["model"], summary["data"], summary["date"]) == (blot_model.name, "data", str(datetime.date.today()))
    assert summary["top1"]["low"] < 0.6 < summary["top1"]["value"] == 1
    assert "of a class that the model does not know (2)" in (tmp_path / "out" / "report.html").read_text()


def test_a_heads_own_folder_is_cross_validated_and_an_excerpt_is_refused(evaluated, blots, head_model, tmp_path):
    shutil.copytree(blots, tmp_path / "data" / "train")
    class_folders(tmp_path / "data" / "test", {"unknown": 3}, first_seed=700)
    summary, held_out = evaluated(tmp_path / "data", head_model), load_bundle(head_model).metadata.held_out
    assert ("cross-validated" in summary["scored"], summary["left_out"]) == (True, {"unlabelled": 3})
    assert [b["confidence"] for b in summary["calibrated"]["bins"]] == pytest.approx(
        [b.confidence for b in held_out.bins]
    )
    shutil.rmtree(tmp_path / "data" / "train" / "blue")
    assert "none of the 120 readable images" in evaluated(tmp_path / "data", head_model)


def test_no_other_heads_figures_are_credited_to_a_bundle(evaluated, blots, head_model, tiny_backbone, tmp_path):
    swapped = shutil.copytree(blots, tmp_path / "swapped")
    for old, new in ("red", "spare"), ("green", "red"), ("spare", "green"):
        (swapped / old).rename(swapped / new)
    train_tiny(swapped, tmp_path / "wrong", *tiny_backbone, recipe="pretrained")
    assert "on other images, labels or subjects" in evaluated(blots, tmp_path / "wrong")
    assert "on other images, labels or subjects" in evaluated(blots, head_model, "--set", "data.subject=none")
    new = class_folders(tmp_path / "new", {"red": 5, "green": 5, "blue": 5}, first_seed=500)
    package.calibrate(new, tmp_path / "tuned", model=head_model)
    assert "calibrated again" in evaluated(blots, tmp_path / "tuned")
    trained_on = class_folders(tmp_path / "old", {"red": 5})
    assert "from an earlier release" in evaluated(trained_on, RELEASED / "2-pretrained")


def test_a_bundle_that_cannot_tell_what_it_has_seen_says_so(howsure, blots, blot_model, tmp_path):
    for model, says in (RELEASED / "1-resnet", True), (blot_model, False):
        headline = howsure("evaluate", "--model", model, "--data", blots, "--out", tmp_path)[1]
        assert ["cannot tell which" in text for text in (headline, (tmp_path / "report.html").read_text())] == [
            says
        ] * 2


def test_each_image_has_a_row_with_the_answer_that_predict_gives(evaluated, head_model, tmp_path):
    evaluated(class_folders(tmp_path / "data", {"red": 4, "blue": 3}, first_seed=400), head_model)
    rows, classifier = list(csv.DictReader((tmp_path / "out" / "predictions.csv").open())), package.load(head_model)
    assert sorted(row["label"] for row in rows) == ["blue"] * 3 + ["red"] * 4
    for row in rows:
        answer = classifier.predict(row["file"])
        assert (row["verdict"], row["answer"]) == (answer.verdict, answer.top[0].label)
        assert [float(row[entry.label]) for entry in answer.top] == pytest.approx(
            [e.probability for e in answer.top], abs=2e-3
        )


def test_two_models_are_compared_on_what_neither_has_seen(howsure, head_model, tiny_backbone, tmp_path):
    theirs = class_folders(tmp_path / "theirs", {"green": 6, "red": 6, "blue": 6}, first_seed=400)  # two are swapped
    train_tiny(theirs, tmp_path / "other", *tiny_backbone, recipe="pretrained")
    data = class_folders(tmp_path / "data", {"red": 16, "green": 16, "blue": 16}, first_seed=400)
    options = ["--data", data, "--out", tmp_path / "out", "--model", head_model, "--against"]
    output = howsure("evaluate", *options, tmp_path / "other")[1]
    assert re.search(r"Better than other: \+66.67 points .* 100.0% against 33.3% on 30 images", output)
    assert re.search(r"[\d.]+% of its answers are confident, against [\d.]+%", output)
    namesake = shutil.copytree(tmp_path / "other", tmp_path / "old" / head_model.name)
    assert f"Better than old/{head_model.name}:" in howsure("evaluate", *options, namesake)[1]
    assert "No clear difference" in howsure("evaluate", *options, head_model)[1]


def test_intervals_count_the_subjects_that_are_named_or_look_alike(evaluated, head_model, tmp_path):
    summary = evaluated(bursts(tmp_path / "data", {"red": 4, "green": 4}, 6, first_seed=400), head_model)
    assert (summary["images"] > 40, summary["subjects"], summary["top1"]["low"] < 0.7) == (True, 8, True)
    assert evaluated(tmp_path / "data", head_model, "--set", "data.subject=none")["subjects"] > 40


def test_the_report_stands_alone_and_keeps_names_as_text(evaluated, odd_model, tmp_path):
    swapped = class_folders(tmp_path / "data", dict.fromkeys(reversed(ODD_CLASSES), 3), first_seed=400)
    evaluated(swapped, odd_model, "--unrelated", EXAMPLES)
    report = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;img src=x" in report and "<img src=x" not in report and str(tmp_path) not in report
    assert re.findall(r'src="(.{14})', report) == ["data:image/png"] * 6
    assert "AUROC" in report


def test_no_report_replaces_one_of_another_kind(howsure, evaluated, head_model, tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 4, "green": 4}, first_seed=400)
    audit = ["audit", "--data", data, *as_options(tiny_backbone), "--out"]
    assert evaluated(data, head_model) and evaluated(data, head_model)["images"] == 8
    assert "another kind of report" in howsure(*audit, tmp_path / "out")[2]
    shutil.rmtree(tmp_path / "out")
    howsure(*audit, tmp_path / "out")
    report = (tmp_path / "out" / "report.html").read_text()
    assert "another kind of report" in evaluated(data, head_model)
    assert (tmp_path / "out" / "report.html").read_text() == report


@pytest.mark.parametrize("washed_out", [False, True])
def test_photos_with_no_labels_are_checked_for_drift(howsure, evaluated, head_model, tmp_path, washed_out):
    for seed in range(400, 440):
        (folder := tmp_path / "data" / ("monday", "tuesday")[seed % 2]).mkdir(parents=True, exist_ok=True)
        ImageEnhance.Color(blot(0, seed)).enhance(0.4 if washed_out else 1).save(folder / f"{seed}.png")
    summary = evaluated(tmp_path / "data", head_model)
    assert (summary["images"], summary["drift"]["detected"], "top1" in summary) == (40, washed_out, False)
    assert summary["training_mix"] == {"blue": 0.25, "green": 0.375, "red": 0.375}
    assert washed_out or summary["answer_mix"]["red"] == 1
    report = (tmp_path / "out" / "report.html").read_text()
    assert (report.count("<img src="), "have drifted" in report) == (24, washed_out)
    status, output, errors = howsure("predict", tmp_path / "data", "--model", head_model, "--format", "jsonl")
    assert (status, len(output.splitlines()), errors.count("have drifted")) == (0, 40, washed_out)


def test_an_older_model_says_that_it_cannot_tell_drift(howsure, tmp_path):
    data = class_folders(tmp_path / "data", {"today": 30}, first_seed=400)
    output = howsure("evaluate", "--model", RELEASED / "3-resnet", "--data", data, "--out", tmp_path / "out")[1]
    assert "cannot tell whether photos have drifted" in output
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["drift"] is None
