import json
import shutil
from pathlib import Path

import pytest

from model.bundle.storage import METADATA_FILE, SHIPPED, WEIGHTS_FILE, load_bundle, save_bundle
from model.classifier import Classifier
from model.errors import UserError
from tests.pictures import blot

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def copy(blot_model, tmp_path):
    return shutil.copytree(blot_model, tmp_path / "copy")


def edit(folder, **changes):
    (folder / METADATA_FILE).write_text(json.dumps(json.loads((folder / METADATA_FILE).read_text()) | changes))


@pytest.mark.parametrize("name", ["1-resnet", "1-stack"])
def test_a_bundle_of_every_released_format_still_gives_its_answers(name):
    classifier = Classifier.load(RELEASED / name, "cpu")
    expected = json.loads((RELEASED / name / "answer.json").read_text())
    answer = classifier.predict_pixels([classifier.metadata.preprocessing.pixels(blot(0, 999).resize((48, 32)))])[0]
    assert (answer.verdict, answer.prediction_set) == (expected["verdict"], expected["prediction_set"])
    assert {e.label: e.probability for e in answer.top} == pytest.approx(expected["top"], abs=0.02)


def test_loading_and_saving_changes_no_byte(blot_model, tmp_path):
    save_bundle(load_bundle(blot_model), tmp_path)
    assert {f.name: f.read_bytes() for f in tmp_path.iterdir()} == {
        f.name: f.read_bytes() for f in blot_model.iterdir()
    }


def test_a_bundle_holds_no_local_path(blot_model, blots):
    assert blots.name not in (blot_model / METADATA_FILE).read_text()


def test_the_shipped_bundle_is_at_most_25_mb():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 25e6


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda f: edit(f, format_version=2), "format version 2.*upgrade"),
        (lambda f: edit(f, classes=["a", "b"]), "damaged.*classes"),
        (lambda f: edit(f, architecture={"widths": [8, 32]}), "does not fit the architecture"),
        (lambda f: (f / METADATA_FILE).write_text("{"), "not valid JSON"),
        (lambda f: (f / METADATA_FILE).unlink(), "not a bundle"),
        (lambda f: (f / WEIGHTS_FILE).unlink(), WEIGHTS_FILE),
        (lambda f: (f / WEIGHTS_FILE).write_bytes((f / WEIGHTS_FILE).read_bytes()[:-1] + b"\x7f"), "checksum"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(copy, harm, cause):
    harm(copy)
    with pytest.raises(UserError, match=f"copy.*{cause}"):
        load_bundle(copy)
