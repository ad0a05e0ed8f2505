"""Whole jobs with default settings, on real photos and the real backbone."""

import pytest

import howsure

pytestmark = pytest.mark.usefixtures("real_backbone")


def test_a_fixed_camera_keeps_every_frame_and_earns_confident_answers(real_data, tmp_path):
    gate = real_data / "fixed-camera" / "gate"
    trained = howsure.train(gate, tmp_path / "model")
    summary = howsure.evaluate(gate, tmp_path / "report", model=tmp_path / "model")
    assert trained.metadata.origin.data.train_images == len(list(gate.glob("train/*/*")))
    assert summary.images == len(list(gate.glob("test/*/*")))
    confident = summary.verdicts["confident"]
    assert confident.share * confident.top1 >= 0.8


def test_inspection_finds_faulty_toothbrushes_from_good_ones_alone(real_data, tmp_path):
    parts = real_data / "inspection" / "toothbrush"
    howsure.train(parts, tmp_path / "model", recipe="inspection")
    found = howsure.evaluate(parts, tmp_path / "report", model=tmp_path / "model").inspection
    assert found.auroc.value >= 0.9
    assert found.false_alarms.value <= 0.25 and found.missed_faults.value <= 0.25


def test_blood_cells_from_another_laboratory_have_drifted(real_data, tmp_path):
    cells = real_data / "shifted" / "blood-cells"
    howsure.train(cells / "train", tmp_path / "model")
    assert howsure.evaluate(cells / "test", tmp_path / "report", model=tmp_path / "model").drift.detected
