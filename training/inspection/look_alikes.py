"""Finding the photos that show one part, such as several exposures of it, from their patches."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from training.pretrained.look_alikes import merge_subjects

MIN_CORRELATION = 0.5
MAX_PHOTOS = 10  # A larger group is a variant or a pose of the part, and the memory must never be without it.
PLACES_A_STEP = 64


def merge_look_alikes(patches: Sequence[Tensor], labels: Tensor, subjects: Tensor) -> Tensor:
    """Merge the subjects of photos that differ from their class's mean in the same way, at the same places.

    Only the first photos have `patches`. The others keep their subjects.
    """
    groups = np.arange(len(labels))
    for label in labels[: len(patches)].unique():
        members = (labels[: len(patches)] == label).nonzero()[:, 0].numpy()
        _, found = connected_components(_correlations([patches[index] for index in members]) > MIN_CORRELATION)
        small = np.bincount(found)[found] <= MAX_PHOTOS
        groups[members[small]] = (1 + int(label)) * len(labels) + found[small]
    return merge_subjects(subjects, torch.from_numpy(groups), labels)


def _correlations(photos: Sequence[Tensor]) -> np.ndarray:
    """Correlate each pair of photos' differences from their mean, a few places at a time."""
    products = torch.zeros(len(photos), len(photos))
    for step in zip(*(patches.split(PLACES_A_STEP) for patches in photos), strict=True):
        values = torch.stack(step).flatten(1).float()
        values -= values.mean(0)
        products += values @ values.T
    lengths = products.diagonal().sqrt().clamp_min(1e-12)
    return (products / lengths.outer(lengths)).numpy()
