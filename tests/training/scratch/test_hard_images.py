import numpy as np
import pytest
import torch

from training.distributed import Process
from training.scratch.hard_images import HardImages


def draws(hard, focus, seed=0):
    return np.bincount(hard.draw(focus, np.random.default_rng(seed)), minlength=len(hard.margins))


def test_images_that_are_equally_hard_come_once_each():
    assert draws(HardImages(100), 0.75).tolist() == [1] * 100


def test_the_hardest_come_ten_times_as_often_as_the_easiest():
    hard = HardImages(1000)
    hard.margins.copy_(torch.arange(1000.0))
    hard.margins[0] = -1e9  # as a mislabelled image might be
    counts = np.stack([draws(hard, 0.75, seed) for seed in range(200)])
    assert (counts.sum(1) == 1000).all()
    assert counts.max() == 3
    assert (counts[:, :10].mean(), counts[:, -10:].mean()) == pytest.approx((2.5, 0.25), abs=0.05)


def test_a_margin_is_learned_only_from_images_that_are_mostly_themselves():
    hard, logits = HardImages(4), torch.tensor([[5.0, 1, 0], [3, 1, 0], [4, 0, 2], [9, 0, 0]])
    targets = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0, 0, 1], [0.5, 0.5, 0]])
    hard.observe(torch.tensor([0, 0, 1, 2]), torch.tensor([0, 0, 2, 0]), logits, targets)
    hard.end_epoch(Process(torch.device("cpu")))
    assert hard.margins.tolist() == [1.5, -1, 0, 0]  # halfway to the epoch's mean
