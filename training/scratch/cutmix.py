"""CutMix (Yun et al., arXiv 1905.04899), with a box of its own for each image."""

import torch
from torch import Tensor


def cutmix(images: Tensor, targets: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Paste a box from its neighbour in the batch into `share` of the images, and mix the labels to match.

    A box may hang over the border, so the labels are mixed by the pixels really pasted, not by the area drawn.
    """
    count = len(images)
    device = images.device
    area = torch.rand(count, device=device) * (torch.rand(count, device=device) < share)
    box = random_boxes(images, area.sqrt()[:, None])
    pasted = box.flatten(1).float().mean(1, keepdim=True)
    return torch.where(box, images.roll(1, 0), images), targets.lerp(targets.roll(1, 0), pasted)


def random_boxes(images: Tensor, width: Tensor | float) -> Tensor:
    """Draw (N, 1, S, S) masks of a square each. `width` is a share of the side: one for all, or (N, 1)."""
    side = images.shape[-1]
    centre = torch.rand(2, len(images), 1, device=images.device) * side
    rows, columns = (torch.arange(side, device=images.device) + 0.5 - centre).abs() < width * side / 2
    return rows[:, None, :, None] & columns[:, None, None, :]
