import pytest
import torch

from model.bundle import load_bundle
from training.batches import Batches
from training.optimizers import rate_factor
from training.processes import Process
from training.recipe import load_recipe
from training.splits import Split, TrainingData

SETTINGS = ["epochs=4", "polish.share=0.25", "batch_size=10", "unrelated.share=0.5", "unrelated.start=0"]


def batches(*settings):
    pixels = torch.randint(256, (20, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    split = Split(pixels, torch.arange(20) % 2)
    data = TrainingData(["a", "b"], split, split, 255 - pixels, load_bundle().metadata.origin.data)
    made = Batches(data, load_recipe("quick", [*SETTINGS, *settings]), Process(torch.device("cpu")))
    return [(images, targets) for epoch in range(made.recipe.epochs) for _, images, targets in made.epoch(epoch)]


def test_the_polish_has_no_unrelated_images_and_keeps_the_last_settings():
    found = batches("augmentation.cutmix=0")
    assert [len(images) for images, _ in found] == [15] * 6 + [10] * 2
    assert found[-1][0].shape[-1] == 32
    assert found[-1][1].max() == pytest.approx(0.9)  # still smoothed


def test_what_comes_before_the_polish_is_a_whole_run_of_its_own():
    for polished, plain in zip(batches()[:6], batches("epochs=3", "polish.share=0"), strict=True):
        assert all(map(torch.equal, polished, plain))


def test_the_polish_runs_the_schedule_again_at_a_lower_rate():
    recipe = load_recipe("quick", ["optimizer.warmup=0", "polish.rate=0.2"])
    assert [rate_factor(step, 4, 6, recipe) for step in range(6)] == pytest.approx([1, 0.75, 0.5, 0.25, 0.2, 0.1])
