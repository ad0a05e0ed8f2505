"""Out-of-distribution (OOD) scores: whether an image is like those of the known classes. Higher is more familiar."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.pretrained import embed

HIDDEN = 128
TOP_LOGITS = 5


def summarise(maps: Sequence[Tensor], logits: Tensor) -> Tensor:
    """What `OODNetwork` reads of an image: every stage's mean activations, and its highest logits in order."""
    top = logits.float().log_softmax(-1).topk(min(TOP_LOGITS, logits.shape[-1])).values
    return torch.cat([*(stage.mean((2, 3), dtype=torch.float32) for stage in maps), top], 1)


class OODNetwork(nn.Module):
    """For a network from scratch: a small one that is trained against outliers."""

    centre: Tensor
    spread: Tensor

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        inputs = sum(widths) + min(TOP_LOGITS, classes)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.hidden = nn.Linear(inputs, HIDDEN)
        self.score = nn.Linear(HIDDEN, 1)

    def of_summaries(self, summaries: Tensor) -> Tensor:
        standard = functional.dropout((summaries - self.centre) / self.spread, 0.2, self.training)
        return self.score(functional.silu(self.hidden(standard))).squeeze(-1)

    def forward(self, maps: Sequence[Tensor], logits: Tensor) -> Tensor:
        return self.of_summaries(summarise(maps, logits))


class NearestClassMean(nn.Module):
    """For a pretrained backbone: the cosine between the last block's embedding and the nearest class's mean."""

    means: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))

    def cosines(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings[:, -self.means.shape[1] :]) @ functional.normalize(self.means).T

    def forward(self, maps: Sequence[Tensor], _logits: Tensor) -> Tensor:
        return self.cosines(embed(maps)).amax(1)
