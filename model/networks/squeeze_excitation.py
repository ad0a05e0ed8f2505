"""The squeeze-and-excitation block (Hu, Shen and Sun, arXiv 1709.01507)."""

from torch import Tensor, nn
from torch.nn import functional

REDUCTION = 8


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate between 0 and 1 that is computed from the whole map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(4, channels // REDUCTION)
        self.squeeze = nn.Linear(channels, hidden)
        self.excite = nn.Linear(hidden, channels)

    def forward(self, maps: Tensor) -> Tensor:
        summary = maps.mean((2, 3))
        gates = self.excite(functional.silu(self.squeeze(summary))).sigmoid()
        return maps * gates[:, :, None, None]
