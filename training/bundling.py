"""How both kinds of training end: calibrating, auditing, scoring the user's own splits, and packing the bundle."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from model.bundle.schema import Calibration, Metadata, SplitFigure
from model.bundle.storage import Bundle, SeenImages
from model.networks.pretrained import PretrainedSpec
from model.prediction import judge
from model.scorer import Scores
from training.calibration.calibrate import calibrate
from training.calibration.held_out import held_out_record
from training.calibration.none_of_these import Outliers
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.audit import Audit, audit
from training.data.manifest import Row, counted_once, distinct, hashes_to_keep
from training.data.training_set import TrainingSet, by_class_number
from training.fit_result import FitResult, Scored, subject_counts
from training.progress import Progress
from training.recipe import CalibrationSettings
from training.scoring import score_rows

MIN_VAL_SUBJECTS = 30  # with fewer, the folds calibrate


class Judged(NamedTuple):
    calibration: Calibration
    fitted_on: list[Row]
    val: Scored
    audit: Audit


def calibrate_and_audit(
    images: TrainingSet, fit: FitResult, answers: CalibrationSettings, device: torch.device, progress: Progress
) -> Judged:
    classes, offered = images.classes, {row.digest for row in (*fit.rows, *fit.val)}
    left_out = distinct(row for row in images.found.of("train", "val") if row.digest not in offered)
    val, others, rest = (
        score_rows(fit.model, rows, device, progress)
        for rows in (fit.val, fit.unrelated, [row for row in left_out if row.label in classes])
    )
    basis, counts = val, subject_counts(val.rows, classes)
    if counts.min() < MIN_SUBJECTS or counts.sum() < MIN_VAL_SUBJECTS:
        basis, counts = fit.held_out, subject_counts(fit.rows, classes)
    outliers, catch = Outliers.of(fit.far, others.scores.familiarity.numpy()), by_class_number(answers, classes)
    calibration = calibrate(basis.counted_once().out_of_sample(classes), counts, outliers, answers, catch)
    parts = fit.held_out, val, rest
    judgement = judge(Scores.joined(part.scores for part in parts), calibration)
    found = audit(images.found, classes, [row for part in parts for row in part.rows], judgement, fit.rows)
    return Judged(calibration, basis.rows + others.rows, val, found)


def build_bundle(
    images: TrainingSet, fit: FitResult, answers: CalibrationSettings, device: torch.device, progress: Progress
) -> tuple[Bundle, Audit]:
    """Test images are scored last, when nothing is left to choose."""
    model, classes = fit.model, images.classes
    judged = calibrate_and_audit(images, fit, answers, device, progress)
    out_of_sample, counts = fit.held_out.counted_once().out_of_sample(classes), subject_counts(fit.rows, classes)
    folds = {"out_of_fold": isinstance(fit.architecture, PretrainedSpec), "same_subjects": fit.same_subjects}
    metadata = Metadata(
        architecture=fit.architecture,
        classes=classes,
        preprocessing=model.preprocessing,
        calibration=judged.calibration,
        held_out=held_out_record(out_of_sample, counts, judged.calibration).model_copy(update=folds),
        val=_figure(judged.val, classes),
        test=_figure(score_rows(model, counted_once(images.test), device, progress), classes),
        origin=fit.origin,
    )
    trained = {row.digest for row in fit.trained}
    seen = SeenImages(
        hashes_to_keep(fit.trained), hashes_to_keep(r for r in judged.fitted_on if r.digest not in trained)
    )
    return Bundle(metadata, model.network, model.ood_score, seen), judged.audit


def _figure(scored: Scored, classes: Sequence[str]) -> SplitFigure | None:
    if not scored.rows:
        return None
    out_of_sample = scored.counted_once().out_of_sample(classes)
    return SplitFigure(
        top1=out_of_sample.top1(), images=len(out_of_sample.labels), subjects=len(out_of_sample.subjects.unique())
    )
