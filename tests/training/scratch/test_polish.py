import math

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from model.bundle.storage import WEIGHTS_FILE
from model.networks.test_time_augmentation import as_images
from tests.pictures import blot
from tests.running import Interrupting, recipe_with, train_tiny
from training.distributed import Process
from training.scratch.batches import Batches
from training.scratch.checkpoint import CHECKPOINT_FILE
from training.scratch.optimizers import learning_rate_factor
from training.scratch.relatedness_loss import relatedness_loss
from training.scratch.training_data import Labelled, TrainingData

SETTINGS = ["epochs=4", "polish.share=0.25", "batch_size=10", "unrelated.share=0.5", "unrelated.start=0"]


def batches(*settings):
    pixels = torch.randint(256, (20, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    split = Labelled(pixels, torch.arange(20) % 2)
    data = TrainingData(["a", "b"], split, split, 255 - pixels)
    made = Batches(data, recipe_with("quick", *SETTINGS, *settings), Process(torch.device("cpu")))
    return [(batch.images, batch.targets) for epoch in range(made.recipe.epochs) for batch in made.epoch(epoch)]


def test_the_polish_has_no_unrelated_images_and_keeps_the_last_settings():
    found = batches("augmentation.cutmix=0")
    assert [len(images) for images, _ in found] == [15] * 6 + [10] * 2
    assert found[-1][0].shape[-1] == 32
    assert found[-1][1].max() == pytest.approx(0.9)  # still smoothed


def test_what_comes_before_the_polish_is_a_whole_run_of_its_own():
    own = ["polish.focus=1", "polish.unrelated=0.2", "polish.augmentation.erase=1", "polish.loss.smoothing=0"]
    for polished, plain in zip(batches(*own)[:6], batches("epochs=3", "polish.share=0"), strict=True):
        assert all(map(torch.equal, polished, plain))


def test_the_polish_runs_the_schedule_again_at_a_lower_rate():
    recipe = recipe_with("quick", "optimizer.warmup=0", "polish.rate=0.2")
    assert [learning_rate_factor(step, 4, 6, recipe) for step in range(6)] == pytest.approx(
        [1, 0.75, 0.5, 0.25, 0.2, 0.1]
    )


def test_the_polish_runs_its_own_tables_from_their_beginning():
    own = ["polish.augmentation.small_until=0.5", "polish.loss.smoothing_until=0.5"]
    (small, smoothed), (full, sharp) = batches("augmentation.cutmix=0", *own)[6:]
    assert (small.shape[-1], full.shape[-1]) == (25, 32)
    assert (smoothed.max(), sharp.max()) == pytest.approx((0.9, 1))


def test_a_table_of_the_polish_keeps_what_it_does_not_name():
    settings = ["augmentation.flip=false", "augmentation.zoom=0.1", "polish.augmentation.zoom=0.5"]
    polish = recipe_with("quick", *settings).polish
    assert (polish.augmentation.flip, polish.augmentation.zoom) == (False, 0.5)


def test_unrelated_images_in_the_polish_have_no_label():
    for _, targets in batches("polish.unrelated=0.2")[6:]:
        assert targets.sum(1).tolist() == pytest.approx([1] * 10 + [0] * 2)


def test_the_relatedness_loss_moves_the_mean_logit_and_no_probability():
    logits = torch.tensor([[1.0, -1], [3, -3]], requires_grad=True)
    loss = relatedness_loss(logits, torch.tensor([[0.9, 0.1], [0, 0]]))
    loss.backward()
    stepped = (logits - logits.grad).detach()
    assert loss.item() == pytest.approx(math.log(2) / 2)
    assert stepped[0].mean() > 0 > stepped[1].mean()
    assert torch.allclose(stepped.softmax(1), logits.softmax(1))


def test_the_polish_teaches_the_mean_logit_to_tell_unrelated_images(blots, tmp_path):
    noise = [Image.fromarray(n) for n in np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)]
    (tmp_path / "noise").mkdir()
    for number, image in enumerate(noise[:15]):
        image.save(tmp_path / "noise" / f"{number}.png")
    settings = ["epochs=6", "unrelated={share=0,start=0}", "polish={share=0.7,rate=1,unrelated=0.5}"]
    bundle = train_tiny(blots, tmp_path / "out", *settings, unrelated=tmp_path / "noise")
    new = [*noise[15:], *(blot(seed % 3, 1000 + seed) for seed in range(5))]
    pixels = np.stack([bundle.metadata.preprocessing.pixels(image) for image in new])
    means = bundle.network(as_images(torch.from_numpy(pixels))).mean(1)
    assert means[:5].max() + 2 < means[5:].min()


@pytest.mark.parametrize("stop", [2, 3])
def test_a_focused_run_resumes_to_the_same_weights(blots, tmp_path, stop):
    focused = ["epochs=4", "polish.share=0.5", "polish.focus=0.75"]
    train_tiny(blots, tmp_path / "whole", *focused)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(blots, tmp_path / "cut", *focused, progress=Interrupting(stop))
    margins = load_file(tmp_path / "cut" / CHECKPOINT_FILE).get("hard/margins")
    assert margins is None if stop == 2 else margins.mean() > 0.1  # blots are easy
    train_tiny(blots, tmp_path / "cut", *focused)
    assert (tmp_path / "cut" / WEIGHTS_FILE).read_bytes() == (tmp_path / "whole" / WEIGHTS_FILE).read_bytes()
