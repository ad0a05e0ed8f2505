"""What a model keeps about its owner's images. It is stored in a file of its own, which is never published."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

HASH_BYTES = 21
Hashes = NDArray[np.uint8]  # (N, HASH_BYTES), perceptual


def _no_hashes() -> Hashes:
    return np.zeros((0, HASH_BYTES), np.uint8)


@dataclass(frozen=True)
class SeenImages:
    """The images that a model must not be scored on. Each field is stored as an array of the same name."""

    trained: Hashes = field(default_factory=_no_hashes)
    calibrated: Hashes = field(default_factory=_no_hashes)

    @property
    def knows_training_images(self) -> bool:
        """Say whether the record is there. A published model has none, and nor does one of format 1."""
        return len(self.trained) > 0


@dataclass(frozen=True)
class CrossValidation:
    """Each training image's scores from the fold that left its subject out."""

    digests: NDArray[np.uint8]  # (N, 16)
    labels: NDArray[np.int64]
    subjects: NDArray[np.int64]
    logits: NDArray[np.float32]
    familiarity: NDArray[np.float32]
