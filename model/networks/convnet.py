"""What the networks that train from scratch share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from model.cpu.winograd import Conv3x3
from model.networks.network import Network


class ConvNet(Network):
    widths: tuple[int, ...]  # channels of each stage's map

    def contributions(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Multiply the last map by the gradient of `logits @ contrast`, and sum over channels: (N, 1, h, w)."""
        raise NotImplementedError

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Weight the coarse contributions by the first stage's energy, which draws them onto the object."""
        energy = maps[0].float().square().sum(1, keepdim=True)
        return functional.interpolate(self.contributions(maps, contrast), energy.shape[2:], mode="bicubic") * energy


class ConvNorm(nn.Module):
    """Convolution, an optional max-pool, then BatchNorm. Pooling first leaves a quarter as much to normalise."""

    def __init__(self, inputs: int, outputs: int, batch_norm: bool, pool: bool = False) -> None:
        super().__init__()
        self.conv = Conv3x3(inputs, outputs, bias=not batch_norm)
        self.pool = nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity()
        self.norm = nn.BatchNorm2d(outputs) if batch_norm else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.pool(self.conv(maps)))

    @torch.no_grad()
    def fold(self) -> None:
        """Move a trained BatchNorm into the convolution, for inference."""
        norm = self.norm
        if not isinstance(norm, nn.BatchNorm2d) or norm.running_mean is None or norm.running_var is None:
            return
        if isinstance(self.pool, nn.MaxPool2d) and (norm.weight < 0).any():
            return  # a negative scale would turn the maximum into a minimum
        self.conv.weight, self.conv.bias = fuse_conv_bn_weights(
            self.conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self.norm = nn.Identity()
