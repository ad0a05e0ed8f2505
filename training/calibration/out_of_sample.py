"""Scores from a model that trained on nothing of the images' subjects, and how much evidence they are."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score
from torch import Tensor

from model.bundle.schema import MIN_SUBJECTS
from model.scorer import Scores
from model.uncertainty import Estimate, wilson


class OutOfSample(NamedTuple):
    scores: Scores
    labels: Tensor
    subjects: Tensor  # equal for the images of one subject

    def where(self, chosen: Tensor) -> "OutOfSample":
        """Keep the chosen images."""
        return OutOfSample(self.scores.where(chosen), self.labels[chosen], self.subjects[chosen])


def subject_shares(labels: Tensor, subjects: Tensor) -> Tensor:
    """Weigh each image so that a subject's images add up to 1 in each class that it has."""
    _, group, sizes = (subjects * (labels.max() + 1) + labels).unique(return_inverse=True, return_counts=True)
    return 1 / sizes[group].double()


def subjects_by_class(labels: Tensor, subjects: Tensor, classes: int) -> Tensor:
    """Count the different subjects of each class."""
    return ((subjects * classes + labels).unique() % classes).bincount(minlength=classes)


def measurable(counts: Tensor) -> Tensor:
    """Say which classes have enough subjects to be measured. Unless two classes and half of all do, none can be."""
    enough = counts >= MIN_SUBJECTS
    return enough if enough.sum() >= max(2, len(counts) / 2) else torch.zeros_like(enough)


def effective_count(subjects: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Count how many independent images these are worth, if a subject's images all fare alike (Kish's formula)."""
    sizes = np.bincount(np.unique(subjects, return_inverse=True)[1], weights)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def share_of(hits: ArrayLike, subjects: ArrayLike) -> Estimate:
    """Measure the share of images that are hits, with an interval that counts subjects."""
    value = float(np.asarray(hits).mean())
    count = effective_count(subjects)
    return wilson(value * count, count).model_copy(update={"value": value})


def auroc_of(is_known: ArrayLike, familiarity: ArrayLike, subjects: ArrayLike) -> Estimate:
    """Measure how well the OOD score ranks known images above the others, as an AUROC."""
    known = np.asarray(is_known)
    # AUROC varies no more than a share of as many as the smaller side has (Birnbaum and Klose, 1957).
    fewer = min(effective_count(np.asarray(subjects)[side]) for side in (known, ~known))
    return wilson(roc_auc_score(known, np.asarray(familiarity)) * fewer, fewer)
