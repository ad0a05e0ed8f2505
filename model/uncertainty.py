"""How far a figure from a few images can be trusted. Serving shows these too, so they need no SciPy."""

import math
from collections.abc import Sequence

from model.bundle.schema import Bin
from model.record import Record
from model.text import share

Z = 1.959964  # the normal distribution's 97.5th percentile


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def as_share(self, digits: int = 1) -> str:
        return f"{share(self.value, digits)} ({share(self.low, digits)} to {share(self.high, digits)})"


def wilson(hits: int, count: int) -> Estimate:
    """Wilson's interval for a share, which has a width even where every image is right."""
    middle = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return Estimate(value=hits / count, low=middle - reach if hits else 0, high=middle + reach if hits < count else 1)


def binned_error(bins: Sequence[Bin]) -> float:
    """Expected calibration error (ECE): the mean gap between confidence and accuracy, weighted by count."""
    return sum(abs(b.correct - b.confidence * b.count) for b in bins) / sum(b.count for b in bins)


def noise_floor(bins: Sequence[Bin]) -> float:
    """The ECE that a perfectly calibrated model is expected to show on this many images."""
    return sum(_binomial_deviation(b.count, b.confidence) for b in bins) / sum(b.count for b in bins)


def _binomial_deviation(n: int, p: float) -> float:
    """De Moivre's closed form for the mean absolute deviation."""
    k = math.floor(n * p) + 1
    if not 0 < p < 1 or k > n:
        return 0
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return 2 * k * math.exp(ways + k * math.log(p) + (n - k + 1) * math.log1p(-p))
