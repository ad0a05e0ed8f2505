"""Learning to tell unrelated images apart without changing any class probability."""

from torch import Tensor
from torch.nn import functional

WEIGHT = 0.5  # beside the focal loss


def relatedness_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute a logistic loss on each image's mean logit. An unrelated image has targets that are all zero.

    Softmax ignores the mean, so it is a spare output. Sharing features between such an output and the classes is
    from Bitterwolf et al., arXiv 2206.09880.
    """
    return WEIGHT * functional.binary_cross_entropy_with_logits(logits.float().mean(-1), targets.sum(-1))
