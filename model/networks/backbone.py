"""A frozen network from timm, and the features that are read off its blocks."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from model.networks import dinov2
from model.record import Record


class BackboneSpec(Record):
    name: str = Field(pattern=r"^\w+$")  # a timm architecture, and so never an address
    arguments: dict[str, Any]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    licence: str
    credit: str


class Backbone(nn.Module):
    """Wraps a timm model. Its blocks are numbered from the end, so the last one that it keeps is -1."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, trained: Any = None, depth: int | None = None) -> None:
        """Wrap `trained`, or a new model that awaits its weights. With `depth`, delete all blocks after that many."""
        super().__init__()
        self.model = model = trained or _untrained(spec, depth)
        self.depth = depth or len(model.feature_info)
        if not 0 < self.depth <= len(model.feature_info):
            raise ValueError(f"its backbone has no block {self.depth}")
        has_tokens = "return_prefix_tokens" in inspect.signature(model.forward_intermediates).parameters
        if self.depth < len(model.feature_info):
            # A transformer's final norm fits every block. Elsewhere it is too wide for the earlier ones.
            model.prune_intermediate_layers([self.depth - 1], prune_norm=not has_tokens)
        self.has_class_token = has_tokens and getattr(model, "cls_token", None) is not None
        self.is_plain_vit = self.has_class_token and self.depth > 1 and _ends_in_plain_attention(model)
        self.register_buffer("mean", torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, blocks: Sequence[int]) -> list[Tensor]:
        """Return the attention map, and then the class token and the patches of each of `blocks`.

        All are (N, C, h, w). A backbone with no class token gives empty ones, and the same attention everywhere.
        """
        if not self.is_plain_vit:
            found = self._outputs(images, blocks, norm=True)
            return [torch.ones_like(images[:, :1, :1, :1]), *(part for block in blocks for part in found[block])]
        found = self._outputs(images, [*blocks, -2], norm=False)  # the last block's attention comes from its input
        normed = [self.model.norm(part.movedim(1, -1)).movedim(-1, 1) for block in blocks for part in found[block]]
        return [self._attention(*found[-2]), *normed]

    def patches(self, images: Tensor, block: int = -1) -> Tensor:
        """Return one block's patches alone, (N, C, h, w), as `forward` gives them. No later block is run."""
        return self._outputs(images, [block], norm=True)[block][1]

    def _outputs(self, images: Tensor, blocks: Sequence[int], norm: bool) -> dict[int, tuple[Tensor, Tensor]]:
        """Run the model, and return the class token and the patches of each of `blocks`."""
        wanted = sorted(set(blocks))
        outputs = self.model.forward_intermediates(
            (images - self.mean) / self.std,
            indices=[self.depth + block for block in wanted],
            norm=norm,
            stop_early=True,
            intermediates_only=True,
            **({"return_prefix_tokens": True} if self.has_class_token else {}),
        )
        if self.has_class_token:
            pairs = [(tokens[:, 0, :, None, None], patches) for patches, tokens in outputs]
        else:
            pairs = [(patches[:, :0], patches) for patches in outputs]
        return dict(zip(wanted, pairs, strict=True))

    def _attention(self, token: Tensor, patches: Tensor) -> Tensor:
        """Compute the attention that the last block's class token pays to each patch, as the mean over heads."""
        block = self.model.blocks[-1]
        attn = block.attn

        def project(maps: Tensor, third: int) -> Tensor:
            """Apply one third of the layer that makes the queries, the keys and the values."""
            width = len(attn.qkv.weight) // 3
            rows = slice(third * width, (third + 1) * width)
            bias = None if attn.qkv.bias is None else attn.qkv.bias[rows]
            projected = functional.linear(block.norm1(maps.flatten(2).mT), attn.qkv.weight[rows], bias)
            return projected.unflatten(2, (attn.num_heads, -1))

        logits = (attn.q_norm(project(token, 0)) * attn.k_norm(project(patches, 1))).float().sum(-1)
        return (logits * attn.scale).softmax(1).mean(2).view_as(patches[:, :1])


def backbone_of(network: nn.Module) -> Backbone | None:
    """Find the backbone among a network's parts. A network that was trained from scratch has none."""
    return next((part for part in network.modules() if isinstance(part, Backbone)), None)


def _ends_in_plain_attention(model: Any) -> bool:
    """Recognise timm's vision transformer, or our copy of it, by names, so that timm need not be imported."""
    if "VisionTransformer" not in [kind.__name__ for kind in type(model).__mro__]:
        return False
    last = model.blocks[-1]
    return type(last).__name__ == "Block" and type(last.attn).__name__ == "Attention"


def _untrained(spec: BackboneSpec, depth: int | None) -> Any:
    """Build the architecture that a stored model names."""
    if spec.name == dinov2.NAME and spec.arguments.keys() == {"img_size"} and type(spec.arguments["img_size"]) is int:
        return dinov2.VisionTransformer(spec.arguments["img_size"], min(depth or dinov2.DEPTH, dinov2.DEPTH))
    import timm  # slow to import, and the shipped model does not need it

    # `create_model`'s own options read files and the network, which a bundle must not make it do.
    if not timm.is_model(spec.name) or spec.arguments.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise ValueError(f"this timm cannot build its backbone, {spec.name}")
    try:
        return timm.create_model(spec.name, num_classes=0, **spec.arguments)
    except TypeError as error:
        raise ValueError(f"this timm cannot build its backbone, {spec.name}: {error}") from error
