import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tests.logits import honest_logits
from training.calibration.synthetic_outliers import synthetic_outliers
from training.scratch.cutmix import cutmix
from training.scratch.focal_loss import focal_loss
from training.scratch.optimizers import orthogonalise


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("soft", [False, True])
def test_focal_loss_at_gamma_0_is_cross_entropy(soft):
    logits, labels = honest_logits(50)
    targets = torch.rand(50, 10).softmax(-1) if soft else functional.one_hot(labels, 10).float()
    torch.testing.assert_close(focal_loss(logits, targets, 0), functional.cross_entropy(logits, targets))


def test_focal_loss_of_a_mixed_label_is_the_mix_of_the_closed_forms():
    expected = -0.7 * 0.2**2 * math.log(0.8) - 0.3 * 0.8**2 * math.log(0.2)
    assert focal_loss(torch.tensor([[0.8, 0.2]]).log(), torch.tensor([[0.7, 0.3]]), 2) == pytest.approx(expected)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_has_a_finite_gradient_when_certain(gamma):
    logits = torch.tensor([[200.0, -200], [-200, 200]], requires_grad=True)
    focal_loss(logits, torch.tensor([[1.0, 0], [1, 0]]), gamma).backward()
    assert logits.grad.isfinite().all()


@given(seed=st.integers(0, 10**6), side=st.integers(8, 33))
def test_cutmix_weighs_each_label_by_its_pixels_at_the_borders_too(seed, side):
    torch.manual_seed(seed)
    owners = torch.arange(32.0).view(-1, 1, 1, 1).expand(-1, 3, side, side)
    images, targets = cutmix(owners, torch.eye(32), 1)
    torch.testing.assert_close(targets, functional.one_hot(images.long().flatten(1), 32).float().mean(1))
    assert (images != owners)[..., 0, :].any()


def test_made_up_outliers_are_drawn_for_each_image():
    made = synthetic_outliers(torch.rand(1, 3, 32, 32).expand(400, -1, -1, -1))
    assert len(made.unique(dim=0)) > 330  # only inversions and flat colours can repeat


def test_muons_step_has_singular_values_near_1():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(32, 288) * torch.linspace(0.2, 3, 32)[:, None]))
    assert 0.6 < values.min() < values.max() < 1.3
