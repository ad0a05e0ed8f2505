"""A residual network with squeeze-and-excitation in every block.

The whitening stem and the near-identity start are Keller Jordan's (arXiv 2404.00498); together they save most of
the epochs that a usual ResNet needs.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.convnet import ConvNet, ConvNorm
from model.networks.squeeze_excitation import SqueezeExcitation
from model.record import Record

PATCH = 2
STEM_CHANNELS = 2 * 3 * PATCH**2  # each principal component of a patch, and its negative


class ResNetSpec(Record):
    kind: Literal["resnet"] = "resnet"
    widths: list[PositiveInt] = Field(default=[64, 128, 256], min_length=1, max_length=6)
    blocks: int = Field(default=1, ge=1, le=16)
    stem_stride: Literal[1, 2] = 1
    squeeze_excitation: bool = True
    batch_norm: bool = True
    residual: bool = True
    dropout: float = Field(default=0, ge=0, lt=1)


class WhiteningStem(nn.Module):
    """A fixed convolution that decorrelates small patches. It is computed from training images, not learned."""

    weight: Tensor
    bias: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.register_buffer("weight", torch.randn(STEM_CHANNELS, 3, PATCH, PATCH))
        self.register_buffer("bias", torch.zeros(STEM_CHANNELS))

    def fit(self, images: Tensor) -> None:
        """Set the filters to the principal components of the images' patches, scaled to unit variance."""
        patches = functional.unfold(images, PATCH, stride=PATCH).mT.flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(patches.T.cov())
        filters = axes.T / (variances[:, None] + 3e-5).sqrt()  # the floor keeps compression noise from being raised
        filters = torch.cat([filters, -filters])
        self.weight.copy_(filters.view_as(self.weight))
        self.bias.copy_(-filters @ (patches.mean(0) - 0.5))

    def forward(self, images: Tensor) -> Tensor:
        # Whitening magnifies tiny differences between neighbours, which reduced precision would round away.
        with torch.autocast(images.device.type, enabled=False):
            maps = functional.conv2d(images - 0.5, self.weight, self.bias, self.stride)
        return functional.silu(maps)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, spec: ResNetSpec) -> None:
        super().__init__()
        self.first = ConvNorm(width, width, spec.batch_norm)
        self.second = ConvNorm(width, width, spec.batch_norm)
        self.gate = SqueezeExcitation(width) if spec.squeeze_excitation else nn.Identity()
        self.residual = spec.residual

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.gate(functional.silu(self.second(functional.silu(self.first(maps)))))
        return maps + branch if self.residual else branch


class SEResNet(ConvNet):
    """Each stage widens and halves the map, then refines it in residual blocks."""

    def __init__(self, spec: ResNetSpec, classes: int) -> None:
        super().__init__()
        self.widths = tuple(spec.widths)
        self.stem = WhiteningStem(spec.stem_stride)
        self.stages = nn.ModuleList(
            nn.Sequential(
                ConvNorm(inputs, width, spec.batch_norm, pool=True),
                nn.SiLU(),
                *(ResidualBlock(width, spec) for _ in range(spec.blocks)),
            )
            for inputs, width in pairwise((STEM_CHANNELS, *spec.widths))
        )
        self.dropout = nn.Dropout(spec.dropout)
        self.classify = nn.Linear(spec.widths[-1], classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.dirac_(module.weight[: module.in_channels])

    def features(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        # Pooled in this order, the gradient comes back channels-last, as the stage's fast kernels need it.
        return self.classify(self.dropout(maps[-1].permute(0, 2, 3, 1).mean((1, 2), dtype=torch.float32)))

    def contributions(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Use the linear head's weights, which are its gradient (Zhou et al., arXiv 1512.04150)."""
        last = maps[-1].float()
        return torch.einsum("c,nchw->nhw", contrast @ self.classify.weight, last)[:, None] / last[0, 0].numel()
