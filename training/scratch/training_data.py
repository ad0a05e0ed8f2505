"""The pixels and labels that the training loop holds in memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from model.images.preprocessing import Preprocessing
from training.data.manifest import Row, labels_of, pixels_of
from training.data.splits import Splits
from training.progress import Progress


@dataclass(frozen=True)
class Labelled:
    pixels: Tensor  # (N, S, S, 3) bytes
    labels: Tensor  # (N,)

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class TrainingData:
    classes: list[str]
    train: Labelled
    held_out: Labelled
    unrelated: Tensor | None


def load_pixels(splits: Splits, classes: list[str], preprocessing: Preprocessing, progress: Progress) -> TrainingData:
    """Decode every image of the splits into memory."""

    def gathered(rows: list[Row]) -> Tensor:
        pixels = torch.empty(len(rows), preprocessing.size, preprocessing.size, 3, dtype=torch.uint8)
        for target, batch in zip(pixels.split(64), pixels_of(rows, preprocessing, 64, progress), strict=True):
            target.copy_(batch)
        return pixels

    train, held_out = (Labelled(gathered(rows), labels_of(rows, classes)) for rows in (splits.train, splits.held_out))
    return TrainingData(classes, train, held_out, gathered(splits.unrelated) if splits.unrelated else None)
