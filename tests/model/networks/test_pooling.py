from typing import get_args

import pytest
import torch

from model.classifier import Classifier
from model.networks.pooling import Pooling, patch_weights, pool
from tests.pictures import COFFEE


@pytest.mark.parametrize("grid", [(5, 7), (2, 2), (3, 3)], ids=str)
@pytest.mark.parametrize("pooling", sorted(set(get_args(Pooling)) - {"oddest"}))
def test_the_weights_of_the_patches_are_the_gradient_of_their_pooling(pooling, grid):
    torch.manual_seed(0)
    patches, attention = torch.randn(2, 6, *grid), torch.rand(2, 1, *grid)
    patches[:, 0] = 1  # a channel in which all neighbourhoods tie
    (gradient,) = torch.autograd.grad(pool(pooling, patches.requires_grad_(), attention).sum(), patches)
    torch.testing.assert_close(patch_weights(pooling, patches, attention).expand_as(patches), gradient)


def test_the_oddest_patch_outweighs_all_the_others():
    patches = torch.zeros(1, 6, 5, 7)
    patches[0, :, 1, 4] = 1
    assert patch_weights("oddest", patches, torch.ones(1, 1, 1, 1))[0, 0, 1, 4] > 0.99


def test_a_map_takes_no_backward_pass_which_would_cost_forked_workers_their_gpu(head_model, monkeypatch):
    classifier = Classifier.load(head_model, "cpu")
    monkeypatch.setattr(torch.autograd, "_engine_run_backward", lambda *_, **__: pytest.fail("a backward pass"))
    assert classifier.examine(classifier.pixels(COFFEE)).evidence.std() > 0
