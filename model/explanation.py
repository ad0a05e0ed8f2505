"""Where in an image the evidence for each class lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from model.network import Network
from model.prediction import Prediction
from model.views import merge_views

MAP_SIDE = 32


@dataclass(frozen=True)
class Examination:
    """An answer with all that the page shows beside it. Rows are in the bundle's order of classes."""

    prediction: Prediction
    probabilities: list[float]
    raw_probabilities: list[float]  # before the temperature
    evidence: NDArray[np.float32]  # (classes, MAP_SIDE, MAP_SIDE), over the part of the picture that the network saw


def evidence_maps(network: Network, stages: Sequence[Tensor]) -> NDArray[np.float32]:
    """One image's (views, C, h, w) for each stage -> (classes, MAP_SIDE, MAP_SIDE): each place's part in each logit.

    That part is the last map's activation times the logit's gradient. The last map is coarse, so its parts are
    weighted by how active the finer stage before it is, which draws them from flat ground onto the object.
    """

    def aligned(maps: Tensor) -> Tensor:
        return merge_views(functional.interpolate(maps, MAP_SIDE, mode="bicubic"))

    parts = aligned(network.contributions(stages[-1].float()))
    activity = aligned(stages[max(0, len(stages) - 2)].float().norm(dim=1, keepdim=True)).clamp_min(0)
    return (parts * activity / activity.mean().clamp_min(1e-9)).numpy(force=True)
