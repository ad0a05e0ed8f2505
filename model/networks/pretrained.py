"""A frozen backbone from timm, with a head that was fitted on its embeddings."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from pydantic import Field, NegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.backbone import Backbone, BackboneSpec
from model.networks.network import Network
from model.networks.pooling import Pooling, colour_histograms, patch_weights, pool
from model.record import Record

LOGIT_SCALE = 10  # the head predicts 0 or 1 for a class, and this puts its temperature near 1


class Part(Record):
    """One stretch of the embedding: a block's patches, pooled in one way and scaled to unit length."""

    pooling: Pooling
    block: NegativeInt
    width: PositiveInt


class PretrainedSpec(Record):
    kind: Literal["pretrained"] = "pretrained"
    backbone: BackboneSpec
    parts: tuple[Part, ...] = Field(min_length=1)
    last_width: int  # how much of the embedding, at its end, says what kind of thing the picture shows
    ood_weights: tuple[float, float, float] = (1, 1, 1)  # of the terms of `NearestClass`
    legacy: dict[str, Any] = {}  # empty in any model that is trained today; see model/bundle/legacy_networks.py

    @property
    def widths(self) -> list[int]:
        return [part.width for part in self.parts]


class Head(nn.Module):
    """A linear classifier on the standardised embedding."""

    centre: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        for name, shape in {"centre": [width], "scale": [width], "weight": [width, classes], "bias": [classes]}.items():
            self.register_buffer(name, torch.zeros(shape))

    def standardise(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre).mul_(self.scale)

    def forward(self, embeddings: Tensor) -> Tensor:
        return LOGIT_SCALE * (self.standardise(embeddings) @ self.weight + self.bias)

    def gradient(self, embeddings: Tensor, contrast: Tensor) -> Tensor:
        """Return the gradient of `logits @ contrast` with respect to the embeddings."""
        return (LOGIT_SCALE * self.scale * (self.weight @ contrast)).expand_as(embeddings)


class PretrainedNetwork(Network):
    def __init__(self, spec: PretrainedSpec, head: Head, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone or Backbone(spec.backbone)
        self.classify = head
        self.blocks = sorted({part.block for part in spec.parts})
        if -self.blocks[0] > self.backbone.depth:
            raise ValueError(f"its backbone has no block {self.blocks[0]}")

    def features(self, images: Tensor) -> list[Tensor]:
        """Return the images themselves, the backbone's maps, and the embedding as a map of one place."""
        maps = [images, *self.backbone(images, self.blocks)]
        with torch.autocast(images.device.type, enabled=False):
            pooled = [functional.normalize(pool(*arguments)) for arguments in self._pooling_inputs(maps)]
        return [*maps, torch.cat(pooled, 1)[:, :, None, None]]

    def _pooling_inputs(self, maps: Sequence[Tensor]) -> Iterator[tuple[Pooling, Tensor, Tensor]]:
        """Yield the arguments of `pool` for each part of the embedding."""
        images, attention, *by_block = (part.float() for part in maps)
        for part in self.spec.parts:
            token, patches = by_block[2 * self.blocks.index(part.block) :][:2]
            if part.pooling == "colour":
                patches = colour_histograms(images, attention, patches.shape[2:])
            yield part.pooling, token if part.pooling == "token" else patches, attention

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        return self.classify(embedding(maps))

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Apply the head's gradient for each part to the patches, as far as that part's pooling drew on them.

        This uses no autograd, because after any backward pass torch cannot use CUDA in a forked process.
        """
        gradients = self.classify.gradient(embedding(maps), contrast)[..., None, None].split(self.spec.widths, 1)
        centres = self.classify.centre[:, None, None].split(self.spec.widths)
        total = torch.zeros_like(maps[-2][:, :1]).float()
        parts = zip(self._pooling_inputs(maps), gradients, centres, strict=True)
        for (pooling, patches, attention), gradient, centre in parts:
            if patches.shape[2:] != (1, 1):
                weights = patch_weights(pooling, patches, attention)
                length = (patches * weights).sum((2, 3), keepdim=True).norm(dim=1, keepdim=True).clamp_min(1e-12)
                found = (gradient * weights * (patches / length - centre)).sum(1, keepdim=True)
                total += functional.interpolate(found * found[0].numel(), total.shape[2:], mode="bilinear")
        return total


def embedding(maps: Sequence[Tensor]) -> Tensor:
    """Take the embeddings, (N, width), out of what `PretrainedNetwork.features` returns."""
    return maps[-1].flatten(1)
