"""Confidence intervals and calibration error. The server shows these too, so they do without SciPy."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated

from pydantic import Field, NonNegativeInt

from model.record import Record
from model.text import share

Z = 1.959964  # the normal distribution's 97.5th percentile
Share = Annotated[float, Field(ge=0, le=1)]


class Estimate(Record):
    """A measured value with its 95% interval."""

    value: float
    low: float
    high: float

    def interval(self, digits: int = 1) -> str:
        """Write the interval as percentages."""
        return f"{share(self.low, digits)} to {share(self.high, digits)}"

    def as_share(self, digits: int = 1) -> str:
        """Write the value and its interval as percentages."""
        return f"{share(self.value, digits)} ({self.interval(digits)})"

    def as_points(self) -> str:
        """Write a difference and its interval as percentage points."""
        return f"{100 * self.value:+.2f} points ({100 * self.low:+.2f} to {100 * self.high:+.2f})"

    def is_clearly_below(self, other: "Estimate") -> bool:
        """Say whether the gap to another, independent estimate is more than chance would explain."""
        return other.value - self.value > math.hypot(self.high - self.value, other.value - other.low)


class Bin(Record):
    """Images whose top probability fell in one of the equal-width bins."""

    count: NonNegativeInt
    correct: NonNegativeInt
    confidence: Share  # their mean top probability; 0 in an empty bin
    subjects: NonNegativeInt | None = None  # how many independent images they are worth, if fewer than `count`


def wilson(hits: float, count: float) -> Estimate:
    """Compute Wilson's interval for a share, which has a width even where every image is right."""
    middle = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return Estimate(value=hits / count, low=middle - reach if hits else 0, high=middle + reach if hits < count else 1)


def mean_of(shares: Sequence[Estimate]) -> Estimate:
    """Average independent shares that have Wilson's intervals, and take the wider of two intervals for their mean.

    Pooling their counts holds for many similar shares. Taking the root sum of squares of their margins (Zou and
    Donner's method) holds where one small share has most of the doubt.
    """
    value = fmean(estimate.value for estimate in shares)
    count = len(shares) ** 2 / sum(1 / _count_behind(estimate) for estimate in shares)
    pooled = wilson(value * count, count)
    below = math.hypot(*(estimate.value - estimate.low for estimate in shares)) / len(shares)
    above = math.hypot(*(estimate.high - estimate.value for estimate in shares)) / len(shares)
    return Estimate(value=value, low=min(pooled.low, value - below), high=max(pooled.high, value + above))


def _count_behind(estimate: Estimate) -> float:
    """Recover the count n from Wilson's interval for a share p, whose ends multiply to p^2 n / (n + Z^2)."""
    if estimate.value < 0.5:  # the same holds for the misses, and p = 0 would say nothing
        ratio = (1 - estimate.low) * (1 - estimate.high) / (1 - estimate.value) ** 2
    else:
        ratio = estimate.low * estimate.high / estimate.value**2
    return Z**2 * ratio / (1 - ratio)


def subjects_to_promise(miss_rate: float) -> int:
    """Count the subjects that a conformal threshold needs, since n of them promise a miss rate of 1 / (n + 1)."""
    return math.ceil(1 / miss_rate - 1e-9) - 1


def binned_error(bins: Sequence[Bin]) -> float:
    """Compute the expected calibration error (ECE): the mean gap between confidence and accuracy."""
    return sum(abs(b.correct - b.confidence * b.count) for b in bins) / _count(bins)


def noise_floor(bins: Sequence[Bin]) -> float:
    """Compute the ECE that a perfectly calibrated model is expected to show on this many subjects."""
    return sum(b.count * expected_gap(b.subjects or b.count, b.confidence) for b in bins if b.count) / _count(bins)


def _count(bins: Sequence[Bin]) -> int:
    return max(1, sum(b.count for b in bins))


def expected_gap(n: int, p: float) -> float:
    """Compute how far the share of hits in n trials lies from p on average, by De Moivre's closed form."""
    k = math.floor(n * p) + 1
    if not 0 < p < 1 or k > n:
        return 0
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return 2 * k / n * math.exp(ways + k * math.log(p) + (n - k + 1) * math.log1p(-p))
