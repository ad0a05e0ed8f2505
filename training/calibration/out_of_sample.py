"""Scores from a model that trained on nothing of the images' subjects, and how much evidence they are."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from model.scorer import Scores
from model.uncertainty import Estimate, wilson

MIN_SUBJECTS = 3  # with fewer, leaving one out shows a class as the model never knew it


class OutOfSample(NamedTuple):
    scores: Scores
    labels: Tensor
    subjects: Tensor  # equal for the images of one subject

    def where(self, chosen: Tensor) -> "OutOfSample":
        return OutOfSample(self.scores.where(chosen), self.labels[chosen], self.subjects[chosen])

    def top1(self) -> Estimate:
        return share_of(self.scores.logits.argmax(1) == self.labels, self.subjects)


def subject_shares(labels: Tensor, subjects: Tensor) -> Tensor:
    """Each image's part of its subject, so that a subject weighs 1 in each class that it has."""
    _, unit, sizes = (subjects * (labels.max() + 1) + labels).unique(return_inverse=True, return_counts=True)
    return 1 / sizes[unit].double()


def subjects_by_class(labels: Tensor, subjects: Tensor, classes: int) -> Tensor:
    return ((subjects * classes + labels).unique() % classes).bincount(minlength=classes)


def measurable(counts: Tensor) -> Tensor:
    """Which classes have the subjects for a figure. None has, unless they are two or more and half of all."""
    enough = counts >= MIN_SUBJECTS
    return enough if enough.sum() >= max(2, len(counts) / 2) else torch.zeros_like(enough)


def effective_count(subjects: ArrayLike) -> float:
    """Kish's: the number of independent images that these are worth, if a subject's images all fare alike."""
    sizes = np.unique(subjects, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def share_of(hits: ArrayLike, subjects: ArrayLike) -> Estimate:
    """A share of the images, with an interval that counts subjects."""
    value, count = float(np.asarray(hits).mean()), effective_count(subjects)
    return wilson(value * count, count).model_copy(update={"value": value})
