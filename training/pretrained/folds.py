"""Cross-validation folds that keep each subject whole."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from model.bundle.schema import MIN_SUBJECTS
from training.calibration.out_of_sample import subjects_by_class


def deal_folds(labels: Tensor, groups: Tensor, count: int) -> Tensor:
    """Give each row one of `count` folds, or -1 if its class has too few groups to leave one out.

    A group goes to the fold that has least of its classes so far, so a fold takes about the same share of every class.
    """
    sizes = subjects_by_class(labels, groups, int(labels.max()) + 1)
    can_leave_out = sizes[labels] >= MIN_SUBJECTS
    classes_of = defaultdict(set)
    for group, label in zip(groups[can_leave_out].tolist(), labels[can_leave_out].tolist(), strict=True):
        classes_of[group].add(label)
    dealt = np.zeros((len(sizes), count))  # the share of each class that each fold has
    steps = 1 / sizes.numpy()
    fold_of = {}
    for group, classes in classes_of.items():
        own = list(classes)
        fold_of[group] = int(dealt[own].max(0).argmin())
        dealt[own, fold_of[group]] += steps[own]
    return torch.tensor([fold_of.get(group, -1) for group in groups.tolist()]).where(can_leave_out, -1)
