"""What a model keeps about its owner's images. It is stored in a file of its own, which is never published."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.images.perceptual_hash import SIDE

HASH_BYTES = 21
Hashes = NDArray[np.uint8]  # (N, HASH_BYTES), perceptual
# A picture as its pixels are compared: its hash, a checksum of how it was saved, its short side, and a small copy.
THUMBNAIL = np.dtype([("hash", "u1", HASH_BYTES), ("encoding", "<u4"), ("side", "<u4"), ("rgb", "u1", (SIDE, SIDE, 3))])
Thumbnails = NDArray[Any]


@dataclass(frozen=True)
class SeenImages:
    """The images that a model must not be scored on. Each field is stored as an array of the same name.

    Every image has a hash. Those of a fixed camera, which hashes cannot tell apart, have a `THUMBNAIL` too, as bytes.
    """

    trained: Hashes = field(default_factory=lambda: np.zeros((0, HASH_BYTES), np.uint8))
    calibrated: Hashes = field(default_factory=lambda: np.zeros((0, HASH_BYTES), np.uint8))
    trained_thumbnails: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    calibrated_thumbnails: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))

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
