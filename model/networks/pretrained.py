"""A frozen backbone from timm, with a head that was fitted on its embeddings."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

import torch
from pydantic import Field, NegativeInt, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.backbone import Backbone, BackboneSpec
from model.networks.network import Network
from model.networks.pooling import POOLINGS, Pooling, colours
from model.record import Record

LOGIT_SCALE = 10  # the head predicts 0 or 1 for a class, and this puts its temperature near 1


class Part(Record):
    """One stretch of the embedding, of unit length."""

    pooling: Pooling
    block: NegativeInt
    width: PositiveInt


class PretrainedSpec(Record):
    kind: Literal["pretrained"] = "pretrained"
    backbone: BackboneSpec
    parts: tuple[Part, ...] = Field(min_length=1)
    last_width: int  # how much of the embedding, at its end, says what kind of thing the picture shows
    random_features: NonNegativeInt = 0
    ood_weights: tuple[float, float, float, float] = (1, 0, 0, 0)  # of the signs that `NearestClass` reads

    @property
    def widths(self) -> list[int]:
        return [part.width for part in self.parts]


class Head(nn.Module):
    """Linear in the standardised embedding and in random Fourier features of it where a bundle has those."""

    centre: Tensor
    scale: Tensor
    frequencies: Tensor
    phases: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, random_features: int, classes: int) -> None:
        super().__init__()
        self.gain = 2 / math.sqrt(max(1, random_features))
        shapes = {"centre": [width], "scale": [width], "frequencies": [width, random_features]}
        shapes |= {"phases": [random_features], "weight": [width + random_features, classes], "bias": [classes]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def standardise(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre).mul_(self.scale)

    def expand(self, embeddings: Tensor) -> Tensor:
        standard = self.standardise(embeddings)
        if not len(self.phases):
            return standard
        return torch.cat([standard, self.gain * (standard @ self.frequencies + self.phases).cos()], 1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return LOGIT_SCALE * (self.expand(embeddings) @ self.weight + self.bias)

    def gradient(self, embeddings: Tensor, contrast: Tensor) -> Tensor:
        """Of `logits @ contrast` with respect to the embeddings."""
        linear, waves = (self.weight @ contrast).split([len(self.centre), len(self.phases)])
        angles = self.standardise(embeddings) @ self.frequencies + self.phases
        return LOGIT_SCALE * self.scale * (linear - self.gain * (angles.sin() * waves) @ self.frequencies.T)


class PretrainedNetwork(Network):
    def __init__(self, spec: PretrainedSpec, head: Head, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec, self.backbone, self.classify = spec, backbone or Backbone(spec.backbone), head
        self.blocks = sorted({part.block for part in spec.parts})
        if -self.blocks[0] > self.backbone.depth:
            raise ValueError(f"its backbone has no block {self.blocks[0]}")

    def features(self, images: Tensor) -> list[Tensor]:
        """The images themselves, the backbone's maps, and the embedding as a map of one place."""
        maps = [images, *self.backbone(images, self.blocks)]
        with torch.autocast(images.device.type, enabled=False):
            pooled = [functional.normalize(pool(values)) for values, pool in self._pooled_from(maps)]
        return [*maps, torch.cat(pooled, 1)[:, :, None, None]]

    def _pooled_from(self, maps: Sequence[Tensor]) -> Iterator[tuple[Tensor, Callable[[Tensor], Tensor]]]:
        images, attention, *rest = (part.float() for part in maps)
        for part in self.spec.parts:
            token, patches = rest[2 * self.blocks.index(part.block) :][:2]
            values = colours(images, attention, patches.shape[2:]) if part.pooling == "colour" else patches
            yield token if part.pooling == "token" else values, partial(POOLINGS[part.pooling], attention=attention)

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        return self.classify(embedding(maps))

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """The head's gradient for each part, applied to the patches as far as its pooling drew on them."""
        gradients = self.classify.gradient(embedding(maps), contrast).split(self.spec.widths, 1)
        centres, total = self.classify.centre.split(self.spec.widths), torch.zeros_like(maps[-2][:, :1]).float()
        for (values, pool), gradient, centre in zip(self._pooled_from(maps), gradients, centres, strict=True):
            if values.shape[2:] != (1, 1):
                pooled, spread, *_ = torch.func.vjp(pool, values)
                units = values / pooled.norm(dim=1).clamp_min(1e-12).view(-1, 1, 1, 1)
                found = (spread(gradient)[0] * (units - centre[:, None, None])).sum(1, keepdim=True)
                total += functional.interpolate(found * found[0].numel(), total.shape[2:], mode="bilinear")
        return total


def embedding(maps: Sequence[Tensor]) -> Tensor:
    return maps[-1].flatten(1)
