"""Where in an image the evidence for each class lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from model.device import computing_in
from model.networks.network import Network
from model.networks.test_time_augmentation import merge_views
from model.prediction import Prediction

MAP_SIDE = 32
COARSE, SHORTCUT, GRADIENT = 0.2, 0.8, 0.6  # the blend, chosen on held-out images by `benchmarks.faithfulness`'s test
GRADIENT_VIEWS = 2


@dataclass(frozen=True)
class Examination:
    """An answer with all that the page shows beside it. Rows are in the bundle's order of classes."""

    prediction: Prediction
    probabilities: list[float]
    raw_probabilities: list[float]  # before the temperature
    evidence: NDArray[np.float32]  # (classes, MAP_SIDE, MAP_SIDE), over the part of the picture that the network saw


def class_activation_maps(network: Network, stages: Sequence[Tensor], autograd: bool = True) -> NDArray[np.float32]:
    """One image's (views, C, h, w) for each stage -> (classes, MAP_SIDE, MAP_SIDE): each place's part in each logit.

    The last stage gives those parts exactly, but coarsely, so two finer estimates from the stage before are blended in.
    All are weighted by the energy of the first stage, which draws them from flat ground onto the object.
    """
    last = stages[-1].float()
    pair = network.head(last).mean(0).topk(2).indices
    estimates: list[tuple[float, Tensor | None]] = [(COARSE, network.contributions(last))]
    if len(stages) > 1:
        estimates += [(SHORTCUT, network.fine_contributions(stages[-2]))]
    if len(stages) > 1 and autograd:
        estimates += [(GRADIENT, _by_gradient(network, stages[-2][:GRADIENT_VIEWS], pair))]

    def evened(parts: Tensor) -> Tensor:
        return parts / (parts[pair[0]] - parts[pair[1]]).std().clamp_min(1e-9)

    blend = torch.stack([weight * evened(_aligned(parts)) for weight, parts in estimates if parts is not None]).sum(0)
    energy = _aligned(stages[0].float().norm(dim=1, keepdim=True)).square()
    return (blend * energy / energy.mean().clamp_min(1e-9)).numpy(force=True)


def _aligned(maps: Tensor) -> Tensor:
    return merge_views(functional.interpolate(maps, MAP_SIDE, mode="bicubic"))


@torch.enable_grad()
def _by_gradient(network: Network, before_last: Tensor, pair: Tensor) -> Tensor:
    """Activation times gradient, relative to the top class. Only the runner-up gets its backward pass."""
    maps = before_last.detach().requires_grad_()
    with computing_in(maps.dtype, maps.device):
        last = network.stages[-1](maps)
    logits = network.head(last.float()).sum(0)
    (gradient,) = torch.autograd.grad(logits[pair[1]] - logits[pair[0]], maps)
    parts = logits.new_zeros(len(maps), len(logits), *maps.shape[2:])
    parts[:, pair[1]] = (gradient * before_last).sum(1)
    return parts
