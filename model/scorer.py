"""The one way from pixels to logits: the network over all views, tuned for inference."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model.cpu.frozen_convolution import FrozenConv3x3
from model.cpu.threads import lane_count, lanes
from model.device import computing_in
from model.networks.network import ConvNorm, Network
from model.networks.ood_score import OODNetwork, summarise
from model.networks.test_time_augmentation import as_images, take_views

# These bound memory, whatever the image size and the number of views. A CPU is no faster with more, and up to here the
# shipped network's maps stay under `device.REUSED_BYTES`.
PIXELS_A_PASS = {"cpu": 36 * 32 * 32, "mps": 192 * 32 * 32, "cuda": 3072 * 32 * 32}


class Scores(NamedTuple):
    logits: Tensor  # (N, classes), the mean over views, before the temperature
    familiarity: Tensor  # (N,)

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class Scorer(nn.Module):
    def __init__(
        self, network: Network, familiarity: OODNetwork, views: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.network, self.familiarity = copy.deepcopy(network), copy.deepcopy(familiarity)
        self.views, self.device, self.dtype = views, device, dtype
        self.lanes = lane_count() if device.type == "cpu" else 1
        for unit in [module for module in self.network.modules() if isinstance(module, ConvNorm)]:
            unit.fold()
            unit.add_module("conv", FrozenConv3x3(unit.conv))
        self.eval().requires_grad_(False)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(dtype)  # once, where autocast would do it in every call
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch_size(self, side: int) -> int:
        """The number of images that keeps the device busy."""
        return self.lanes * self._pass_size(side)

    def _pass_size(self, side: int) -> int:
        return max(1, PIXELS_A_PASS[self.device.type] // (self.views * side * side))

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

    def score(self, pixels: Tensor) -> Scores:
        """Any number of (S, S, 3) byte images -> their scores, on the CPU."""
        if self.lanes == 1 or len(pixels) < 2 * self.lanes:
            parts: Iterator[Scores] = map(self._score_pass, pixels.split(self._pass_size(pixels.shape[1])))
        else:
            rounds = math.ceil(len(pixels) / self.batch_size(pixels.shape[1]))
            parts = lanes().map(self._score_pass, pixels.tensor_split(min(len(pixels), rounds * self.lanes)))
        return Scores.joined(parts)

    @torch.inference_mode()
    def _score_pass(self, pixels: Tensor) -> Scores:
        logits, familiarity, _ = self(as_images(pixels.to(self.device)))
        return Scores(logits.cpu(), familiarity.cpu())
