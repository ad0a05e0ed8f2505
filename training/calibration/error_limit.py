"""Choosing the probability from which an answer is confident, so that few confident answers are wrong."""

import bisect

import numpy as np
from scipy import special

from model.bundle.schema import Calibration, ErrorLimit
from model.prediction import SURE, judge
from training.calibration.held_out import Flags, Floats
from training.calibration.out_of_sample import OutOfSample, subject_shares

# Each threshold is tested at this confidence. Taking the best of many leaves 90%, which a test checks by simulation.
BOUND_CONFIDENCE = 0.96
LOWEST_THRESHOLD = 0.5  # a confident answer is always likelier than not
MOST_SUBJECTS = 1_000_000


def with_error_limit(calibration: Calibration, sample: OutOfSample, max_error: float) -> Calibration:
    """Set the lowest threshold at which the sample shows that at most `max_error` of confident answers are wrong.

    If the sample cannot show that for any threshold, nothing is promised, and the threshold is the higher of 0.9 and
    1 - `max_error`. If even the answers above that were wrong too often, no answer is confident.
    """
    lenient = calibration.model_copy(update={"confident_at": LOWEST_THRESHOLD, "min_set_size": 1})
    thresholds, wrong, right = _record_by_threshold(lenient, sample)
    present = len(sample.subjects.unique())

    def keeps_limit(subjects: int) -> Flags:
        """Say which thresholds would keep the limit by Clopper and Pearson's bound, on a sample of this size."""
        growth = subjects / present
        return special.betaincinv(wrong * growth + 1, right * growth + 1e-9, BOUND_CONFIDENCE) <= max_error

    if calibration.is_calibrated and keeps_limit(present).any():
        threshold = float(thresholds[keeps_limit(present)].min())
        limit = ErrorLimit(wanted=max_error, supported=True)
        return lenient.model_copy(update={"confident_at": threshold, "max_error": limit})

    if calibration.is_calibrated and len(thresholds):
        needed = bisect.bisect(range(MOST_SUBJECTS), False, key=lambda subjects: bool(keeps_limit(subjects).any()))
    else:  # there is no record to scale up, so this is the number that it takes if every answer is right
        needed = int(np.ceil(np.log1p(-BOUND_CONFIDENCE) / np.log1p(-max_error)))
    limit = ErrorLimit(wanted=max_error, supported=False, subjects_needed=needed if needed < MOST_SUBJECTS else None)
    threshold = max(SURE, 1 - max_error)
    error_rates = (wrong / (wrong + right))[thresholds >= threshold]
    contradicted = len(error_rates) > 0 and error_rates[-1] > max_error
    return calibration.model_copy(update={"confident_at": 1 if contradicted else threshold, "max_error": limit})


def _record_by_threshold(lenient: Calibration, sample: OutOfSample) -> tuple[Floats, Floats, Floats]:
    """List the possible thresholds, highest first, with how many subjects would be answered wrongly and rightly."""
    judgement = judge(sample.scores, lenient)
    confidence = judgement.probabilities.amax(1).numpy()
    candidates = np.flatnonzero(judgement.is_confident.numpy())
    surest_first = candidates[np.argsort(-confidence[candidates], kind="stable")]
    weights = subject_shares(sample.labels, sample.subjects).numpy()[surest_first]
    correct = (judgement.closed.argmax(1) == sample.labels).numpy()[surest_first]
    thresholds = confidence[surest_first]
    last_of_ties = np.diff(thresholds, append=0) < 0
    return (
        thresholds[last_of_ties],
        np.cumsum(weights * ~correct)[last_of_ties],
        np.cumsum(weights * correct)[last_of_ties],
    )
