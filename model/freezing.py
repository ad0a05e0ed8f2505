"""A copy of a network for inference alone: its precision, and layers folded together or swapped for faster ones."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from model.cpu.frozen_convolution import FrozenConv3x3
from model.cpu.frozen_transformer import fuse_blocks
from model.cpu.packed import PackedLinear
from model.cpu.winograd import Conv3x3
from model.device import training_dtype
from model.networks.backbone import Backbone, backbone_of
from model.networks.convnet import ConvNorm
from model.networks.network import Network

Part = TypeVar("Part", bound=nn.Module)


class InFloat32(nn.Module):
    """Keeps the layer that reads the pixels in float32. Rounding those would move an answer more than all else."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return self.layer(images.float())


def is_accurate_in_bf16(network: Network, device: torch.device) -> bool:
    """Say whether a network's answers stay close enough in bf16.

    A plain transformer adds up its blocks in float32, whereas a CNN backbone rounds at each. On a CPU, a network that
    was trained from scratch runs in batches, where bf16 would make an answer depend on the other images.
    """
    backbone = backbone_of(network)
    return backbone.is_plain_vit if backbone else device.type != "cpu"


def serving_dtype(network: Network, device: torch.device) -> torch.dtype:
    return training_dtype(device) if is_accurate_in_bf16(network, device) else torch.float32


def frozen_copy(module: Part, device: torch.device, dtype: torch.dtype, pack: bool) -> Part:
    """Copy a network or a backbone for inference. With `pack`, swap its layers for those in `model.cpu`."""
    is_backbone = isinstance(module, Backbone)
    # A backbone never trains, so the copy can share the memory of its weights. Nothing here changes them in place.
    shared = {id(weight): nn.Parameter(weight.detach()) for weight in module.parameters()} if is_backbone else {}
    frozen = copy.deepcopy(module, shared).eval().requires_grad_(False)
    frozen.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if pack and is_backbone:
        fuse_blocks(frozen, dtype)
    for parent in list(frozen.modules()):
        if isinstance(parent, ConvNorm):
            parent.fold()
            parent.conv.requires_grad_(False).to(dtype)  # once, where autocast would do it in every call
        for name, layer in parent.named_children():
            if pack and isinstance(layer, Conv3x3) and dtype == torch.float32:
                parent.add_module(name, FrozenConv3x3(layer))
            elif pack and is_backbone and type(layer) is nn.Linear:
                parent.add_module(name, PackedLinear(layer, dtype))
            elif is_backbone and dtype != torch.float32 and isinstance(layer, nn.Conv2d) and layer.in_channels == 3:
                parent.add_module(name, InFloat32(layer))
    return frozen
