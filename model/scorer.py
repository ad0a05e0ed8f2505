"""The one way from pixels to logits: the network over all views, tuned for inference."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model.device import computing_in
from model.familiarity import Familiarity, summarise
from model.network import ConvNorm, Network
from model.views import as_images, take_views

PIXELS_A_PASS = 192 * 32 * 32  # bounds memory, whatever the image size and the number of views


class Scores(NamedTuple):
    logits: Tensor  # (N, classes), the mean over views, before the temperature
    familiarity: Tensor  # (N,)


class Scorer(nn.Module):
    def __init__(
        self, network: Network, familiarity: Familiarity, views: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.network, self.familiarity = copy.deepcopy(network), copy.deepcopy(familiarity)
        self.views, self.device, self.dtype = views, device, dtype
        for unit in [module for module in self.network.modules() if isinstance(module, ConvNorm)]:
            unit.fold()
        self.eval().requires_grad_(False)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(dtype)  # once, where autocast would do it in every call
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch_size(self, side: int) -> int:
        return max(1, PIXELS_A_PASS * (16 if self.device.type == "cuda" else 1) // (self.views * side * side))

    def run(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each stage's map and the logits of exactly these images. The head stays in float32."""
        with computing_in(self.dtype, self.device):
            maps = self.network.features(images.contiguous(memory_format=torch.channels_last))
        return maps, self.network.head(maps[-1].float())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """(N, 3, S, S) in [0, 1] -> logits, familiarity, and each stage's maps as (N, views, C, h, w)."""
        maps, logits = self.run(take_views(images, self.views).flatten(0, 1))
        familiarity = self.familiarity(summarise(maps, logits))
        by_image = (-1, self.views)
        return (
            logits.unflatten(0, by_image).mean(1),
            familiarity.unflatten(0, by_image).mean(1),
            [stage.unflatten(0, by_image) for stage in maps],
        )

    @torch.no_grad()
    def score(self, pixels: Tensor) -> Scores:
        """Any number of (S, S, 3) byte images -> their scores, on the CPU."""
        batches = pixels.split(self.batch_size(pixels.shape[1]))
        logits, familiarity = zip(*(self(as_images(batch.to(self.device)))[:2] for batch in batches), strict=True)
        return Scores(torch.cat(logits).cpu(), torch.cat(familiarity).cpu())
