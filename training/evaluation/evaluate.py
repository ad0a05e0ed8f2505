"""Judging a bundle on a source."""

import datetime
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from model.atomic import write_atomically
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.device import describe
from model.errors import UserError
from training.calibration.held_out import Flags
from training.calibration.out_of_sample import share_of
from training.data.manifest import EXPLANATIONS, labels_of, subjects_of
from training.data.sources import source_name
from training.evaluation.cross_validated import cross_validated, why_not_cross_validated
from training.evaluation.intervals import paired_difference
from training.evaluation.metrics import metrics_of, whole_split_metrics
from training.evaluation.seen_images import manifest_for, new_to, splits_to_score
from training.evaluation.summary import Comparison, Summary, Timing
from training.fit_result import Scored
from training.overrides import Overrides
from training.progress import Progress
from training.recipe import data_settings_of
from training.scoring import score_with, with_look_alikes_of

SUMMARY_FILE = "summary.json"


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    scored: Scored

    @property
    def correct(self) -> Flags:
        return _correct(self.scored, self.summary.classes)


def evaluate(
    bundle: Bundle,
    name: str,
    source: str,
    device: torch.device,
    progress: Progress,
    *,
    unrelated: str | None = None,
    settings: Overrides | None = None,
    against: tuple[Bundle, str] | None = None,
) -> Evaluation:
    """Measure a model on the images of a source that it has not seen. `against` is another model and its name."""
    metadata = bundle.metadata
    classes = metadata.classes
    data = data_settings_of(metadata, settings or {})
    found = manifest_for(metadata, source, unrelated, data, progress, prefer_test=True)
    description, splits = splits_to_score(found, bundle)
    kept = new_to(bundle, found, splits)
    offered = found.of(*splits)
    others = kept.of("unrelated")
    if unrelated and not others:
        raise UserError(f"{unrelated} has no readable image that is new to the model")
    whole = None
    if kept.of(*splits):
        if data.finds_look_alikes:
            kept = with_look_alikes_of(bundle, kept, splits, device, progress)
        rows = kept.of(*splits)
        scored = score_with(bundle, offered if splits == ["test"] else rows, device, progress)
        if len(scored.rows) > len(rows):
            whole = whole_split_metrics(scored.out_of_sample(classes), metadata)
        scored = scored.only(rows)
        if len(rows) < len(offered):
            description += ", less copies and what the model has seen"
    else:
        cause = "only new images can compare two models" if against else why_not_cross_validated(bundle, found, data)
        if cause:
            raise UserError(
                f"none of the {len(offered):,} readable images to score in {source} is new to the model: it trained or "
                f"calibrated on them, or on near-copies; and {cause}. Give it other photos"
            )
        kept, scored = cross_validated(bundle, found)
        description = "the training folder, cross-validated"
    for note in *kept.notes(), *(f"Left out in all: {EXPLANATIONS[why]} ({n:,})" for why, n in kept.counts().items()):
        progress.note(note)
    about = {
        "model": name,
        "data": source_name(source),
        "date": datetime.date.today(),
        "scored": description,
        "may_have_seen": not bundle.seen.knows_training_images,
        "left_out": kept.counts(),
        "whole_split": whole,
        "views": metadata.preprocessing.views,
        "against": _compared(scored, classes, *against, source, settings or {}, device, progress) if against else None,
        "timing": _timing(Classifier(bundle, device)),
    }
    strange = score_with(bundle, others, device, progress).scores if others else None
    figures = metrics_of(metadata, scored.out_of_sample(classes), scored.by_view.logits[:, 0], strange)
    return Evaluation(Summary.model_validate(about | figures), scored)


def write_summary(summary: Summary, folder: Path) -> None:
    write_atomically(folder / SUMMARY_FILE, summary.model_dump_json(indent=1).encode())


def _correct(scored: Scored, classes: list[str]) -> Flags:
    return (scored.scores.logits.argmax(1) == labels_of(scored.rows, classes)).numpy()


def _compared(
    ours: Scored,
    classes: list[str],
    other: Bundle,
    name: str,
    source: str,
    settings: Overrides,
    device: torch.device,
    progress: Progress,
) -> Comparison:
    """On those of our images that the other model has a class for, and has not seen either."""
    data, splits = data_settings_of(other.metadata, settings), list({row.split for row in ours.rows})
    found = manifest_for(other.metadata, source, None, data, Progress(), prefer_test=True)
    theirs = {row.file.name: row for row in new_to(other, found, splits).rows}
    ours = ours.only(row for row in ours.rows if row.file.name in theirs)
    if not ours.rows:
        raise UserError(f"{source} has no image that is new to both models and of a class that both know")
    scored = score_with(other, [theirs[row.file.name] for row in ours.rows], device, progress)
    first, second, subjects = (
        _correct(ours, classes),
        _correct(scored, other.metadata.classes),
        subjects_of(ours.rows).numpy(),
    )
    return Comparison(
        model=name,
        may_have_seen=not len(other.seen.trained),
        images=len(subjects),
        subjects=len(np.unique(subjects)),
        top1=share_of(first, subjects),
        their_top1=share_of(second, subjects),
        difference=paired_difference([first.astype(float) - second], [subjects], same_images=True),
    )


def _timing(classifier: Classifier) -> Timing:
    scorer, side = classifier.scorer, classifier.metadata.preprocessing.size

    def seconds(count: int, rounds: int) -> float:
        pixels, times = torch.zeros(count, side, side, 3, dtype=torch.uint8), []
        for _ in range(rounds):
            started = time.perf_counter()
            scorer.score(pixels)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    return Timing(
        hardware=describe(scorer.device, scorer.dtype),
        images_per_second=round(classifier.batch_size / seconds(classifier.batch_size, 3), 1),
        latency_ms=round(1000 * seconds(1, 5), 2),
    )
