"""Weighted ridge regression on one-hot labels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 1024


def fit_ridge(
    features: Callable[[Tensor], Tensor], width: int, labels: Tensor, weights: Tensor, penalty: float
) -> tuple[Tensor, Tensor]:
    """The weight, (width, classes), and a bias that is not penalised. `weights` add up to 1.

    `features` takes row numbers. It solves for the rows or for the columns, whichever are fewer, and reads many rows a
    block at a time, so time is at most linear in their number and memory does not grow with it.
    """
    rows, roots, shares = torch.arange(len(labels)), weights.sqrt()[:, None], labels.bincount(weights)
    targets = (functional.one_hot(labels) - shares) * roots
    if len(rows) < width:
        mean = weights @ (inputs := features(rows))
        inputs = inputs.sub_(mean).mul_(roots)
        weight = inputs.T @ _solve(_add_gram(inputs.new_zeros(len(rows), len(rows)), inputs), targets, penalty)
        return weight, shares - mean @ weight
    gram, along, mean = torch.zeros(width, width), torch.zeros(width, len(shares)), torch.zeros(width)
    for part in rows.split(BLOCK):
        inputs = features(part).mul_(roots[part])
        _add_gram(gram, inputs.T)
        along.addmm_(inputs.T, targets[part])
        mean += roots[part, 0] @ inputs
    weight = _solve(gram.addr_(mean, mean, alpha=-1), along, penalty)
    return weight, shares - mean @ weight


def _add_gram(gram: Tensor, vectors: Tensor) -> Tensor:
    """Little more than the lower triangle, which is all that `_solve` reads."""
    step = max(128, len(vectors) // 8)
    for start in range(0, len(vectors), step):
        gram[start : start + step, : start + step].addmm_(vectors[start : start + step], vectors[: start + step].T)
    return gram


def _solve(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(right, torch.linalg.cholesky(gram))
