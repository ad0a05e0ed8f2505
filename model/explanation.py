"""Where in an image the evidence for each class lies."""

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


def evidence_maps(network: Network, last_maps: Tensor) -> NDArray[np.float32]:
    """One image's (views, C, h, w) -> (classes, MAP_SIDE, MAP_SIDE): each place's part in each logit.

    That part is the activation times the logit's gradient. Under average pooling and a linear head it is exact: the
    difference of two classes' maps averages to the margin between them, less the head's bias.
    """
    parts = network.contributions(last_maps.float()) * last_maps[0, 0].numel()
    return merge_views(functional.interpolate(parts, MAP_SIDE, mode="bicubic")).numpy(force=True)
