"""Scores for rows of a manifest, through the same path that serves them."""

from collections.abc import Sequence

import torch

from model.images.preprocessing import Preprocessing
from model.scorer import Scorer, Scores
from training.data.manifest import Row, pixels_of
from training.progress import Progress


def score_rows(
    scorer: Scorer, rows: Sequence[Row], preprocessing: Preprocessing, name: str, progress: Progress
) -> Scores:
    """With an axis of views. Pixels are streamed."""
    if not rows:
        return Scores(torch.zeros(0, 1, 0), torch.zeros(0, 1))
    parts = []
    with progress.task(name, len(rows)) as advance:
        for batch in pixels_of(rows, preprocessing, 4 * scorer.batch_size(preprocessing.size), progress):
            parts.append(scorer.score_views(batch))
            advance(len(batch))
    return Scores.joined(parts)
