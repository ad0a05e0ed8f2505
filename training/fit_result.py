"""What every recipe hands on to calibration: a fitted network, and its out-of-sample scores."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model.bundle.schema import Calibration, DriftReference, Origin
from model.drift import Observation, drift_reference
from model.images.preprocessing import Preprocessing
from model.networks.architecture import Architecture
from model.networks.network import Network
from model.prediction import judge
from model.scorer import Scores
from model.uncertainty import Estimate
from training.calibration.out_of_sample import OutOfSample, subjects_by_class
from training.data.manifest import Manifest, Row, counted_once, labels_of, subjects_of


class Scored(NamedTuple):
    """Rows of a manifest, with a model's scores for each view of their images."""

    rows: list[Row]
    by_view: Scores

    @property
    def scores(self) -> Scores:
        """Average the scores over the views."""
        return self.by_view.averaged()

    def only(self, rows: Iterable[Row]) -> "Scored":
        """Keep these rows, in this order."""
        place = {row.number: index for index, row in enumerate(self.rows)}
        rows = list(rows)
        return Scored(rows, self.by_view.where(torch.tensor([place[row.number] for row in rows], dtype=torch.long)))

    def fair_sample(self) -> "Scored":
        """Keep one copy of each picture, and no photo that a model picked for labelling."""
        return self.only(fair_sample(self.rows))

    def of_classes(self, classes: Collection[str]) -> "Scored":
        """Keep the rows that have one of these labels."""
        return self.only(row for row in self.rows if row.label in classes)

    def label_names(self, classes: Sequence[str]) -> list[str]:
        """List the model's classes, and then any other labels, which are faults that it was never taught."""
        return [*classes, *sorted({row.label for row in self.rows} - set(classes))]

    def out_of_sample(self, classes: Sequence[str]) -> OutOfSample:
        """Reduce the rows to the labels and subjects that calibration and the metrics need."""
        return OutOfSample(self.scores, labels_of(self.rows, self.label_names(classes)), subjects_of(self.rows))

    def observations(self, classes: Sequence[str], calibration: Calibration) -> list[Observation]:
        """Reduce the rows to what the test for drift needs."""
        judgement = judge(self.scores, calibration)
        answers = zip(self.rows, judgement.closed.argmax(1).tolist(), judgement.none_of_these.tolist(), strict=True)
        return [
            Observation(answer=classes[number], none_of_these=none, layout=row.layout.hex())
            for row, number, none in answers
        ]

    def drift_reference(self, classes: list[str], calibration: Calibration) -> DriftReference | None:
        """Summarise these rows as the photos that later batches are compared with."""
        return drift_reference(self.observations(classes, calibration), [row.subject for row in self.rows], classes)


@dataclass(frozen=True)
class FitResult:
    """A model that is fitted, but not yet calibrated."""

    manifest: Manifest  # with its final subjects
    architecture: Architecture
    preprocessing: Preprocessing
    network: Network
    ood_score: nn.Module
    origin: Origin
    score: Callable[[Sequence[Row]], Scored]  # scores any rows with the finished network
    trained: list[Row]  # including unrelated images
    held_out: Scored  # each by a model that trained on nothing of its subject
    out_of_fold: bool  # whether those are the training images, cross-validated. If not, they include `val`.
    outliers: list[Row]  # unrelated images that did not train
    synthetic_score: float  # a typical OOD score of a synthetic outlier
    same_subjects: Estimate | None = None  # the accuracy where other photos of an image's subject did train

    @property
    def offered(self) -> list[Row]:
        """Return the labelled rows that were divided between training and `held_out`."""
        return self.manifest.of("train") if self.out_of_fold else self.manifest.of("train", "val")


def fair_sample(rows: Iterable[Row]) -> list[Row]:
    """Keep one copy of each picture, and no photo that a model picked for labelling."""
    return counted_once(row for row in rows if not row.is_model_chosen)


def subject_counts(rows: Sequence[Row], classes: Sequence[str]) -> Tensor:
    """Count the subjects of each class on which a model could be measured."""
    fair = [row for row in rows if not row.is_model_chosen]
    return subjects_by_class(labels_of(fair, classes), subjects_of(fair), len(classes))
