"""What either kind of training hands on: a model, and its scores of images whose subjects it did not train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model.bundle.schema import Origin
from model.bundle.storage import Bundle
from model.images.preprocessing import Preprocessing
from model.networks.architecture import Architecture
from model.networks.network import Network
from model.scorer import Scores
from model.uncertainty import Estimate
from training.calibration.out_of_sample import OutOfSample, subjects_by_class
from training.data.manifest import Row, counted_once
from training.data.training_set import labels_of
from training.recipe import DataSettings


class UncalibratedModel(NamedTuple):
    """All that scores an image. It is not calibrated yet."""

    network: Network
    ood_score: nn.Module
    preprocessing: Preprocessing
    classes: list[str]
    look_alikes: bool  # whether a backbone finds subjects among the images that it scores

    @classmethod
    def of(cls, bundle: Bundle, data: DataSettings) -> "UncalibratedModel":
        metadata = bundle.metadata
        return cls(bundle.network, bundle.ood_score, metadata.preprocessing, metadata.classes, data.finds_look_alikes)


class Scored(NamedTuple):
    rows: list[Row]  # with their subjects as they were found
    by_view: Scores

    @property
    def scores(self) -> Scores:
        return self.by_view.averaged()

    def only(self, rows: Iterable[Row]) -> "Scored":
        place = {row.number: index for index, row in enumerate(self.rows)}
        chosen = [place[row.number] for row in rows]
        return Scored(
            [self.rows[index] for index in chosen], self.by_view.where(torch.tensor(chosen, dtype=torch.long))
        )

    def counted_once(self) -> "Scored":
        return self.only(counted_once(self.rows))

    def out_of_sample(self, classes: Sequence[str]) -> OutOfSample:
        return OutOfSample(self.scores, labels_of(self.rows, classes), subjects_of(self.rows))


@dataclass(frozen=True)
class FitResult:
    model: UncalibratedModel
    architecture: Architecture
    origin: Origin
    rows: list[Row]  # all the labelled ones that it was offered, with their subjects
    trained: list[Row]  # unrelated ones too
    held_out: Scored  # or out of fold
    val: list[Row]  # the user's, unless they are among the held-out ones
    unrelated: list[Row]  # those that did not train
    far: float  # a typical OOD score of an image that is nothing like the classes
    same_subjects: Estimate | None = None


def subjects_of(rows: Iterable[Row]) -> Tensor:
    return torch.tensor([row.subject for row in rows], dtype=torch.long)


def subject_counts(rows: Sequence[Row], classes: Sequence[str]) -> Tensor:
    return subjects_by_class(labels_of(rows, classes), subjects_of(rows), len(classes))
