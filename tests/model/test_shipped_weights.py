"""The shipped bundle. The floors lie just under what it scores, so worse weights fail."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.faithfulness import faithfulness, sample_pixels
from model.bundle.storage import load_bundle
from model.errors import UserError
from model.images.reader import read_image
from tests.pictures import EXAMPLES, blot
from training.evaluation.evaluate import evaluate
from training.progress import Progress
from training.recipe import Recipe, load_recipe


def summary_of(source, unrelated=None):
    others = unrelated and str(unrelated)
    return evaluate(load_bundle(), "", str(source), torch.device("cpu"), Progress(), unrelated=others).summary


def excerpt(source, target, count):
    for folder in source.iterdir():
        (target / folder.name).mkdir()
        for file in sorted(folder.iterdir())[:count]:
            shutil.copy(file, target / folder.name)
    return target


def test_it_comes_from_the_committed_recipe(shipped):
    assert Recipe.model_validate(shipped.metadata.origin.recipe) == load_recipe("best")


@pytest.mark.parametrize(
    ("name", "verdict", "label", "probability", "none"),
    [
        ("cat", "confident", "cat", 0.9793, 0.001713),
        ("coffee", "unfamiliar", "automobile", 0.0000284, 0.99997),
        ("rocket", "unfamiliar", "ship", 0.3290, 0.5429),
    ],
)
def test_its_answers_on_the_examples(shipped, name, verdict, label, probability, none):
    answer = shipped.predict(EXAMPLES / f"{name}.jpg")
    assert (answer.verdict, answer.top[0].label) == (verdict, label)
    assert (answer.top[0].probability, answer.none_of_these) == pytest.approx((probability, none), rel=0.002)


def test_an_answer_does_not_depend_on_its_batch(shipped):
    pictures = [*EXAMPLES.glob("*.jpg"), *(blot(seed % 4, seed) for seed in range(37))]
    for picture, together in zip(pictures, shipped.predict_many(pictures), strict=True):
        alone = shipped.predict(picture)
        assert [e.probability for e in alone.top] == pytest.approx([e.probability for e in together.top], abs=2e-5)


def test_cifar10(real_data, tmp_path):
    """On the first 400 test images of each class, to keep it short."""
    summary = summary_of(excerpt(real_data / "cifar10" / "test", tmp_path, 400))
    assert 3940 < summary.images < 4000
    assert summary.top1.value >= 0.953
    assert summary.top5.value >= 0.997
    assert summary.calibrated.ece.value <= 0.015
    assert summary.open.ece.value <= 0.05
    assert summary.coverage.value >= 0.985
    assert summary.mean_set_size.value <= 1.3
    assert not summary.drift.detected


def test_it_knows_its_own_training_images(real_data, tmp_path):
    with pytest.raises(UserError, match="none of the 300 readable images"):
        summary_of(excerpt(real_data / "cifar10" / "train", tmp_path, 30))


def test_ordinary_photos(real_data):
    summary = summary_of(real_data / "photos-test" / "known", real_data / "photos-test" / "unrelated")
    assert summary.top1.value >= 0.83
    assert summary.verdicts["confident"].share >= 0.55
    assert summary.verdicts["unfamiliar"].share <= 0.15
    assert summary.unrelated.mixed.ece.value <= 0.08
    assert summary.unrelated.mixed.sure_top1 >= 0.95
    assert summary.unrelated.sure.value <= 0.04
    assert summary.unrelated.verdicts["unfamiliar"] >= 0.65


def test_photos_of_other_things_are_drift(real_data):
    assert summary_of(real_data / "photos-test" / "unrelated").drift.detected


def test_the_map_is_faithful(real_data):
    found = faithfulness(load_bundle(), sample_pixels(real_data / "cifar10" / "test", load_bundle(), 500))
    assert found.marked_cut >= 2 * found.random_cut > 0
    assert abs(found.correlation_with_random_weights) < 0.3


def test_files_from_real_cameras_and_encoders_are_read(real_data):
    pictures = {file.name: read_image(file) for file in (real_data / "formats").iterdir()}
    assert len(pictures) > 10
    upright, turned = (
        p.resize((32, 32), Image.Resampling.BOX) for name, p in pictures.items() if "orientation" in name
    )
    assert np.abs(np.asarray(upright, float) - np.asarray(turned)).mean() < 3
