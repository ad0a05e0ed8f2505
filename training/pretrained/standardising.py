"""The means and variances of embeddings, and the scale that evens them out."""

from collections import Counter

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.pretrained import PretrainedSpec
from training.pretrained.ridge import BLOCK


def float_rows(embeddings: Tensor, rows: Tensor) -> Tensor:
    """Copy some rows of the float16 embeddings as float32. The copy may be changed in place, which saves memory."""
    return embeddings.index_select(0, rows).float()


def moments(embeddings: Tensor, rows: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Compute each class's weighted mean embedding, and the variance over all classes. `weights` add up to 1."""
    origin = embeddings[rows[0]].float()  # near the mean, so that the squares lose no precision
    sums = torch.zeros(int(labels.max()) + 1, len(origin))
    squares = torch.zeros_like(origin)
    for part in torch.arange(len(rows)).split(BLOCK):
        block = float_rows(embeddings, rows[part]).sub_(origin)
        sums.addmm_(functional.one_hot(labels[part], len(sums)).T * weights[part], block)
        squares += weights[part] @ block.square_()
    return origin + sums / labels.bincount(weights)[:, None], (squares - sums.sum(0).square()).relu()


def standardising_scale(spec: PretrainedSpec, variance: Tensor) -> Tensor:
    """Compute a factor for each value of the embedding, so that every pooling has the same share of the variance.

    Within a pooling the values are evened out too, except for the bins of the colour histogram.
    """
    parts_of = Counter(part.pooling for part in spec.parts)
    scales = []
    for part, own in zip(spec.parts, variance.split(spec.widths), strict=True):
        evened = torch.ones_like(own) if part.pooling == "colour" else 1 / (own + 0.01 * own.mean() + 1e-12)
        scales.append((evened / (evened @ own * parts_of[part.pooling] * len(parts_of) + 1e-5)).sqrt())
    return torch.cat(scales)
