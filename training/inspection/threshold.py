"""Calibrating an inspection model: the threshold at which a part fails, and the temperature that names its fault."""

import numpy as np
import torch

from model.bundle.schema import Calibration, NoneOfThese, PassMark
from model.prediction import SURE, THRESHOLD_ABOVE_EVEN
from training.calibration.out_of_sample import MIN_SUBJECTS, OutOfSample, subject_shares
from training.calibration.temperature import fit_temperature
from training.fit_result import Scored, subject_counts
from training.recipe import InspectionAnswers

SLOPE = 16  # for each standard deviation of good parts' scores. It sets how narrow the band of uncertain answers is.
ROUNDING = 1e-4  # lets the part that set the threshold pass


def calibrate_inspection(held_out: Scored, classes: list[str], normal: int, settings: InspectionAnswers) -> Calibration:
    """Calibrate an inspection model on its cross-validated scores."""
    counts = subject_counts(held_out.rows, classes)
    # Photos that a model chose for labelling are no fair sample, and serve only where there are no others.
    rows = [row for row in held_out.rows if not row.is_model_chosen or not counts[classes.index(row.label)]]
    sample = held_out.only(rows).out_of_sample(classes)
    mark = pass_mark(sample, int(counts[normal]), normal, settings.false_alarms)
    measured = sample.where(counts[sample.labels] >= MIN_SUBJECTS)
    temperature = 1.0
    if len(measured.labels.unique()) > 1:
        weights = subject_shares(measured.labels, measured.subjects)
        temperature = fit_temperature(measured.scores.logits, measured.labels, weights)
    return Calibration(
        temperature=temperature,
        set_cutoff=1,
        coverage=0,  # a fault that passes is in no set, so the sets promise nothing
        unmeasured=[number for number, count in enumerate(counts) if count < MIN_SUBJECTS and number != normal],
        none_of_these=_curve(mark),
        inspection=mark,
    )


def with_new_threshold(calibration: Calibration, sample: OutOfSample, false_alarms: float) -> Calibration:
    """Set the threshold again, on good parts that the model has never seen. Faults are named as before."""
    assert calibration.inspection
    normal = calibration.inspection.normal
    mark = pass_mark(sample, len(sample.subjects[sample.labels == normal].unique()), normal, false_alarms)
    return calibration.model_copy(update={"none_of_these": _curve(mark), "inspection": mark})


def pass_mark(sample: OutOfSample, subjects: int, normal: int, false_alarms: float) -> PassMark:
    """Find the conformal threshold. Where the subjects are too few for it, it is the score of the worst good part.

    A new part scores below the k-th lowest of n with a chance of k / (n + 1), and a subject's photos count once between
    them. Between two ranks the threshold is interpolated, which errs on the safe side where scores thin out.
    """
    good = sample.where(sample.labels == normal)
    shares = subject_shares(torch.zeros_like(good.labels), good.subjects)
    ranked, order = good.scores.familiarity.sort()
    chances = (shares[order].cumsum(0) - shares[order] + 1) / (shares.sum() + 1)
    threshold = float(np.interp(false_alarms, chances, ranked)) - ROUNDING
    # With fewer subjects, each score came from a memory that held other photos of the same part.
    promised = max(false_alarms, 1 / (subjects + 1)) if subjects >= MIN_SUBJECTS else 1
    return PassMark(normal=normal, threshold=threshold, wanted=false_alarms, promised=promised, subjects=subjects)


def _curve(mark: PassMark) -> NoneOfThese:
    """Place the curve so that a part at the threshold is just confident."""
    even_at = mark.threshold - THRESHOLD_ABOVE_EVEN / SLOPE
    return NoneOfThese(prior=1 - SURE, slope=SLOPE, even_at=even_at, synthetic_score=even_at)
