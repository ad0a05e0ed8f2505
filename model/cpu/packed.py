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
    """With a stride of 1, on channels-last maps.

    The layout that oneDNN wants depends on the maps' shape and the threads, and with any other it is many times slower.
    So each case is asked once, and cases that want the same layout share it.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, groups: int = 1, gelu: bool = False) -> None:
        self.weight, self.bias = weight, bias  # the bias may stay in float32 beside bf16 weights
        self.then: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        self.geometry = [side // 2 for side in weight.shape[2:]], [1, 1], [1, 1], groups
        self._by_case: dict[tuple[int, ...], Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def __call__(self, maps: Tensor) -> Tensor:
        mkldnn, case = torch.ops.mkldnn, (*maps.shape, torch.get_num_threads())
        if case not in self._by_case:
            packed = mkldnn._reorder_convolution_weight(self.weight, *self.geometry, list(maps.shape))
            layout = mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_case[case] = self._by_layout.setdefault(layout, packed)
        inputs = maps.to(self.weight.dtype)
        return mkldnn._convolution_pointwise(inputs, self._by_case[case], self.bias, *self.geometry, *self.then)


def as_map(rows: Tensor) -> Tensor:
    """(..., C) as the places of one map. oneDNN's fastest matrix product is a 1x1 convolution."""
    return rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


class PackedLinear(nn.Module):
    def __init__(self, trained: nn.Linear, dtype: torch.dtype, gelu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias = trained.weight, trained.bias  # some networks read these themselves
        self._packed = PackedConvolution(trained.weight.to(dtype)[:, :, None, None], trained.bias, gelu=gelu)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._packed(as_map(inputs)).permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


def grouped_product(left: Tensor, right: Tensor) -> Tensor:
    """(M, G, K) and (G, N, K) -> (M, G, N), for two that change with every call."""
    maps, filters = as_map(left.flatten(1)), right.flatten(0, 1)[:, :, None, None]
    found = torch.ops.mkldnn._convolution_pointwise(
        maps, filters, None, [0, 0], [1, 1], [1, 1], len(right), "none", [], ""
    )
    return found.permute(0, 2, 3, 1).view(*left.shape[:2], -1)
