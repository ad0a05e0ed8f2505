"""Temperature scaling (Guo et al., arXiv 1706.04599)."""

import math

from scipy.optimize import brentq, minimize_scalar
from torch import Tensor
from torch.nn import functional

from model.prediction import calibrated

LOG_RANGE = (math.log(0.02), math.log(50))


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The T that minimises the negative log-likelihood of softmax(logits / T).

    Where every image is right, the likelihood rises for ever as T falls. But n right answers justify a confidence
    of only (n + 1) / (n + 2), by Laplace's rule of succession, so T stops where the mean confidence reaches that.
    """
    logits = logits.double()
    justified = (len(labels) + 1) / (len(labels) + 2)

    def loss(log_t: float) -> float:
        return functional.cross_entropy(logits / math.exp(log_t), labels).item()

    def excess_confidence(log_t: float) -> float:
        return calibrated(logits, math.exp(log_t)).amax(-1).mean().item() - justified

    low, high = LOG_RANGE
    if excess_confidence(low) > 0 > excess_confidence(high):
        low = brentq(excess_confidence, low, high)
    return math.exp(minimize_scalar(loss, bounds=(low, high), method="bounded").x)
