import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from model.bundle.storage import METADATA_FILE, SEEN_FILE, SHIPPED, WEIGHTS_FILE, load_bundle, save_bundle
from model.classifier import Classifier
from model.errors import UserError
from model.images.perceptual_hash import shrunk
from model.prediction import Prediction
from tests.pictures import blot
from training.data.copies.hashes import among, perceptual_hashes, stacked

RELEASED = Path(__file__).parents[1] / "released"
FORMAT_4 = ["4-resnet", "4-pretrained", "4-inspection"]


@pytest.fixture
def copy(blot_model, tmp_path):
    return shutil.copytree(blot_model, tmp_path / "copy")


def edit(folder, **changes):
    (folder / METADATA_FILE).write_text(json.dumps(json.loads((folder / METADATA_FILE).read_text()) | changes))


def released_picture():
    generator = np.random.default_rng([0, 999])
    pixels = generator.integers(90, 160, (32, 32, 3), dtype=np.uint8)
    top, left = generator.integers(16, size=2)
    pixels[top : top + 16, left : left + 16] = (220, 40, 40)
    return Image.fromarray(pixels).resize((48, 32))


@pytest.mark.parametrize("name", ["1-resnet", "1-stack"])
def test_format_1_keeps_its_ranking_and_closed_set_probabilities(name):
    answer = Classifier.load(RELEASED / name, "cpu").predict(released_picture())
    expected = json.loads((RELEASED / name / "answer.json").read_text())["top"]
    assert [entry.label for entry in answer.top] == list(expected)
    assert {e.label: e.probability / (1 - answer.none_of_these) for e in answer.top} == pytest.approx(
        expected, abs=2e-4
    )
    assert answer.verdict == "unfamiliar"


def test_format_1_gets_a_curve_through_its_cutoffs_and_is_saved_in_todays_format(tmp_path):
    folder = shutil.copytree(RELEASED / "1-resnet", tmp_path / "old")
    stored = json.loads((folder / METADATA_FILE).read_text())["calibration"]
    edit(folder, calibration=stored | {"familiarity_cutoff": -3.5, "confident_cutoff": 1.1})
    curve = (bundle := load_bundle(folder)).metadata.calibration.none_of_these
    assert (curve.score_at(0.5), curve.score_at(0.1)) == pytest.approx((-3.5, 1.1))
    save_bundle(bundle, tmp_path / "new")
    assert load_bundle(tmp_path / "new").metadata == bundle.metadata
    assert json.loads((tmp_path / "new" / METADATA_FILE).read_text())["format_version"] == 4


@pytest.mark.parametrize("name", ["2-resnet", "2-pretrained", "3-resnet", "3-pretrained", *FORMAT_4])
def test_a_later_format_gives_the_answer_that_it_gave_and_knows_its_images(name):
    answer = Classifier(load_bundle(RELEASED / name), torch.device("cpu"), torch.float32).predict(
        blot(0, 999).resize((48, 32))
    )
    expected = Prediction.model_validate_json((RELEASED / name / "answer.json").read_text())
    assert (answer.verdict, answer.prediction_set) == (expected.verdict, expected.prediction_set)
    assert answer.none_of_these == pytest.approx(expected.none_of_these, rel=0.005)
    assert {e.label: e.probability for e in answer.top} == pytest.approx(
        {e.label: e.probability for e in expected.top}, abs=2e-4
    )
    hashes = stacked(perceptual_hashes(shrunk(blot(0, seed)))[1] for seed in (*range(60), 999))
    seen = among(hashes, load_bundle(RELEASED / name).seen.trained)
    assert seen[:60].sum() >= 25 and not seen[60]


@pytest.mark.parametrize("name", FORMAT_4)
def test_format_4_keeps_its_results_and_its_reference_for_drift(name):
    stored = json.loads((RELEASED / name / METADATA_FILE).read_text())
    metadata = load_bundle(RELEASED / name).metadata
    assert metadata.held_out.balanced.model_dump() == stored["held_out"]["balanced"]
    assert metadata.drift.model_dump(mode="json") == stored["drift"]


@pytest.mark.parametrize("change", [{"name": "hf-hub:someone/model"}, {"arguments": {"checkpoint_path": "x.pt"}}])
def test_a_bundle_cannot_make_timm_fetch_or_read_anything(head_model, tmp_path, change):
    folder = shutil.copytree(head_model, tmp_path / "copy")
    architecture = json.loads((folder / METADATA_FILE).read_text())["architecture"]
    edit(folder, architecture=architecture | {"backbone": architecture["backbone"] | change})
    with pytest.raises(UserError, match=r"damaged.*backbone"):
        load_bundle(folder)


def test_loading_and_saving_changes_no_byte(blot_model, tmp_path):
    save_bundle(load_bundle(blot_model), tmp_path)
    assert {f.name: f.read_bytes() for f in tmp_path.iterdir()} == {
        f.name: f.read_bytes() for f in blot_model.iterdir()
    }


@pytest.mark.parametrize("inner", ["", "copy"])
def test_a_zip_of_a_bundle_opens_as_the_folder_does(copy, tmp_path, inner):
    archive = shutil.make_archive(tmp_path / "model", "zip", copy.parent if inner else copy, inner or ".")
    assert Classifier.load(archive).predict(blot(0, 900)) == Classifier.load(copy).predict(blot(0, 900))
    assert len(load_bundle(archive).seen.trained) == len(load_bundle(copy).seen.trained) > 0


def test_a_format_2_heads_figure_is_not_passed_off_as_one_for_new_subjects():
    head, network = (load_bundle(RELEASED / name).metadata.held_out for name in ("2-pretrained", "2-resnet"))
    assert (head.top1, head.same_subjects.value, network.top1.value) == (None, head.accuracy, network.accuracy)


def test_a_bundle_holds_no_local_path(blot_model, blots):
    assert blots.name not in (blot_model / METADATA_FILE).read_text()


def test_the_shipped_bundle_is_at_most_25_mb():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 25e6


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda f: edit(f, format_version=5), "format version 5.*upgrade"),
        (lambda f: edit(f, format_version=1), "damaged.*format 1"),
        (lambda f: edit(f, classes=["a", "b"]), "damaged.*classes"),
        (lambda f: edit(f, architecture={"widths": [8, 32]}), "does not fit the architecture"),
        (lambda f: (f / METADATA_FILE).write_text("{"), "not valid JSON"),
        (lambda f: (f / METADATA_FILE).unlink(), "not a model folder"),
        (lambda f: (f / WEIGHTS_FILE).unlink(), WEIGHTS_FILE),
        (lambda f: (f / WEIGHTS_FILE).write_bytes((f / WEIGHTS_FILE).read_bytes()[:-1] + b"\x7f"), "checksum"),
        (lambda f: (f / SEEN_FILE).write_bytes(b""), "seen.safetensors does not match"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(copy, harm, cause):
    harm(copy)
    with pytest.raises(UserError, match=f"copy.*{cause}"):
        load_bundle(copy)
