"""Measuring a calibrated model's answers against their labels."""

import torch
from torch import Tensor

from model.bundle.schema import Calibration, InspectionResults, SplitAccuracy
from model.prediction import judge
from model.uncertainty import Estimate, mean_of
from training.calibration.out_of_sample import OutOfSample, auroc_of, share_of


def correct_answers(sample: OutOfSample, calibration: Calibration) -> Tensor:
    """Say for each image whether its likeliest class is its label.

    In inspection, a good part is right only if it passes. A fault that was never taught has a label past the model's
    classes, and is right if it fails.
    """
    judgement = judge(sample.scores, calibration)
    correct = judgement.closed.argmax(1) == sample.labels
    if mark := calibration.inspection:
        passes = judgement.passes(mark.normal)
        is_untaught = sample.labels >= judgement.closed.shape[1]
        correct = torch.where(sample.labels == mark.normal, passes, torch.where(is_untaught, ~passes, correct))
    return correct


def recalls_of(sample: OutOfSample, correct: Tensor) -> list[Estimate | None]:
    """Measure the accuracy on each class and each untaught fault, or give None for one that has no image here."""
    sizes = sample.labels.bincount(minlength=sample.scores.logits.shape[1])
    members = (sample.labels == number for number in range(len(sizes)))
    return [share_of(correct[own], sample.subjects[own]) if own.any() else None for own in members]


def accuracy_of(sample: OutOfSample, calibration: Calibration) -> SplitAccuracy:
    """Measure the plain and the balanced accuracy on some images. The second is the mean of the classes' recalls."""
    classes = sample.scores.logits.shape[1]
    correct = correct_answers(sample, calibration)
    recalls = recalls_of(sample, correct)
    return SplitAccuracy(
        top1=share_of(correct, sample.subjects),
        balanced=mean_of([recall for recall in recalls if recall]),
        recalls=recalls[:classes],
        images=len(correct),
        class_images=sample.labels.bincount(minlength=classes)[:classes].tolist(),
        subjects=len(sample.subjects.unique()),
        inspection=inspection_results(sample, calibration),
    )


def inspection_results(sample: OutOfSample, calibration: Calibration) -> InspectionResults | None:
    """Measure false alarms, missed faults and AUROC, if the model is one that inspects parts."""
    if not (mark := calibration.inspection):
        return None
    passes = judge(sample.scores, calibration).passes(mark.normal)
    good = sample.labels == mark.normal
    faulty = ~good
    return InspectionResults(
        good=int(good.sum()),
        faulty=int(faulty.sum()),
        false_alarms=share_of(~passes[good], sample.subjects[good]) if good.any() else None,
        missed_faults=share_of(passes[faulty], sample.subjects[faulty]) if faulty.any() else None,
        auroc=auroc_of(good, sample.scores.familiarity, sample.subjects) if good.any() and faulty.any() else None,
    )
