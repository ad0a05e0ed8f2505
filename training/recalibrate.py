"""Calibrating a saved model again on other images. Its network stays as it is."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import torch

from model.bundle.schema import MIN_SUBJECTS
from model.bundle.storage import Bundle, save_bundle
from model.errors import UserError
from model.text import listed, quoted
from training.calibration.calibrate import calibrate
from training.calibration.held_out import held_out_record
from training.calibration.none_of_these import Outliers
from training.data.manifest import Manifest, Row, counted_once
from training.data.training_set import NO_UNRELATED, by_class_number
from training.evaluation.model_inputs import manifest_for
from training.evaluation.seen_images import usable_for_calibration, with_calibrated
from training.fit_result import fair_sample, subject_counts
from training.inspection.threshold import with_new_threshold
from training.out_folder import claimed, interrupted_run
from training.overrides import Overrides
from training.progress import Progress
from training.recipe import Answers, DataSettings, InspectionAnswers, calibration_settings_of, inspection_settings_of
from training.scoring import score_with, with_look_alikes_of

MIN_IMAGES = 10
LABELLED = ("train", "val", "test")


def recalibrate(
    bundle: Bundle,
    source: str,
    out: Path,
    device: torch.device,
    progress: Progress,
    *,
    unrelated: str | None = None,
    settings: Overrides | None = None,
    assume_new: bool = False,
) -> Bundle:
    """Calibrate a saved model again on the images of a source, and write the result to `out`.

    Without unrelated images, "none of these" is fitted against the outliers that the model recorded.
    """
    old = bundle.metadata
    mark = old.calibration.inspection
    data, answers = (inspection_settings_of if mark else calibration_settings_of)(old, settings or {})
    catch = by_class_number(answers, old.classes)
    if not bundle.seen.knows_training_images and not assume_new:
        raise UserError(
            "this model cannot tell which photos it trained on, and calibrating on those would make it far too sure. "
            "Use its original model folder, or add --assume-new if none of these photos trained it"
        )
    if isinstance(answers, Answers):
        for note in answers.retirement_notes():
            progress.note(note)
        preprocessing = old.preprocessing.model_copy(update={"views": answers.views})
        bundle = dataclasses.replace(bundle, metadata=old.model_copy(update={"preprocessing": preprocessing}))
    elif unrelated:
        raise UserError(NO_UNRELATED)
    with claimed(out):
        interrupted_run(out, None)
        manifest = _calibration_images(bundle, source, unrelated, data, progress)
        if data.finds_look_alikes:
            manifest = with_look_alikes_of(bundle, manifest, LABELLED, device, progress)
        rows = fair_sample(manifest.of(*LABELLED))
        _require_classes(rows, old.classes, [mark.normal] if mark else range(len(old.classes)), source)
        scored = score_with(bundle, rows, device, progress)
        sample = scored.out_of_sample(old.classes)
        counts = subject_counts(rows, old.classes)
        curve = old.calibration.none_of_these
        outliers = Outliers(curve.synthetic_score, curve.outlier_quantiles, curve.outlier_count)
        if others := counted_once(manifest.of("unrelated")):
            familiarity = score_with(bundle, others, device, progress).scores.familiarity
            outliers = Outliers.of(curve.synthetic_score, familiarity.numpy())
        if isinstance(answers, InspectionAnswers):
            calibration = with_new_threshold(old.calibration, sample, answers.false_alarms)
        else:
            calibration = calibrate(sample, counts, outliers, answers, catch)
        origin = {
            "recipe": old.origin.recipe | {"answers": answers.model_dump(mode="json")},
            "data": old.origin.data.model_copy(update={"held_out_images": len(rows)}),
            "recalibrated": True,
        }
        changes = {
            "calibration": calibration,
            "held_out": held_out_record(sample, counts, calibration),
            "drift": scored.drift_reference(old.classes, calibration),
            "test": None,  # the accuracy to lead with is now that on the photos that the model is meant for
            "val": None,
            "origin": old.origin.model_copy(update=origin),
        }
        seen = with_calibrated(bundle.seen, manifest.rows)
        bundle = Bundle(bundle.metadata.model_copy(update=changes), bundle.network, bundle.ood_score, seen)
        save_bundle(bundle, out)
    return bundle


def _calibration_images(
    bundle: Bundle, source: str, unrelated: str | None, data: DataSettings, progress: Progress
) -> Manifest:
    """Read the images that may calibrate the model, and refuse a source that has too few."""
    found = manifest_for(bundle.metadata, source, unrelated, data, progress)
    splits = ["train", "val"] if found.of("train", "val") else ["test"]
    kept = usable_for_calibration(bundle, found, splits).only(*splits, "unrelated")
    for note in kept.notes():
        progress.note(note)
    labelled = len(fair_sample(kept.of(*splits)))
    others = len(counted_once(kept.of("unrelated")))
    if labelled < MIN_IMAGES:
        raise UserError(
            f"{source} has {labelled} labelled images that the model did not train on, and calibration needs "
            f"{MIN_IMAGES}. A test split beside a train split is never used, and nor are photos that a model chose"
        )
    if unrelated and not others:
        raise UserError(f"{unrelated} has no readable image that the model did not train on")
    known = "that the model did not train on" if bundle.seen.knows_training_images else "that are assumed to be new"
    progress.note(f"{labelled:,} labelled and {others:,} unrelated images {known}")
    return kept


def _require_classes(rows: list[Row], classes: list[str], needed: Iterable[int], source: str) -> None:
    """Refuse rows that lack enough subjects of any class whose number is `needed`."""
    counts = subject_counts(rows, classes).tolist()
    if lacking := [f"{quoted(classes[k])} has {counts[k]}" for k in needed if counts[k] < MIN_SUBJECTS]:
        raise UserError(
            f"calibration needs {MIN_SUBJECTS} subjects (different things or scenes) of every class that the model did "
            f"not train on, and in {source} {listed(lacking)}. "
            "Photos that look alike are one subject, unless data.subject=none"
        )
