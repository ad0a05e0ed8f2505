"""What a bundle's JSON file holds. Released fields keep their meaning: people have stored them."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from model.images.preprocessing import Preprocessing
from model.networks.architecture import Architecture
from model.record import Record

FORMAT_VERSION = 1
Share = Annotated[float, Field(ge=0, le=1)]


class Calibration(Record):
    temperature: float = Field(gt=0)
    set_cutoff: Share  # a class with at least this probability is in the prediction set
    coverage: Share  # what the sets can promise, given how many images fitted the cutoff
    familiarity_cutoff: float  # an image that scores less is unfamiliar
    confident_cutoff: float  # one that scores less is not familiar enough for a set of one class


class Bin(Record):
    """Images whose top probability fell in one of the equal-width bins."""

    count: NonNegativeInt
    correct: NonNegativeInt
    confidence: Share  # their mean top probability; 0 in an empty bin


class HeldOut(Record):
    """How the model did on images that it did not train on."""

    confusion: list[list[NonNegativeInt]]  # [true class][answer]
    bins: list[Bin] = Field(min_length=1)
    raw_bins: list[Bin] = Field(min_length=1)  # before the temperature

    @property
    def count(self) -> int:
        return sum(map(sum, self.confusion))

    @property
    def accuracy(self) -> float:
        return sum(row[index] for index, row in enumerate(self.confusion)) / self.count

    def bin_of(self, confidence: float) -> Bin:
        return self.bins[min(int(confidence * len(self.bins)), len(self.bins) - 1)]


def binned_error(bins: list[Bin]) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, weighted by count."""
    return sum(abs(b.correct - b.confidence * b.count) for b in bins) / sum(b.count for b in bins)


class Epoch(Record):
    number: int
    train_loss: float
    held_out_loss: float  # cross-entropy, one view, no temperature
    held_out_accuracy: float
    seconds: float
    images_per_second: float


class DataOrigin(Record):
    fingerprint: str
    train_images: int
    held_out_images: int
    unrelated_images: int
    groups: dict[str, tuple[str, ...]]  # class -> the folders that were merged into it
    # Hashes of a few training images, by which `evaluate` knows the training folder even after it was added to.
    markers: list[str]
    # Where the folder had no test split: an image whose hash is at most its class's cutoff is a test image.
    test_cutoffs: dict[str, str]


class Origin(Record):
    recipe: dict[str, Any]
    seed: int
    data: DataOrigin
    curve: list[Epoch]
    parameters: int
    hardware: str


class Metadata(Record):
    format_version: int = FORMAT_VERSION
    architecture: Architecture
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    calibration: Calibration
    held_out: HeldOut
    origin: Origin

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        count, confusion = len(self.classes), self.held_out.confusion
        if len(set(self.classes)) != count:
            raise ValueError("a class name is repeated")
        if {len(confusion), *map(len, confusion)} != {count} or not self.held_out.count:
            raise ValueError("the confusion counts do not match the classes")
        return self
