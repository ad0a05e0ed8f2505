"""Temperature scaling (Guo et al., arXiv 1706.04599)."""

import math

from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

LOG_RANGE = (math.log(0.02), math.log(50))
PRIOR_SPREAD = 1.5  # of the logarithm of the temperature


def fit_temperature(logits: Tensor, labels: Tensor, weights: Tensor) -> float:
    """Find the T that minimises the negative log-likelihood of softmax(logits / T). A subject has a weight of 1.

    n right answers justify a confidence of only about (n + 1) / (n + 2), by Laplace's rule of succession, so the labels
    are smoothed by that much. A wide prior around 1 settles what they leave open.
    """
    smoothing = 1 / (float(weights.sum()) + 2)

    def loss(log_t: float) -> float:
        each = functional.cross_entropy(logits / math.exp(log_t), labels, reduction="none", label_smoothing=smoothing)
        return (weights * each.double()).sum().item() + (log_t / PRIOR_SPREAD) ** 2 / 2

    return math.exp(minimize_scalar(loss, bounds=LOG_RANGE, method="bounded", options={"xatol": 1e-3}).x)


def modest_temperature(logits: Tensor) -> float:
    """Choose a temperature where none can be fitted: the surest of these answers gets odds of about four to one."""
    first, second = logits.topk(2).values.T
    return max(1, float((first - second).max()) / math.log(4 * (logits.shape[1] - 1)))
