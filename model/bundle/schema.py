"""What a bundle's JSON file holds. Released fields keep their meaning: people have stored them."""

import math
from collections.abc import Sized
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from model.bundle.legacy import SampledImages
from model.images.preprocessing import Preprocessing
from model.networks.architecture import Architecture
from model.record import Record
from model.text import counted, share
from model.uncertainty import Bin, Estimate, Share, subjects_to_promise

FORMAT_VERSION = 4
MIN_SUBJECTS = 3  # a class needs this many to be measured; with fewer, leaving one out changes it too much


class NoneOfThese(Record):
    """A logistic curve from the OOD score to the probability that an image shows no class."""

    prior: float = Field(gt=0, lt=1)  # the share of such images that the curve expects
    slope: float = Field(gt=0)
    even_at: float  # the score at which the probability is a half
    # What `calibrate` needs to fit the curve again without new outliers:
    synthetic_score: float  # a typical OOD score of a synthetic outlier, which is nothing like the classes
    outlier_quantiles: list[float] = []  # of the real outliers that fitted it
    outlier_count: NonNegativeInt = 0

    def score_at(self, probability: float) -> float:
        """Find the OOD score at which "none of these" has this probability."""
        return self.even_at - math.log(probability / (1 - probability)) / self.slope


class Promise(Record):
    """For one class: the share of its images whose prediction set holds it."""

    wanted: Share
    promised: Share  # lower than `wanted` if the class has too few subjects


class ErrorLimit(Record):
    """The share of confident answers that the user allows to be wrong."""

    wanted: Share
    supported: bool  # whether the held-out record shows that the limit is kept
    subjects_needed: int | None = None  # about how many would support it; None if it is, or no number would


class PassMark(Record):
    """For an inspection model: the threshold at which a part passes, and what it promises about good parts."""

    normal: NonNegativeInt  # the number of the class of good parts
    threshold: float  # the least OOD score that passes
    wanted: float = Field(gt=0, lt=1)  # the share of good parts that may fail
    promised: Share  # the share that it can promise: `wanted`, or more if the subjects are too few, up to 1
    subjects: NonNegativeInt  # the good ones that set the threshold

    @property
    def subjects_lacking(self) -> int:
        """Count the further subjects with which the wanted share could be promised."""
        return max(0, max(MIN_SUBJECTS, subjects_to_promise(self.wanted)) - self.subjects)

    @property
    def promise(self) -> str:
        """Say what share of good parts will fail, and how many more subjects would help if they are too few."""
        if not self.subjects_lacking:
            return f"Expect about {share(self.wanted)} of good parts to fail, or fewer, in photos like these."
        instead = "Nothing can be promised, and new good parts may all fail."
        if self.promised < 1:
            instead = f"What can be promised is at most {share(self.promised)}."
        return (
            f"With {counted(self.subjects, 'good subject')}, there are too few subjects to promise that at most "
            f"{share(self.wanted)} of good parts will fail. {instead} "
            f"It would take {counted(self.subjects_lacking, 'more subject')}."
        )


class Calibration(Record):
    temperature: float = Field(gt=0)
    set_cutoff: Share  # a class with at least this closed-set probability is in the prediction set
    rare_cutoffs: dict[NonNegativeInt, Share] = {}  # lower cutoffs for single classes, by class number
    catch: dict[NonNegativeInt, Promise] = {}  # the coverage of each class that `answers.catch` names
    unmeasured: list[NonNegativeInt] = []  # classes with no record on new subjects, and so never confident
    min_set_size: Literal[1, 2] = 1  # 2 where no record shows that even its surest answers hold
    coverage: Share  # what the sets can promise, given how many subjects fitted the cutoff
    none_of_these: NoneOfThese
    confident_at: Share = 0.9  # the least probability of a confident answer
    max_error: ErrorLimit | None = None  # what set `confident_at`, if anything did
    inspection: PassMark | None = None

    @property
    def is_calibrated(self) -> bool:
        """Say whether the probabilities were calibrated. With too few subjects they are not, nor for an inspection."""
        return self.coverage > 0


class ConfidenceRange(Record):
    """Images whose top probability, as it is shown, fell between two limits."""

    low: Share
    high: Share
    count: NonNegativeInt
    correct: NonNegativeInt


class InspectionResults(Record):
    """How an inspection model did on good and faulty parts. What the photos could not measure is None."""

    good: NonNegativeInt  # photos
    faulty: NonNegativeInt
    false_alarms: Estimate | None  # the share of good parts that failed
    missed_faults: Estimate | None  # the share of faulty parts that passed
    auroc: Estimate | None


class HeldOut(Record):
    """How the model did on subjects that it did not train on. Where none could be left out, the counts are 0."""

    top1: Estimate | None
    balanced: Estimate | None = None  # the mean of the recalls
    recalls: list[Estimate | None] = []  # by class; None where it was not measured
    same_subjects: Estimate | None = None  # the accuracy where other photos of an image's subject did train
    confident: Estimate | None = None  # the share of answers that are confident
    confident_wrong: Estimate | None = None  # the share of confident answers that are wrong
    inspection: InspectionResults | None = None
    subjects: list[NonNegativeInt]  # by class
    model_chosen: NonNegativeInt = 0  # photos that trained, but are not counted here because a model picked them
    out_of_fold: bool = False  # each image was scored by a head that was fitted on the others
    confusion: list[list[NonNegativeInt]]  # [true class][answer]
    bins: list[Bin] = Field(min_length=1)  # closed-set
    raw_bins: list[Bin] = Field(min_length=1)  # before the temperature
    ranges: list[ConfidenceRange] = Field(min_length=1)

    @property
    def count(self) -> int:
        return sum(b.count for b in self.bins)

    @property
    def accuracy(self) -> float:
        return sum(row[index] for index, row in enumerate(self.confusion)) / self.count

    @property
    def kind(self) -> str:
        return "cross-validated" if self.out_of_fold else "held-out"

    def range_of(self, confidence: float) -> ConfidenceRange:
        """Find the record of the answers that were about this sure."""
        return next((found for found in self.ranges if confidence < found.high), self.ranges[-1])


class SplitAccuracy(Record):
    """How the model did on a split that the user set apart."""

    top1: Estimate
    balanced: Estimate | None = None
    recalls: list[Estimate | None] = []
    images: int
    class_images: list[NonNegativeInt] = []
    subjects: int
    inspection: InspectionResults | None = None


class DriftReference(Record):
    """How unusual the held-out photos were, for comparing later batches with. It describes no single photo.

    A photo's unusualness is the log-odds of its "none of these".
    """

    class_means: list[float]  # of the photos that got each answer
    class_subjects: list[NonNegativeInt]  # how many subjects stand behind each mean
    quantiles: list[float] = Field(min_length=2)  # of the differences from those means
    same_subject_bits: int  # two photos whose hashes differ in fewer bits are taken to show one subject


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
    groups: dict[str, tuple[str, ...]] = {}  # class -> the folders that were merged into it
    near_copies: bool = True  # whether they count as the same image
    sampled: SampledImages | None = None


class Origin(Record):
    recipe: dict[str, Any]
    seed: int
    data: DataOrigin
    curve: list[Epoch]  # empty for a pretrained backbone
    seconds: float
    parameters: int
    hardware: str
    recalibrated: bool = False


class Metadata(Record):
    format_version: int = FORMAT_VERSION
    architecture: Architecture
    classes: list[str] = Field(min_length=1)
    preprocessing: Preprocessing
    calibration: Calibration
    held_out: HeldOut
    test: SplitAccuracy | None = None
    val: SplitAccuracy | None = None  # from scratch, that split is among the held-out images
    class_images: list[NonNegativeInt]  # how many different pictures of each class it trained on
    one_scene: bool = False  # whether all classes were photographed in one scene, as by a fixed camera
    drift: DriftReference | None = None
    origin: Origin

    @property
    def unmeasured(self) -> list[str]:
        """Name the classes whose accuracy was not measured, and which are therefore never confident."""
        return [self.classes[number] for number in self.calibration.unmeasured]

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        """Check that everything that is kept by class fits the list of classes."""
        count = len(self.classes)
        rules = self.calibration
        if len(set(self.classes)) != count:
            raise ValueError("a class name is repeated")
        if bool(rules.inspection) != (self.architecture.kind == "inspection"):
            raise ValueError("the calibration is for another kind of model")
        if count <= (rules.inspection.normal if rules.inspection else 1):
            raise ValueError("there are too few classes")
        by_class: list[Sized] = [self.held_out.confusion, *self.held_out.confusion, self.held_out.subjects]
        by_class += [self.drift.class_means, self.drift.class_subjects] if self.drift else []
        if any(len(values) != count for values in (*by_class, self.class_images)):
            raise ValueError("the counts by class do not match the classes")
        if any(number >= count for number in (*rules.rare_cutoffs, *rules.catch, *rules.unmeasured)):
            raise ValueError("a cutoff is for none of the classes")
        return self
