"""The default backbone (Oquab et al., arXiv 2304.07193), so that a stored model can answer without importing timm.

That import takes as long as torch's own. The classes and weights have timm's names, and a test compares the two.
"""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

NAME = "vit_small_patch14_dinov2"
PATCH, WIDTH, HEADS, DEPTH = 14, 384, 6, 12


def _linear(inputs: int, outputs: int) -> nn.Linear:
    """Make a linear layer without the time that it takes to draw random weights, since stored ones replace them."""
    layer = nn.Linear(1, outputs)
    layer.in_features = inputs
    layer.weight = nn.Parameter(torch.zeros(outputs, inputs))
    return layer


class Attention(nn.Module):
    num_heads = HEADS
    scale = (WIDTH // HEADS) ** -0.5

    def __init__(self) -> None:
        super().__init__()
        self.qkv = _linear(WIDTH, 3 * WIDTH)
        self.q_norm = self.k_norm = nn.Identity()
        self.proj = _linear(WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        return self.proj(functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))


class Mlp(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(OrderedDict(fc1=_linear(WIDTH, 4 * WIDTH), act=nn.GELU(), fc2=_linear(4 * WIDTH, WIDTH)))


class LayerScale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.attn = Attention()
        self.ls1 = LayerScale()
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.mlp = Mlp()
        self.ls2 = LayerScale()

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn(self.norm1(tokens)))
        return tokens + self.ls2(self.mlp(self.norm2(tokens)))


class VisionTransformer(nn.Module):
    def __init__(self, size: int, depth: int = DEPTH) -> None:
        super().__init__()
        self.feature_info = range(depth)  # timm has an entry for each block
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + (size // PATCH) ** 2, WIDTH))
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, WIDTH, PATCH, PATCH)))
        self.blocks = nn.ModuleList(Block() for _ in range(depth))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)

    def forward_intermediates(
        self, images: Tensor, indices: Sequence[int], norm: bool, return_prefix_tokens: bool, **_: bool
    ) -> list[tuple[Tensor, Tensor]]:
        """Return the patches, (N, C, h, w), and the class token, (N, 1, C), after each of the blocks `indices`."""
        grid = self.patch_embed(images)
        tokens = torch.cat([self.cls_token.expand(grid.shape[0], -1, -1), grid.flatten(2).mT], 1) + self.pos_embed
        outputs = []
        for index in range(max(indices) + 1):
            tokens = self.blocks[index](tokens)
            if index in indices:
                outputs.append(self.norm(tokens) if norm else tokens)
        return [(output[:, 1:].mT.unflatten(2, grid.shape[2:]), output[:, :1]) for output in outputs]
