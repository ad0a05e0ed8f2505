import pytest
import torch

from model.classifier import Classifier
from tests.pictures import CAT
from tests.running import train_tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


def test_the_gpu_is_the_default_and_answers_as_the_cpu_does(shipped):
    classifier = Classifier.load()
    assert classifier.device.type == "cuda"
    pixels = shipped.pixels(CAT)
    on_gpu, on_cpu = classifier.examine(pixels), shipped.examine(pixels)
    assert on_gpu.probabilities == pytest.approx(on_cpu.probabilities, abs=0.02)
    assert on_gpu.evidence == pytest.approx(on_cpu.evidence, abs=0.05 * abs(on_cpu.evidence).max())


def test_a_model_trained_on_the_gpu_runs_on_the_cpu(blots, tmp_path):
    changes = [f"augmentation.{name}=0.2" for name in ("zoom", "colour", "blur", "erase", "cutmix")]
    changes += ["augmentation.tilt=10", "epochs=6", "polish={share=0.3,focus=0.5}"]
    assert train_tiny(blots, tmp_path, *changes, device="cuda").metadata.held_out.accuracy > 0.9
    assert Classifier.load(tmp_path, "cpu").predict(blots / "red" / "0.png").top[0].label == "red"


def test_a_head_fitted_on_the_gpus_embeddings_runs_on_the_cpu(blots, tiny_backbone, tmp_path):
    assert (
        train_tiny(blots, tmp_path, *tiny_backbone, recipe="pretrained", device="cuda").metadata.held_out.accuracy > 0.9
    )
    for device in ("cpu", "cuda"):
        classifier = Classifier.load(tmp_path, device)
        assert classifier.examine(classifier.pixels(blots / "red" / "0.png")).prediction.top[0].label == "red"
