"""Focal loss (Lin et al., arXiv 1708.02002) for soft labels."""

from torch import Tensor


def focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """Compute the mean over images of -sum_k t_k (1 - p_k)^gamma log p_k.

    Each class has its own focusing factor, so the loss is linear in the targets: a CutMix label costs exactly the
    mix of its two classes' losses. At gamma 0 it is cross-entropy.
    """
    log_p = logits.float().log_softmax(-1)
    doubt = (-log_p.expm1()).clamp_min(1e-12)  # 1 - p; at exactly 0 a gamma under 1 has no gradient
    return -(targets * doubt**gamma * log_p).sum(-1).mean()


def smooth_labels(targets: Tensor, smoothing: float) -> Tensor:
    """Spread a share of each label evenly over all the classes."""
    return targets * (1 - smoothing) + smoothing / targets.shape[-1]
