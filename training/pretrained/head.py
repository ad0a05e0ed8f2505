"""Fitting a linear head and its OOD score on embeddings, and cross-validating them by subject.

These are pure functions of embeddings, labels and subjects.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from model.networks.ood_score import VARIATIONS, NearestClass
from model.networks.pretrained import Head, PretrainedSpec
from model.scorer import Scores
from training.calibration.out_of_sample import subject_shares
from training.pretrained.folds import deal_folds
from training.pretrained.ridge import BLOCK, fit_ridge
from training.pretrained.standardising import float_rows, moments, standardising_scale

PENALTY = 0.005  # on the mean squared error, over the root of the number of images; the features' variances add up to 1
FEW = 300  # images, up to which there are ten folds. Larger sets have five, for speed.
MANY = 3000  # images, past which three folds leave enough to train on
AXIS_SAMPLE = 300  # images from which the main ways in which a class varies are found
GROUPED = 0.9  # with fewer subjects than this share of the pictures, accuracy on known subjects is measured too
TERM_WEIGHTS = torch.tensor([0.5, 1, 1])  # how much each term of the OOD score counts, at the same spread


class FittedHead(NamedTuple):
    spec: PretrainedSpec
    head: Head
    ood_score: NearestClass
    scores: Scores  # out of fold by subject; by copy in a class that has too few subjects to leave one out
    same_subjects: Tensor | None  # logits from folds that leave out only copies, where subjects have several photos


def fit_head(spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, copies: Tensor, subjects: Tensor) -> FittedHead:
    """Fit a head on all rows, and score each row with a head that was fitted without its subject.

    `copies` and `subjects` give each row's group numbers. The rows must come in a random order.
    """
    weights = subject_shares(labels, copies).float()
    rows = torch.arange(len(labels))

    def out_of_fold(groups: Tensor, count: int, outputs: Tensor) -> Tensor:
        """Replace the outputs of every row whose group can be left out by those of its fold."""
        folds = deal_folds(labels, groups, count)
        outputs = outputs.clone()
        for fold in folds[folds >= 0].unique():
            fitted = fit_on_rows(spec, embeddings, labels, weights, rows[folds != fold])
            outputs[folds == fold] = _outputs(embeddings, rows[folds == fold], *fitted)
        return outputs

    head, ood_score = fit_on_rows(spec, embeddings, labels, weights, rows)
    classes = len(head.bias)
    outputs = _outputs(embeddings, rows, head, ood_score)
    same_subjects = None
    if len(subjects.unique()) < GROUPED * len(copies.unique()):
        outputs = out_of_fold(copies, 3, outputs)
        same_subjects = outputs[:, :classes]
    fold_count = 10 if len(labels) <= FEW else 5 if len(labels) <= MANY else 3
    outputs = out_of_fold(subjects, fold_count, outputs)
    logits, terms = outputs[:, :classes], outputs[:, classes:]
    term_weights = TERM_WEIGHTS / (terms.std(0) + 1e-4)
    ood_score.weights = tuple(term_weights.tolist())
    spec = spec.model_copy(update={"ood_weights": ood_score.weights, "legacy": {}})
    return FittedHead(spec, head, ood_score, Scores(logits, terms @ term_weights), same_subjects)


def scores_of(embeddings: Tensor, head: Head, ood_score: NearestClass) -> Scores:
    """Compute the logits and the OOD score of each embedding."""
    outputs = _outputs(embeddings, torch.arange(len(embeddings)), head, ood_score)
    classes = len(head.bias)
    return Scores(outputs[:, :classes], outputs[:, classes:] @ outputs.new_tensor(ood_score.weights))


def _outputs(embeddings: Tensor, rows: Tensor, head: Head, ood_score: NearestClass) -> Tensor:
    """Compute each row's logits, followed by the terms of its OOD score."""
    outputs = []
    for part in rows.split(BLOCK):
        block = float_rows(embeddings, part)
        logits = head(block)
        outputs.append(torch.cat([logits, ood_score.terms(block, logits)], 1))
    return torch.cat(outputs)


def fit_on_rows(
    spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, weights: Tensor, rows: Tensor
) -> tuple[Head, NearestClass]:
    """Fit one head and its OOD score on `rows`, with every class weighing the same."""
    classes = int(labels.max()) + 1
    labels, weights = labels[rows], weights[rows]
    weights = weights / labels.bincount(weights)[labels] / classes
    means, variance = moments(embeddings, rows, labels, weights)
    # A value counts for more the less of its variance lies within the classes, as in Fisher's discriminant.
    # The extra tenth of the variance keeps that factor below ten.
    between_classes = (means - means.mean(0)).square().mean(0)
    relevance = variance / (1.1 * variance - between_classes + 1e-12)
    scale = standardising_scale(spec, variance) * relevance
    head = Head(len(variance), classes)
    head.centre = means.mean(0)
    head.scale = scale / (scale.square() @ variance + 1e-12).sqrt()

    def features(part: Tensor) -> Tensor:
        return float_rows(embeddings, rows[part]).sub_(head.centre).mul_(head.scale)

    head.weight, head.bias = fit_ridge(features, len(variance), labels, weights, PENALTY / len(rows) ** 0.5)
    ood_score = NearestClass(spec, classes)
    ood_score.origin = head.centre.clone()
    ood_score.scale = head.scale.clone()
    axes = _main_axes(
        float_rows(embeddings, rows[:AXIS_SAMPLE]).sub_(means[labels[:AXIS_SAMPLE]]).mul_(head.scale), classes
    )
    ood_score.variation[:, : axes.shape[1]] = axes
    ood_score.means = means[:, -spec.last_width :].clone()
    ood_score.centres = ood_score.project(means)
    return head, ood_score


def _main_axes(residuals: Tensor, classes: int) -> Tensor:
    """Approximate the first principal components of the residuals, by subspace iteration.

    At most a quarter of the directions that the rows span are taken, so that a small set keeps most of its variation.
    """
    axes = residuals[: max(0, min(VARIATIONS, (len(residuals) - classes) // 4, residuals.shape[1] // 4))].T
    for _ in range(2):
        axes = torch.linalg.qr(residuals.T @ (residuals @ axes)).Q
    return axes
