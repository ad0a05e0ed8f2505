"""From out-of-sample scores and labels to the temperature, the prediction sets and "none of these"."""

from collections.abc import Mapping

import torch
from torch import Tensor

from model.bundle.schema import Calibration, Promise
from model.prediction import SURE, calibrated
from training.calibration.conformal import class_cutoff, conformal_cutoff, rare_classes, t_bound_cutoff
from training.calibration.error_limit import with_error_limit
from training.calibration.none_of_these import Outliers, fit_none_of_these
from training.calibration.out_of_sample import OutOfSample, measurable, subject_shares, subjects_by_class
from training.calibration.temperature import fit_temperature, modest_temperature
from training.recipe import CalibrationSettings

FOLDS = 5


def calibrate(
    sample: OutOfSample, counts: Tensor, outliers: Outliers, settings: CalibrationSettings, catch: Mapping[int, float]
) -> Calibration:
    """Fit everything that turns a model's scores into an answer: probabilities, a prediction set and a verdict.

    `counts` are each class's number of subjects in the whole data set, and `catch` is `settings.catch` by class number.
    A class with too few subjects has no true out-of-sample scores, so it is left out. If that goes for every class,
    the scores only keep the probabilities modest, and nothing is promised.
    """
    measured = measurable(counts)
    if measured.any():
        sample = sample.where(measured[sample.labels])
    (logits, familiarity), labels, subjects = sample
    shares = subject_shares(labels, subjects)
    sampled = subjects_by_class(labels, subjects, len(counts))
    # A larger share of a rare class is held out. These weights restore the mix of classes in the whole data set.
    class_weights = counts[labels].clamp_min(1) / sampled[labels]

    if measured.any():
        weights = shares * class_weights * sampled.sum() / counts[sampled > 0].sum()
        temperature = fit_temperature(logits, labels, weights)
        true_class_probability = cross_fitted(sample, weights)
    else:
        temperature = modest_temperature(logits)
        true_class_probability = calibrated(logits, temperature).amax(1)

    sets = conformal_cutoff(
        true_class_probability, settings.coverage, shares * class_weights, float(class_weights.max())
    )
    has_record = measured & (sampled > 0)
    cutoffs = {}
    for number in rare_classes(counts):
        if has_record[number]:
            cutoffs[number] = t_bound_cutoff(true_class_probability, labels, shares, number, settings.coverage)
    promises = {}
    for number, wanted in catch.items():
        # With no record to go by, the one way to keep the promise is to hold the class in every set.
        cutoff, promised = (
            class_cutoff(true_class_probability, labels, shares, number, wanted) if has_record[number] else (0, wanted)
        )
        cutoffs[number] = min(cutoff, cutoffs.get(number, 1))
        promises[number] = Promise(wanted=wanted, promised=promised)

    calibration = Calibration(
        temperature=temperature,
        unmeasured=(~measured).nonzero()[:, 0].tolist(),
        min_set_size=1 if earns_confidence(calibrated(logits, temperature), labels, shares) else 2,
        set_cutoff=sets.value,
        rare_cutoffs={number: cutoff for number, cutoff in cutoffs.items() if cutoff < sets.value},
        catch=promises,
        coverage=sets.coverage if measured.any() else 0,
        none_of_these=fit_none_of_these(familiarity.double().numpy(), shares.numpy(), outliers, settings.none_of_these),
    )
    return with_error_limit(calibration, sample, settings.max_error) if settings.max_error else calibration


def earns_confidence(probabilities: Tensor, labels: Tensor, shares: Tensor) -> bool:
    """Say whether, for some k, the k surest answers were at least 90% right by Laplace's rule of succession."""
    confidence, answers = probabilities.max(1)
    order = confidence.argsort(descending=True, stable=True)
    right = (shares * (answers == labels))[order].cumsum(0)
    given = shares[order].cumsum(0)
    return bool(((right + 1) / (given + 2) >= SURE - 1e-9).any())


def cross_fitted(sample: OutOfSample, weights: Tensor) -> Tensor:
    """Compute each image's probability of its own label, at a temperature that other subjects fitted.

    Conformal prediction needs scores that did not help to fit anything.
    """
    (logits, _), labels, subjects = sample
    folds = subjects.unique(return_inverse=True)[1] % FOLDS
    true_class_probability = torch.empty(len(labels), dtype=torch.float64)
    for inside in (folds == number for number in folds.unique()):
        temperature = fit_temperature(logits[~inside], labels[~inside], weights[~inside])
        true_class_probability[inside] = calibrated(logits[inside], temperature).gather(1, labels[inside, None])[:, 0]
    return true_class_probability
