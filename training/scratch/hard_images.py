"""Which training images the network finds hard, so that an epoch can spend more of its steps on them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from training.distributed import Process

OWN_SHARE = 0.75  # with less of its own label left after CutMix, an answer says little about the image


class HardImages(nn.Module):
    """Tracks each image's running margin, which is its own logit less the best other one."""

    margins: Tensor
    seen: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("margins", torch.zeros(count))
        self.register_buffer("seen", torch.zeros(2, count), persistent=False)  # this epoch's sums and counts

    def observe(self, rows: Tensor, labels: Tensor, logits: Tensor, targets: Tensor) -> None:
        """Add a batch's margins to this epoch's sums."""
        logits = logits.detach().float()
        own = labels[:, None]
        margins = logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(1)
        counted = (targets.gather(1, own)[:, 0] >= OWN_SHARE * targets.sum(1)).float()
        self.seen.index_add_(1, rows, torch.stack([margins * counted, counted]))

    def end_epoch(self, process: Process) -> None:
        """Move each running margin halfway to this epoch's mean."""
        sums, counts = process.summed(self.seen)
        self.margins.lerp_(sums / counts.clamp_min(1), 0.5 * (counts > 0))
        self.seen.zero_()

    def draw(self, focus: float, generator: np.random.Generator) -> NDArray[np.int64]:
        """Draw an epoch's rows in a random order. `focus` is the share of them that goes by hardness.

        Chances grow with the square of the rank, so a mislabelled image gets at most three times an even share.
        """
        margins = self.margins.cpu().numpy()
        ranked = np.sort(margins)
        harder = (ranked.searchsorted(margins, "left") + ranked.searchsorted(margins, "right")) / 2 / len(margins)
        by_hardness = (1 - harder) ** 2
        order = generator.permutation(len(margins))
        shares = (1 - focus + focus * by_hardness / by_hardness.mean())[order]
        # Evenly spaced picks give each image its share to within one, where independent draws would clump.
        picks = shares.cumsum()[:-1].searchsorted(np.arange(len(margins)) + generator.random())
        return generator.permutation(order[picks])
