"""Conformal prediction: cutoffs that a new image's true class passes with a known chance."""

from typing import NamedTuple

import torch
from scipy import stats
from torch import Tensor

RARE = 3  # a class is rare where the mean class has this many times its images


class Cutoff(NamedTuple):
    value: float
    coverage: float


def conformal_cutoff(scores: Tensor, coverage: float, weights: Tensor | None = None) -> Cutoff:
    """A new score is at least the k-th lowest of n with chance 1 - k / (n + 1): the finite-sample correction.

    With weights (Tibshirani et al., arXiv 1904.06019), the new image counts as much as the heaviest. Where even k = 1
    falls short of `coverage`, the result holds the coverage that k = 1 can keep.
    """
    ranked, order = scores.sort()
    weights = torch.ones(len(scores), dtype=torch.float64) if weights is None else weights[order].double()
    missed = (weights.cumsum(0) - weights + weights.max()) / (weights.sum() + weights.max())
    k = max(1, int((missed <= 1 - coverage + 1e-9).sum()))
    return Cutoff(ranked[k - 1].item(), min(coverage, 1 - missed[0].item()))


def rare_classes(counts: Tensor) -> list[int]:
    present = counts[counts > 0].double()
    return torch.nonzero((counts > 0) & (RARE * counts < present.mean()))[:, 0].tolist()


def rare_cutoffs(scores: Tensor, labels: Tensor, rare: list[int], coverage: float) -> dict[int, float]:
    """One cutoff for all would meet its coverage by giving up the rare classes, so each gets its own.

    They have too few scores for a quantile, so this is Student's prediction bound on their log-odds, with the spread
    that all classes show.
    """
    odds, counts = scores.logit(1e-12), labels.bincount()
    means = labels.bincount(odds) / counts.clamp_min(1)
    freedom = max(1, len(labels) - int((counts > 0).sum()))
    pooled = (odds - means[labels]).square().sum() / freedom
    cutoffs = {}
    for number in rare:
        if len(own := odds[labels == number]):
            spread = pooled.maximum(own.var() if len(own) > 1 else pooled)
            reach = stats.t.ppf(coverage, freedom) * (spread * (1 + 1 / len(own))).sqrt()
            cutoffs[number] = (own.mean() - reach).sigmoid().item()
    return cutoffs
