"""What every architecture offers."""

from collections.abc import Sequence

from torch import Tensor, nn


class Network(nn.Module):
    """Takes (N, 3, S, S) images in [0, 1]. `features` and `head` are apart so that answers can be explained."""

    def features(self, images: Tensor) -> list[Tensor]:
        """Maps of (N, C, h, w), from early to late."""
        raise NotImplementedError

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        """The logits, (N, classes)."""
        raise NotImplementedError

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """(N, 1, h, w): each place's part in `logits @ contrast`, up to a scale."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))
