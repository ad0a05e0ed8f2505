"""The blocks of a plain vision transformer, with fewer passes over memory between their matrix products."""

from typing import Any

import torch
from torch import Tensor, nn

from model.cpu.packed import PackedLinear

SCORES_A_STEP = 2**19  # a large picture's heads take turns, so that their scores stay in the cache


class Bf16Attention(nn.Module):
    """Multiplies through oneDNN. torch's own attention uses a BLAS that is slow in bf16 on AMD."""

    def __init__(self, trained: Any) -> None:
        super().__init__()
        self.qkv = trained.qkv
        self.q_norm = trained.q_norm
        self.k_norm = trained.k_norm
        self.proj = trained.proj
        self.num_heads, self.scale = trained.num_heads, trained.scale

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        images, count = tokens.shape[:2]
        by_head = self.qkv(tokens).view(images, count, 3, self.num_heads, -1).permute(2, 0, 3, 1, 4).flatten(1, 2)
        found = [self._attend(*heads) for heads in by_head.split(max(1, SCORES_A_STEP // count**2), 1)]
        return self.proj(torch.cat(found, 1).view(count, images, -1).transpose(0, 1))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Take three tensors of (heads, tokens, width), and return (tokens, heads, width)."""
        keys = keys.contiguous()
        # The softmax ignores what all keys share, but rounding the scores would not.
        keys.sub_(keys.mean(1, keepdim=True)).mul_(self.scale)
        return torch.bmm(torch.bmm(queries.contiguous(), keys.mT).softmax(2), values.contiguous()).transpose(0, 1)


def fuse_blocks(backbone: nn.Module, dtype: torch.dtype) -> None:
    """Fold each block's layer scales and GELU into its linear layers. Blocks of any other kind are left alone."""
    block: Any
    for block in [module for module in backbone.modules() if _is_plain_block(module)]:
        for name, last in ("ls1", block.attn.proj), ("ls2", block.mlp.fc2):
            if type(scaling := getattr(block, name)).__name__ == "LayerScale":
                for values in last.parameters():
                    values.data = (values.movedim(0, -1) * scaling.gamma).movedim(-1, 0)
                block.add_module(name, nn.Identity())
        if is_exact_gelu(block.mlp.act):
            block.mlp.fc1 = PackedLinear(block.mlp.fc1, dtype, gelu=True)
            block.mlp.act = nn.Identity()
        weighted = {name.partition(".")[0] for name, _ in block.attn.named_parameters()}
        if dtype == torch.bfloat16 and weighted == {"qkv", "proj"}:  # any other would be a norm or a gate
            block.attn = Bf16Attention(block.attn)


def is_exact_gelu(layer: nn.Module) -> bool:
    return type(layer).__name__ == "GELU" and getattr(layer, "approximate", "none") == "none"  # torch's or timm's


def _is_plain_block(module: nn.Module) -> bool:
    """Recognise the block of timm's vision transformer, or our copy of it, without importing timm."""
    parts = module, getattr(module, "attn", None), getattr(module, "mlp", None)
    names = [type(part).__name__ for part in parts]
    return names == ["Block", "Attention", "Mlp"] and type(module).__module__.endswith(
        (".vision_transformer", ".dinov2")
    )
