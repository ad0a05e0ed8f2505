"""Judging a bundle on a source."""

import datetime
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from model.atomic import write_atomically
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.device import describe
from model.errors import UserError
from model.networks.pretrained import PretrainedNetwork
from model.scorer import Scorer, Scores
from training.data.manifest import EXPLANATIONS, Manifest, Reason, Row, distinct
from training.data.sources import source_name
from training.data.training_set import labels_of
from training.distributed import Process
from training.evaluation.figures import figures_of, whole_split_figures
from training.evaluation.scoring import score_rows
from training.evaluation.summary import Summary, Timing
from training.evaluation.unseen_images import TestingSet, manifest_for, testing_set, unseen
from training.pretrained.embeddings import embeddings_of
from training.pretrained.making import out_of_fold
from training.progress import Progress

SUMMARY_FILE = "summary.json"
SAME_FOLDER = 0.9  # of the training images; with fewer, cross-validation would describe another model


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    rows: list[Row]
    labels: Tensor
    scores: Scores


def evaluate(
    bundle: Bundle, name: str, source: str, unrelated: str | None, device: torch.device, progress: Progress
) -> Evaluation:
    metadata, scorer = bundle.metadata, Classifier(bundle, device).scorer
    manifest = manifest_for(metadata, source, unrelated, progress, prefer_test=True)
    images, whole = testing_set(manifest, bundle), None
    rows, description = images.rows, images.description
    if rows:
        scored = images.offered if manifest.of("test") else rows
        by_view = score_rows(scorer, scored, metadata.preprocessing, "Scoring", progress)
        if len(rows) < len(scored):
            whole = whole_split_figures(by_view.averaged(), labels_of(scored, metadata.classes), metadata)
        place = {id(row): number for number, row in enumerate(scored)}
        by_view = Scores(*(part[[place[id(row)] for row in rows]] for part in by_view))
    else:
        rows, by_view = _cross_validated(bundle, manifest, images, source, device)
        description = "the training folder, cross-validated: each image out of fold"
    others = unseen(manifest, manifest.of("unrelated"), bundle)
    if unrelated and not others:
        raise UserError(f"{unrelated} has no readable image that is new to the model")
    strange = score_rows(scorer, others, metadata.preprocessing, "Scoring unrelated images", progress).averaged()
    labels = labels_of(rows, metadata.classes)
    for reason, count in manifest.counts().items():
        progress.note(f"Left out in all: {EXPLANATIONS[reason]} ({count:,})")
    about = {
        "model": name,
        "data": source_name(source),
        "date": datetime.date.today(),
        "scored": description,
        "left_out": manifest.counts(),
        "whole_split": whole,
        "timing": _timing(scorer, metadata.preprocessing.size),
    }
    summary = Summary.model_validate(about | figures_of(metadata, labels, by_view, strange if others else None))
    return Evaluation(summary, rows, labels, by_view.averaged())


def write_summary(summary: Summary, folder: Path) -> None:
    write_atomically(folder / SUMMARY_FILE, summary.model_dump_json(indent=1).encode())


def _cross_validated(
    bundle: Bundle, manifest: Manifest, images: TestingSet, source: str, device: torch.device
) -> tuple[list[Row], Scores]:
    """Where nothing is unseen. Only a head can be fitted again, and only its own folder stands for it."""
    metadata, network, progress = bundle.metadata, bundle.network, manifest.progress
    seed, classes = metadata.origin.seed, metadata.classes
    manifest.left_out[:] = [item for item in manifest.left_out if item.reason not in (Reason.SEEN, Reason.TWO_LABELS)]
    rows = sorted(distinct(manifest.without_conflicts(images.offered)), key=lambda row: row.key(seed))
    whole = len(rows) >= SAME_FOLDER * metadata.origin.data.train_images and {r.label for r in rows} == set(classes)
    if not isinstance(network, PretrainedNetwork) or manifest.of("test") or not whole:
        raise UserError(
            f"none of the {len(images.offered):,} readable images to score in {source} is new to the model: it trained "
            "or calibrated on them, or on near-copies. Give it other photos"
        )
    embeddings = embeddings_of(rows, network, metadata.preprocessing, Process(device), progress)
    counted, scores, _ = out_of_fold(embeddings, rows, classes, network, seed, progress)[1]
    kept = {id(row) for row in counted} | {id(item.file) for item in manifest.left_out}
    manifest.leave_out(Reason.COPY, [(r.file, "") for r in images.offered if not {id(r), id(r.file)} & kept], named=0)
    return counted, Scores(*(part[:, None] for part in scores))


def _timing(scorer: Scorer, side: int) -> Timing:
    def seconds(count: int, rounds: int) -> float:
        pixels, times = torch.zeros(count, side, side, 3, dtype=torch.uint8), []
        for _ in range(rounds):
            started = time.perf_counter()
            scorer.score(pixels)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    batch = scorer.batch_size(side)
    return Timing(
        hardware=describe(scorer.device, scorer.dtype),
        images_per_second=round(batch / seconds(batch, 3), 1),
        latency_ms=round(1000 * seconds(1, 7), 2),
    )
