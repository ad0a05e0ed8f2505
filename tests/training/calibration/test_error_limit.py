import numpy as np
import pytest
import torch

from model.prediction import judge
from model.scorer import Scores
from training.calibration.calibrate import calibrate
from training.calibration.error_limit import with_error_limit
from training.calibration.none_of_these import Outliers
from training.calibration.out_of_sample import OutOfSample, subjects_by_class
from training.recipe import CalibrationSettings


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def drawn(count, sharpness=4, frames=1):
    """Labels drawn from their own logits' softmax. The frames of a subject are all alike."""
    logits = sharpness * torch.randn(count, 3)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    subjects = torch.arange(count).repeat(frames)
    return OutOfSample(Scores(logits[subjects], 10 + 0.01 * logits[subjects, 0].sin()), labels[subjects], subjects)


def calibrated_on(sample, **settings):
    counts = subjects_by_class(sample.labels, sample.subjects, 3)
    return calibrate(sample, counts, Outliers(-10, [], 0), CalibrationSettings(**settings), {})


def confident(sample, calibration):
    """The share of answers that are confident, and the share of those that are wrong."""
    judgement = judge(sample.scores, calibration)
    chosen = judgement.verdict == 0
    assert (judgement.in_set[chosen].sum(1) == 1).all()
    return chosen.float().mean().item(), (sample.scores.logits.argmax(1) != sample.labels)[
        chosen
    ].float().mean().nan_to_num().item()


@pytest.mark.parametrize(("count", "frames"), [(100, 1), (600, 1), (100, 6)])
def test_the_limit_holds_on_new_images_nine_times_in_ten(count, frames):
    new = drawn(20_000, 3)
    base = calibrated_on(drawn(2000, 3), coverage=0.5)
    errors = [confident(new, with_error_limit(base, drawn(count, 3, frames), 0.1))[1] for _ in range(200)]
    assert np.mean(np.array(errors) > 0.1) <= 0.1 and np.median(errors) > 0.02


def test_the_threshold_moves_either_way_and_the_sets_still_cover():
    sample, new = drawn(4000), drawn(20_000)
    strict, usual, lenient = (calibrated_on(sample, max_error=limit) for limit in (0.005, None, 0.1))
    assert strict.confident_at > usual.confident_at == 0.9 > lenient.confident_at
    assert confident(new, strict)[0] < confident(new, usual)[0] < confident(new, lenient)[0] - 0.1
    assert confident(new, strict)[1] <= 0.005
    assert judge(new.scores, lenient).in_set.gather(1, new.labels[:, None]).float().mean() > 0.94


def test_too_few_subjects_promise_nothing_and_give_the_number_that_would_do():
    def all_right(count, frames=1):
        subjects = torch.arange(count).repeat(frames)
        return OutOfSample(Scores(9 * torch.eye(3)[subjects % 3], 10 + 0.01 * subjects.sin()), subjects % 3, subjects)

    few = calibrated_on(all_right(15, frames=10), max_error=0.1)
    assert (few.max_error.supported, few.confident_at) == (False, 0.9)
    assert calibrated_on(all_right(15), max_error=0.01).confident_at == 0.99
    needed = few.max_error.subjects_needed
    assert not calibrated_on(all_right(needed - 1), max_error=0.1).max_error.supported
    assert calibrated_on(all_right(needed), max_error=0.1).max_error.supported


def test_a_record_that_contradicts_the_limit_leaves_no_answer_confident():
    base, sample = calibrated_on(drawn(2000)), drawn(300, 1000)
    sample.labels[::5] = (sample.labels[::5] + 1) % 3
    limited = with_error_limit(base, sample, 0.1)
    assert (limited.max_error.supported, confident(sample, limited)[0]) == (False, 0)
