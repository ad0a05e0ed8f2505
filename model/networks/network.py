"""What every architecture offers, and the unit that they are all built from."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from model.cpu.winograd import Conv3x3


class Network(nn.Module):
    """Takes (N, 3, S, S) images in [0, 1]. `features` and `head` are apart so that answers can be explained."""

    stages: nn.ModuleList
    widths: tuple[int, ...]  # channels of each map that `features` returns

    def features(self, images: Tensor) -> list[Tensor]:
        """One map a stage, from fine to coarse."""
        raise NotImplementedError

    def head(self, last: Tensor) -> Tensor:
        """The last stage's map -> logits."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)[-1])

    def contributions(self, last: Tensor) -> Tensor:
        """(N, C, h, w) -> (N, classes, h, w): activation times each logit's gradient, summed over channels."""
        raise NotImplementedError

    def fine_contributions(self, before_last: Tensor) -> Tensor | None:
        """As `contributions`, for the part of the logits that can be traced to the stage before the last, if any."""
        return None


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
