"""Timing a model on the machine that evaluates it."""

import statistics
import time

import torch

from model.classifier import Classifier
from model.device import describe
from training.evaluation.summary import Timing


def time_model(classifier: Classifier) -> Timing:
    """Time the network on one image and on a full batch."""
    scorer = classifier.scorer
    side = classifier.metadata.preprocessing.size

    def median_seconds(count: int, rounds: int) -> float:
        pixels = torch.zeros(count, side, side, 3, dtype=torch.uint8)
        times = []
        for _ in range(rounds):
            started = time.perf_counter()
            scorer.score(pixels)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    return Timing(
        hardware=describe(scorer.device, scorer.dtype),
        images_per_second=round(classifier.batch_size / median_seconds(classifier.batch_size, 3), 1),
        latency_ms=round(1000 * median_seconds(1, 5), 2),
    )
