"""95% intervals that count subjects. Where no interval would hold, a metric goes without one."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from model.record import Record
from model.uncertainty import Estimate, expected_gap
from training.calibration.held_out import BINS, Flags, Floats, Integers, bin_of
from training.calibration.out_of_sample import effective_count

RESAMPLES = 500
ENOUGH = 10  # subjects that are right, and as many that are wrong. With fewer, resamples hardly vary.


class Metric(Record):
    """A measured value, with its 95% interval if there are enough subjects for one."""

    value: float
    low: float | None = None
    high: float | None = None


def can_resample(correct: Flags, subjects: Integers) -> bool:
    """Say whether enough subjects are right, and enough wrong, for a bootstrap interval to hold."""
    return min(correct.mean(), 1 - correct.mean()) * effective_count(subjects) >= ENOUGH


def bootstrap(
    metrics: Callable[[Floats], Mapping[str, float]], subjects: Integers, resample: bool
) -> dict[str, Metric]:
    """Compute some metrics, with bootstrap intervals if `resample` is set.

    `metrics` takes a weight for each image: 1 for the values, and how often its subject was drawn for the intervals.
    """
    values = metrics(np.ones(len(subjects)))
    if not resample:
        return {name: Metric(value=value) for name, value in values.items()}
    generator = np.random.default_rng(0)
    distinct, place = np.unique(subjects, return_inverse=True)
    draws = [list(metrics(_draws(generator, len(distinct))[place]).values()) for _ in range(RESAMPLES)]
    return {
        name: Metric(value=value, low=low, high=high) if low < high else Metric(value=value)
        for (name, value), (low, high) in zip(values.items(), np.percentile(draws, [2.5, 97.5], axis=0).T, strict=True)
    }


def _draws(generator: np.random.Generator, count: int) -> Floats:
    """Draw `count` of as many items with replacement, and return how often each was drawn."""
    return np.bincount(generator.integers(count, size=count), minlength=count).astype(float)


def calibration_error(
    confidence: Floats, correct: Flags, subjects: Integers, weights: Floats | None = None
) -> Estimate:
    """Measure the top-label expected calibration error (ECE) over equal-width bins.

    Chance only ever adds to ECE, so resampling would lift its whole interval. Instead, note that ECE differs from the
    true error by at most the sum of the bins' absolute chance deviations. The margin is that sum's mean plus two
    standard deviations, taking each deviation to be half-normal.
    """
    weights = np.full(len(correct), 1 / len(correct)) if weights is None else weights / weights.sum()
    place = bin_of(confidence)
    mass, right, claimed = (np.bincount(place, weights * x, BINS) for x in (1, correct, confidence))
    cells, cell = np.unique(subjects * BINS + place, return_inverse=True)
    squared_weights = np.bincount(cells % BINS, np.bincount(cell, weights) ** 2, BINS)
    mass, right, claimed, squared_weights = (x[mass > 0] for x in (mass, right, claimed, squared_weights))
    count = mass**2 / squared_weights
    accuracy = (right / mass * count + 1) / (count + 2)
    variances = squared_weights * accuracy * (1 - accuracy)
    margin = np.sqrt(variances * 2 / math.pi).sum() + 2 * math.sqrt(variances.sum() * (1 - 2 / math.pi))
    value = float(np.abs(right - claimed).sum())
    return Estimate(value=value, low=max(0, value - margin), high=min(1, value + margin))


def weighted_noise_floor(confidence: Floats, subjects: Integers, weights: Floats) -> float:
    """Compute the ECE that a perfectly calibrated model is expected to show, when the images have unequal weights."""
    place = bin_of(confidence)
    total = 0.0
    for inside in (place == number for number in np.unique(place)):
        count = round(effective_count(subjects[inside], weights[inside]))
        mean_confidence = float(np.average(confidence[inside], weights=weights[inside]))
        total += weights[inside].sum() * expected_gap(count, mean_confidence)
    return float(total / weights.sum())


def paired_difference(gains: Sequence[Floats], subjects: Sequence[Integers], same_images: bool) -> Estimate:
    """Measure how much more accurate one model is than another on the same images, over one seed or several.

    A seed's `gains` are 1 where only the first model is right, -1 where only the second is, and otherwise 0.
    Seeds and subjects are both resampled. One made-up win and one made-up loss are added, so that a few
    disagreements do not look certain. If each seed has test images of its own, those are resampled separately.
    """
    generator = np.random.default_rng(0)
    totals = []  # for each seed: the sum of each subject's gains, and its number of images
    for gain, numbers in zip(gains, subjects, strict=True):
        place = np.unique(numbers, return_inverse=True)[1]
        size = len(place) / effective_count(place)
        totals.append(np.array([[*np.bincount(place, gain), size, -size], [*np.bincount(place), size, size]]))

    def resampled() -> float:
        draws = [_draws(generator, sums.shape[1]) for sums in (totals[:1] if same_images else totals)]
        means = [np.divide(*sums @ draws[0 if same_images else seed]) for seed, sums in enumerate(totals)]
        return float(np.average(means, weights=_draws(generator, len(means))))

    value = np.mean([gain.mean() for gain in gains])
    low, high = np.percentile([resampled() for _ in range(4 * RESAMPLES)], [2.5, 97.5])
    return Estimate(value=value, low=min(low, value), high=max(high, value))
