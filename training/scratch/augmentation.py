"""Random changes that keep an image's class, made a batch at a time on the device that trains."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from training.recipe import Augmentation
from training.scratch.cutmix import random_boxes

MAX_LOG_ZOOM, MAX_LOG_STRETCH = 0.22, 0.12
ERASED_SIDE = 3 / 8
LUMA = (0.299, 0.587, 0.114)


def augment(images: Tensor, settings: Augmentation, mirrored: Tensor | None = None) -> Tensor:
    """Augment (N, 3, S, S) images in [0, 1]. `mirrored` says which to flip, and the default is a random half."""
    if settings.flip:
        mirrored = _chosen(images, 0.5) if mirrored is None else mirrored.view(-1, 1, 1, 1)
        images = torch.where(mirrored, images.flip(-1), images)
    if settings.turn:  # with a flip, a transpose and a half turn give all eight orientations
        images = torch.where(_chosen(images, 0.5), images.mT, images)
        images = torch.where(_chosen(images, 0.5), images.flip(-1, -2), images)
    if settings.shift or settings.zoom:
        images = _reframe(images, settings.shift, settings.zoom, settings.tilt)
    if settings.blur:
        images = _refocus(images, settings.blur)
    if settings.colour or settings.grey:
        images = _recolour(images, settings.colour, settings.grey)
    if settings.erase:
        images = _erase(images, settings.erase)
    return images.clamp(0, 1)


def shrink(images: Tensor) -> Tensor:
    """Trim the border and scale down, to about 60% of the pixels. Early steps learn nearly as much from these."""
    side = images.shape[-1]
    trim = side // 16
    inner = images[..., trim : side - trim, trim : side - trim]
    return functional.interpolate(inner, side * 3 // 4 + 1, mode="bicubic", antialias=True)


def _chosen(images: Tensor, share: float) -> Tensor:
    """Pick this share of the images at random, as a mask."""
    return torch.rand(len(images), 1, 1, 1, device=images.device) < share


def _spread(images: Tensor, limit: float) -> Tensor:
    """Draw a uniform number between `-limit` and `limit` for each image."""
    return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(-limit, limit)


def _reframe(images: Tensor, shift: float, zoom: float, tilt: float) -> Tensor:
    """Shift, zoom, stretch and tilt the images. Shifts are by whole pixels, so a shift alone does not blur."""
    count, _, _, side = images.shape
    reach = round(shift * side)
    offset = torch.randint(-reach, reach + 1, (count, 2, 1), device=images.device) * (2 / side)
    size, stretch = _spread(images, MAX_LOG_ZOOM), _spread(images, MAX_LOG_STRETCH)
    zoomed = _chosen(images, zoom)
    frame = (torch.cat([size + stretch, size - stretch], 1) * zoomed).exp().view(count, 2).diag_embed()
    if tilt:
        angle = _spread(images, math.radians(tilt)) * zoomed
        frame = frame @ torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    grid = functional.affine_grid(torch.cat([frame, offset], 2), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, "bicubic" if zoom else "nearest", "reflection", align_corners=False)


def _refocus(images: Tensor, share: float) -> Tensor:
    """Blur or sharpen a share of the images, since cameras and resizers differ both ways."""
    blurred = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    for _ in range(2):
        blurred = functional.avg_pool2d(blurred, 2, stride=1)
    return images.lerp(blurred, _spread(images, 1) * _chosen(images, share))


def _recolour(images: Tensor, strength: float, grey: float) -> Tensor:
    """Change saturation, brightness and contrast, and turn a share of the images grey."""
    luma = (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    saturation = (1 + _spread(images, strength)) * ~_chosen(images, grey)
    images = luma + (images - luma) * saturation
    mean = luma.mean((2, 3), keepdim=True)
    return mean * (1 + _spread(images, strength)) + (images - mean) * (1 + _spread(images, strength))


def _erase(images: Tensor, share: float) -> Tensor:
    """Cover a square with the image's mean colour, which is Cutout (DeVries and Taylor, arXiv 1708.04552)."""
    box = random_boxes(images, ERASED_SIDE) & _chosen(images, share)
    return torch.where(box, images.mean((2, 3), keepdim=True), images)
