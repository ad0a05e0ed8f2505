"""Summarising a model's out-of-sample answers, as the record that it keeps and shows."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.bundle.schema import MIN_SUBJECTS, Calibration, ConfidenceRange, HeldOut
from model.prediction import calibrated, judge
from model.uncertainty import Bin
from training.calibration.accuracy import accuracy_of, correct_answers, inspection_results, recalls_of
from training.calibration.out_of_sample import OutOfSample, effective_count, measurable, share_of

BINS = 15
LIMITS = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 1)  # narrower where most answers are
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def measured_classes(counts: Tensor, calibration: Calibration) -> Tensor:
    """Say which classes have enough subjects to be measured. Inspection can measure its good parts alone."""
    return counts >= MIN_SUBJECTS if calibration.inspection else measurable(counts)


def held_out_record(sample: OutOfSample, counts: Tensor, calibration: Calibration) -> HeldOut:
    """Measure the calibrated model on the classes that have enough subjects. `counts` are those numbers of subjects."""
    sample = sample.where(measured_classes(counts, calibration)[sample.labels])
    judgement = judge(sample.scores, calibration)
    shown, answers = judgement.probabilities.max(-1)
    correct = correct_answers(sample, calibration)
    subjects = sample.subjects
    confident = judgement.is_confident
    place = torch.bucketize(shown, shown.new_tensor(LIMITS[1:-1]), right=True)

    def bins(probabilities: Tensor) -> list[Bin]:
        return reliability_bins(probabilities.amax(-1).numpy(), correct.numpy(), subjects.numpy())

    accuracy = accuracy_of(sample, calibration) if len(sample.labels.unique()) > 1 else None
    return HeldOut(
        top1=accuracy.top1 if accuracy else None,
        balanced=accuracy.balanced if accuracy else None,
        recalls=recalls_of(sample, correct),
        inspection=inspection_results(sample, calibration),
        confident=share_of(confident, subjects) if accuracy else None,
        confident_wrong=share_of(~correct[confident], subjects[confident]) if confident.any() else None,
        subjects=counts.tolist(),
        confusion=confusion_counts(sample.labels.numpy(), answers.numpy(), len(counts)).tolist(),
        bins=bins(judgement.closed),
        raw_bins=bins(calibrated(sample.scores.logits, 1)),
        ranges=[
            ConfidenceRange(low=low, high=high, count=int((place == k).sum()), correct=int(correct[place == k].sum()))
            for k, (low, high) in enumerate(pairwise(LIMITS))
        ],
    )


def confusion_counts(labels: Integers, answers: Integers, classes: int) -> Integers:
    """Count the images for each true class and each answer."""
    return np.bincount(labels * classes + answers, minlength=classes**2).reshape(classes, classes)


def bin_of(confidence: Floats) -> Integers:
    """Find each probability's equal-width bin."""
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def reliability_bins(confidence: Floats, correct: Flags, subjects: Integers) -> list[Bin]:
    """Sort answers into bins by their confidence, and count how many in each are right."""
    place = bin_of(confidence)
    bins = []
    for inside in (place == number for number in range(BINS)):
        count = int(inside.sum())
        independent = round(effective_count(subjects[inside])) if count else 0
        bins.append(
            Bin(
                count=count,
                correct=int(correct[inside].sum()),
                confidence=min(1, confidence[inside].sum() / max(count, 1)),
                subjects=independent if independent < count else None,
            )
        )
    return bins
