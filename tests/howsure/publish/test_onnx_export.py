import json

import numpy as np
import onnxruntime
import pytest
import torch

from benchmarks.faithfulness import sample_pixels
from howsure.publish.onnx_export import export_onnx
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.prediction import calibrated
from tests.running import ROOT


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    export_onnx(load_bundle(), path)
    return path


def largest_gap(path, bundle, pixels):
    session = onnxruntime.InferenceSession(path)
    images = pixels.permute(0, 3, 1, 2).numpy().astype(np.float32) / 255
    batches = [session.run(None, {"images": batch}) for batch in np.split(images, range(1, len(images), 50))]
    probabilities, familiarity = map(np.concatenate, zip(*batches, strict=True))
    scores = Classifier(bundle, torch.device("cpu"), torch.float32).scorer.score(pixels)
    assert familiarity == pytest.approx(scores.familiarity.numpy(), abs=0.01)
    return np.abs(probabilities - calibrated(scores.logits, bundle.metadata.calibration.temperature).numpy()).max()


def test_the_export_is_one_file_that_describes_itself_and_takes_any_batch(exported, shipped):
    facts = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert json.loads(facts["classes"]) == shipped.metadata.classes
    assert json.loads(facts["preprocessing"])["size"] == 32
    assert list(exported.parent.iterdir()) == [exported]
    assert str(ROOT).encode() not in exported.read_bytes()
    assert largest_gap(exported, load_bundle(), torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)) < 0.001


def test_a_stack_exports_too(tmp_path):
    bundle = load_bundle(ROOT / "tests" / "model" / "released" / "1-stack")
    export_onnx(bundle, tmp_path / "stack.onnx")
    assert largest_gap(tmp_path / "stack.onnx", bundle, torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)) < 0.001


def test_the_export_is_within_a_thousandth_on_real_images(real_data, exported):
    bundle = load_bundle()
    assert largest_gap(exported, bundle, sample_pixels(real_data / "cifar10" / "test", bundle, 1000)) < 0.001
