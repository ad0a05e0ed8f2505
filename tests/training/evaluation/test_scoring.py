import json
import re
import shutil

import pytest
import torch
from sklearn import metrics as sklearn_metrics

from model.bundle.storage import load_bundle
from model.prediction import calibrated
from model.scorer import Scores
from tests.conftest import ODD_CLASSES
from tests.pictures import EXAMPLES, class_folders
from training.data.splits import load_training_data
from training.evaluation.summary import Timing, summarise_scores
from training.evaluation.unseen_images import load_testing_set
from training.progress import Progress
from training.recipe import Recipe


def test_the_summary_agrees_with_scikit_learn(shipped):
    torch.manual_seed(0)
    labels = torch.arange(400) % 10
    scores = Scores(torch.randn(400, 10) + 2 * torch.eye(10)[labels], torch.randn(400) + 1)
    unrelated = Scores(torch.randn(100, 10), torch.randn(100))
    timing = Timing(hardware="", images_per_second=1, latency_ms=1)
    summary = summarise_scores(shipped.metadata, "", labels, scores, scores, unrelated, timing)
    probabilities, familiarity = (
        calibrated(scores.logits, summary.temperature),
        [*scores.familiarity, *unrelated.familiarity],
    )
    assert summary.top1.value == pytest.approx(sklearn_metrics.accuracy_score(labels, scores.logits.argmax(1)))
    assert summary.top5.value == pytest.approx(sklearn_metrics.top_k_accuracy_score(labels, probabilities, k=5))
    assert summary.calibrated.nll.value == pytest.approx(sklearn_metrics.log_loss(labels, probabilities))
    assert summary.raw.nll.value == pytest.approx(sklearn_metrics.log_loss(labels, calibrated(scores.logits, 1)))
    assert summary.calibrated.brier.value == pytest.approx(sklearn_metrics.brier_score_loss(labels, probabilities))
    assert summary.unrelated.auroc.value == pytest.approx(
        sklearn_metrics.roc_auc_score([1] * 400 + [0] * 100, familiarity)
    )
    precisions = sklearn_metrics.precision_score(labels, scores.logits.argmax(1), average=None)
    assert [row.precision for row in summary.per_class] == pytest.approx(precisions)
    assert summary.risk_coverage[-1].risk == pytest.approx(1 - summary.top1.value)


@pytest.mark.parametrize("change", ["none", "grown", "one class"])
def test_the_training_folder_is_scored_only_on_images_that_were_kept_back(blots, blot_model, tmp_path, change):
    metadata = load_bundle(blot_model).metadata
    folder = shutil.copytree(
        blots, tmp_path / "moved", ignore=shutil.ignore_patterns(*["red", "green"] * (change == "one class"))
    )
    if change == "grown":
        class_folders(folder, {"red": 20}, first_seed=300)
    seen = load_training_data(str(blots), None, Recipe.model_validate(metadata.origin.recipe), Progress())
    tested = load_testing_set(str(folder), metadata, Progress()).split.pixels
    everything = torch.cat([seen.train.pixels, seen.held_out.pixels, tested])
    assert len(everything.unique(dim=0)) == len(everything)
    assert len(tested) in {"none": [24], "grown": range(24, 45), "one class": [6]}[change]


def test_a_folder_that_lacks_classes_is_matched_by_name(howsure, blot_model, tmp_path):
    class_folders(tmp_path / "data", {"purple": 2, "GREEN": 5}, first_seed=400)
    status, _, errors = howsure("evaluate", "--data", tmp_path / "data", "--model", blot_model, "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (status, [(row["name"], row["recall"]) for row in summary["per_class"]]) == (0, [("green", 1)])
    assert "'purple'" in errors


def test_the_report_stands_alone_and_keeps_names_as_text(howsure, odd_model, tmp_path):
    swapped = class_folders(tmp_path / "data", dict.fromkeys(reversed(ODD_CLASSES), 3), first_seed=400)
    howsure("evaluate", "--data", swapped, "--model", odd_model, "--unrelated", EXAMPLES, "--out", tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "&lt;img src=x" in report and "<img src=x" not in report and str(tmp_path) not in report
    assert re.findall(r'src="(.{14})', report) == ["data:image/png"] * 6
    assert "AUROC" in report
