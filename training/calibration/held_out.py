"""The record that a bundle keeps of its unseen scores."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.bundle.schema import Calibration, ConfidenceRange, HeldOut
from model.prediction import calibrated, judge
from model.uncertainty import Bin
from training.calibration.out_of_sample import OutOfSample, measurable

BINS = 15
LIMITS = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 1)  # narrower where most answers are
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def held_out_record(out_of_sample: OutOfSample, counts: Tensor, calibration: Calibration) -> HeldOut:
    """Of the measurable classes alone. `counts` are the classes' numbers of subjects."""
    scores, labels, _ = out_of_sample = out_of_sample.where(measurable(counts)[out_of_sample.labels])
    judgement = judge(scores, calibration)
    shown, answers = judgement.probabilities.max(-1)
    right, place = answers == labels, torch.bucketize(shown, shown.new_tensor(LIMITS[1:-1]), right=True)

    def bins(probabilities: Tensor) -> list[Bin]:
        return reliability_bins(probabilities.amax(-1).numpy(), right.numpy())

    return HeldOut(
        top1=out_of_sample.top1() if len(labels) else None,
        subjects=counts.tolist(),
        confusion=confusion_counts(labels.numpy(), answers.numpy(), len(counts)).tolist(),
        bins=bins(judgement.closed),
        raw_bins=bins(calibrated(scores.logits, 1)),
        ranges=[
            ConfidenceRange(low=low, high=high, count=int((place == k).sum()), correct=int(right[place == k].sum()))
            for k, (low, high) in enumerate(pairwise(LIMITS))
        ],
    )


def confusion_counts(labels: Integers, answers: Integers, classes: int) -> Integers:
    return np.bincount(labels * classes + answers, minlength=classes**2).reshape(classes, classes)


def bin_of(confidence: Floats) -> Integers:
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def reliability_bins(confidence: Floats, correct: Flags) -> list[Bin]:
    counts, rights, sums = (np.bincount(bin_of(confidence), weights, BINS) for weights in (None, correct, confidence))
    return [
        Bin(count=int(count), correct=int(right), confidence=min(1, total / max(count, 1)))
        for count, right, total in zip(counts, rights, sums, strict=True)
    ]
