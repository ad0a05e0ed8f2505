"""Fitting an inspection network, and scoring each photo by one that never saw its subject."""

from collections.abc import Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor

from model.networks.inspection import InspectionNetwork, KnownFaults, WorstPlaces, mean_of_worst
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
    good = labels == normal
    folds = _deal(labels, subjects, good)
    first = slice(len(kept))
    generator = torch.Generator().manual_seed(seed)
    parts = {}
    for fold in folds[first][good[first]].unique().tolist():
        members = (good & (folds == fold))[first].nonzero()[:, 0]
        parts[fold] = remember([kept[index] for index in members], generator, with_products=bool(network.faults))

    def parts_without(fold: int) -> list[FoldMemory]:
        return [part for own, part in parts.items() if own != fold]

    fold_of = folds.tolist()
    memories = {fold: joined(parts_without(fold)) for fold in {NO_FOLD, *fold_of}}
    measured = [memories[fold](patches[None].float()) for fold, patches in zip(fold_of, kept, strict=False)]

    def faults_without(fold: int) -> KnownFaults:
        chosen = (folds[first] != fold) | (fold == NO_FOLD)
        embeddings = torch.cat([embedding for _, embedding in measured])
        return fit_faults(parts_without(fold), embeddings[chosen], labels[first][chosen], normal, int(labels.max()) + 1)

    faults = {fold: faults_without(fold) for fold in memories} if network.faults else {}
    signals = torch.empty(len(labels), len(network.usual), network.spec.side**2)
    logits = torch.zeros(len(labels), int(labels.max()) + 1)
    for index, (fold, patches) in enumerate(zip(fold_of, chain(kept, others), strict=True)):
        photo = patches[None].float()
        distances, embedding = measured[index] if index < len(kept) else memories[fold](photo)
        signals[index] = torch.cat([distances, faults[fold].detect(photo)], 1) if faults else distances
        if faults:
            logits[index] = faults[fold](embedding)

    network.faults = faults.get(NO_FOLD)
    network.memory = memories[NO_FOLD]
    # Repeating centres changes no distance, and gives every model the same size.
    network.memory.centres = network.memory.centres[torch.arange(network.spec.centres) % len(network.memory.centres)]
    worst = mean_of_worst(signals)[good, :, None]
    network.usual = worst.mean(0)
    network.deviation = worst.std(0).clamp_min(1e-4)
    maps = torch.cat([network.anomaly_map(block) for block in signals.split(256)])
    return Scores(logits, WorstPlaces()([maps], logits))


def _deal(labels: Tensor, subjects: Tensor, good: Tensor) -> Tensor:
    """Deal the photos into folds by subject. With too few subjects, good photos are dealt singly, for any threshold."""
    folds = deal_folds(labels, subjects, FOLDS)
    if len(folds[good].unique()) < 2:
        folds[good] = torch.arange(int(good.sum())) % FOLDS
    return folds
