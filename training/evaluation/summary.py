"""What `evaluate` measures, as `summary.json` holds it."""

import datetime

from model.bundle.schema import Bin
from model.prediction import Verdict
from model.record import Record
from model.uncertainty import Estimate
from training.data.manifest import Reason


class Calibrated(Record):
    """How well one kind of probability holds."""

    nll: Estimate
    brier: Estimate
    ece: Estimate
    ece_noise_floor: float
    bins: list[Bin]


class ClassFigures(Record):
    name: str
    images: int
    precision: float | None  # None where the class was never the answer
    recall: float
    f1: float
    coverage: float
    mean_set_size: float


class VerdictFigures(Record):
    images: int
    share: float
    top1: float | None  # None where no image got this verdict


class MixedFigures(Record):
    """Known and unrelated images together. An unrelated one is wrong whatever class it gets."""

    unrelated_share: float
    ece: Estimate
    ece_noise_floor: float
    sure_images: int  # with a class at 90% or more
    sure_top1: float | None


class UnrelatedFigures(Record):
    images: int
    auroc: Estimate
    verdicts: dict[Verdict, float]
    sure: Estimate  # the share with a class at 90% or more
    mixed: MixedFigures


class WholeSplit(Record):
    """With its copies and seen images, as published figures are."""

    images: int
    top1: Estimate
    ece: float


class RiskPoint(Record):
    """The error rate where only the most confident share of the images is answered."""

    answered: float
    risk: float


class Timing(Record):
    hardware: str
    images_per_second: float
    latency_ms: float  # the median for one image with all its views


class Summary(Record):
    model: str
    data: str
    date: datetime.date
    scored: str
    images: int
    left_out: dict[Reason, int]
    whole_split: WholeSplit | None
    views: int
    top1: Estimate
    top1_single_view: Estimate
    top5: Estimate
    macro_f1: Estimate
    mcc: Estimate
    temperature: float
    open: Calibrated  # the probabilities that are served, with room made for "none of these"
    calibrated: Calibrated  # closed-set
    raw: Calibrated  # closed-set, before the temperature
    ece_unless_unfamiliar: float | None
    promised_coverage: float
    coverage: Estimate
    mean_set_size: Estimate
    verdicts: dict[Verdict, VerdictFigures]
    unrelated: UnrelatedFigures | None
    classes: list[str]
    per_class: list[ClassFigures]
    confusion: list[list[int]]
    risk_coverage: list[RiskPoint]
    parameters: int
    training_seconds: float
    timing: Timing
