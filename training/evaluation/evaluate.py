"""Measuring a model on the images of a source that it has not seen."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from model.atomic import write_atomically
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.drift import measure_drift
from model.errors import UserError
from model.text import counted
from training.data.entries import Entry
from training.data.manifest import EXPLANATIONS, Manifest, Row
from training.data.sources import source_name
from training.evaluation.against import compare_with
from training.evaluation.cross_validated import cross_validated, why_not_cross_validated
from training.evaluation.metrics import answer_metrics, inspection_metrics, labelled_metrics, whole_split_metrics
from training.evaluation.model_inputs import NoLabels, manifest_for, manifest_without_labels
from training.evaluation.seen_images import new_to, splits_to_score
from training.evaluation.summary import BatchSummary, InspectionSummary, Summary
from training.evaluation.timing import time_model
from training.fit_result import Scored
from training.overrides import Overrides
from training.progress import Progress
from training.recipe import data_settings_of
from training.scoring import score_with, with_look_alikes_of

SUMMARY_FILE = "summary.json"


@dataclass(frozen=True)
class Evaluation:
    summary: BatchSummary  # or one of its subclasses, if the images have labels
    scored: Scored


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
    """Measure a model on a source. `against` is another model to compare it with, and that model's name.

    If no image is labelled with one of the model's classes, only the answers and their drift are reported.
    """
    metadata = bundle.metadata
    data = data_settings_of(metadata, settings or {})
    inspects = metadata.calibration.inspection is not None
    if unrelated and inspects:
        raise UserError("an inspection has no use for --unrelated; put such photos in a folder beside the good parts")
    try:
        found = manifest_for(metadata, source, unrelated, data, progress, to_evaluate=True)
    except NoLabels as lack:
        if unrelated or against:
            raise UserError(f"--against and --unrelated need labelled photos, and {lack}") from None
        return _evaluate_unlabelled(bundle, name, source, lack.entries, device, progress)

    description, splits = splits_to_score(found, bundle)
    kept = new_to(bundle, found, splits)
    unrelated_rows = kept.of("unrelated")
    if unrelated and not unrelated_rows:
        raise UserError(f"{unrelated} has no image that is new to the model")
    fields: dict[str, Any] = {}
    if kept.of(*splits):
        if data.finds_look_alikes:
            kept = with_look_alikes_of(bundle, kept, splits, device, progress)
        if len(kept.of(*splits)) < len(found.of(*splits)):
            description += ", less copies and what the model has seen"
        whole_split = found.of("test") if splits == ["test"] and not inspects else []
        scored, fields = _score_new_images(bundle, kept.of(*splits), whole_split, device, progress)
    else:
        cause = "only new images can compare two models" if against else why_not_cross_validated(bundle, found, data)
        if cause:
            raise UserError(
                f"none of the {len(found.of(*splits)):,} readable images to score in {source} is new to the model, "
                "because it trained or calibrated on them or on copies of them. Its own results cannot be used, "
                f"as {cause}. Give it other photos"
            )
        kept, scored = cross_validated(bundle, found)
        description = "the training folder, cross-validated"
    _note_left_out(kept, progress)

    if against:
        fields["against"] = compare_with(*against, bundle, scored, source, settings or {}, device, progress)
    fields |= _about(bundle, name, source, description, kept) | {"timing": time_model(Classifier(bundle, device))}
    sample = scored.out_of_sample(metadata.classes)
    if inspects:
        fields |= inspection_metrics(metadata, sample, scored.label_names(metadata.classes))
        return Evaluation(InspectionSummary(**fields), scored)
    unrelated_scores = score_with(bundle, unrelated_rows, device, progress).scores if unrelated_rows else None
    fields |= labelled_metrics(metadata, sample, scored.by_view.logits[:, 0], unrelated_scores)
    return Evaluation(Summary(**fields), scored)


def _score_new_images(
    bundle: Bundle, rows: list[Row], whole_split: list[Row], device: torch.device, progress: Progress
) -> tuple[Scored, dict[str, Any]]:
    """Score rows that are new to the model, and test them for drift. Also measure the `whole_split` that holds them."""
    metadata = bundle.metadata
    scored = score_with(bundle, whole_split or rows, device, progress)
    fields: dict[str, Any] = {}
    if len(whole_split) > len(rows):
        fields["whole_split"] = whole_split_metrics(scored.out_of_sample(metadata.classes), metadata)
    scored = scored.only(rows)
    taught = scored.of_classes(metadata.classes)  # a fault of a new kind is expected to be unusual
    fields["drift"] = measure_drift(taught.observations(metadata.classes, metadata.calibration), metadata)
    return scored, fields


def _evaluate_unlabelled(
    bundle: Bundle, name: str, source: str, entries: list[Entry], device: torch.device, progress: Progress
) -> Evaluation:
    """Summarise the model's answers to photos that have no labels, and test them for drift."""
    metadata = bundle.metadata
    progress.note("The photos are taken as unlabelled, because no folder or table names one of the model's classes")
    manifest = new_to(bundle, manifest_without_labels(metadata, entries, progress), ["test"])
    _note_left_out(manifest, progress)
    if not manifest.rows:
        raise UserError(f"{source} has no image that is new to the model")
    scored = score_with(bundle, manifest.rows, device, progress)
    fields = _about(bundle, name, source, "photos with no labels", manifest) | answer_metrics(metadata, scored.scores)
    drift = measure_drift(scored.observations(metadata.classes, metadata.calibration), metadata)
    return Evaluation(BatchSummary(**fields, drift=drift), scored)


def _about(bundle: Bundle, name: str, source: str, description: str, manifest: Manifest) -> dict[str, Any]:
    """Gather the fields of a summary that say what was evaluated on what."""
    return {
        "model": name,
        "data": source_name(source),
        "date": datetime.date.today(),
        "scored": description,
        "may_have_seen": not bundle.seen.knows_training_images,
        "has_drift_reference": bundle.metadata.drift is not None,
        "left_out": manifest.counts(),
        "views": bundle.metadata.preprocessing.views,
    }


def _note_left_out(manifest: Manifest, progress: Progress) -> None:
    for note in manifest.notes():
        progress.note(note)
    for reason, count in manifest.counts().items():
        progress.note(f"Left out {counted(count, 'image')}: {EXPLANATIONS[reason]}")


def write_summary(summary: BatchSummary, folder: Path) -> None:
    """Write `summary.json`."""
    write_atomically(folder / SUMMARY_FILE, summary.model_dump_json(indent=1).encode())
