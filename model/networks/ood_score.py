"""Out-of-distribution (OOD) scores: whether an image is like those of the known classes. Higher is more familiar."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.pretrained import PretrainedSpec, embedding

HIDDEN = 128
TOP_LOGITS = 5
VARIATIONS = 16


def summarise(maps: Sequence[Tensor], logits: Tensor) -> Tensor:
    """Make the input of `OODNetwork`: every stage's mean activations, and the highest logits in order."""
    top = logits.float().log_softmax(-1).topk(min(TOP_LOGITS, logits.shape[-1])).values
    return torch.cat([*(stage.mean((2, 3), dtype=torch.float32) for stage in maps), top], 1)


class OODNetwork(nn.Module):
    """The OOD score for a network from scratch: a small network that is trained against outliers."""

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


class NearestClass(nn.Module):
    """The OOD score for a pretrained backbone: a weighted sum of three terms.

    The log cosine to the nearest class's mean, in the last block, detects other kinds of thing. The top logit, and the
    log distance to the nearest class's mean as the head scales it, detect a relative that was never taught.
    """

    means: Tensor  # each class's, over the end of the embedding
    origin: Tensor
    scale: Tensor
    variation: Tensor  # the main ways in which a class's images differ, along which distance does not count
    centres: Tensor  # the classes' means, as `project` gives them

    def __init__(self, spec: PretrainedSpec, classes: int) -> None:
        super().__init__()
        self.weights: Sequence[float] = spec.ood_weights
        width = sum(spec.widths)
        self.register_buffer("means", torch.zeros(classes, spec.last_width))
        shapes = {"origin": [width], "scale": [width], "variation": [width, VARIATIONS], "centres": [classes, width]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def project(self, embeddings: Tensor) -> Tensor:
        """Standardise embeddings, and remove the directions in `variation`."""
        standard = (embeddings - self.origin) * self.scale
        return standard - standard @ self.variation @ self.variation.T

    def terms(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        """Compute the three terms, (N, 3), before they are weighted."""
        last = functional.normalize(embeddings[:, -self.means.shape[1] :])
        cosines = (last @ functional.normalize(self.means).T).amax(1)
        points = self.project(embeddings)
        squares = points.square().sum(1) + (self.centres.square().sum(1) - 2 * points @ self.centres.T).amin(1)
        return torch.stack([cosines.clamp_min(0.02).log(), logits.amax(1), -squares.clamp_min(1e-4).log()], 1)

    def forward(self, maps: Sequence[Tensor], logits: Tensor) -> Tensor:
        return (self.terms(embedding(maps), logits) * logits.new_tensor(self.weights)).sum(1)
