"""Weighted ridge regression on one-hot labels, with exact leave-one-group-out predictions for several penalties.

One eigendecomposition serves every penalty and every fold. The features are read a block at a time, so memory does not
grow with their number of rows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 1024


class Fit(NamedTuple):
    weight: Tensor  # (features, classes)
    bias: Tensor
    out_of_fold: Tensor  # (N, classes): each row's prediction by the fit that lacks its group


def ridge_fits(
    features: Callable[[Tensor], Tensor], labels: Tensor, weights: Tensor, groups: Tensor, penalties: Sequence[float]
) -> list[Fit]:
    """`features` takes row numbers. The bias is not penalised."""
    classes, roots, blocks = int(labels.max()) + 1, weights.sqrt()[:, None], list(_blocks(groups))
    mean = torch.stack([weights[rows] @ features(rows) for rows, _ in blocks]).sum(0) / weights.sum()

    def inputs(rows: Tensor) -> Tensor:
        return (features(rows) - mean) * roots[rows]

    def targets(rows: Tensor) -> Tensor:
        return functional.one_hot(labels[rows], classes) * roots[rows]

    values, axes = _principal_axes(inputs, [rows for rows, _ in blocks], len(labels), len(mean))
    shrink = 1 / (values + torch.tensor(penalties)[:, None])  # (penalties, axes)
    along = torch.zeros(len(mean), classes)
    for rows, _ in blocks:
        along.addmm_(inputs(rows).T, targets(rows))
    coefficients = shrink[:, :, None] * (axes.T @ along)
    shares = labels.bincount(weights).float() / weights.sum()

    out_of_fold = torch.empty(len(penalties), len(labels), classes)
    for rows, sizes in blocks:
        z, level = inputs(rows) @ axes, roots[rows] / weights.sum().sqrt()
        residuals = targets(rows) - roots[rows] * shares - z @ coefficients
        # Without its group, a residual is (I - H)^-1 times what it was, where H is the group's block of the hat matrix.
        errors = residuals / (1 - (z.square() @ shrink.T + level.square()).T[:, :, None])
        for end, size in zip(sizes.cumsum(0).tolist(), sizes.tolist(), strict=True):
            if size > 1:
                own = slice(end - size, end)
                hat = (z[own] * shrink[:, None]) @ z[own].T + level[own] @ level[own].T
                errors[:, own] = torch.linalg.solve(torch.eye(size) - hat, residuals[:, own])
        out_of_fold[:, rows] = (targets(rows) - errors) / roots[rows]
    return [Fit(w, shares - mean @ w, found) for w, found in zip(axes @ coefficients, out_of_fold, strict=True)]


def _blocks(groups: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Row numbers that keep each group together, and the sizes of those groups."""
    order, sizes = groups.argsort(stable=True), groups.unique(return_counts=True)[1]
    parts = sizes.split(((sizes.cumsum(0) - 1) // BLOCK).unique(return_counts=True)[1].tolist())
    return zip(order.split([int(part.sum()) for part in parts]), parts, strict=True)


def _principal_axes(
    inputs: Callable[[Tensor], Tensor], blocks: list[Tensor], count: int, width: int
) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of X'X, by way of XX' where that is the smaller."""
    if count < width:
        whole = torch.cat([inputs(rows) for rows in blocks])
        values, vectors = torch.linalg.eigh(whole @ whole.T)
        kept = values > 1e-6 * values[-1].clamp_min(1e-6)
        return values[kept], whole.T @ (vectors[:, kept] / values[kept].sqrt())
    gram = torch.zeros(width, width)
    for part in map(inputs, blocks):
        gram.addmm_(part.T, part)
    values, vectors = torch.linalg.eigh(gram)
    return values.clamp_min(0), vectors
