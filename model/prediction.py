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
SURE = 0.9  # a set grows until it holds this share of the classes' probability, and a confident answer has this much


class Verdict(StrEnum):
    CONFIDENT = "confident"
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"


class ClassProbability(Record):
    label: str
    probability: float


class Prediction(Record):
    verdict: Verdict = Field(description="confident, uncertain, or unfamiliar where 'none of these' is likeliest.")
    prediction_set: list[str] = Field(description="The classes that cannot be ruled out, likeliest first. Never empty.")
    none_of_these: float = Field(description="The probability of no class at all. With all classes it adds up to 1.")
    top: list[ClassProbability] = Field(description="The five likeliest classes, each a label and a probability.")


class Judgement(NamedTuple):
    """A batch of answers as tensors."""

    closed: Tensor  # (N, classes): the probabilities, given that the image shows one of the classes
    none_of_these: Tensor  # (N,)
    in_set: Tensor  # (N, classes), boolean
    verdicts: list[Verdict]

    @property
    def probabilities(self) -> Tensor:
        return making_room(self.closed, self.none_of_these)


def calibrated(logits: Tensor, temperature: float) -> Tensor:
    return (logits.double() / temperature).softmax(-1)


def none_of_these(familiarity: Tensor, curve: NoneOfThese) -> Tensor:
    # The cap keeps it under 1, so that dividing by one less it always gives the closed-set probabilities back.
    return (curve.slope * (curve.even_at - familiarity)).clamp(max=15).sigmoid()


def making_room(closed: Tensor, none: Tensor) -> Tensor:
    return closed * (1 - none[:, None])


def prediction_sets(closed: Tensor, cutoffs: Tensor, min_size: int) -> Tensor:
    ranked, order = closed.sort(dim=-1, descending=True, stable=True)
    needed = ranked.cumsum(-1) - ranked < SURE
    needed[:, :min_size] = True
    return torch.zeros_like(needed).scatter(-1, order, needed) | (closed >= cutoffs)


def judge(scores: Scores, calibration: Calibration) -> Judgement:
    closed = calibrated(scores.logits, calibration.temperature)
    none = none_of_these(scores.familiarity.double(), calibration.none_of_these)
    cutoffs = torch.full(closed.shape[1:], calibration.set_cutoff, dtype=closed.dtype)
    for number, cutoff in calibration.rare_cutoffs.items():
        cutoffs[number] = cutoff
    in_set = prediction_sets(closed, cutoffs, calibration.min_set_size)
    top = making_room(closed, none).amax(-1)
    verdicts = list(map(verdict_of, top.tolist(), none.tolist(), in_set.sum(-1).tolist()))
    return Judgement(closed, none, in_set, verdicts)


def verdict_of(top: float, none: float, set_size: int) -> Verdict:
    if none > top:
        return Verdict.UNFAMILIAR
    return Verdict.CONFIDENT if set_size == 1 and top >= SURE else Verdict.UNCERTAIN


def predictions(judgement: Judgement, metadata: Metadata, top: int = TOP) -> list[Prediction]:
    names, order = metadata.classes, judgement.closed.argsort(dim=-1, descending=True, stable=True)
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
