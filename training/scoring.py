"""Running a finished network on the rows of a manifest, through the code that serves it."""

from collections.abc import Sequence

import torch
from torch import nn

from model.bundle.storage import Bundle
from model.images.preprocessing import Preprocessing
from model.networks.network import Network
from model.networks.ood_score import NearestClass
from model.networks.pretrained import PretrainedNetwork
from model.scorer import Scorer, Scores
from training.data.manifest import Manifest, Row, pixels_of
from training.distributed import Process
from training.fit_result import Scored
from training.pretrained.embeddings import embed_rows
from training.pretrained.head import scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.progress import Progress


def score_rows(
    rows: Sequence[Row],
    network: Network,
    ood_score: nn.Module,
    preprocessing: Preprocessing,
    device: torch.device,
    progress: Progress,
) -> Scored:
    """Score each row's image. Pixels are streamed, and a backbone's embeddings come from the cache if they can."""
    if not rows:
        return Scored([], Scores(torch.zeros(0, 1, 0), torch.zeros(0, 1)))
    if isinstance(network, PretrainedNetwork) and isinstance(ood_score, NearestClass) and preprocessing.views == 1:
        embeddings = embed_rows(rows, network, preprocessing, Process(device), progress)
        return Scored(list(rows), scores_of(embeddings, network.classify, ood_score).as_one_view())
    scorer = Scorer(network, ood_score, preprocessing.views, device)
    parts = []
    with progress.task("Scoring", len(rows)) as advance:
        for batch in pixels_of(rows, preprocessing, scorer.stream_size(preprocessing.size), progress):
            parts.append(scorer.score_views(batch))
            advance(len(batch))
    return Scored(list(rows), Scores.joined(parts))


def score_with(bundle: Bundle, rows: Sequence[Row], device: torch.device, progress: Progress) -> Scored:
    """Score each row's image with a saved model."""
    return score_rows(rows, bundle.network, bundle.ood_score, bundle.metadata.preprocessing, device, progress)


def with_look_alikes_of(
    bundle: Bundle, manifest: Manifest, splits: Sequence[str], device: torch.device, progress: Progress
) -> Manifest:
    """Merge the subjects in these splits that look alike to a saved model. It takes a model with embeddings."""
    rows = manifest.of(*splits)
    if not rows or not isinstance(bundle.network, PretrainedNetwork):
        return manifest
    embeddings = embed_rows(rows, bundle.network, bundle.metadata.preprocessing, Process(device), progress)
    return with_look_alikes(manifest, rows, embeddings, bundle.network.spec)
