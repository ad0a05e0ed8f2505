"""CutMix (Yun et al., arXiv 1905.04899), with a box of its own for each image."""

import torch
from torch import Tensor


def cutmix(images: Tensor, targets: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Paste a box from its neighbour in the batch into `share` of the images, and mix the labels to match.

    A box may hang over the border, so the labels are mixed by the pixels really pasted, not by the area drawn.
    """
    count, side, device = len(images), images.shape[-1], images.device
    area = torch.rand(count, device=device) * (torch.rand(count, device=device) < share)
    centre = torch.rand(2, count, 1, device=device) * side
    rows, columns = (torch.arange(side, device=device) + 0.5 - centre).abs() < area.sqrt()[:, None] * side / 2
    box = rows[:, None, :, None] & columns[:, None, None, :]
    pasted = box.flatten(1).float().mean(1, keepdim=True)
    return torch.where(box, images.roll(1, 0), images), targets.lerp(targets.roll(1, 0), pasted)
