"""Scores for rows of a manifest, from the code that serves them."""

from collections.abc import Sequence

import torch

from model.networks.ood_score import NearestClass
from model.networks.pretrained import PretrainedNetwork
from model.scorer import Scorer, Scores
from training.data.manifest import Row, pixels_of
from training.data.training_set import labels_of
from training.distributed import Process
from training.fit_result import Scored, UncalibratedModel
from training.pretrained.embeddings import embeddings_of
from training.pretrained.head import scores_of, subjects_among
from training.pretrained.look_alikes import Kinship
from training.progress import Progress


def score_rows(model: UncalibratedModel, rows: Sequence[Row], device: torch.device, progress: Progress) -> Scored:
    """Pixels are streamed. A backbone's embeddings are cached, and show which of the labelled images look alike."""
    network, ood_score, preprocessing, classes, _ = model
    if not rows:
        return Scored([], Scores(torch.zeros(0, 1, len(classes)), torch.zeros(0, 1)))
    if isinstance(network, PretrainedNetwork) and isinstance(ood_score, NearestClass) and preprocessing.views == 1:
        embeddings = embeddings_of(rows, network, preprocessing, Process(device), progress)
        if model.look_alikes and rows[0].split != "unrelated":
            found = subjects_among(network.spec, embeddings, labels_of(rows, classes), Kinship.of(rows))
            rows = [row._replace(subject=subject) for row, subject in zip(rows, found.tolist(), strict=True)]
        return Scored(list(rows), scores_of(embeddings, network.classify, ood_score).as_one_view())
    scorer, parts = Scorer(network, ood_score, preprocessing.views, device), []
    with progress.task("Scoring", len(rows)) as advance:
        for batch in pixels_of(rows, preprocessing, scorer.stream_size(preprocessing.size), progress):
            parts.append(scorer.score_views(batch))
            advance(len(batch))
    return Scored(list(rows), Scores.joined(parts))
