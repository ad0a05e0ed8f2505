"""Learning the known faults: a detector of each one's patches, and a classifier that names it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.inspection import KnownFaults
from training.inspection.memory import FoldMemory

SHRINKAGE = 0.1  # of the good patches' covariance, as a share of their mean variance
PENALTY = 0.001  # of the ridge regression


def fit_faults(
    good: Sequence[FoldMemory], embeddings: Tensor, labels: Tensor, normal: int, classes: int
) -> KnownFaults:
    """Fit the detectors and the classifier to photos' embeddings, against the patches of the `good` folds.

    A detector is a linear discriminant whose covariance is that of good patches (Hariharan et al., ECCV 2012), so a few
    faulty photos are enough for it.
    """
    width = embeddings.shape[1]
    faults = KnownFaults(width, classes)
    patches = sum(fold.photos * len(fold.place_sums) for fold in good)
    faults.mean = torch.stack([fold.place_sums.sum(0) for fold in good]).sum(0) / patches
    covariance = torch.stack([fold.products for fold in good]).sum(0) / patches - faults.mean.outer(faults.mean)
    variances, axes = torch.linalg.eigh(covariance)
    faults.whitening = axes / (variances + SHRINKAGE * variances.mean()).clamp_min(1e-9).sqrt()

    directions = faults.directions(embeddings)
    members = functional.one_hot(labels, classes).float()
    class_directions = functional.normalize(members.T @ directions)
    faults.detectors = faults.whitening @ class_directions[torch.arange(classes) != normal].T

    # Ridge regression from directions to classes. The bias is not fitted but set to 1 for the normal class, so a
    # direction that is unlike all those of training gets that class's output, which means "no known fault".
    faults.bias[normal] = 1
    weighted = directions.T / labels.bincount()[labels] / classes
    gram = weighted @ directions + PENALTY * torch.eye(width)
    faults.weight = torch.linalg.solve(gram, weighted @ (members - faults.bias))
    return faults
