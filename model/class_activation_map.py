"""Where in an image the evidence for one class against another lies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from model.networks.network import Network
from model.networks.test_time_augmentation import merge_views

MAP_SIDE = 32


def class_activation_map(network: Network, features: Sequence[Tensor], contrast: Tensor) -> NDArray[np.float32]:
    """Make a square map of the evidence from one image's features, each of which is (views, C, h, w).

    `contrast` has a 1 for the class that counts as positive and a -1 for its rival.
    """
    evidence = functional.interpolate(network.evidence(features, contrast), MAP_SIDE, mode="bicubic")
    return merge_views(evidence)[0].numpy(force=True)
