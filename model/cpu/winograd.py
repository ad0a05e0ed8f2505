"""3x3 convolution by Winograd's minimal filtering (Lavin and Gray, arXiv 1509.09308).

A CPU with no bf16 spends nearly all of its time multiplying inside convolutions. A convolution is a product
of polynomials, so it can be done by evaluating both at a few points, multiplying there, and interpolating back:
100 products for an 8x8 tile where the direct way takes 576. The rounding error is under 1e-4 of the output,
far below bf16's.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

TILE = 8
# Points near 1 in size, in reciprocal pairs, keep the interpolation well conditioned. Infinity is the last point.
POINTS = (0, 1, -1, 1 / 2, -1 / 2, 2, -2, 3 / 4, -4 / 3)
# Past these, the transforms cost more than the products that they save.
MAX_SIDE, MIN_CHANNELS, MIN_BATCH = 16, 32, 32


def _evaluation(points: Tensor, terms: int) -> Tensor:
    """Make the matrix that evaluates a polynomial of so many terms at the points, and at infinity."""
    at_infinity = torch.eye(terms, dtype=points.dtype)[-1:]
    return torch.cat([points[:, None] ** torch.arange(terms), at_infinity])


def tile_matrices(tile: int) -> tuple[Tensor, Tensor, Tensor]:
    """Make the matrices for which `out @ ((data @ x) * (kernel @ w))` is a 1-D convolution with `tile` outputs."""
    points = torch.tensor(POINTS[: tile + 1], dtype=torch.float64)
    return torch.linalg.inv(_evaluation(points, tile + 2)).T, _evaluation(points, 3), _evaluation(points, tile).T


@cache
@torch.inference_mode(False)
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Join the matrices of all the tiles of a padded row: (K, side), (K, 3), (side, K)."""
    data, kernel, out = [], [], []
    padded = nn.functional.pad(torch.eye(side, dtype=torch.float64), (0, 0, 1, 1))
    for start in range(0, side, TILE):
        tile = min(TILE, side - start)
        tile_data, tile_kernel, tile_out = tile_matrices(tile)
        data.append(tile_data @ padded[start : start + tile + 2])
        kernel.append(tile_kernel)
        out.append(tile_out)
    return torch.cat(data).float(), torch.cat(kernel).float(), torch.block_diag(*out).float()


def times_each(matrix: Tensor, batch: Tensor) -> Tensor:
    """Multiply one matrix by each matrix of a batch."""
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


# These two are each other's transpose. Their strided views let the matrix products do all the moving of data.
def to_points(maps: Tensor, matrix: Tensor) -> Tensor:
    """Transform maps, (N, C, S, S), to their values at the points, (K*K, N, C)."""
    n, c, side, _ = maps.shape
    rows = times_each(matrix, maps.permute(0, 2, 3, 1).reshape(n, side, side * c))
    return times_each(matrix, rows.view(-1, side, c)).view(n, -1, c).transpose(0, 1)


def from_points(points: Tensor, matrix: Tensor) -> Tensor:
    """Transform values at the points, (K*K, N, C), back to channels-last maps, (N, C, S, S)."""
    _, n, c = points.shape
    side, k = matrix.shape
    rows = times_each(matrix, points.view(k, -1, c).transpose(0, 1))
    return times_each(matrix, rows.view(k, -1, c).transpose(0, 1)).view(n, side, side, c).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor) -> Tensor:
        data, kernel, out = _transforms(maps.shape[-1])
        x = to_points(maps, data)
        w = (torch.kron(kernel, kernel) @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])
        ctx.save_for_backward(x, w)
        return from_points(torch.bmm(x, w.mT), out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, w = ctx.saved_tensors
        data, kernel, out = _transforms(grad.shape[-1])
        g = to_points(grad, out.T)
        grad_weight = torch.kron(kernel, kernel).T @ torch.bmm(g.mT, x).flatten(1)
        return from_points(torch.bmm(g, w), data.T), grad_weight.view(3, 3, *w.shape[1:]).permute(2, 3, 0, 1)


def winograd_conv2d(maps: Tensor, weight: Tensor) -> Tensor:
    """Compute `conv2d(maps, weight, padding=1)` for square float32 maps on the CPU."""
    return _Convolution.apply(maps, weight)


class Conv3x3(nn.Conv2d):
    """A padded 3x3 convolution that takes the Winograd route wherever that is the faster one."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, maps: Tensor) -> Tensor:
        if not self.suits_winograd(maps) or len(maps) < MIN_BATCH:
            return super().forward(maps)
        result = winograd_conv2d(maps, self.weight)
        return result if self.bias is None else result + self.bias[:, None, None]

    def suits_winograd(self, maps: Tensor) -> bool:
        return (
            maps.is_cpu
            and maps.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and not torch.compiler.is_compiling()
            and 3 <= maps.shape[2] == maps.shape[3] <= MAX_SIDE
            and self.in_channels >= MIN_CHANNELS
        )
