"""Building a memory of good parts' patches. It is made of one part for each fold, so any fold can be left out."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.inspection import Memory

FOLDS = 10
CENTRES_A_FOLD = 200
ROUNDS = 2  # of k-means; more gain nothing
MIN_MEMBERS = 3  # smaller clusters are dropped, or a published model could hold one photo's patch as a centre


class FoldMemory(NamedTuple):
    """What is remembered of one fold's photos."""

    centres: Tensor
    place_sums: Tensor
    photos: int
    products: Tensor  # the sum of the patches' outer products, if there are faults to learn


def remember(photos: Sequence[Tensor], generator: torch.Generator, with_products: bool) -> FoldMemory:
    """Summarise the patches of some photos, each (places, width)."""
    by_photo = torch.stack(list(photos)).float()
    patches = by_photo.flatten(0, 1)
    products = patches.T @ patches if with_products else torch.empty(0)
    return FoldMemory(spherical_k_means(patches, generator), by_photo.sum(0), len(photos), products)


def spherical_k_means(patches: Tensor, generator: torch.Generator) -> Tensor:
    """Cluster vectors of unit length, and return the centres of the clusters that are large enough."""
    count = max(1, min(CENTRES_A_FOLD, len(patches) // MIN_MEMBERS))
    centres = patches[torch.randperm(len(patches), generator=generator)[:count]]
    for _ in range(ROUNDS):
        nearest = torch.cat([(block @ centres.T).max(1).indices for block in patches.split(4096)])
        sums = torch.zeros_like(centres).index_add_(0, nearest, patches)
        members = nearest.bincount(minlength=len(centres))
        centres = functional.normalize(sums[members >= min(MIN_MEMBERS, len(patches))])
    return centres


def joined(folds: Sequence[FoldMemory]) -> Memory:
    """Join the memories of some folds."""
    place_means = torch.stack([fold.place_sums for fold in folds]).sum(0) / sum(fold.photos for fold in folds)
    return Memory(torch.cat([fold.centres for fold in folds]), place_means)
