"""Layers whose weights no longer change, laid out once as oneDNN's kernels read them.

torch otherwise lays out a convolution's weights in every call, and gives linear layers to a BLAS that is slow on AMD.
"""

import torch
from torch import Tensor, nn


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not on_x86 or not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


class PackedConvolution:
    """With a stride of 1, on channels-last maps of about `shape`."""

    def __init__(self, weight: Tensor, bias: Tensor | None, shape: torch.Size, groups: int = 1) -> None:
        self.dtype, self.bias = weight.dtype, None if bias is None else bias.to(weight.dtype)
        self.geometry = [side // 2 for side in weight.shape[2:]], [1, 1], [1, 1], groups
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, list(shape))

    def __call__(self, maps: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(
            maps.to(self.dtype), self.weight, self.bias, *self.geometry, "none", [], ""
        )


def as_map(rows: Tensor) -> Tensor:
    """(..., C) as the places of one map. oneDNN's fastest matrix product is a 1x1 convolution."""
    return rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


class PackedLinear(nn.Module):
    def __init__(self, trained: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias, self.dtype = trained.weight, trained.bias, dtype  # some networks read these themselves
        self._packed: PackedConvolution | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        maps = as_map(inputs)
        self._packed = self._packed or PackedConvolution(
            self.weight.to(self.dtype)[:, :, None, None], self.bias, maps.shape
        )
        return self._packed(maps).permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
