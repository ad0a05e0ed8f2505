"""The shipped bundle on real images. The floors lie just under what it scores, so worse weights fail."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.faithfulness import faithfulness, sample_pixels
from model.bundle.storage import load_bundle
from model.images.reader import read_image
from training.evaluation.scoring import evaluate
from training.progress import Progress
from training.recipe import Recipe, load_recipe

CPU = torch.device("cpu")


def test_it_comes_from_the_committed_recipe(shipped):
    assert Recipe.model_validate(shipped.metadata.origin.recipe) == load_recipe("best")


def test_cifar10(real_data, tmp_path):
    """On the first 400 test images of each class, to keep it under a minute or two."""
    for folder in (real_data / "cifar10" / "test").iterdir():
        (tmp_path / folder.name).mkdir()
        for file in sorted(folder.iterdir())[:400]:
            shutil.copy(file, tmp_path / folder.name)
    summary = evaluate(load_bundle(), str(tmp_path), None, CPU, Progress()).summary
    assert summary.images == 4000
    assert summary.top1.value >= 0.953
    assert summary.top5.value >= 0.998
    assert summary.calibrated.ece.value <= 0.015
    assert summary.coverage.value >= 0.985
    assert summary.mean_set_size.value <= 1.3
    assert summary.verdicts["unfamiliar"].share <= 0.06


def test_ordinary_photos(real_data):
    photos = real_data / "photos"
    summary = evaluate(load_bundle(), str(photos / "known"), str(photos / "unrelated"), CPU, Progress()).summary
    assert summary.top1.value >= 0.87
    assert summary.verdicts["confident"].share >= 0.6
    assert summary.verdicts["confident"].top1 >= 0.98
    assert summary.verdicts["unfamiliar"].share <= 0.15
    assert summary.ece_unless_unfamiliar <= 0.05
    assert summary.unrelated.verdicts["unfamiliar"] >= 0.74
    assert summary.unrelated.verdicts["confident"] <= 0.05


def test_the_map_is_faithful(real_data):
    found = faithfulness(load_bundle(), sample_pixels(real_data / "cifar10" / "test", load_bundle(), 500))
    assert found.marked_cut >= 2 * found.random_cut > 0
    assert abs(found.correlation_with_random_weights) < 0.3


def test_an_answer_does_not_depend_on_its_batch(shipped, real_data):
    pixels = list(sample_pixels(real_data / "cifar10" / "test", load_bundle(), 64).numpy())
    for image, together in zip(pixels, shipped.predict_pixels(pixels), strict=True):
        alone = shipped.predict_pixels([image])[0]
        assert [e.probability for e in alone.top] == pytest.approx([e.probability for e in together.top], abs=0.02)


def test_files_from_real_cameras_and_encoders_are_read(real_data):
    pictures = {file.name: read_image(file) for file in (real_data / "formats").iterdir()}
    assert len(pictures) > 10
    upright, turned = (
        p.resize((32, 32), Image.Resampling.BOX) for name, p in pictures.items() if "orientation" in name
    )
    assert np.abs(np.asarray(upright, float) - np.asarray(turned)).mean() < 3
