"""Temperature scaling (Guo et al., arXiv 1706.04599)."""

import math

from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

LOG_RANGE = (math.log(0.02), math.log(50))
PRIOR_SPREAD = 0.5  # of the logarithm of the temperature


def fit_temperature(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> float:
    """The T that minimises the negative log-likelihood of softmax(logits / T), with care where images are few.

    n right answers justify a confidence of only about (n + 1) / (n + 2), by Laplace's rule of succession, so the labels
    are smoothed by that much. A prior holds T near 1 until the images outweigh it.
    """
    smoothing, shares = 1 / (len(labels) + 2), 1 if weights is None else weights / weights.mean()

    def loss(log_t: float) -> float:
        each = functional.cross_entropy(logits / math.exp(log_t), labels, reduction="none", label_smoothing=smoothing)
        return (shares * each.double()).sum().item() + (log_t / PRIOR_SPREAD) ** 2 / 2

    return math.exp(minimize_scalar(loss, bounds=LOG_RANGE, method="bounded", options={"xatol": 1e-3}).x)
