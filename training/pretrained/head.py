"""Fitting a head and its OOD score, and scoring each image by one that never saw its subject.

These are pure functions of embeddings, labels and subjects.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.networks.ood_score import VARIATIONS, NearestClass
from model.networks.pretrained import Head, PretrainedSpec
from model.scorer import Scores
from training.calibration.out_of_sample import MIN_SUBJECTS, subject_shares, subjects_by_class
from training.pretrained.look_alikes import Kinship, find_subjects
from training.pretrained.ridge import BLOCK, fit_ridge

PENALTY = 0.005  # on the mean squared error, over the root of the number of images; the features' variances add up to 1
FEW = 300  # images, up to which there are ten folds. Larger sets have five, for speed.
GROUPED = 0.9  # with fewer subjects than this share of the pictures, known subjects get a figure of their own
TERM_WEIGHTS = torch.tensor([0, 0.5, 1, 1])  # how much each of the OOD score's signs counts, at the same spread


class FittedHead(NamedTuple):
    spec: PretrainedSpec
    head: Head
    ood_score: NearestClass
    subjects: Tensor  # with the look-alikes that were found
    scores: Scores  # each image's, from a head that lacks its subject, or where the class cannot spare that, its copies
    same_subjects: Tensor | None  # logits from heads that lack only its copies, where that is another thing


def fit_head(spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, known: Kinship, look_alikes: bool) -> FittedHead:
    """The rows must come in a random order."""
    spec = spec.model_copy(update={"random_features": 0, "ood_weights": tuple(TERM_WEIGHTS.tolist())})
    copies, subjects = known.copies, subjects_among(spec, embeddings, labels, known) if look_alikes else known.subjects
    weights, everything = subject_shares(labels, copies).float(), torch.arange(len(labels))

    def out_of_fold(units: Tensor, count: int, found: Tensor) -> Tensor:
        """`found`, with new outputs for the rows that can be left out."""
        folds, found = deal_folds(labels, units, count), found.clone()
        for fold in folds[folds >= 0].unique():
            fitted = _fit(spec, embeddings, labels, weights, everything[folds != fold])
            found[folds == fold] = _outputs(embeddings, everything[folds == fold], *fitted)
        return found

    head, ood_score = _fit(spec, embeddings, labels, weights, everything)
    outputs, classes, same = _outputs(embeddings, everything, head, ood_score), len(head.bias), None
    if len(subjects.unique()) < GROUPED * len(copies.unique()):
        same = (outputs := out_of_fold(copies, 3, outputs))[:, :classes]
    logits, terms = out_of_fold(subjects, 10 if len(labels) <= FEW else 5, outputs).split(
        [classes, len(TERM_WEIGHTS)], 1
    )
    ood_score.weights = tuple((term_weights := TERM_WEIGHTS / (terms.std(0) + 1e-4)).tolist())
    spec = spec.model_copy(update={"ood_weights": ood_score.weights})
    return FittedHead(spec, head, ood_score, subjects, Scores(logits, terms @ term_weights), same)


def subjects_among(spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, known: Kinship) -> Tensor:
    rows, zeros = torch.arange(len(labels)), torch.zeros_like(labels)
    (centre,), variance = _moments(embeddings, rows, zeros, torch.full((len(rows),), 1 / len(rows)))
    scale = _standardising(spec, variance)
    return find_subjects(lambda chosen: _taken(embeddings, chosen).sub_(centre).mul_(scale), labels, known)


def scores_of(embeddings: Tensor, head: Head, ood_score: NearestClass) -> Scores:
    outputs = _outputs(embeddings, torch.arange(len(embeddings)), head, ood_score)
    logits, terms = outputs.split([len(head.bias), len(TERM_WEIGHTS)], 1)
    return Scores(logits, terms @ terms.new_tensor(ood_score.weights))


def _taken(embeddings: Tensor, rows: Tensor) -> Tensor:
    """A float32 copy, which may be changed in place. Fitting is mostly such passes through memory."""
    return embeddings.index_select(0, rows).float()


def _outputs(embeddings: Tensor, rows: Tensor, head: Head, ood_score: NearestClass) -> Tensor:
    """The logits, and beside them the OOD score's signs."""
    blocks = (_taken(embeddings, part) for part in rows.split(BLOCK))
    return torch.cat([torch.cat([logits := head(block), ood_score.terms(block, logits)], 1) for block in blocks])


def deal_folds(labels: Tensor, units: Tensor, count: int) -> Tensor:
    """Each row's fold, or -1 where its class has too few units to spare one.

    A unit goes to the fold that has least of its classes so far, so a fold takes about the same share of every class.
    """
    sizes = subjects_by_class(labels, units, int(labels.max()) + 1)
    spared, classes_of = sizes[labels] >= MIN_SUBJECTS, defaultdict(set)
    for unit, label in zip(units[spared].tolist(), labels[spared].tolist(), strict=True):
        classes_of[unit].add(label)
    taken, steps, fold_of = np.zeros((len(sizes), count)), 1 / sizes.numpy(), {}
    for unit, own in zip(classes_of, map(list, classes_of.values()), strict=True):
        fold_of[unit] = fold = int(taken[own].max(0).argmin())
        taken[own, fold] += steps[own]
    return torch.tensor([fold_of.get(unit, -1) for unit in units.tolist()]).where(spared, -1)


def _fit(
    spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, weights: Tensor, rows: Tensor
) -> tuple[Head, NearestClass]:
    """On `rows`, with every class weighing the same."""
    classes, labels, weights = int(labels.max()) + 1, labels[rows], weights[rows]
    weights = weights / labels.bincount(weights)[labels] / classes
    means, variance = _moments(embeddings, rows, labels, weights)
    # A value counts for more the less of its variance lies within the classes, as in Fisher's discriminant.
    telling = variance / (1.1 * variance - (means - means.mean(0)).square().mean(0) + 1e-12)
    scale = _standardising(spec, variance) * telling
    head, ood_score = Head(len(variance), 0, classes), NearestClass(spec, classes)
    head.centre, head.scale = means.mean(0), scale / (scale.square() @ variance + 1e-12).sqrt()

    def features(part: Tensor) -> Tensor:
        return _taken(embeddings, rows[part]).sub_(head.centre).mul_(head.scale)

    head.weight, head.bias = fit_ridge(features, len(variance), labels, weights, PENALTY / len(rows) ** 0.5)
    ood_score.origin, ood_score.scale = head.centre.clone(), head.scale.clone()
    axes = _main_axes(_taken(embeddings, rows[:FEW]).sub_(means[labels[:FEW]]).mul_(head.scale), classes)
    ood_score.variation[:, : axes.shape[1]] = axes
    ood_score.means, ood_score.centres = means[:, -spec.last_width :].clone(), ood_score.placed(means)
    return head, ood_score


def _main_axes(residuals: Tensor, classes: int) -> Tensor:
    """Roughly their first principal components, by subspace iteration. Most of what few rows span is left."""
    axes = residuals[: max(0, min(VARIATIONS, (len(residuals) - classes) // 4, residuals.shape[1] // 4))].T
    for _ in range(2):
        axes = torch.linalg.qr(residuals.T @ (residuals @ axes)).Q
    return axes


def _moments(embeddings: Tensor, rows: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean, and the variance of all."""
    origin = embeddings[rows[0]].float()  # near the mean, so that the squares lose no precision
    sums, squares = torch.zeros(int(labels.max()) + 1, len(origin)), torch.zeros_like(origin)
    for part in torch.arange(len(rows)).split(BLOCK):
        block = _taken(embeddings, rows[part]).sub_(origin)
        sums.addmm_(functional.one_hot(labels[part], len(sums)).T * weights[part], block)
        squares += weights[part] @ block.square_()
    return origin + sums / labels.bincount(weights)[:, None], (squares - sums.sum(0).square()).relu()


def _standardising(spec: PretrainedSpec, variance: Tensor) -> Tensor:
    """Every pooling gets the same share of the variance. Its values are evened out, but not a histogram's bins."""
    scales, each = [], Counter(part.pooling for part in spec.parts)
    for part, own in zip(spec.parts, variance.split(spec.widths), strict=True):
        evened = torch.ones_like(own) if part.pooling == "colour" else 1 / (own + 0.01 * own.mean() + 1e-12)
        scales.append((evened / (evened @ own * each[part.pooling] * len(each) + 1e-5)).sqrt())
    return torch.cat(scales)
