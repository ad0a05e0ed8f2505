"""Ways to pool a map of patch features, (N, C, h, w), into one vector, (N, C).

`attention` is what the backbone pays to every patch, (N, 1, h, w), or (N, 1, 1, 1) where it has none.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Pooling = Literal["token", "mean", "object", "highest", "lowest", "oddest", "colour"]
WINDOW = 3  # patches along the side of the neighbourhoods that "highest" and "lowest" compare
HUES = 12  # bins on each axis of chromaticity
SAMPLES = 4  # pixels along a patch's side whose colours are counted
COLOUR_BINS = 2 * HUES**2


def pool(pooling: Pooling, patches: Tensor, attention: Tensor) -> Tensor:
    """Pool the patches. "highest" and "lowest" take each channel's extreme, so that a small thing still counts."""
    if pooling == "highest":
        return _window_means(patches).amax((2, 3))
    if pooling == "lowest":
        return _window_means(patches).amin((2, 3))
    return (patches * patch_weights(pooling, patches, attention)).sum((2, 3))


def patch_weights(pooling: Pooling, patches: Tensor, attention: Tensor) -> Tensor:
    """Return each patch's share in the pooled vector. Every pooling is a mean with these weights."""
    if pooling in ("object", "colour"):
        weights = attention * _centre_bias(patches)
    elif pooling == "oddest":
        weights = _oddness(patches)
    elif pooling in ("highest", "lowest"):
        weights = _in_highest_window(patches if pooling == "highest" else -patches)
    else:  # a plain mean. The class token is a map of one place.
        weights = torch.ones_like(patches[:, :1])
    return weights / weights.sum((2, 3), keepdim=True)


def _centre_bias(patches: Tensor) -> Tensor:
    """Favour the middle of the picture, which is where people point a camera."""
    down, across = (torch.linspace(-1, 1, side, device=patches.device) for side in patches.shape[2:])
    return (-2 * (down[:, None].square() + across.square())).exp()


def _oddness(patches: Tensor) -> Tensor:
    """Favour the patches that are least like the rest of their picture, as a flaw is."""
    distances = (patches - patches.mean((2, 3), keepdim=True)).square().sum(1).flatten(1)
    return (2 * functional.layer_norm(distances, distances.shape[1:], eps=1e-12)).softmax(1).view_as(patches[:, :1])


def _window_means(patches: Tensor) -> Tensor:
    return functional.avg_pool2d(patches, min(WINDOW, *patches.shape[2:]), 1)


def _in_highest_window(patches: Tensor) -> Tensor:
    """Mark, in each channel, the patches of the neighbourhood whose mean is highest."""
    means = _window_means(patches)
    highest = (means == means.amax((2, 3), keepdim=True)).float()
    margin = patches.shape[2] - means.shape[2]
    return functional.avg_pool2d(functional.pad(highest, [margin] * 4), margin + 1, 1)


def colour_histograms(images: Tensor, attention: Tensor, grid: torch.Size) -> Tensor:
    """Count each patch's log chromaticities, dark and light apart, because backbones are trained to ignore colour.

    The counts are scaled so that pooling them gives the square root of the object's histogram.
    """
    rows, columns = grid
    small = functional.interpolate(images, [SAMPLES * rows, SAMPLES * columns], mode="bilinear")
    by_patch = small.reshape(-1, rows, SAMPLES, columns, SAMPLES).transpose(2, 3)
    pixels = by_patch.reshape(-1, 3, rows * columns, SAMPLES**2)
    red, green, blue = (pixels + 0.02).log().unbind(1)
    redness = _between_bins((red - green + 1) / 2, HUES)  # (N, patches, pixels, HUES)
    blueness = _between_bins((blue - green + 1) / 2, HUES)
    lightness = _between_bins(2 * pixels.mean(1) - 0.5, 2)
    counts = redness.mT @ (blueness[..., None] * lightness[..., None, :]).flatten(-2)
    counts = counts.reshape(-1, rows, columns, COLOUR_BINS).permute(0, 3, 1, 2)
    return counts / pool("colour", counts, attention)[..., None, None].clamp_min(1e-12).sqrt()


def _between_bins(values: Tensor, bins: int) -> Tensor:
    """Share each value from 0 to 1 between its two nearest bins."""
    places = values.clamp(0, 1)[..., None] * (bins - 1)
    return (1 - (places - torch.arange(bins, device=values.device)).abs()).relu()
