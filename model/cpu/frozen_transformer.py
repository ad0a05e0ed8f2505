"""The blocks of timm's plain vision transformer, with all their products in oneDNN and fewer passes between them."""

from typing import Any

import torch
from torch import Tensor, nn

from model.cpu.packed import PackedLinear, grouped_product

SCORES_A_STEP = 2**19  # a large picture's heads take turns, so that their scores stay in the cache


class PackedAttention(nn.Module):
    """torch's own attention multiplies through its BLAS, and on AMD that takes a third of a pass."""

    def __init__(self, trained: Any) -> None:
        super().__init__()
        self.qkv, self.q_norm, self.k_norm, self.proj = trained.qkv, trained.q_norm, trained.k_norm, trained.proj
        self.num_heads, self.scale = trained.num_heads, trained.scale

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        images, count = tokens.shape[:2]
        by_head = self.qkv(tokens).view(images, count, 3, self.num_heads, -1).permute(2, 0, 3, 1, 4).flatten(1, 2)
        found = [self._attend(*heads) for heads in by_head.split(max(1, SCORES_A_STEP // count**2), 1)]
        return self.proj(torch.cat(found, 1).view(count, images, -1).transpose(0, 1))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Three of (heads, tokens, width) -> (tokens, heads, width)"""
        if queries.dtype == torch.float32:
            return grouped_product(grouped_product(self.scale * queries.transpose(0, 1), keys).softmax(2), values.mT)
        # torch gives bf16 to oneDNN itself. The softmax ignores what all keys share, but rounding the scores would not.
        keys = keys.contiguous()
        keys.sub_(keys.mean(1, keepdim=True)).mul_(self.scale)
        return torch.bmm(torch.bmm(queries.contiguous(), keys.mT).softmax(2), values.contiguous()).transpose(0, 1)


def pack_blocks(backbone: nn.Module, dtype: torch.dtype) -> None:
    from timm.layers import GELU, Mlp  # slow to import
    from timm.models.vision_transformer import Attention, Block, LayerScale

    blocks: list[Any] = [module for module in backbone.modules() if type(module) is Block]
    for block in blocks:
        if (type(block.attn), type(block.mlp)) != (Attention, Mlp):
            continue
        for name, last in ("ls1", block.attn.proj), ("ls2", block.mlp.fc2):
            if type(scaling := getattr(block, name)) is LayerScale:
                for values in last.parameters():
                    values.movedim(0, -1).mul_(scaling.gamma)
                block.add_module(name, nn.Identity())
        if type(block.mlp.act) is GELU or (type(block.mlp.act) is nn.GELU and block.mlp.act.approximate == "none"):
            block.mlp.fc1, block.mlp.act = PackedLinear(block.mlp.fc1, dtype, gelu=True), nn.Identity()
        # Any other weights would be those of a norm or a gate.
        if {name.partition(".")[0] for name, _ in block.attn.named_parameters()} == {"qkv", "proj"}:
            block.attn = PackedAttention(block.attn)
