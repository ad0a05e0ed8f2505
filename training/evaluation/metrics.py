"""How good a set of probabilities is. Pure functions on arrays."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from model.bundle.schema import Bin, binned_error
from model.record import Record

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
BINS = 15
RESAMPLES = 1000


class Estimate(Record):
    """A figure with its bootstrap 95% interval."""

    value: float
    low: float
    high: float


def confusion_counts(labels: Integers, answers: Integers, classes: int) -> Integers:
    return np.bincount(labels * classes + answers, minlength=classes**2).reshape(classes, classes)


def reliability_bins(confidence: Floats, correct: NDArray[np.bool_]) -> list[Bin]:
    place = np.minimum((confidence * BINS).astype(int), BINS - 1)
    counts, rights, sums = (np.bincount(place, weights, BINS) for weights in (None, correct, confidence))
    return [
        Bin(count=int(count), correct=int(right), confidence=total / max(count, 1))
        for count, right, total in zip(counts, rights, sums, strict=True)
    ]


def calibration_error(confidence: Floats, correct: NDArray[np.bool_]) -> float:
    """Top-label ECE over equal-width bins."""
    return binned_error(reliability_bins(confidence, correct))


def class_f1(confusion: Integers) -> Floats:
    return 2 * confusion.diagonal() / np.maximum(confusion.sum(0) + confusion.sum(1), 1)


def macro_f1(confusion: Integers) -> float:
    """Over the classes that have images."""
    return float(class_f1(confusion)[confusion.sum(1) > 0].mean())


def matthews(confusion: Integers) -> float:
    true, said, total = confusion.sum(1) * 1.0, confusion.sum(0) * 1.0, float(confusion.sum())
    spread = np.sqrt((total**2 - said @ said) * (total**2 - true @ true))
    return float((confusion.trace() * total - true @ said) / spread) if spread else 0.0


def bootstrap(figures: Callable[..., Mapping[str, float]], *counts: int) -> dict[str, Estimate]:
    """`figures` takes row numbers for each sample: all rows for the values, and resamples for the intervals."""
    generator = np.random.default_rng(0)
    draws = [figures(*(generator.integers(count, size=count) for count in counts)) for _ in range(RESAMPLES)]
    estimates = {}
    for name, value in figures(*map(np.arange, counts)).items():
        low, high = np.percentile([draw[name] for draw in draws], [2.5, 97.5])
        estimates[name] = Estimate(value=value, low=low, high=high)
    return estimates
