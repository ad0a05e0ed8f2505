"""A bundle on a device, ready to answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from model.bundle import Bundle, load_bundle
from model.device import fast_dtype, pick_device
from model.images import read_image
from model.prediction import Prediction, predictions
from model.preprocessing import Pixels
from model.scorer import Scorer


class Classifier:
    def __init__(self, bundle: Bundle, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self.metadata = bundle.metadata
        self.device = device
        views = bundle.metadata.preprocessing.views
        self.scorer = Scorer(bundle.network, bundle.familiarity, views, device, dtype or fast_dtype(device))

    @classmethod
    def load(cls, folder: Path | str | None = None, device: str | None = None) -> Self:
        """The bundle in `folder` or the shipped one, on the named device or the best one present."""
        chosen = pick_device(device)
        return cls(load_bundle(folder), chosen)

    def predict(self, path: Path | str) -> Prediction:
        """Raises `UnreadableImage` with the cause."""
        return self.predict_pixels([self.metadata.preprocessing.pixels(read_image(Path(path)))])[0]

    def predict_pixels(self, pixels: Sequence[Pixels]) -> list[Prediction]:
        if not pixels:
            return []
        return predictions(self.scorer.score(torch.from_numpy(np.stack(pixels))), self.metadata)
