import pytest
import torch

from training.recipe import Augmentation
from training.scratch.augmentation import augment


def test_erasing_hides_one_square_in_its_share_of_the_images():
    torch.manual_seed(0)
    images = torch.rand(400, 3, 32, 32)
    hidden = (augment(images, Augmentation(flip=False, shift=0, erase=0.5)) != images).any(1)
    assert hidden.any((1, 2)).float().mean() == pytest.approx(0.5, abs=0.08)
    assert hidden.sum((1, 2)).max() == 12 * 12


def test_a_tilt_turns_the_horizon_up_to_its_limit_each_way():
    torch.manual_seed(0)
    sky = torch.linspace(0, 1, 32)[:, None].expand(400, 3, 32, 32)
    middle = augment(sky, Augmentation(flip=False, shift=0, zoom=1, tilt=12))[:, 0, 8:24, 8:24]
    angles = middle.diff(dim=2).mean((1, 2)).atan2(middle.diff(dim=1).mean((1, 2))).rad2deg()
    assert (angles.min(), angles.max()) == pytest.approx((-12, 12), abs=0.5)
