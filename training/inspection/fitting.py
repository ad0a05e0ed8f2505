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


def fit_and_cross_validate(
    network: InspectionNetwork,
    labels: Tensor,
    subjects: Tensor,
    kept: Sequence[Tensor],
    streamed: Iterable[Tensor],
    seed: int,
) -> Scores:
    """Fit `network` in place, and return each photo's scores from a model that was fitted without its fold.

    `labels` and `subjects` describe all the photos, and their patches come in the same order: first those that are
    `kept` in memory, from which the network learns, and then those that are `streamed`, which are only scored.
    """
    normal = network.spec.normal
    classes = int(labels.max()) + 1
    folds = _deal(labels, subjects, labels == normal)
    fold_of = folds.tolist()
    kept_labels = labels[: len(kept)]
    kept_folds = folds[: len(kept)]

    # Everything is fitted once without each fold, and once more on all the photos, under the key NO_FOLD.
    by_fold = _remember_folds(kept, kept_labels == normal, kept_folds, seed, with_products=classes > 1)
    other_folds = {fold: [by_fold[other] for other in by_fold if other != fold] for fold in {NO_FOLD, *fold_of}}
    memories = {fold: joined(rest) for fold, rest in other_folds.items()}
    measured = [memories[fold](patches[None].float()) for fold, patches in zip(fold_of, kept, strict=False)]
    faults = {}
    if classes > 1:
        embeddings = torch.cat([embedding for _, embedding in measured])
        for fold, rest in other_folds.items():
            chosen = (kept_folds != fold) | (fold == NO_FOLD)
            faults[fold] = fit_faults(rest, embeddings[chosen], kept_labels[chosen], normal, classes)

    # A signal has a value at each place: the memory's distances come first, and then each fault's detector.
    signals = torch.empty(len(labels), DISTANCES + classes - 1, network.spec.side**2)
    logits = torch.zeros(len(labels), classes)
    for index, (fold, patches) in enumerate(zip(fold_of, chain(kept, streamed), strict=True)):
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
    network.good_mean = worst.mean(0)
    network.good_deviation = worst.std(0).clamp_min(1e-4)
    maps = torch.cat([network.anomaly_map(block) for block in signals.split(256)])
    return Scores(logits, WorstPlaces()([maps], logits))


def _remember_folds(
    photos: Sequence[Tensor], good: Tensor, folds: Tensor, seed: int, with_products: bool
) -> dict[int, FoldMemory]:
    """Summarise each fold's good photos."""
    generator = torch.Generator().manual_seed(seed)
    by_fold = {}
    for fold in folds[good].unique().tolist():
        members = [photos[index] for index in (good & (folds == fold)).nonzero()[:, 0]]
        by_fold[fold] = remember(members, generator, with_products)
    return by_fold


def _deal(labels: Tensor, subjects: Tensor, good: Tensor) -> Tensor:
    """Deal the photos into folds by subject.

    If the good photos show too few subjects for that, they are dealt one by one. Photos of one part then score one
    another, which gives a threshold, though it promises nothing.
    """
    folds = deal_folds(labels, subjects, FOLDS)
    if len(folds[good].unique()) < 2:
        folds[good] = torch.arange(int(good.sum())) % FOLDS
    return folds
