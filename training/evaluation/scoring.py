"""Scoring a bundle on labelled images, through the same path that serves it."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from model.atomic import write_atomically
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.device import describe
from model.errors import UserError
from model.scorer import Scorer, Scores
from training.calibration.fitting import score_all
from training.data.decoding import decode
from training.data.sources import list_unrelated
from training.data.splits import examples, gather
from training.evaluation.summary import Summary, Timing, summarise_scores
from training.evaluation.unseen_images import TestingSet, load_testing_set
from training.progress import Progress

SUMMARY_FILE = "summary.json"


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    images: TestingSet
    scores: Scores
    unreadable: int


def evaluate(
    bundle: Bundle, source: str, unrelated: str | None, device: torch.device, progress: Progress
) -> Evaluation:
    metadata, classifier = bundle.metadata, Classifier(bundle, device)
    strangers = list_unrelated(unrelated) if unrelated else None
    images = load_testing_set(source, metadata, progress)
    pixels, unreadable, unrelated_scores = images.split.pixels, images.unreadable, None
    if strangers:
        decoded = decode(strangers, metadata.preprocessing, progress)
        if not decoded.digests:
            raise UserError(f"no readable images in {unrelated}")
        others = gather(examples(decoded, 0), metadata.preprocessing.size)
        unrelated_scores = score_all(classifier.scorer, others, "Scoring unrelated images", progress)
        unreadable += decoded.failures
    latency = _latency(classifier.scorer, pixels[:1])
    started = time.perf_counter()
    scores = score_all(classifier.scorer, pixels, "Scoring", progress)
    timing = Timing(
        hardware=describe(device, classifier.scorer.dtype),
        images_per_second=round(len(pixels) / (time.perf_counter() - started), 1),
        latency_ms=round(latency * 1000, 2),
    )
    one_view = Scorer(bundle.network, bundle.familiarity, 1, device, classifier.scorer.dtype)
    single = scores if classifier.scorer.views == 1 else score_all(one_view, pixels, "Scoring one view", progress)
    labels = images.split.labels
    summary = summarise_scores(metadata, images.description, labels, scores, single, unrelated_scores, timing)
    return Evaluation(summary, images, scores, unreadable)


def write_summary(summary: Summary, folder: Path) -> None:
    write_atomically(folder / SUMMARY_FILE, summary.model_dump_json(indent=1).encode())


def _latency(scorer: Scorer, image: torch.Tensor) -> float:
    times = []
    for _ in range(15):
        started = time.perf_counter()
        scorer.score(image)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
