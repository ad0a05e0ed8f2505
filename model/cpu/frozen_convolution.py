"""A 3x3 convolution whose weights no longer change: packed for one image, and by Winograd's route for a batch.

Training transforms the filters anew in every step, which only a large batch repays. Here they are transformed once.
They then take 4 to 11 times the memory, and reading them is most of a small batch's time; so the tiles are smaller than
in training, and all share one set of filters.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.cpu.packed import PackedConvolution, as_map
from model.cpu.winograd import Conv3x3, tile_matrices, times_each, to_points

MIN_TILE = 4
MIN_BATCH = 4  # for fewer maps, reading the larger filters costs more than it saves


class _Plan(NamedTuple):
    """The transforms for one size of map, which has T tiles a side, each of P points a side."""

    data: Tensor  # (T * P, side)
    products: PackedConvolution  # one group for each of the P * P points
    out: Tensor  # (tile, P)


def _plan(trained: Conv3x3, side: int) -> _Plan:
    tile = max(MIN_TILE, math.ceil(side / 2))
    points = tile + 2
    data, kernel, out = tile_matrices(tile)
    padded = functional.pad(torch.eye(side, dtype=torch.float64), (0, 0, 1, tile))
    rows = torch.cat([data @ padded[start : start + points] for start in range(0, side, tile)])
    filters = torch.kron(kernel, kernel).float() @ trained.weight.flatten(2).flatten(0, 1).T
    bias = torch.zeros(points**2, trained.out_channels)
    if trained.bias is not None:
        bias[points + 1] = trained.bias  # the point (1, 1) enters every pixel of a tile with weight 1
    products = PackedConvolution(filters.view(-1, trained.in_channels, 1, 1), bias.flatten(), points**2)
    return _Plan(rows.float(), products, out.float().contiguous())


class FrozenConv3x3(nn.Module):
    def __init__(self, trained: Conv3x3) -> None:
        super().__init__()
        self.trained = trained
        self._direct = PackedConvolution(trained.weight, trained.bias)
        self._plans: dict[int, _Plan] = {}

    def forward(self, maps: Tensor) -> Tensor:
        if len(maps) < MIN_BATCH or not self.trained.suits_winograd(maps):
            return self._direct(maps)
        count, inputs, side, _ = maps.shape
        if side not in self._plans:
            self._plans[side] = _plan(self.trained, side)
        data, products, out = self._plans[side]
        tile, points = out.shape
        outputs = self.trained.out_channels
        tiles = len(data) // points
        x = to_points(maps, data).view(tiles, points, tiles, points, count, inputs).permute(4, 0, 2, 1, 3, 5)
        y = products(as_map(x.flatten(3))).permute(0, 2, 3, 1).reshape(-1, points, points * outputs)
        y = times_each(out, times_each(out, y).view(-1, points, outputs))
        # (N, T, T, tile, tile, C) -> (N, T, tile, T, tile, C), which is the whole map in channels-last order
        y = y.view(count, tiles, tiles, tile, tile, outputs).transpose(2, 3).contiguous()
        return y.view(count, tiles * tile, tiles * tile, -1)[:, :side, :side].permute(0, 3, 1, 2)
