"""How far a figure from a few images can be trusted. Serving shows these too, so they need no SciPy."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, NonNegativeInt

from model.record import Record
from model.text import share

Z = 1.959964  # the normal distribution's 97.5th percentile
Share = Annotated[float, Field(ge=0, le=1)]


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def as_share(self, digits: int = 1) -> str:
        return f"{share(self.value, digits)} ({share(self.low, digits)} to {share(self.high, digits)})"

    def as_points(self) -> str:
        return f"{100 * self.value:+.2f} points ({100 * self.low:+.2f} to {100 * self.high:+.2f})"


class Bin(Record):
    """Images whose top probability fell in one of the equal-width bins."""

    count: NonNegativeInt
    correct: NonNegativeInt
    confidence: Share  # their mean top probability; 0 in an empty bin


def wilson(hits: float, count: float) -> Estimate:
    """Wilson's interval for a share, which has a width even where every image is right."""
    middle = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return Estimate(value=hits / count, low=middle - reach if hits else 0, high=middle + reach if hits < count else 1)


def binned_error(bins: Sequence[Bin]) -> float:
    """Expected calibration error (ECE): the mean gap between confidence and accuracy, weighted by count."""
    return sum(abs(b.correct - b.confidence * b.count) for b in bins) / _count(bins)


def noise_floor(bins: Sequence[Bin]) -> float:
    """The ECE that a perfectly calibrated model is expected to show on this many images."""
    return sum(_binomial_deviation(b.count, b.confidence) for b in bins) / _count(bins)


def _count(bins: Sequence[Bin]) -> int:
    return max(1, sum(b.count for b in bins))


def _binomial_deviation(n: int, p: float) -> float:
    """De Moivre's closed form for the mean absolute deviation."""
    k = math.floor(n * p) + 1
    if not 0 < p < 1 or k > n:
        return 0
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return 2 * k * math.exp(ways + k * math.log(p) + (n - k + 1) * math.log1p(-p))
