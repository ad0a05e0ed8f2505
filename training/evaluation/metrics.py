"""How good a set of probabilities is. Pure functions on arrays."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix

from model.bundle.schema import Bin
from model.uncertainty import Estimate

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
BINS = 15
RESAMPLES = 500


def confusion_counts(labels: Integers, answers: Integers, classes: int) -> Integers:
    return confusion_matrix(labels, answers, labels=range(classes))


def _place(confidence: Floats) -> Integers:
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def reliability_bins(confidence: Floats, correct: Flags) -> list[Bin]:
    counts, rights, sums = (np.bincount(_place(confidence), weights, BINS) for weights in (None, correct, confidence))
    return [
        Bin(count=int(count), correct=int(right), confidence=min(1, total / max(count, 1)))
        for count, right, total in zip(counts, rights, sums, strict=True)
    ]


def calibration_error(confidence: Floats, correct: Flags, weights: Floats | None = None) -> float:
    """Top-label ECE over equal-width bins."""
    weights = np.ones(len(correct)) if weights is None else weights
    return float(np.abs(np.bincount(_place(confidence), weights * (correct - confidence))).sum() / weights.sum())


def bootstrap(figures: Callable[..., Mapping[str, float]], *counts: int) -> dict[str, Estimate]:
    """`figures` takes row numbers for each sample: all rows for the values, and resamples for the intervals."""
    generator = np.random.default_rng(0)
    draws = [figures(*(generator.integers(count, size=count) for count in counts)) for _ in range(RESAMPLES)]
    estimates = {}
    for name, value in figures(*map(np.arange, counts)).items():
        low, high = np.percentile([draw[name] for draw in draws], [2.5, 97.5])
        estimates[name] = Estimate(value=value, low=low, high=high)
    return estimates
