"""A frozen network from timm, and what is read off its blocks."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from model.record import Record


class BackboneSpec(Record):
    name: str = Field(pattern=r"^\w+$")  # a timm architecture, and so never an address
    arguments: dict[str, Any]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    licence: str
    credit: str


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, trained: Any = None) -> None:
        super().__init__()
        from timm.models.vision_transformer import Attention, Block, VisionTransformer  # slow to import

        self.model = model = trained or _untrained(spec)
        self.depth = len(model.feature_info)
        takes = inspect.signature(model.forward_intermediates).parameters
        self.has_class_token = "return_prefix_tokens" in takes and getattr(model, "cls_token", None) is not None
        last = model.blocks[-1] if self.has_class_token and isinstance(model, VisionTransformer) else None
        self.attends = isinstance(last, Block) and isinstance(last.attn, Attention) and self.depth > 1
        self.register_buffer("mean", torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, blocks: Sequence[int]) -> list[Tensor]:
        """The attention; then for each of `blocks`, which count from the end, its class token and its patches.

        All are (N, C, h, w). A backbone with no class token gives empty ones, and the same attention everywhere.
        """
        wanted = sorted({*blocks, -2} if self.attends else blocks)
        outputs = self.model.forward_intermediates(
            (images - self.mean) / self.std,
            indices=[self.depth + block for block in wanted],
            norm=not self.attends,  # the last block's attention is made from what it was given
            intermediates_only=True,
            **({"return_prefix_tokens": True} if self.has_class_token else {}),
        )
        found = {
            block: (output[1][:, 0, :, None, None], output[0]) if self.has_class_token else (output[:, :0], output)
            for block, output in zip(wanted, outputs, strict=True)
        }
        maps = [part for block in blocks for part in found[block]]
        if not self.attends:
            return [torch.ones_like(images[:, :1, :1, :1]), *maps]
        return [self._attention(*found[-2]), *(self.model.norm(part.movedim(1, -1)).movedim(-1, 1) for part in maps)]

    def _attention(self, token: Tensor, patches: Tensor) -> Tensor:
        """Of the last block's class token to the patches, as the mean over heads."""
        block = self.model.blocks[-1]
        tokens = block.norm1(torch.cat([token.flatten(2).mT, patches.flatten(2).mT], 1))
        queries, keys, _ = block.attn.qkv(tokens).unflatten(2, (3, block.attn.num_heads, -1)).unbind(2)
        logits = (block.attn.q_norm(queries[:, :1]) * block.attn.k_norm(keys[:, 1:])).float().sum(-1)
        return (logits * block.attn.scale).softmax(1).mean(2).view_as(patches[:, :1])


def _untrained(spec: BackboneSpec) -> Any:
    import timm  # slow to import, and the shipped model does not need it

    # `create_model`'s own options read files and the network, which a bundle must not make it do.
    if not timm.is_model(spec.name) or spec.arguments.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise ValueError(f"this timm cannot build its backbone, {spec.name}")
    try:
        return timm.create_model(spec.name, num_classes=0, **spec.arguments)
    except TypeError as error:
        raise ValueError(f"this timm cannot build its backbone, {spec.name}: {error}") from error
