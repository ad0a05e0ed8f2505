"""Fitting an inspection network, and scoring each photo by one that never saw its subject."""

from collections.abc import Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor

from model.networks.inspection import DISTANCES, InspectionNetwork, WorstPlaces, mean_of_worst
from model.scorer import Scores
from training.inspection.faults import fit_faults
from training.inspection.memory import FOLDS, FoldMemory, joined, remember
from training.pretrained.folds import deal_folds

NO_FOLD = -1  # of a fault with too few subjects to leave one out. Its photos train the detectors of every fold.


def cross_validate(
    network: InspectionNetwork,
    labels: Tensor,
    subjects: Tensor,
    kept: Sequence[Tensor],
    others: Iterable[Tensor],
    seed: int,
) -> Scores:
    """Fit `network` in place, and return every photo's out-of-fold scores.

    The first photos' patches are `kept`, and the network learns from those. The `others` follow, and are read once.
    """
    normal = network.spec.normal
    classes = int(labels.max()) + 1
    folds = _deal(labels, subjects, labels == normal)
    fold_of = folds.tolist()
    kept_labels = labels[: len(kept)]
    kept_folds = folds[: len(kept)]

    # Everything is fitted once without each fold, and once more on all the photos, under the key NO_FOLD.
    parts = _remember_folds(kept, kept_labels == normal, kept_folds, seed, with_products=classes > 1)
    parts_without = {fold: [parts[other] for other in parts if other != fold] for fold in {NO_FOLD, *fold_of}}
    memories = {fold: joined(rest) for fold, rest in parts_without.items()}
    measured = [memories[fold](patches[None].float()) for fold, patches in zip(fold_of, kept, strict=False)]
    faults = {}
    if classes > 1:
        embeddings = torch.cat([embedding for _, embedding in measured])
        for fold, rest in parts_without.items():
            chosen = (kept_folds != fold) | (fold == NO_FOLD)
            faults[fold] = fit_faults(rest, embeddings[chosen], kept_labels[chosen], normal, classes)

    signals = torch.empty(len(labels), len(network.usual), network.spec.side**2)
    logits = torch.zeros(len(labels), classes)
    for index, (fold, patches) in enumerate(zip(fold_of, chain(kept, others), strict=True)):
        photo = patches[None].float()
        distances, embedding = measured[index] if index < len(kept) else memories[fold](photo)
        signals[index, :DISTANCES] = distances
        if faults:
            signals[index, DISTANCES:] = faults[fold].detect(photo)
            logits[index] = faults[fold](embedding)

    network.faults = faults.get(NO_FOLD)
    network.memory = memories[NO_FOLD]
    # Repeating centres changes no distance, and gives every model the same size.
    network.memory.centres = network.memory.centres[torch.arange(network.spec.centres) % len(network.memory.centres)]
    worst = mean_of_worst(signals)[labels == normal, :, None]
    network.usual = worst.mean(0)
    network.deviation = worst.std(0).clamp_min(1e-4)
    maps = torch.cat([network.anomaly_map(block) for block in signals.split(256)])
    return Scores(logits, WorstPlaces()([maps], logits))


def _remember_folds(
    photos: Sequence[Tensor], good: Tensor, folds: Tensor, seed: int, with_products: bool
) -> dict[int, FoldMemory]:
    """Summarise each fold's good photos."""
    generator = torch.Generator().manual_seed(seed)
    parts = {}
    for fold in folds[good].unique().tolist():
        members = [photos[index] for index in (good & (folds == fold)).nonzero()[:, 0]]
        parts[fold] = remember(members, generator, with_products)
    return parts


def _deal(labels: Tensor, subjects: Tensor, good: Tensor) -> Tensor:
    """Deal the photos into folds by subject. Good photos of too few subjects are dealt one by one instead."""
    folds = deal_folds(labels, subjects, FOLDS)
    if len(folds[good].unique()) < 2:
        folds[good] = torch.arange(int(good.sum())) % FOLDS
    return folds
