"""What `evaluate` measures, as `summary.json` holds it."""

import datetime

from model.bundle.schema import InspectionResults
from model.drift import Drift
from model.performance import inspection_measures, is_uneven
from model.prediction import Verdict
from model.record import Record
from model.text import counted, listed, printable, share
from model.uncertainty import Bin, Estimate
from training.data.manifest import Reason
from training.evaluation.intervals import Metric

MAY_HAVE_SEEN = "This model cannot tell which images it has seen. If these trained it, the results are too good."


class CalibrationMetrics(Record):
    """How well one kind of probability holds."""

    nll: Metric
    brier: Metric
    ece: Estimate
    ece_noise_floor: float
    bins: list[Bin]


class ClassMetrics(Record):
    name: str
    images: int
    precision: float | None  # None where the class was never the answer
    recall: float
    recall_interval: tuple[float, float]
    f1: float
    coverage: float
    mean_set_size: float


class VerdictMetrics(Record):
    images: int
    share: float
    top1: float | None = None  # None where no image got this verdict, or there are no labels


class MixedMetrics(Record):
    """Known and unrelated images together. An unrelated one is wrong whatever class it gets."""

    unrelated_share: float
    ece: Estimate
    ece_noise_floor: float
    sure_images: int  # with a class at 90% or more
    sure_top1: float | None


class UnrelatedMetrics(Record):
    images: int
    auroc: Estimate
    verdicts: dict[Verdict, float]
    sure: Estimate  # the share with a class at 90% or more
    mixed: MixedMetrics


class WholeSplit(Record):
    """The results on a test split including its copies and seen images, which is how others publish them."""

    images: int
    top1: Estimate
    ece: float


class RiskPoint(Record):
    """The error rate where only the most confident share of the images is answered."""

    answered: float
    risk: float


class Comparison(Record):
    """The model beside another one, on the images that are new to both."""

    model: str  # the other one
    may_have_seen: bool  # whether the other cannot tell which images it has seen
    images: int
    subjects: int
    top1: Estimate
    their_top1: Estimate
    difference: Estimate  # ours less theirs
    confident: Estimate  # the share of our answers that are confident
    their_confident: Estimate

    def __str__(self) -> str:
        gain = self.difference
        verdict = "Better than" if gain.low > 0 else "Worse than" if gain.high < 0 else "No clear difference from"
        text = (
            f"{verdict} {printable(self.model)}: {gain.as_points()}, {share(self.top1.value)} against "
            f"{share(self.their_top1.value)} on {counted(self.images, 'image')} that neither has seen. "
            f"{share(self.confident.value)} of its answers are confident, against {share(self.their_confident.value)}."
        )
        if self.may_have_seen:
            text += " The other model cannot tell which images it has seen, so it may be flattered."
        return text


class Timing(Record):
    hardware: str
    images_per_second: float
    latency_ms: float  # the median for one image with all its views


class BatchSummary(Record):
    """What can be said about a model's answers without labels."""

    model: str
    data: str
    date: datetime.date
    scored: str  # which part of the source
    may_have_seen: bool  # the model has no record of its images, so those could not be left out
    images: int
    left_out: dict[Reason, int]
    views: int
    classes: list[str]
    verdicts: dict[Verdict, VerdictMetrics]
    answer_mix: dict[str, float]  # the share of the images for which each class is the likeliest
    training_mix: dict[str, float]
    has_drift_reference: bool
    drift: Drift | None = None  # None where the model cannot tell, or the photos are too few

    @property
    def drift_sentence(self) -> str:
        """Say what the test for drift found, or why it could not be made."""
        if self.drift:
            return str(self.drift)
        if not self.has_drift_reference:
            return "This model cannot tell whether photos have drifted. Calibrating it again would let it."
        return "There are too few different new photos to tell whether they have drifted."

    def __str__(self) -> str:
        verdicts = listed(f"{share(found.share)} {verdict}" for verdict, found in self.verdicts.items())
        lines = [f"The answers to {counted(self.images, 'photo')} with no labels are {verdicts}."]
        lines += ["Accuracy cannot be measured without labels.", self.drift_sentence]
        return "\n".join(lines)


class LabelledSummary(BatchSummary):
    """What labels add, for every kind of model."""

    subjects: int
    top1: Estimate
    balanced: Estimate  # the mean of the recalls of the classes that are there
    against: Comparison | None = None
    timing: Timing

    def _closing_lines(self) -> list[str]:
        """Say what makes the results less sure, and how the model compares with another."""
        lines = [MAY_HAVE_SEEN] if self.may_have_seen else []
        if self.drift and self.drift.detected:
            lines.append(str(self.drift))
        if self.against:
            lines.append(str(self.against))
        return lines


class PassRate(Record):
    name: str
    images: int
    passed: Estimate


class InspectionSummary(LabelledSummary):
    """What `evaluate` measures for an inspection model. Its answers are not calibrated probabilities."""

    inspection: InspectionResults
    per_class: list[PassRate]

    def __str__(self) -> str:
        lines = [f"Measured on {self.scored}: {counted(self.images, 'image')}. Brackets give 95% intervals."]
        for name, estimate, basis, _ in inspection_measures(self.inspection, "", ""):
            lines.append(f"{name}: {estimate.as_share()}, from {basis}." if estimate else f"{name}: not measured.")
        return "\n".join([*lines, *self._closing_lines()])


class Summary(LabelledSummary):
    """What `evaluate` measures for a classifier."""

    whole_split: WholeSplit | None = None
    top1_single_view: Estimate
    top5: Estimate
    confident_wrong: Estimate | None  # the share of confident answers that are wrong; None if there is none
    macro_f1: Metric
    mcc: Metric | None  # None where the images are of one class
    temperature: float
    open: CalibrationMetrics  # the probabilities that are served, with room made for "none of these"
    calibrated: CalibrationMetrics  # closed-set
    raw: CalibrationMetrics  # closed-set, before the temperature
    ece_unless_unfamiliar: float | None
    promised_coverage: float
    coverage: Estimate
    mean_set_size: Metric
    unrelated: UnrelatedMetrics | None
    per_class: list[ClassMetrics]
    confusion: list[list[int]]
    risk_coverage: list[RiskPoint]
    parameters: int
    training_seconds: float

    @property
    def is_uneven(self) -> bool:
        """Say whether balanced accuracy should lead."""
        return is_uneven([row.images for row in self.per_class])

    def __str__(self) -> str:
        basis = counted(self.images, "image")
        if self.subjects < self.images:
            basis += f" of {counted(self.subjects, 'subject')} (different things or scenes)"
        accuracy = f"Accuracy {self.top1.as_share(2)}"
        if self.is_uneven:
            accuracy = f"Balanced accuracy {self.balanced.as_share(2)}, and plain accuracy {self.top1.as_share(2)}"
        lines = [f"Measured on {self.scored}: {basis}. Brackets give 95% intervals.", f"{accuracy}."]
        if whole := self.whole_split:
            lines.append(f"On the whole split of {whole.images:,}, copies included, it is {whole.top1.as_share(2)}.")
        confident = f"{share(self.verdicts[Verdict.CONFIDENT].share)} of the answers are confident"
        wrong = self.confident_wrong
        lines.append(f"{confident}, and {wrong.as_share()} of those are wrong." if wrong else f"{confident}.")
        lines.append(
            f"On average the probabilities are off by {self.calibrated.ece.value:.3f} (the ECE among the classes), "
            f"where a perfect model would show {self.calibrated.ece_noise_floor:.3f} by chance."
        )
        return "\n".join([*lines, *self._closing_lines()])
