"""Split conformal prediction: cutoffs that a new image like the held-out ones passes with a known chance."""

import math
from typing import NamedTuple

from torch import Tensor

# A few easy held-out images can put the cutoff near 1. A class this likely belongs in the set all the same, and a
# lower cutoff only raises the coverage.
MAX_SET_CUTOFF = 0.1


class Cutoff(NamedTuple):
    value: float
    coverage: float


def conformal_cutoff(scores: Tensor, coverage: float) -> Cutoff:
    """A new score is at least the k-th lowest of n with chance 1 - k / (n + 1): the finite-sample correction.

    Where even k = 1 falls short of `coverage`, the result holds the coverage that k = 1 can keep.
    """
    count = len(scores)
    k = max(1, math.floor((1 - coverage) * (count + 1) + 1e-9))
    return Cutoff(scores.kthvalue(k).values.item(), min(coverage, count / (count + 1)))


def set_cutoff(probabilities: Tensor, labels: Tensor, coverage: float) -> Cutoff:
    """The probability from which a class joins the prediction set."""
    cutoff = conformal_cutoff(probabilities.gather(1, labels[:, None])[:, 0], coverage)
    return cutoff._replace(value=min(cutoff.value, MAX_SET_CUTOFF))
