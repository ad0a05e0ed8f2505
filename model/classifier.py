"""A bundle on a device, ready to answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from model.bundle.storage import Bundle, load_bundle
from model.device import fast_dtype, pick_device
from model.images.preprocessing import Pixels
from model.images.reader import read_image
from model.networks.class_activation_map import Examination, class_activation_maps
from model.networks.test_time_augmentation import as_images
from model.prediction import Prediction, calibrated, predictions
from model.scorer import Scorer, Scores


class Classifier:
    def __init__(
        self, bundle: Bundle, device: torch.device, dtype: torch.dtype | None = None, *, autograd: bool = True
    ) -> None:
        """Without `autograd`, the map leaves out the one estimate that needs a backward pass."""
        self.metadata = bundle.metadata
        self.device, self.autograd = device, autograd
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

    @torch.no_grad()
    def examine(self, pixels: Pixels) -> Examination:
        """The answer and its evidence, from one pass through the network."""
        logits, familiarity, stages = self.scorer(as_images(torch.tensor(pixels[None], device=self.device)))
        scores = Scores(logits.cpu(), familiarity.cpu())
        return Examination(
            prediction=predictions(scores, self.metadata)[0],
            probabilities=calibrated(scores.logits[0], self.metadata.calibration.temperature).tolist(),
            raw_probabilities=calibrated(scores.logits[0], 1).tolist(),
            evidence=class_activation_maps(self.scorer.network, [stage[0] for stage in stages], self.autograd),
        )
