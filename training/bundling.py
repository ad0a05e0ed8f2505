"""The steps that follow every recipe: calibrate the fitted model, audit its images, and pack the bundle."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from model.bundle.private import CrossValidation
from model.bundle.schema import MIN_SUBJECTS, Calibration, Metadata, SplitAccuracy
from model.bundle.storage import Bundle
from model.networks.inspection import InspectionSpec
from model.prediction import judge
from model.scorer import Scores
from training.calibration.accuracy import accuracy_of
from training.calibration.calibrate import calibrate
from training.calibration.held_out import held_out_record, measured_classes
from training.calibration.none_of_these import Outliers
from training.data.audit import Audit, audit
from training.data.manifest import Row, counted_once, distinct, labels_of, subjects_of
from training.data.training_set import by_class_number
from training.evaluation.seen_images import record_seen
from training.fit_result import FitResult, Scored, subject_counts
from training.inspection.threshold import calibrate_inspection
from training.recipe import CalibrationSettings, InspectionAnswers

MIN_VAL_SUBJECTS = 30  # with fewer in the validation split, the cross-validated scores calibrate


def build_bundle(fit: FitResult, settings: CalibrationSettings) -> tuple[Bundle, Audit]:
    """Calibrate a fitted model and measure it. Test images are scored last, when nothing is left to choose."""
    classes = fit.manifest.classes
    val = fit.score(fit.manifest.of("val") if fit.out_of_fold else [])
    calibration, calibrated_on = _calibrate_fit(fit, val, settings)
    held_out = fit.held_out.fair_sample()
    counts = subject_counts(fit.offered, classes)
    record = held_out_record(held_out.out_of_sample(classes), counts, calibration)
    measured = held_out.of_classes(set(compress(classes, measured_classes(counts, calibration))))
    chosen = sum(row.is_model_chosen for row in fit.offered)
    about_folds = {"out_of_fold": fit.out_of_fold, "same_subjects": fit.same_subjects, "model_chosen": chosen}
    pictures = Counter(row.label for row in counted_once(fit.trained) if row.split != "unrelated")
    metadata = Metadata(
        architecture=fit.architecture,
        classes=classes,
        preprocessing=fit.preprocessing,
        calibration=calibration,
        held_out=record.model_copy(update=about_folds),
        val=_split_accuracy(val, classes, calibration),
        test=_split_accuracy(fit.score(counted_once(fit.manifest.of("test"))), classes, calibration),
        class_images=[pictures[name] for name in classes],
        one_scene=fit.manifest.one_scene,
        drift=measured.drift_reference(classes, calibration),
        origin=fit.origin,
    )
    seen = record_seen(fit.trained, calibrated_on)
    folds = _cross_validation(measured, classes) if fit.out_of_fold and measured.rows else None
    return Bundle(metadata, fit.network, fit.ood_score, seen, folds), _audit_fit(fit, val, calibration)


def _calibrate_fit(fit: FitResult, val: Scored, settings: CalibrationSettings) -> tuple[Calibration, list[Row]]:
    """Calibrate on the validation split if it is large enough, or else on the held-out scores.

    The rows that were used are returned too.
    """
    classes = fit.manifest.classes
    if isinstance(fit.architecture, InspectionSpec) and isinstance(settings, InspectionAnswers):
        return calibrate_inspection(fit.held_out, classes, fit.architecture.normal, settings), fit.held_out.rows
    basis = val
    counts = subject_counts(val.rows, classes)
    if counts.min() < MIN_SUBJECTS or counts.sum() < MIN_VAL_SUBJECTS:
        basis = fit.held_out
        counts = subject_counts(fit.offered, classes)
    # With no fair photo at all, no class is measurable, and the scores only keep the model modest.
    sample = basis.fair_sample() if counts.any() else basis
    outliers = Outliers.of(fit.synthetic_score, fit.score(fit.outliers).scores.familiarity.numpy())
    calibration = calibrate(
        sample.out_of_sample(classes), counts, outliers, settings, by_class_number(settings, classes)
    )
    return calibration, basis.rows + fit.outliers


def _audit_fit(fit: FitResult, val: Scored, calibration: Calibration) -> Audit:
    """Audit the held-out and validation images, and those that were left out of training."""
    manifest = fit.manifest
    used = {row.digest for row in manifest.of("train", "val")}
    left_out = [row for row in manifest.readable("train", "val") if row.digest not in used]
    rest = fit.score(distinct(row for row in left_out if row.label in manifest.classes))
    parts = [part for part in (fit.held_out, val, rest) if part.rows]
    judgement = judge(Scores.joined(part.scores for part in parts), calibration)
    return audit(manifest, [row for part in parts for row in part.rows], judgement, fit.offered)


def _split_accuracy(scored: Scored, classes: Sequence[str], calibration: Calibration) -> SplitAccuracy | None:
    """Measure the model on a split that the user set apart, if there is one."""
    sample = scored.fair_sample()
    return accuracy_of(sample.out_of_sample(classes), calibration) if sample.rows else None


def _cross_validation(scored: Scored, classes: Sequence[str]) -> CrossValidation:
    """Keep the cross-validated scores, so that `evaluate` can report on the training folder."""
    return CrossValidation(
        digests=np.array([list(row.digest) for row in scored.rows], np.uint8),
        labels=labels_of(scored.rows, classes).numpy(),
        subjects=subjects_of(scored.rows).numpy(),
        logits=scored.scores.logits.numpy(),
        familiarity=scored.scores.familiarity.numpy(),
    )
