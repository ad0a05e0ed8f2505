"""Conformal prediction: cutoffs that the true class of a new subject's image passes with a known chance."""

from typing import NamedTuple

import torch
from scipy import special
from torch import Tensor

RARE = 3  # a class is rare where the mean class has this many times its subjects


class Cutoff(NamedTuple):
    value: float
    coverage: float


def conformal_cutoff(scores: Tensor, coverage: float, weights: Tensor, newcomer: float = 1) -> Cutoff:
    """Find the highest cutoff that a new subject's score reaches with a chance of `coverage`.

    A new score is at least the k-th lowest of n with chance 1 - k / (n + 1). With weights (Tibshirani et al., arXiv
    1904.06019), a subject's images share its weight, and the new subject has that of `newcomer`. Where even k = 1 falls
    short of `coverage`, the result holds the coverage that k = 1 can keep.
    """
    ranked, order = scores.sort()
    weights = weights[order].double()
    missed = (weights.cumsum(0) - weights + newcomer) / (weights.sum() + newcomer)
    k = max(1, int((missed <= 1 - coverage + 1e-9).sum()))
    return Cutoff(ranked[k - 1].item(), min(coverage, 1 - missed[0].item()))


def rare_classes(counts: Tensor) -> list[int]:
    """List the classes that are so small that one cutoff for all could meet its coverage by giving them up."""
    present = counts[counts > 0].double()
    return torch.nonzero((counts > 0) & (RARE * counts < present.mean()))[:, 0].tolist()


def t_bound_cutoff(scores: Tensor, labels: Tensor, shares: Tensor, number: int, coverage: float) -> float:
    """Find a cutoff for a class with too few scores for a quantile, by Student's prediction bound on their log-odds.

    The class's spread is taken to be at least the one that all classes show.
    """
    log_odds = scores.logit(1e-12)
    counts = labels.bincount(shares)
    means = labels.bincount(shares * log_odds) / counts.clamp_min(1)
    squares = labels.bincount(shares * (log_odds - means[labels]).square())
    degrees_of_freedom = max(1, float(counts.sum() - (counts > 0).sum()))
    spread = (squares.sum() / degrees_of_freedom).maximum(squares[number] / (counts[number] - 1).clamp_min(1))
    margin = special.stdtrit(degrees_of_freedom, coverage) * (spread * (1 + 1 / counts[number])).sqrt()
    return (means[number] - margin).sigmoid().item()


def class_cutoff(scores: Tensor, labels: Tensor, shares: Tensor, number: int, coverage: float) -> Cutoff:
    """Find the cutoff that gives one class its own coverage. With too few subjects, Student's bound aims at it."""
    found = conformal_cutoff(scores[labels == number], coverage, shares[labels == number])
    if found.coverage >= coverage - 1e-9:
        return found
    return found._replace(value=min(found.value, t_bound_cutoff(scores, labels, shares, number, coverage)))
