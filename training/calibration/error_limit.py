"""Choosing the probability from which an answer is confident, so that few confident answers are wrong."""

import bisect
from collections import Counter

import numpy as np
from scipy import special

from model.bundle.schema import Calibration, ErrorLimit
from model.prediction import VERDICTS, Verdict, judge
from training.calibration.held_out import Floats
from training.calibration.out_of_sample import OutOfSample

# Of each threshold's own bound. Taking the best of many thresholds leaves 90%, which a test checks by simulation.
BOUND_CONFIDENCE = 0.96
LOWEST_THRESHOLD = 0.5  # a confident answer is always likelier than not
MOST_SUBJECTS = 1_000_000


def with_error_limit(calibration: Calibration, sample: OutOfSample, max_error: float) -> Calibration:
    """Set the lowest threshold at which the sample shows that at most `max_error` of confident answers are wrong.

    If there is no such threshold, no answer is confident.
    """
    lenient = calibration.model_copy(update={"confident_at": LOWEST_THRESHOLD, "min_set_size": 1})
    thresholds, error_rates, counts = _record_by_threshold(lenient, sample)

    def supported(growth: float) -> np.ndarray:
        """Say which thresholds would keep the limit, if the sample had this many times its subjects."""
        wrong = error_rates * counts * growth
        right = (1 - error_rates) * counts * growth
        return special.betaincinv(wrong + 1, right + 1e-9, BOUND_CONFIDENCE) <= max_error  # Clopper and Pearson's bound

    if calibration.is_fitted and supported(1).any():
        limit = ErrorLimit(wanted=max_error, supported=True)
        return lenient.model_copy(update={"confident_at": float(thresholds[supported(1)].min()), "max_error": limit})
    if calibration.is_fitted and len(thresholds):
        present = len(sample.subjects.unique())
        needed = bisect.bisect(range(MOST_SUBJECTS), False, key=lambda count: supported(count / present).any())
    else:  # there is no record to scale up, so this is the number that it takes if every answer is right
        needed = int(np.ceil(np.log1p(-BOUND_CONFIDENCE) / np.log1p(-max_error)))
    limit = ErrorLimit(wanted=max_error, supported=False, subjects_needed=needed if needed < MOST_SUBJECTS else None)
    return calibration.model_copy(update={"confident_at": 1, "min_set_size": 2, "max_error": limit})


def _record_by_threshold(lenient: Calibration, sample: OutOfSample) -> tuple[Floats, Floats, Floats]:
    """List each possible threshold, the error rate of the answers that reach it, and their effective count."""
    judgement = judge(sample.scores, lenient)
    confidence = judgement.probabilities.amax(1).numpy()
    candidates = np.flatnonzero(judgement.verdict.numpy() == VERDICTS.index(Verdict.CONFIDENT))
    surest_first = candidates[np.argsort(-confidence[candidates], kind="stable")]
    answered = np.arange(1, len(surest_first) + 1)
    error_rates = np.cumsum(~sample.correct.numpy()[surest_first]) / answered
    # Kish's effective count divides by the sum of the squares of the subjects' sizes, which grows with each answer.
    sizes = Counter[int]()
    growth = []
    for subject in sample.subjects[surest_first].tolist():
        growth.append(2 * sizes[subject] + 1)
        sizes[subject] += 1
    counts = answered**2 / np.cumsum(growth)
    thresholds = confidence[surest_first]
    last_of_ties = np.diff(thresholds, append=0) < 0
    return thresholds[last_of_ties], error_rates[last_of_ties], counts[last_of_ties]
