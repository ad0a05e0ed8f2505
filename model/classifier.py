"""A bundle on a device, ready to answer."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from model.bundle.storage import Bundle, load_bundle
from model.class_activation_map import class_activation_map
from model.device import pick_device
from model.errors import UnreadableImage
from model.images.prefetch import prefetched
from model.images.preprocessing import Pixels
from model.images.reader import ImageInput, read_image
from model.networks.test_time_augmentation import as_images
from model.prediction import TOP, Prediction, calibrated, judge, predictions
from model.scorer import Scorer, Scores

Item = TypeVar("Item")


@dataclass(frozen=True)
class Examination:
    """An answer with all that the page shows beside it. Classes are numbered in the bundle's order."""

    prediction: Prediction
    ranking: list[int]
    probabilities: list[float]
    raw_probabilities: list[float]  # plain softmax
    rival: int  # the top class itself, if the model has no other
    # Over the part that the network saw: the evidence for the top class against the rival, or for an inspection model,
    # how far each place is past the threshold.
    evidence: NDArray[np.float32]


class Explanation(NamedTuple):
    """A prediction, and a square map that stretches over the whole photo.

    For an inspection model, the map is positive at the places that made the part fail. Its unit is the standard
    deviation of good parts' scores. For other models, it is positive where the photo speaks for the top class, and
    negative where it speaks for the runner-up.
    """

    prediction: Prediction
    map: NDArray[np.float32]


class Classifier:
    def __init__(self, bundle: Bundle, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self.metadata = bundle.metadata
        self.device = device
        preprocessing = bundle.metadata.preprocessing
        self.scorer = Scorer(bundle.network, bundle.ood_score, preprocessing.views, device, dtype)
        self.batch_size = self.scorer.batch_size(preprocessing.size)

    @classmethod
    def load(cls, folder: Path | str | None = None, device: str | None = None) -> Self:
        """Load the model in `folder`, or the shipped one, onto the named device or the best one present."""
        chosen = pick_device(device)
        return cls(load_bundle(folder), chosen)

    def pixels(self, image: ImageInput) -> Pixels:
        """Read an image, and shrink it to the square of bytes that the network takes."""
        preprocessing = self.metadata.preprocessing
        return preprocessing.pixels(read_image(image, preprocessing.size))

    def predict(self, path: ImageInput, top: int = TOP) -> Prediction:
        """Classify a path, bytes, an open file, a PIL image or an RGB array. Raise `UnreadableImage` with the cause."""
        return self.predict_pixels([self.pixels(path)], top)[0]

    def predict_many(self, images: Iterable[ImageInput], top: int = TOP) -> list[Prediction]:
        """Classify images in order. Raise `UnreadableImage` at the first that cannot be read, and name it."""
        one_array = getattr(images, "ndim", 1) not in (1, 4)  # a column of paths has one axis, a stack of pictures four
        if isinstance(images, str | bytes | os.PathLike) or one_array or hasattr(images, "seek"):
            raise TypeError("predict_many takes a list of images; give one image to predict")

        def named(image: ImageInput, name: object) -> Pixels:
            try:
                return self.pixels(image)
            except UnreadableImage as error:
                raise type(error)(f"{name}: {error}") from None

        # Only paths wait for the decoding threads. The caller may close or reuse anything else once it is taken.
        items = (
            image if isinstance(image, str | os.PathLike) else named(image, f"image {number}")
            for number, image in enumerate(images)
        )
        answers = []
        for _, outcome in self.outcomes(
            items, lambda item: item if isinstance(item, np.ndarray) else named(item, item), top
        ):
            if isinstance(outcome, UnreadableImage):
                raise outcome
            answers.append(outcome)
        return answers

    def outcomes(
        self, items: Iterable[Item], pixels_of: Callable[[Item], Pixels], top: int = TOP
    ) -> Iterator[tuple[Item, Prediction | UnreadableImage]]:
        """Yield each item with its answer or its error, in order. Later items are decoded while earlier ones run."""
        for batch in prefetched(pixels_of, items, self.scorer.stream_size(self.metadata.preprocessing.size)):
            readable = [found for _, found in batch if not isinstance(found, UnreadableImage)]
            answers = iter(self.predict_pixels(readable, top))
            for item, found in batch:
                yield item, found if isinstance(found, UnreadableImage) else next(answers)

    def predict_pixels(self, pixels: Sequence[Pixels], top: int = TOP) -> list[Prediction]:
        """Classify images that `pixels` has prepared. Each answer lists the `top` likeliest classes."""
        if top < 1:
            raise ValueError(f"top is a number of classes, 1 or more, not {top}")
        if not len(pixels):
            return []
        stack = np.stack(pixels)
        side = self.metadata.preprocessing.size
        if stack.shape[1:] != (side, side, 3) or stack.dtype != np.uint8:
            raise ValueError(f"this model takes uint8 pixels of {side} x {side} x 3; give other images to predict_many")
        judgement = judge(self.scorer.score(torch.from_numpy(stack)), self.metadata.calibration)
        return predictions(judgement, self.metadata, top)

    @torch.no_grad()
    def examine(self, pixels: Pixels, rival: int | None = None, top: int = TOP) -> Examination:
        """Answer one image, with the evidence for its top class against `rival`, which is by default the runner-up."""
        by_view, maps = self.scorer(as_images(torch.tensor(pixels[None], device=self.device)))
        scores = Scores(*(part.cpu() for part in by_view.averaged()))
        judgement = judge(scores, self.metadata.calibration)
        ranking = judgement.closed[0].argsort(descending=True, stable=True).tolist()
        if rival is None or rival not in ranking[1:]:
            rival = ranking[min(1, len(ranking) - 1)]
        contrast = torch.zeros(len(ranking), device=self.device)
        contrast[ranking[0]], contrast[rival] = 1, -1
        evidence = class_activation_map(self.scorer.network, maps, contrast)
        if mark := self.metadata.calibration.inspection:
            evidence += mark.threshold  # OOD scores fall as the anomaly map rises
            if judgement.passes(mark.normal)[0]:
                evidence = evidence.clip(max=0)  # even a good part has a stray place or two past the threshold
        return Examination(
            prediction=predictions(judgement, self.metadata, top)[0],
            ranking=ranking,
            probabilities=judgement.probabilities[0].tolist(),
            raw_probabilities=calibrated(scores.logits[0], 1).tolist(),
            rival=rival,
            evidence=evidence,
        )

    def explain(self, image: ImageInput, top: int = TOP) -> Explanation:
        """Answer one image, with a map of the places that decided it. The map is 0 on any margin that was cropped."""
        preprocessing = self.metadata.preprocessing
        picture = read_image(image, preprocessing.size)
        return self.explain_pixels(preprocessing.pixels(picture), picture.size, top)

    def explain_pixels(self, pixels: Pixels, photo_size: tuple[int, int], top: int = TOP) -> Explanation:
        """Explain what `pixels` returned for a photo of this width and height."""
        found = self.examine(pixels, top=top)
        left, upper, right, lower = self.metadata.preprocessing.box(*photo_size)
        side = len(found.evidence)
        across = side * left / (right - left)
        down = side * upper / (lower - upper)
        extent = (-across, -down, side + across, side + down)
        whole = Image.fromarray(found.evidence).transform(
            (side, side), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
        )
        return Explanation(found.prediction, np.array(whole))
