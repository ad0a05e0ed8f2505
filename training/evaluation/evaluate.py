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
from model.networks.pretrained import PretrainedNetwork
from training.calibration.held_out import Flags
from training.calibration.out_of_sample import measurable, share_of
from training.data.manifest import EXPLANATIONS, Manifest
from training.data.sources import source_name
from training.data.training_set import TrainingSet, labels_of
from training.distributed import Process
from training.evaluation.intervals import paired_difference
from training.evaluation.metrics import metrics_of, whole_split_metrics
from training.evaluation.seen_images import manifest_for, new_to, splits_to_score
from training.evaluation.summary import Comparison, Summary, Timing
from training.fit_result import Scored, UncalibratedModel, subjects_of
from training.overrides import Overrides
from training.pretrained.embeddings import embeddings_of
from training.pretrained.train_head import METHOD, fit_on_embeddings, identity_of
from training.progress import Progress
from training.recipe import DataSettings, PretrainedRecipe, data_settings_of
from training.scoring import score_rows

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
    """`against` is another model and its name."""
    metadata, classes, data = (
        bundle.metadata,
        bundle.metadata.classes,
        data_settings_of(bundle.metadata, settings or {}),
    )
    found = manifest_for(metadata, source, unrelated, data, progress, prefer_test=True)
    description, splits = splits_to_score(found, bundle)
    kept, offered, model, whole = (
        new_to(bundle, found, splits),
        found.of(*splits),
        UncalibratedModel.of(bundle, data),
        None,
    )
    rows, others = kept.of(*splits), kept.of("unrelated")
    if unrelated and not others:
        raise UserError(f"{unrelated} has no readable image that is new to the model")
    if rows:
        scored = score_rows(model, offered if splits == ["test"] else rows, device, progress)
        whole = whole_split_metrics(scored.out_of_sample(classes), metadata) if len(scored.rows) > len(rows) else None
        scored = scored.only(rows)
        description += ", less copies and what the model has seen" * (len(rows) < len(offered))
    elif cause := "only new images can compare two models" if against else _why_no_folds(bundle, found, data):
        raise UserError(
            f"none of the {len(offered):,} readable images to score in {source} is new to the model: it trained or "
            f"calibrated on them, or on near-copies; and {cause}. Give it other photos"
        )
    else:
        kept, scored = _cross_validated(bundle, found, device, progress)
        description = "the training folder, cross-validated: each subject out of fold"
    for note in *kept.notes(), *(f"Left out in all: {EXPLANATIONS[why]} ({n:,})" for why, n in kept.counts().items()):
        progress.note(note)
    about = {
        "model": name,
        "data": source_name(source),
        "date": datetime.date.today(),
        "scored": description,
        "may_have_seen": not len(bundle.seen.trained),
        "left_out": kept.counts(),
        "whole_split": whole,
        "views": metadata.preprocessing.views,
        "against": _compared(scored, classes, *against, source, settings or {}, device, progress) if against else None,
        "timing": _timing(Classifier(bundle, device)),
    }
    strange = score_rows(model, others, device, progress).scores if others else None
    figures = metrics_of(metadata, scored.out_of_sample(classes), scored.by_view.logits[:, 0], strange)
    return Evaluation(Summary.model_validate(about | figures), scored)


def write_summary(summary: Summary, folder: Path) -> None:
    write_atomically(folder / SUMMARY_FILE, summary.model_dump_json(indent=1).encode())


def _correct(scored: Scored, classes: list[str]) -> Flags:
    return (scored.scores.logits.argmax(1) == labels_of(scored.rows, classes)).numpy()


def _why_no_folds(bundle: Bundle, found: Manifest, data: DataSettings) -> str | None:
    """Fitting the head again gives this bundle's own cross-validated figures only if nothing has changed."""
    metadata, origin = bundle.metadata, bundle.metadata.origin
    if not isinstance(bundle.network, PretrainedNetwork):
        return "a network from scratch cannot be cross-validated"
    if origin.recalibrated:
        return "it has been calibrated again since it was cross-validated"
    if origin.method != METHOD:
        return "another release cross-validated it, by another method"
    if (
        identity_of(TrainingSet.of(found, metadata.classes, origin.seed).train, origin.seed, data)
        != origin.data.fingerprint
    ):
        return "its cross-validated figures are of other images, labels or subjects than these"
    return None if metadata.held_out.top1 else "it has too few subjects to be cross-validated"


def _cross_validated(
    bundle: Bundle, found: Manifest, device: torch.device, progress: Progress
) -> tuple[Manifest, Scored]:
    metadata, network, recipe = (
        bundle.metadata,
        bundle.network,
        PretrainedRecipe.model_validate(bundle.metadata.origin.recipe),
    )
    assert isinstance(network, PretrainedNetwork)
    images = TrainingSet.of(found, metadata.classes, recipe.seed)
    embeddings = embeddings_of(images.train, network, metadata.preprocessing, Process(device), progress)
    scored = fit_on_embeddings(images, recipe, network, embeddings, embeddings[:1]).held_out.counted_once()
    measured = measurable(torch.tensor(metadata.held_out.subjects))[labels_of(scored.rows, metadata.classes)]
    return images.kept.without_copies("train"), scored.only(
        row for row, ok in zip(scored.rows, measured, strict=True) if ok
    )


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
    scored = score_rows(
        UncalibratedModel.of(other, data), [theirs[row.file.name] for row in ours.rows], device, progress
    )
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
