"""The parts of a network that only models from format 2 have. Nothing that is trained today uses them."""

import math
from collections.abc import Sequence

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.network import Network
from model.networks.pretrained import LOGIT_SCALE, Head, PretrainedNetwork, embedding
from model.record import Record


class LegacyParts(Record):
    """What `PretrainedSpec.legacy` may hold."""

    random_features: NonNegativeInt = 0
    plain_cosine: bool = False


class FourierHead(Head):
    """A head that is linear in the standardised embedding and in random Fourier features of it."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, width: int, random_features: int, classes: int) -> None:
        super().__init__(width, classes)
        self.gain = 2 / math.sqrt(random_features)
        self.weight = torch.zeros(width + random_features, classes)
        self.register_buffer("frequencies", torch.zeros(width, random_features))
        self.register_buffer("phases", torch.zeros(random_features))

    def forward(self, embeddings: Tensor) -> Tensor:
        standard = self.standardise(embeddings)
        waves = self.gain * (standard @ self.frequencies + self.phases).cos()
        return LOGIT_SCALE * (torch.cat([standard, waves], 1) @ self.weight + self.bias)

    def gradient(self, embeddings: Tensor, contrast: Tensor) -> Tensor:
        linear, waves = (self.weight @ contrast).split([len(self.centre), len(self.phases)])
        angles = self.standardise(embeddings) @ self.frequencies + self.phases
        return LOGIT_SCALE * self.scale * (linear - self.gain * (angles.sin() * waves) @ self.frequencies.T)


class PlainCosine(nn.Module):
    """An OOD score that is the cosine between the end of the embedding and the nearest class's mean."""

    means: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))

    def forward(self, maps: Sequence[Tensor], logits: Tensor) -> Tensor:
        last = functional.normalize(embedding(maps)[:, -self.means.shape[1] :])
        return (last @ functional.normalize(self.means).T).amax(1)


def with_legacy_parts(network: Network, ood_score: nn.Module) -> tuple[Network, nn.Module]:
    """Swap in the older head and OOD score where a newly built network's description asks for them."""
    if isinstance(network, PretrainedNetwork):
        parts = LegacyParts.model_validate(network.spec.legacy)
        width, classes = network.classify.weight.shape
        if parts.random_features:
            network.classify = FourierHead(width, parts.random_features, classes)
        if parts.plain_cosine:
            ood_score = PlainCosine(network.spec.last_width, classes)
    return network, ood_score
