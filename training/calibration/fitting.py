"""From unseen scores and labels to the temperature, the set cutoffs and "none of these"."""

from itertools import pairwise

import torch
from torch import Tensor

from model.bundle.schema import Bin, Calibration, ConfidenceRange, HeldOut
from model.prediction import SURE, calibrated, judge
from model.scorer import Scores
from training.calibration.conformal import conformal_cutoff, rare_classes, rare_cutoffs
from training.calibration.none_of_these import Outliers, fit_none_of_these
from training.calibration.temperature import fit_temperature
from training.evaluation.metrics import confusion_counts, reliability_bins
from training.recipe import Calibrating

FOLDS = 5
LIMITS = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 1)  # narrower where most answers are


def calibrate(scores: Scores, labels: Tensor, counts: Tensor, outliers: Outliers, settings: Calibrating) -> Calibration:
    """`counts` are the classes' whole sizes. Rare ones are held out beyond their share, so they weigh less."""
    weights = counts[labels].double() / labels.bincount()[labels]
    of_truth = cross_fitted(scores.logits, labels, weights)
    sets = conformal_cutoff(of_truth, settings.coverage, weights)
    rare = rare_cutoffs(of_truth, labels, rare_classes(counts), settings.coverage)
    temperature = fit_temperature(scores.logits, labels, weights)
    return Calibration(
        temperature=temperature,
        min_set_size=1 if has_record(calibrated(scores.logits, temperature), labels) else 2,
        set_cutoff=sets.value,
        rare_cutoffs={number: cutoff for number, cutoff in rare.items() if cutoff < sets.value},
        coverage=sets.coverage,
        none_of_these=fit_none_of_these(scores.familiarity.double().numpy(), outliers, settings.none_of_these),
    )


def has_record(probabilities: Tensor, labels: Tensor) -> bool:
    """Whether some run of the surest answers was right often enough to earn "confident", by the rule of succession."""
    confidence, answers = probabilities.max(1)
    right = (answers == labels)[confidence.argsort(descending=True, stable=True)].double().cumsum(0)
    return bool(((right + 1) / (torch.arange(len(labels)) + 3) >= SURE).any())


def cross_fitted(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Each image's probability of its label, at a temperature that other images fitted, as the sets' promise needs."""
    fold, of_truth = labels.argsort(stable=True).argsort() % FOLDS, torch.empty(len(labels), dtype=torch.float64)
    for inside in (fold == number for number in fold.unique()):
        temperature = fit_temperature(logits[~inside], labels[~inside], weights[~inside])
        of_truth[inside] = calibrated(logits[inside], temperature).gather(1, labels[inside, None])[:, 0]
    return of_truth


def held_out_figures(scores: Scores, labels: Tensor, calibration: Calibration, out_of_fold: bool = False) -> HeldOut:
    judgement = judge(scores, calibration)
    shown, answers = judgement.probabilities.max(-1)
    right, place = answers == labels, torch.bucketize(shown, shown.new_tensor(LIMITS[1:-1]), right=True)

    def bins(probabilities: Tensor) -> list[Bin]:
        return reliability_bins(probabilities.amax(-1).numpy(), right.numpy())

    return HeldOut(
        out_of_fold=out_of_fold,
        confusion=confusion_counts(labels.numpy(), answers.numpy(), scores.logits.shape[1]).tolist(),
        bins=bins(judgement.closed),
        raw_bins=bins(calibrated(scores.logits, 1)),
        ranges=[
            ConfidenceRange(low=low, high=high, count=int((place == k).sum()), correct=int(right[place == k].sum()))
            for k, (low, high) in enumerate(pairwise(LIMITS))
        ],
    )
