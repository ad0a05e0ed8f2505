"""What every architecture offers."""

from collections.abc import Sequence

from torch import Tensor, nn


class Network(nn.Module):
    """Takes (N, 3, S, S) images in [0, 1]. `features` and `head` are apart so that answers can be explained."""

    def features(self, images: Tensor) -> list[Tensor]:
        """Compute the feature maps, each (N, C, h, w), from early to late."""
        raise NotImplementedError

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        """Compute the logits, (N, classes), from the feature maps."""
        raise NotImplementedError

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Compute each place's part in `logits @ contrast`, up to a scale, as (N, 1, h, w)."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))
