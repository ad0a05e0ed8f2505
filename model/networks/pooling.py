"""Ways to sum up a map of patch features, (N, C, h, w), as one vector, (N, C).

Each also takes the `attention` that the backbone pays to every patch, (N, 1, h, w), or (N, 1, 1, 1) where it has none.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Pooling = Literal["token", "mean", "object", "highest", "lowest", "oddest", "colour"]
HUES, SAMPLES = 12, 4  # bins on each axis of chromaticity, and pixels along a patch's side that are counted
COLOUR_BINS = 2 * HUES**2


def _weighted(patches: Tensor, weights: Tensor) -> Tensor:
    return (patches * weights).sum((2, 3)) / weights.sum((2, 3))


def mean(patches: Tensor, attention: Tensor) -> Tensor:
    return patches.mean((2, 3))


def on_object(patches: Tensor, attention: Tensor) -> Tensor:
    """Where the backbone looks, and towards the middle, which is where people point a camera."""
    down, across = (torch.linspace(-1, 1, side, device=patches.device) for side in patches.shape[2:])
    return _weighted(patches, attention * (-2 * (down[:, None].square() + across.square())).exp())


def highest(patches: Tensor, attention: Tensor) -> Tensor:
    """Of each channel, over neighbourhoods of three patches a side. Something small is not averaged away."""
    return functional.avg_pool2d(patches, min(3, *patches.shape[2:]), 1).amax((2, 3))


def lowest(patches: Tensor, attention: Tensor) -> Tensor:
    return -highest(-patches, attention)


def oddest(patches: Tensor, attention: Tensor) -> Tensor:
    """The patches that are least like the rest of their picture, as a flaw is."""
    oddness = (patches - patches.mean((2, 3), keepdim=True)).detach().square().sum(1).flatten(1)
    weights = (2 * functional.layer_norm(oddness, oddness.shape[1:], eps=1e-12)).softmax(1)
    return _weighted(patches, weights.view_as(patches[:, :1]))


def colours(images: Tensor, attention: Tensor, grid: torch.Size) -> Tensor:
    """Each patch's histogram of log chromaticity, dark and light. Backbones are trained to ignore colour.

    It is scaled so that `on_object` gives the square root of the object's histogram.
    """
    small = functional.interpolate(images, [SAMPLES * side for side in grid], mode="bilinear")
    pixels = functional.pixel_unshuffle(small, SAMPLES).unflatten(1, (3, -1)).permute(1, 0, 3, 4, 2)  # 3, N, h, w, S*S
    red, green, blue = (pixels + 0.02).log()
    first, second = (_between_bins((x - green + 1) / 2, HUES) for x in (red, blue))
    lightness = _between_bins(2 * pixels.mean(0) - 0.5, 2)
    counts = (first.mT @ (second[..., None] * lightness[..., None, :]).flatten(-2)).flatten(-2).permute(0, 3, 1, 2)
    return counts / on_object(counts, attention)[..., None, None].clamp_min(1e-12).sqrt()


def _between_bins(values: Tensor, bins: int) -> Tensor:
    """Values from 0 to 1, each shared between its two nearest bins."""
    places = values.clamp(0, 1)[..., None] * (bins - 1)
    return (1 - (places - torch.arange(bins, device=values.device)).abs()).relu()


POOLINGS = {
    "token": mean,  # it is a map of one place
    "mean": mean,
    "object": on_object,
    "highest": highest,
    "lowest": lowest,
    "oddest": oddest,
    "colour": on_object,
}
