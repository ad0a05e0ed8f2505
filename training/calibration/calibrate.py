"""From unseen scores and labels to the temperature, the set cutoffs and "none of these"."""

from collections.abc import Mapping

import torch
from torch import Tensor

from model.bundle.schema import Calibration, Promise
from model.prediction import SURE, Verdict, calibrated, judge
from training.calibration.conformal import class_cutoff, conformal_cutoff, rare_classes, student_cutoff
from training.calibration.none_of_these import Outliers, fit_none_of_these
from training.calibration.out_of_sample import OutOfSample, measurable, subject_shares, subjects_by_class
from training.calibration.temperature import fit_temperature, modest_temperature
from training.recipe import CalibrationSettings

FOLDS = 5


def calibrate(
    out_of_sample: OutOfSample,
    counts: Tensor,
    outliers: Outliers,
    settings: CalibrationSettings,
    catch: Mapping[int, float],
) -> Calibration:
    """`counts` are the classes' whole numbers of subjects, and `catch` is `settings.catch` by class number.

    Scores of a class that is not measurable are of subjects that the model knows. They serve only if there are no
    others, and then promise nothing.
    """
    measured = measurable(counts)
    out_of_sample = out_of_sample.where(measured[out_of_sample.labels]) if measured.any() else out_of_sample
    (logits, familiarity), labels, subjects = out_of_sample
    shares, present = subject_shares(labels, subjects), subjects_by_class(labels, subjects, len(counts))
    stands_for = counts[labels] / present[labels]  # rare classes are held out beyond their share, so they weigh less
    weights = shares * stands_for * present.sum() / counts[present > 0].sum()
    temperature = fit_temperature(logits, labels, weights) if measured.any() else modest_temperature(logits)
    of_truth = cross_fitted(out_of_sample, weights) if measured.any() else calibrated(logits, temperature).amax(1)
    sets = conformal_cutoff(of_truth, settings.coverage, shares * stands_for, float(stands_for.max()))
    tried = measured & (present > 0)
    rare = {
        number: student_cutoff(of_truth, labels, shares, number, settings.coverage)
        for number in rare_classes(counts)
        if tried[number]
    }
    calibration = Calibration(
        temperature=temperature,
        unmeasured=(~measured).nonzero()[:, 0].tolist(),
        min_set_size=1 if has_record(calibrated(logits, temperature), labels, shares) else 2,
        set_cutoff=sets.value,
        rare_cutoffs={number: cutoff for number, cutoff in rare.items() if cutoff < sets.value},
        coverage=sets.coverage if measured.any() else 0,
        none_of_these=fit_none_of_these(familiarity.double().numpy(), shares.numpy(), outliers, settings.none_of_these),
    )

    def confident(cutoffs: dict[int, float]) -> float:
        verdicts = judge(out_of_sample.scores, calibration.model_copy(update={"rare_cutoffs": cutoffs})).verdicts
        return verdicts.count(Verdict.CONFIDENT) / len(verdicts)

    usual, cutoffs, promises = calibration.rare_cutoffs, dict(calibration.rare_cutoffs), {}
    for number, wanted in catch.items():
        # With no record to go by, the one way to keep the promise is to hold the class in every set.
        value, kept = class_cutoff(of_truth, labels, shares, number, wanted) if tried[number] else (0, wanted)
        cutoffs[number] = min(value, usual.get(number, sets.value))
        cost = confident(usual) - confident(usual | {number: cutoffs[number]})
        promises[number] = Promise(wanted=wanted, promised=kept, cost=cost)
    return calibration.model_copy(update={"rare_cutoffs": cutoffs, "catch": promises})


def has_record(probabilities: Tensor, labels: Tensor, shares: Tensor) -> bool:
    """Whether some run of the surest answers was right often enough to earn "confident", by the rule of succession."""
    confidence, answers = probabilities.max(1)
    order = confidence.argsort(descending=True, stable=True)
    right, given = (shares * (answers == labels))[order].cumsum(0), shares[order].cumsum(0)
    return bool(((right + 1) / (given + 2) >= SURE - 1e-9).any())


def cross_fitted(out_of_sample: OutOfSample, weights: Tensor) -> Tensor:
    """Each image's probability of its label, at a temperature that other subjects fitted, as the sets need."""
    (logits, _), labels, subjects = out_of_sample
    fold, of_truth = subjects.unique(return_inverse=True)[1] % FOLDS, torch.empty(len(labels), dtype=torch.float64)
    for inside in (fold == number for number in fold.unique()):
        temperature = fit_temperature(logits[~inside], labels[~inside], weights[~inside])
        of_truth[inside] = calibrated(logits[inside], temperature).gather(1, labels[inside, None])[:, 0]
    return of_truth
