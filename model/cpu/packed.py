"""Layers whose weights no longer change, laid out once as oneDNN's kernels read them.

torch otherwise lays out a convolution's weights in every call, and gives linear layers to a BLAS that is slow on AMD.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    """Say whether the layers of this file can be used. Otherwise torch's plain layers are."""
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return on_x86 and _operators_work(dtype)


@cache
def _operators_work(dtype: torch.dtype) -> bool:
    """Try the oneDNN operators once. They are private to torch, so any release may rename or change them."""
    maps = torch.arange(200.0).sin().view(1, 5, 5, 8).permute(0, 3, 1, 2)
    weight = torch.arange(288.0).cos().view(8, 4, 3, 3) / 4
    bias = torch.linspace(-1, 1, 8)
    expected = functional.gelu(functional.conv2d(maps, weight, bias, padding=1, groups=2))
    try:
        found = PackedConvolution(weight.to(dtype), bias, groups=2, gelu=True)(maps)
        return torch.allclose(found.float(), expected, atol=1e-4 if dtype == torch.float32 else 0.03)
    except Exception:  # a missing operator, a changed signature and a CPU with no bf16 each have their own type
        return False


class PackedConvolution:
    """A convolution with a stride of 1, on channels-last maps.

    The layout that oneDNN wants depends on the maps' shape and the threads, and with any other it is many times slower.
    So each case is asked once, and cases that want the same layout share it.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, groups: int = 1, gelu: bool = False) -> None:
        self.weight = weight
        self.bias = bias  # it may stay in float32 beside bf16 weights
        self.activation: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        padding = [side // 2 for side in weight.shape[2:]]
        self.geometry = padding, [1, 1], [1, 1], groups  # the stride and the dilation are 1
        self._by_case: dict[tuple[int, ...], Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def __call__(self, maps: Tensor) -> Tensor:
        mkldnn = torch.ops.mkldnn
        case = (*maps.shape, torch.get_num_threads())
        if case not in self._by_case:
            packed = mkldnn._reorder_convolution_weight(self.weight, *self.geometry, list(maps.shape))
            layout = mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_case[case] = self._by_layout.setdefault(layout, packed)
        inputs = maps.to(self.weight.dtype)
        return mkldnn._convolution_pointwise(inputs, self._by_case[case], self.bias, *self.geometry, *self.activation)


def as_map(rows: Tensor) -> Tensor:
    """View rows, (..., C), as the places of one map. oneDNN's fastest matrix product is a 1x1 convolution."""
    return rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


class PackedLinear(nn.Module):
    def __init__(self, trained: nn.Linear, dtype: torch.dtype, gelu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias = trained.weight, trained.bias  # some networks read these themselves
        self._packed = PackedConvolution(trained.weight.to(dtype)[:, :, None, None], trained.bias, gelu=gelu)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._packed(as_map(inputs)).permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
