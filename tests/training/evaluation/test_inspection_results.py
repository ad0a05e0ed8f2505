"""What `train` and `evaluate` report for an inspection model."""

import json
import re
import shutil

import pytest
from sklearn.metrics import roc_auc_score

import howsure as package
from howsure.web.rendering import render
from tests.parts import part, part_folders
from training.overrides import parse_overrides


@pytest.fixture
def inspector(tiny_backbone, tmp_path):
    def trained(*settings):
        settings = parse_overrides([*tiny_backbone, *settings])
        return package.train(tmp_path / "data", tmp_path / "model", recipe="inspection", settings=settings)

    return trained


def test_faults_that_lie_only_in_the_test_split_are_measured(inspector, tmp_path):
    part_folders(tmp_path / "data" / "train", {"good": 30})
    test = part_folders(tmp_path / "data" / "test", {"good": 20, "rust": 8, "invisible": 4}, first_seed=100)
    part(90, "ink").save(test / "good" / "stained.png")
    trained, files = inspector(), sorted(test.glob("*/*"))
    answers = trained.predict_many(files)
    passed = dict.fromkeys(("good", "rust", "invisible"), 0)
    for file, answer in zip(files, answers, strict=True):
        passed[file.parent.name] += answer.verdict == "confident"
    auroc = roc_auc_score([file.parent.name != "good" for file in files], [a.none_of_these for a in answers])
    summary = package.evaluate(tmp_path / "data", tmp_path / "report", model=tmp_path / "model")
    for results in trained.metadata.test.inspection, summary.inspection:
        assert results.false_alarms.value == pytest.approx(1 - passed["good"] / 21) and passed["good"] < 21
        assert results.missed_faults.value == pytest.approx(passed["invisible"] / 12) and passed["invisible"] > 0
        assert results.auroc.value == pytest.approx(auroc, abs=0.01)
    assert re.search(r"Missed faults +[\d.]+% .* 12 test photos of faulty parts", str(trained))
    assert not summary.drift.detected
    shown = (tmp_path / "report" / "report.html").read_text() + render("model.html", metadata=trained.metadata)
    assert "Missed faults" in shown and not re.search("(?i)calibrat(ed|ion)|temperature|coverage", shown)
    assert "open" not in json.loads((tmp_path / "report" / "summary.json").read_text())


def test_with_no_faulty_photo_the_miss_rate_is_not_measured(inspector, tmp_path):
    part_folders(tmp_path / "data", {"good": 30})
    trained = inspector()
    assert re.search("Missed faults +not measured", str(trained)) and "guessing" not in str(trained)
    assert trained.metadata.held_out.inspection.false_alarms.value <= 0.05
    own = package.evaluate(tmp_path / "data", tmp_path / "report", model=tmp_path / "model")
    assert "Missed faults: not measured" in str(own) and own.inspection == trained.metadata.held_out.inspection


def test_a_taught_fault_is_right_only_if_it_is_named(inspector, tmp_path):
    part_folders(tmp_path / "data" / "train", {"good": 30, "rust": 6, "ink": 6})
    test = part_folders(tmp_path / "data" / "test", {"good": 6, "rust": 6}, first_seed=100)
    shutil.move(test / "rust", test / "ink")
    results = inspector("data.normal=good").metadata.test
    assert (results.inspection.missed_faults.value, results.recalls[1].value) == (0, 0)
