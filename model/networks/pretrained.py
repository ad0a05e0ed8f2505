"""A frozen backbone from timm, with a head that was fitted on its embeddings."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.network import Network
from model.record import Record

TAPPED_BLOCKS = (-7, -5, -3, -1)  # the last knows objects best, and earlier ones textures
LOGIT_SCALE = 10  # the head predicts 0 or 1 for a class, and this puts its temperature near 1


class BackboneSpec(Record):
    name: str = Field(pattern=r"^\w+$")  # a timm architecture, and so never an address
    arguments: dict[str, Any]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    licence: str
    credit: str


class PretrainedSpec(Record):
    kind: Literal["pretrained"] = "pretrained"
    backbone: BackboneSpec
    widths: tuple[int, ...]  # channels of each map in the embedding
    last_width: int  # how much of the embedding, at its end, comes from the last block
    random_features: NonNegativeInt


class Backbone(nn.Module):
    """Gives each tapped block's patch tokens as a map, after its class token as a map of one place."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, trained: Any = None) -> None:
        super().__init__()
        self.model = trained or _untrained(spec)
        depth = len(self.model.feature_info)
        self.blocks = [depth + block for block in TAPPED_BLOCKS if depth + block >= 0]
        takes = inspect.signature(self.model.forward_intermediates).parameters
        self.has_class_token = "return_prefix_tokens" in takes and getattr(self.model, "cls_token", None) is not None
        self.register_buffer("mean", torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        options = {"return_prefix_tokens": True} if self.has_class_token else {}
        found = self.model.forward_intermediates(
            (images - self.mean) / self.std, indices=self.blocks, norm=True, intermediates_only=True, **options
        )
        if not self.has_class_token:
            return list(found)
        return [part for patches, prefix in found for part in (prefix[:, 0, :, None, None], patches)]


def _untrained(spec: BackboneSpec) -> Any:
    import timm  # slow to import, and the shipped model does not need it

    # `create_model`'s own options read files and the network, which a bundle must not make it do.
    if not timm.is_model(spec.name) or spec.arguments.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise ValueError(f"this timm cannot build its backbone, {spec.name}")
    try:
        return timm.create_model(spec.name, num_classes=0, **spec.arguments)
    except TypeError as error:
        raise ValueError(f"this timm cannot build its backbone, {spec.name}: {error}") from error


def embed(maps: Sequence[Tensor]) -> Tensor:
    """Each map's mean at unit length, end to end: (N, sum of widths)."""
    return torch.cat([functional.normalize(part.float().mean((2, 3))) for part in maps], 1)


class Head(nn.Module):
    """Linear in the standardised embedding and in its random Fourier features (Rahimi and Recht, 2007).

    Those stand in for an RBF kernel, and unlike one they keep no training image's embedding.
    """

    centre: Tensor
    scale: Tensor  # 0 for the blocks that the head does not read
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

    def expand(self, embeddings: Tensor) -> Tensor:
        standard = (embeddings - self.centre) * self.scale
        if not len(self.phases):
            return standard
        return torch.cat([standard, self.gain * (standard @ self.frequencies + self.phases).cos()], 1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return LOGIT_SCALE * (self.expand(embeddings) @ self.weight + self.bias)

    def gradient(self, embeddings: Tensor, contrast: Tensor) -> Tensor:
        """Of `logits @ contrast` with respect to the embeddings."""
        linear, waves = (self.weight @ contrast).split([len(self.centre), len(self.phases)])
        angles = ((embeddings - self.centre) * self.scale) @ self.frequencies + self.phases
        return LOGIT_SCALE * self.scale * (linear - self.gain * (angles.sin() * waves) @ self.frequencies.T)


class PretrainedNetwork(Network):
    def __init__(self, spec: PretrainedSpec, classes: int, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec, self.backbone = spec, backbone or Backbone(spec.backbone)
        self.classify = Head(sum(spec.widths), spec.random_features, classes)

    def features(self, images: Tensor) -> list[Tensor]:
        return self.backbone(images)

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        return self.classify(embed(maps))

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """The head's gradient for each block's mean patch, applied to every patch."""
        embeddings, widths = embed(maps), [part.shape[1] for part in maps]
        gradients = self.classify.gradient(embeddings, contrast).split(widths, 1)
        parts = []
        for patches, gradient, centre in zip(maps, gradients, self.classify.centre.split(widths), strict=True):
            if patches.shape[2:] != (1, 1) or len(maps) == 1:
                units = patches.float() / patches.float().mean((2, 3)).norm(dim=1).view(-1, 1, 1, 1)
                part = torch.einsum("nc,nchw->nhw", gradient, units - centre[:, None, None])[:, None]
                parts.append(functional.interpolate(part, maps[-1].shape[2:], mode="area"))
        return torch.stack(parts).sum(0)
