"""What `evaluate` measures, as `summary.json` holds it."""

import datetime

from model.prediction import Verdict
from model.record import Record
from model.text import counted, printable, share
from model.uncertainty import Bin, Estimate
from training.data.manifest import Reason
from training.evaluation.intervals import Figure

MAY_HAVE_SEEN = "This bundle cannot tell which images it has seen. If these trained it, the figures are too high."


class Calibrated(Record):
    """How well one kind of probability holds."""

    nll: Figure
    brier: Figure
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


class Comparison(Record):
    """With another model, on the images that are new to both."""

    model: str
    may_have_seen: bool
    images: int
    subjects: int
    top1: Estimate
    their_top1: Estimate
    difference: Estimate  # ours less theirs

    def __str__(self) -> str:
        gain = self.difference
        verdict = "Better than" if gain.low > 0 else "Worse than" if gain.high < 0 else "No clear difference from"
        return (
            f"{verdict} {printable(self.model)}: {gain.as_points()}, {share(self.top1.value)} against "
            f"{share(self.their_top1.value)} on {counted(self.images, 'image')} that neither has seen."
        ) + " That model cannot tell which it has seen, so it may be flattered." * self.may_have_seen


class Timing(Record):
    hardware: str
    images_per_second: float
    latency_ms: float  # the median for one image with all its views


class Summary(Record):
    model: str
    data: str
    date: datetime.date
    scored: str
    may_have_seen: bool  # the bundle has no hashes of its images, so those could not be left out
    images: int
    subjects: int
    left_out: dict[Reason, int]
    whole_split: WholeSplit | None
    against: Comparison | None
    views: int
    top1: Estimate
    top1_single_view: Estimate
    top5: Estimate
    macro_f1: Figure
    mcc: Figure | None  # None where the images are of one class
    temperature: float
    open: Calibrated  # the probabilities that are served, with room made for "none of these"
    calibrated: Calibrated  # closed-set
    raw: Calibrated  # closed-set, before the temperature
    ece_unless_unfamiliar: float | None
    promised_coverage: float
    coverage: Estimate
    mean_set_size: Figure
    verdicts: dict[Verdict, VerdictFigures]
    unrelated: UnrelatedFigures | None
    classes: list[str]
    per_class: list[ClassFigures]
    confusion: list[list[int]]
    risk_coverage: list[RiskPoint]
    parameters: int
    training_seconds: float
    timing: Timing

    def __str__(self) -> str:
        closed, whole = self.calibrated, self.whole_split
        of = f" of {counted(self.subjects, 'subject')}" * (self.subjects < self.images)
        lines = [
            f"Top-1 {self.top1.as_share(2)} on {counted(self.images, 'image')}{of} ({self.scored}). "
            + f"{MAY_HAVE_SEEN} " * self.may_have_seen
            + f"ECE {closed.ece.value:.4f} closed-set and {self.open.ece.value:.4f} open; "
            f"chance alone gives {closed.ece_noise_floor:.4f}."
        ]
        if whole:
            lines += [f"On the whole split of {whole.images:,}, copies included: top-1 {whole.top1.as_share(2)}."]
        return "\n".join(lines + [str(self.against)] * bool(self.against))
