"""From scores to an answer: calibrated probabilities, the prediction set and the verdict."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from model.bundle.schema import Calibration, Metadata
from model.record import Record
from model.scorer import Scores

TOP = 5
# A set grows until it holds this much probability. Without that, an image with no likely class at all would get a
# set of one and count as confident. A larger set can only raise the coverage.
MIN_SET_PROBABILITY = 0.5


class Verdict(StrEnum):
    CONFIDENT = "confident"
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"


class ClassProbability(Record):
    label: str
    probability: float


class Prediction(Record):
    verdict: Verdict = Field(description="confident, uncertain, or unfamiliar where the image is like no class.")
    prediction_set: list[str] = Field(description="The classes that cannot be ruled out, likeliest first. Never empty.")
    top: list[ClassProbability] = Field(description="The five likeliest classes, each a label and a probability.")


class Judgement(NamedTuple):
    """A batch of answers as tensors, for evaluation."""

    probabilities: Tensor  # (N, classes)
    in_set: Tensor  # (N, classes), boolean
    verdicts: list[Verdict]


def calibrated(logits: Tensor, temperature: float) -> Tensor:
    return (logits.double() / temperature).softmax(-1)


def prediction_sets(probabilities: Tensor, cutoff: float) -> Tensor:
    ranked, order = probabilities.sort(dim=-1, descending=True, stable=True)
    kept = (ranked >= cutoff) | (ranked.cumsum(-1) - ranked < MIN_SET_PROBABILITY)
    return torch.zeros_like(kept).scatter(-1, order, kept)


def judge(scores: Scores, calibration: Calibration) -> Judgement:
    probabilities = calibrated(scores.logits, calibration.temperature)
    in_set = prediction_sets(probabilities, calibration.set_cutoff)
    # A fox may look more like a dog than like anything else. Where an image is only barely familiar, a wide lead
    # proves little, so the runner-up stays in the set.
    in_set |= (scores.familiarity < calibration.confident_cutoff)[:, None] & (
        probabilities >= probabilities.topk(2).values[:, 1:]
    )
    verdicts = [
        Verdict.UNFAMILIAR
        if familiarity < calibration.familiarity_cutoff
        else Verdict.CONFIDENT
        if size == 1
        else Verdict.UNCERTAIN
        for familiarity, size in zip(scores.familiarity.tolist(), in_set.sum(-1).tolist(), strict=True)
    ]
    return Judgement(probabilities, in_set, verdicts)


def predictions(scores: Scores, metadata: Metadata) -> list[Prediction]:
    probabilities, in_set, verdicts = judge(scores, metadata.calibration)
    rows = zip(probabilities.tolist(), in_set.tolist(), verdicts, strict=True)
    return [_prediction(metadata.classes, *row) for row in rows]


def _prediction(classes: Sequence[str], chances: list[float], in_set: list[bool], verdict: Verdict) -> Prediction:
    order = sorted(range(len(classes)), key=lambda index: -chances[index])
    return Prediction(
        verdict=verdict,
        prediction_set=[classes[index] for index in order if in_set[index]],
        top=[ClassProbability(label=classes[index], probability=chances[index]) for index in order[:TOP]],
    )
