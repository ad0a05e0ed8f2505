"""Choosing a head by its out-of-fold scores, which then calibrate it too."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.ood_score import NearestClassMean
from model.networks.pretrained import LOGIT_SCALE, Head
from model.scorer import Scores
from training.calibration.temperature import fit_temperature
from training.pretrained.ridge import BLOCK, ridge_fits
from training.progress import Progress

RANDOM_FEATURES = (0, 2048)
PENALTIES = (3, 1, 0.3, 0.1, 0.03)  # for features whose variances add up to 1


class Validated(NamedTuple):
    head: Head
    ood_score: NearestClassMean
    scores: Scores  # each image's, from the head and the means without its group of near-copies


def cross_validate(
    embeddings: Tensor, labels: Tensor, groups: Tensor, last_width: int, seed: int, progress: Progress
) -> Validated:
    """Tries the last block alone and all blocks, each with and without random features, at each penalty."""
    classes, width = int(labels.max()) + 1, embeddings.shape[1]
    units = (groups * classes + labels).unique(return_inverse=True)[1]
    weights = 1 / units.bincount()[units]  # near-copies count once, and then each class the same
    weights = (weights * (weights.sum() / classes) / labels.bincount(weights)[labels]).float()
    centre, variance = _moments(embeddings)
    best: tuple[float, Head, Tensor] | None = None
    choices = list(product(dict.fromkeys((last_width, width)), RANDOM_FEATURES))
    with progress.task("Fitting the head", len(choices)) as advance:
        for read, random_features in choices:
            head = _unfitted(centre, variance, read, random_features, classes, seed)

            def features(rows: Tensor, head: Head = head, read: int = read) -> Tensor:
                return head.expand(embeddings[rows].float())[:, width - read :]

            for fit in ridge_fits(features, labels, weights, groups, PENALTIES):
                logits = LOGIT_SCALE * fit.out_of_fold
                each = functional.cross_entropy(
                    logits / fit_temperature(logits, labels, weights), labels, reduction="none"
                )
                if (loss := float(weights @ each)) < (best[0] if best else torch.inf):
                    head.weight[width - read :], head.bias[:] = fit.weight, fit.bias
                    best = loss, head, logits
            advance(1)
    assert best
    ood_score, familiarity = _class_means(embeddings[:, -last_width:], labels, weights, units)
    return Validated(best[1], ood_score, Scores(best[2], familiarity))


def _moments(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    blocks = embeddings.split(BLOCK)
    centre = torch.stack([block.float().sum(0) for block in blocks]).sum(0) / len(embeddings)
    return centre, torch.stack([(block - centre).square().sum(0) for block in blocks]).sum(0) / len(embeddings)


def _unfitted(centre: Tensor, variance: Tensor, read: int, random_features: int, classes: int, seed: int) -> Head:
    """A head on the last `read` values of the embedding."""
    head, generator = Head(len(centre), random_features, classes), torch.Generator().manual_seed(seed)
    head.centre.copy_(centre)
    head.scale[-read:] = ((variance[-read:] + 0.01 * variance[-read:].mean() + 1e-12) * read).rsqrt()
    head.frequencies[-read:] = torch.randn(read, random_features, generator=generator).half()  # as it is stored
    head.phases.uniform_(0, 2 * torch.pi, generator=generator)
    return head


def _class_means(embeddings: Tensor, labels: Tensor, weights: Tensor, units: Tensor) -> tuple[NearestClassMean, Tensor]:
    """The score, and each image's value of it where its own class's mean lacks it and its near-copies."""
    directions = functional.normalize(embeddings.float())
    weighted = directions * weights[:, None]
    score = NearestClassMean(embeddings.shape[1], int(labels.max()) + 1)
    score.means.index_add_(0, labels, weighted)
    own = weighted.new_zeros(int(units.max()) + 1, weighted.shape[1]).index_add_(0, units, weighted)
    familiarity = []
    for rows in torch.arange(len(labels)).split(BLOCK):
        to_own = functional.cosine_similarity(directions[rows], score.means[labels[rows]] - own[units[rows]])
        familiarity.append(score.cosines(directions[rows]).scatter(1, labels[rows, None], to_own[:, None]).amax(1))
    score.means.copy_(functional.normalize(score.means))
    return score, torch.cat(familiarity)
