"""From scores to an answer: calibrated probabilities, the prediction set and the verdict."""

from enum import StrEnum
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from model.bundle.schema import Calibration, Metadata, NoneOfThese
from model.record import Record
from model.scorer import Scores

TOP = 5
SURE = 0.9  # a set grows until it holds this share of the classes' probability, unless less is already confident
UNUSABLE = 1e30  # a score of this size counts as infinite
# In `inspect_parts`, a flaw has even odds at `even_at`. This far above it, over the slope, a part is just confidently
# good, since 2 asinh(4 / 3) = log(0.9 / 0.1). That is where the threshold lies.
THRESHOLD_ABOVE_EVEN = 4 / 3


class Verdict(StrEnum):
    CONFIDENT = "confident"
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"


VERDICTS = list(Verdict)


class ClassProbability(Record):
    label: str
    probability: float


class Prediction(Record):
    verdict: Verdict = Field(description="confident, uncertain, or unfamiliar where 'none of these' is likeliest.")
    prediction_set: list[str] = Field(description="The classes that cannot be ruled out, likeliest first. Never empty.")
    none_of_these: float = Field(
        description="The probability of no class at all. With all classes it adds up to 1. "
        "For an inspection model it only says how unusual the part is."
    )
    top: list[ClassProbability] = Field(description="The five likeliest classes, each a label and a probability.")


class Judgement(NamedTuple):
    """A batch of answers as tensors."""

    closed: Tensor  # (N, classes): the closed-set probabilities, given that the image shows one of the classes
    none_of_these: Tensor  # (N,)
    in_set: Tensor  # (N, classes), boolean
    verdict: Tensor  # (N,): its place in `Verdict`

    @property
    def probabilities(self) -> Tensor:
        return self.closed * (1 - self.none_of_these[:, None])

    @property
    def verdicts(self) -> list[Verdict]:
        return [VERDICTS[place] for place in self.verdict.tolist()]

    @property
    def is_confident(self) -> Tensor:
        return self.verdict == VERDICTS.index(Verdict.CONFIDENT)

    def passes(self, normal: int) -> Tensor:
        """Say which parts pass an inspection, by being confidently of the `normal` class."""
        return self.is_confident & (self.closed.argmax(1) == normal)


def calibrated(logits: Tensor, temperature: float, dtype: torch.dtype = torch.float64) -> Tensor:
    """Turn logits into closed-set probabilities."""
    return (logits.to(dtype) / temperature).softmax(-1)


def none_of_these(familiarity: Tensor, curve: NoneOfThese) -> Tensor:
    """Turn OOD scores into the probability that an image shows none of the classes."""
    # The cap keeps it under 1, so that dividing by one less it always gives the closed-set probabilities back.
    return (curve.slope * (curve.even_at - familiarity)).clamp(max=15).sigmoid()


def inspect_parts(if_flawed: Tensor, familiarity: Tensor, curve: NoneOfThese, normal: int) -> tuple[Tensor, Tensor]:
    """Turn an inspection model's scores into closed-set probabilities and "none of these".

    The OOD score alone sets the odds that a part is flawed, so a flaw fails whether or not it is a known fault.
    `if_flawed`, (N, classes), then divides that chance among the faults. Its column for the normal class holds the
    share of a flaw that is no known fault, which becomes "none of these".
    """
    # Far from the threshold the log-odds grow only slowly, so that even gross flaws can be ranked.
    log_odds = (2 * (curve.slope * (curve.even_at - familiarity)).asinh()).clamp(max=30)
    is_normal = torch.arange(if_flawed.shape[1]) == normal
    closed = torch.where(is_normal, -log_odds[:, None], if_flawed.log()).softmax(1)
    return closed, log_odds.sigmoid() * if_flawed[:, normal]


def prediction_sets(closed: Tensor, calibration: Calibration) -> Tensor:
    """Mark the classes that cannot be ruled out: the likeliest ones, and any other that reaches its cutoff."""
    numbers = range(closed.shape[1])
    cutoffs = closed.new_tensor([calibration.rare_cutoffs.get(k, calibration.set_cutoff) for k in numbers])
    sizes = torch.tensor([2 if k in calibration.unmeasured else calibration.min_set_size for k in numbers])
    least_mass = min(SURE, calibration.confident_at)
    ranked, order = closed.topk(len(numbers))
    needed = (ranked.cumsum(1) - ranked < least_mass) | (torch.arange(len(numbers)) < sizes[order[:, :1]])
    likeliest = torch.zeros_like(closed).scatter(1, order, needed.to(closed.dtype))  # TensorRT scatters no booleans
    return (likeliest > 0) | (closed >= cutoffs)


def judge(scores: Scores, calibration: Calibration, dtype: torch.dtype = torch.float64) -> Judgement:
    """Turn scores into probabilities, sets and verdicts. The ONNX file holds this code too, in float32."""
    logits, familiarity = (part.to(dtype) for part in scores)
    # An image with any score that is NaN or infinite is unfamiliar, and no class is ruled out for it.
    usable = logits.abs().sum(1) + familiarity.abs() < UNUSABLE
    closed = calibrated(logits.where(usable[:, None], 0), calibration.temperature, dtype)
    familiarity = familiarity.where(usable, -UNUSABLE)
    none = none_of_these(familiarity, calibration.none_of_these)
    if calibration.inspection:
        closed, unknown = inspect_parts(closed, familiarity, calibration.none_of_these, calibration.inspection.normal)
        none = unknown.where(usable, none)
    in_set = prediction_sets(closed, calibration) | ~usable[:, None]
    top = closed.amax(1) * (1 - none)
    in_doubt = (in_set.sum(1) > 1) | (top < calibration.confident_at)
    verdict = torch.where(in_doubt, VERDICTS.index(Verdict.UNCERTAIN), VERDICTS.index(Verdict.CONFIDENT))
    return Judgement(closed, none, in_set, torch.where(none > top, VERDICTS.index(Verdict.UNFAMILIAR), verdict))


def predictions(judgement: Judgement, metadata: Metadata, top: int = TOP) -> list[Prediction]:
    """Turn a batch of answers into records, each of which lists the `top` likeliest classes."""
    names = metadata.classes
    order = judgement.closed.argsort(dim=-1, descending=True, stable=True)
    chances = judgement.probabilities.gather(1, order[:, :top]).tolist()
    rows = zip(order.numpy(), judgement.in_set.gather(1, order).numpy(), chances, strict=True)
    return [
        Prediction(
            verdict=verdict,
            prediction_set=[names[number] for number in ranked[kept]],
            none_of_these=none,
            top=[ClassProbability(label=names[k], probability=p) for k, p in zip(ranked, first, strict=False)],
        )
        for (ranked, kept, first), none, verdict in zip(
            rows, judgement.none_of_these.tolist(), judgement.verdicts, strict=True
        )
    ]
