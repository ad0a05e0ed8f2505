"""Weighted ridge regression on one-hot labels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 1024


def fit_ridge(
    features: Callable[[Tensor], Tensor], width: int, labels: Tensor, weights: Tensor, penalty: float
) -> tuple[Tensor, Tensor]:
    """Fit the weight, of (width, classes), and a bias that is not penalised. `weights` add up to 1.

    `features` takes row numbers, and their weighted mean must be 0. It solves for the rows or for the columns,
    whichever are fewer, and reads many rows a block at a time, so time is at most linear in their number.
    """
    rows = torch.arange(len(labels))
    shares = labels.bincount(weights)
    targets = functional.one_hot(labels) - shares
    if len(rows) < width:
        inputs = features(rows)
        gram = _add_gram(torch.zeros(len(rows), len(rows)), inputs)
        return (_solve(gram, targets, penalty / weights).T @ inputs).T.contiguous(), shares
    gram = torch.zeros(width, width)
    along = torch.zeros(width, len(shares))
    roots = weights.sqrt()[:, None]
    for part in rows.split(BLOCK):
        inputs = features(part).mul_(roots[part])
        _add_gram(gram, inputs.T)
        along.addmm_(inputs.T, targets[part] * roots[part])
    return _solve(gram, along, penalty), shares


def _add_gram(gram: Tensor, vectors: Tensor) -> Tensor:
    """Add the vectors' dot products to `gram`, filling little more than the lower triangle that `_solve` reads."""
    step = max(128, len(vectors) // 8)
    for start in range(0, len(vectors), step):
        gram[start : start + step, : start + step].addmm_(vectors[start : start + step], vectors[: start + step].T)
    return gram


def _solve(gram: Tensor, right: Tensor, penalty: Tensor | float) -> Tensor:
    """Solve (gram + penalty) x = right by a Cholesky factorisation."""
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(right, torch.linalg.cholesky(gram))
