"""The mirrored and shifted copies of an image whose logits are averaged."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class View(NamedTuple):
    shift: int  # down and to the right, in 32nds of the side
    mirrored: bool


VIEWS = tuple(View(shift, mirrored) for shift in (0, -1, 1) for mirrored in (False, True))
# What follows a result, to say how it was measured. One view is the usual case, and needs no mention.
VIEWS_NOTE = {1: "", 2: ", with two views (mirrored)", 6: ", with six views (three shifts, each mirrored)"}


def as_images(pixels: Tensor) -> Tensor:
    """Turn (N, S, S, 3) bytes into channels-last images of (N, 3, S, S) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2) / 255


def _shifted(images: Tensor, shift: int) -> Tensor:
    if not shift:
        return images
    side = images.shape[-1]
    step = abs(shift) * max(1, side // 32)
    start = 0 if shift > 0 else 2 * step
    return functional.pad(images, (step,) * 4, mode="reflect")[..., start : start + side, start : start + side]


def take_views(images: Tensor, count: int) -> Tensor:
    """Take the first `count` views of each image: (N, C, S, S) -> (N, count, C, S, S)."""
    shifted = {shift: _shifted(images, shift) for shift in dict.fromkeys(view.shift for view in VIEWS[:count])}
    return torch.stack([shifted[s].flip(-1) if mirrored else shifted[s] for s, mirrored in VIEWS[:count]], 1)


def merge_views(maps: Tensor) -> Tensor:
    """Undo each view's mirroring and shift, and average their maps: (count, C, S, S) -> (C, S, S)."""
    aligned = [_shifted(m.flip(-1) if v.mirrored else m, -v.shift) for m, v in zip(maps, VIEWS, strict=False)]
    return torch.stack(aligned).mean(0)
