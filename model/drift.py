"""Noticing that a batch of photos is more unusual than the photos that the model was measured on.

Each photo is ranked among the held-out photos that got the same answer, so a batch of one class is not drift. The mean
rank is an AUROC, where 0.5 means no difference. Photos with nearly the same layout count once, so a burst is not drift.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from model.bundle.schema import DriftReference, Metadata
from model.images.perceptual_hash import BIT_BYTES, hash_bits, low_frequencies, shrunk
from model.images.preprocessing import Pixels
from model.prediction import Prediction
from model.record import Record
from model.uncertainty import Share

MIN_AUROC = 0.7  # a smaller change seldom costs much accuracy
MIN_DEVIATIONS = 2.33  # standard errors above 0.5, which chance reaches once in a hundred batches
MIN_DRIFT_SUBJECTS = 10  # in the batch, and among the held-out photos
MAX_PHOTOS = 1000  # of a larger batch, an evenly spaced sample is enough
QUANTILES = (np.arange(20) + 0.5) / 20
CHANCE_MATCHES = 0.01  # the share of pairs of different subjects whose layouts are taken for one subject's


class Observation(Record):
    """What the test for drift needs to know about one answered photo."""

    answer: str  # the likeliest class
    none_of_these: Share
    layout: Annotated[str, Field(pattern=f"^[0-9a-f]{{{2 * BIT_BYTES}}}$")]  # its perceptual hash, in hexadecimal

    @classmethod
    def of(cls, prediction: Prediction, layout: str) -> "Observation":
        return cls(answer=prediction.top[0].label, none_of_these=prediction.none_of_these, layout=layout)


class Drift(Record):
    detected: bool
    auroc: float  # the chance that one of these photos is more unusual than a held-out one
    images: int
    subjects: int  # about how many different things they show

    def __str__(self) -> str:
        if self.detected:
            return (
                "These photos have drifted, so the model's accuracy and probabilities may not hold. As a batch they "
                f"are less familiar than the photos that it was measured on (AUROC {self.auroc:.2f}, where 0.5 is no "
                "difference and 1 the most). Measure the model on some that you label, by hand or in Teach. "
                "If it is still accurate enough, calibrate it on them, and otherwise train it again."
            )
        return (
            f"No drift was detected (AUROC {self.auroc:.2f}, where 0.5 is no difference). This test can miss a change."
        )


class DriftWatch:
    """An evenly spaced sample of a stream of answers of any length."""

    def __init__(self) -> None:
        self.sample: list[Observation] = []
        self._count = 0
        self._step = 1

    def add(self, prediction: Prediction, layout: str) -> None:
        """Note one more answer. When the sample is full, every second one is dropped."""
        if self._count % self._step == 0:
            self.sample.append(Observation.of(prediction, layout))
        self._count += 1
        if len(self.sample) == MAX_PHOTOS:
            self.sample = self.sample[::2]
            self._step *= 2


def layout_of(pixels: Pixels) -> str:
    """Hash the layout of the pixels that a model was given."""
    return hash_bits(low_frequencies(shrunk(Image.fromarray(pixels))).ravel()).tobytes().hex()


def measure_drift(batch: Sequence[Observation], metadata: Metadata) -> Drift | None:
    """Test a batch for drift. Return None if the model has no reference, or the photos show too few subjects."""
    reference = metadata.drift
    if not reference or len(batch) < MIN_DRIFT_SUBJECTS:
        return None
    sample = list(batch)[:: math.ceil(len(batch) / MAX_PHOTOS)]
    weights = 1 / (_layout_distances(sample) < reference.same_subject_bits).sum(1)
    subjects = weights.sum()
    if subjects < MIN_DRIFT_SUBJECTS:
        return None
    answers = _answers(sample, metadata.classes)
    differences = _unusualness(sample) - np.array(reference.class_means)[answers]
    auroc = float(np.average(np.interp(differences, reference.quantiles, QUANTILES), weights=weights))
    # A rank has a variance of 1/12. Chance moves the batch's mean rank, and it has also moved each class's mean.
    mix = np.bincount(answers, weights, len(metadata.classes)) / subjects
    error = math.sqrt((1 / subjects + (mix**2 / np.maximum(reference.class_subjects, 1)).sum()) / 12)
    detected = auroc >= max(MIN_AUROC, 0.5 + MIN_DEVIATIONS * error)
    return Drift(detected=detected, auroc=auroc, images=len(batch), subjects=round(subjects))


def drift_reference(
    held_out: Sequence[Observation], subjects: Sequence[int], classes: list[str]
) -> DriftReference | None:
    """Summarise the held-out photos for later tests, or return None if they show too few subjects."""
    if len(set(subjects)) < MIN_DRIFT_SUBJECTS:
        return None
    answers = _answers(held_out, classes)
    unusualness = _unusualness(held_out)
    numbers = np.array(subjects)
    members = [answers == number for number in range(len(classes))]
    # The overall mean counts as one more photo of each class, which settles a class that was seldom the answer.
    means = np.array([np.append(unusualness[own], unusualness.mean()).mean() for own in members])
    step = math.ceil(len(held_out) / MAX_PHOTOS)
    same_class = answers[::step, None] == answers[::step]
    other_subject = numbers[::step, None] != numbers[::step]
    distances = _layout_distances(held_out[::step])[same_class & other_subject]
    return DriftReference(
        class_means=means.round(4).tolist(),
        class_subjects=[len(set(numbers[own])) for own in members],
        quantiles=np.quantile(unusualness - means[answers], QUANTILES).round(4).tolist(),
        same_subject_bits=max(1, int(np.quantile(distances, CHANCE_MATCHES))) if len(distances) else 1,
    )


def _answers(batch: Sequence[Observation], classes: list[str]) -> NDArray[np.int64]:
    """Number each photo's answer."""
    number = {name: index for index, name in enumerate(classes)}
    return np.array([number[photo.answer] for photo in batch])


def _unusualness(batch: Sequence[Observation]) -> NDArray[np.float64]:
    """Compute the log-odds of each photo's "none of these"."""
    none = np.clip([photo.none_of_these for photo in batch], 1e-300, 1 - 1e-15)
    return np.log(none) - np.log1p(-none)


def _layout_distances(batch: Sequence[Observation]) -> NDArray[np.uint8]:
    """Count, for every pair of photos, the bits in which their layouts differ."""
    bits = np.frombuffer(bytes.fromhex("".join(photo.layout for photo in batch)), np.uint8).reshape(len(batch), -1)
    return np.bitwise_count(bits[:, None] ^ bits).sum(-1, np.uint8)
