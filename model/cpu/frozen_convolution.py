"""Winograd convolution for weights that no longer change.

Training transforms the filters anew in every step, which only a large batch repays. Here they are transformed once, so
a single image gains too. They then take 4 to 11 times the memory, and reading them is most of one image's time; so the
tiles are smaller than in training, and all share one set of filters.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.cpu.winograd import Conv3x3, from_points, tile_matrices, to_points

MIN_TILE = 4
MIN_BATCH = 4  # for fewer maps, reading the larger filters costs more than it saves


class _Plan(NamedTuple):
    """For T tiles a side, each of P points a side."""

    data: Tensor  # (T * P, side)
    filters: Tensor  # (P * P, inputs, outputs)
    out: Tensor  # (tile, P)


def _plan(weight: Tensor, side: int) -> _Plan:
    tile = max(MIN_TILE, math.ceil(side / 2))
    data, kernel, out = tile_matrices(tile)
    padded = functional.pad(torch.eye(side, dtype=torch.float64), (0, 0, 1, tile))
    rows = torch.cat([data @ padded[start : start + tile + 2] for start in range(0, side, tile)])
    filters = torch.kron(kernel, kernel).float().expand(len(weight), -1, -1).bmm(weight.flatten(2).mT)
    return _Plan(rows.float(), filters.permute(1, 2, 0), out.float().contiguous())


class FrozenConv3x3(nn.Module):
    def __init__(self, trained: Conv3x3) -> None:
        super().__init__()
        self.trained = trained
        self._plans: dict[int, _Plan] = {}

    def forward(self, maps: Tensor) -> Tensor:
        if not self.trained.suits_winograd(maps) or len(maps) < MIN_BATCH:
            return self.trained(maps)
        count, inputs, side, _ = maps.shape
        if side not in self._plans:
            self._plans[side] = _plan(self.trained.weight, side)
        data, filters, out = self._plans[side]
        tile, points = out.shape
        tiles = len(data) // points
        x = to_points(maps, data).view(tiles, points, tiles, points, count, inputs).permute(1, 3, 4, 0, 2, 5)
        y = torch.bmm(x.contiguous().view(points**2, -1, inputs), filters)
        if self.trained.bias is not None:
            y[points + 1] += self.trained.bias  # the point (1, 1) enters every pixel of a tile with weight 1
        # (N * T * T, C, tile, tile) -> (N, T, tile, T, tile, C), which is the whole map in channels-last order
        y = from_points(y, out).unflatten(0, (count, tiles, tiles)).permute(0, 1, 4, 2, 5, 3).contiguous()
        return y.view(count, tiles * tile, tiles * tile, -1)[:, :side, :side].permute(0, 3, 1, 2)
