"""A small network that scores whether an image is like those of the known classes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = 128
TOP_LOGITS = 5


def summarise(maps: Sequence[Tensor], logits: Tensor) -> Tensor:
    """What the score reads of an image: every stage's mean activations, and its highest logits in order."""
    top = logits.float().log_softmax(-1).topk(min(TOP_LOGITS, logits.shape[-1])).values
    return torch.cat([*(stage.mean((2, 3), dtype=torch.float32) for stage in maps), top], 1)


class OODNetwork(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        inputs = sum(widths) + min(TOP_LOGITS, classes)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.hidden = nn.Linear(inputs, HIDDEN)
        self.score = nn.Linear(HIDDEN, 1)

    def forward(self, summaries: Tensor) -> Tensor:
        """(N, inputs) -> (N,), higher for more familiar."""
        standard = functional.dropout((summaries - self.centre) / self.spread, 0.2, self.training)
        return self.score(functional.silu(self.hidden(standard))).squeeze(-1)
