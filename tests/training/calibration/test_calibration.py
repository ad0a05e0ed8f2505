import numpy as np
import pytest
import torch
from scipy import special
from torch.nn import functional

from model.prediction import calibrated, judge, none_of_these
from model.scorer import Scores
from tests.logits import honest_logits
from training.calibration import calibrate as fitting
from training.calibration.conformal import conformal_cutoff
from training.calibration.none_of_these import Outliers, fit_none_of_these
from training.calibration.out_of_sample import OutOfSample, share_of
from training.calibration.temperature import fit_temperature
from training.recipe import CalibrationSettings


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def out_of_sample(logits, labels, subjects=None):
    familiarity = 10 + logits[:, 0].sin()
    return OutOfSample(Scores(logits, familiarity), labels, torch.arange(len(labels)) if subjects is None else subjects)


def calibrate(logits, labels, counts=None, subjects=None, catch=None, coverage=0.99):
    counts = labels.bincount() if counts is None else torch.tensor(counts)
    settings = CalibrationSettings(coverage=coverage)
    return fitting.calibrate(
        out_of_sample(logits, labels, subjects), counts, Outliers(-10, [], 0), settings, catch or {}
    )


def judged(logits, calibration):
    return judge(Scores(logits, torch.full((len(logits),), 10.0)), calibration)


@pytest.mark.parametrize("planted", [0.4, 3])
def test_the_fit_recovers_a_planted_temperature(planted):
    logits, labels = honest_logits(20_000)
    assert fit_temperature(logits * planted, labels, torch.ones(20_000)) == pytest.approx(planted, rel=0.03)


@pytest.mark.parametrize(("count", "most"), [(5, 6 / 7), (200, 0.996)])
def test_a_perfect_held_out_set_earns_only_the_confidence_that_its_size_justifies(count, most):
    labels = torch.arange(count) % 5
    logits = 2.0 * functional.one_hot(labels)
    assert most - 0.1 < calibrated(logits, fit_temperature(logits, labels, torch.ones(count))).max() < most + 0.02


def test_no_set_score_uses_a_temperature_that_its_own_image_fitted(monkeypatch):
    logits, labels = honest_logits(23)
    fitted_on = []

    def noting(part, *_):
        fitted_on.append(set(part[:, 0].tolist()))
        return len(fitted_on)

    monkeypatch.setattr(fitting, "fit_temperature", noting)
    for row, label, score in zip(
        logits, labels, fitting.cross_fitted(out_of_sample(logits, labels), torch.ones(23)), strict=True
    ):
        (used,) = [t for t in range(1, 6) if calibrated(row, t)[label].item() == pytest.approx(score.item(), rel=1e-9)]
        assert row[0].item() not in fitted_on[used - 1]


@pytest.mark.parametrize(("count", "kept"), [(9, 0.9), (99, 0.99), (150, 0.99), (299, 0.99)])
def test_a_conformal_cutoff_keeps_the_coverage_that_it_records(count, kept):
    """Of count + 1 exchangeable scores, each is as likely to be the new one, so the coverage can be counted exactly."""
    scores = torch.arange(count + 1.0)
    cutoffs = [conformal_cutoff(scores[scores != new], 0.99, torch.ones(count)) for new in scores]
    covered = np.mean([new >= cutoff.value for new, cutoff in enumerate(cutoffs)])
    assert cutoffs[0].coverage == pytest.approx(kept)
    assert kept - 1e-9 <= covered < kept + 1 / (count + 1)


def test_the_recorded_coverage_holds_where_rare_classes_are_held_out_beyond_their_share():
    """The common class has the low scores, so the rare ones' images say nothing of it."""
    weights = torch.tensor([100 / 6] * 6 + [0.5] * 30)
    cutoffs = [
        conformal_cutoff(torch.cat([torch.rand(6), torch.rand(30) + 1]), 0.99, weights, 100 / 6) for _ in range(2000)
    ]
    covered = np.mean([1 - cutoff.value * 100 / 115 for cutoff in cutoffs])
    assert cutoffs[0].coverage == pytest.approx(1 - (100 / 6) / (115 + 100 / 6))  # and not 36 / 37
    assert covered >= cutoffs[0].coverage


def test_a_class_that_is_held_out_beyond_its_share_does_not_set_the_temperature_or_the_cutoff():
    """The rare class is always wrong, and is half of the held-out images but a hundredth of all."""
    logits, labels = torch.tensor([[4.0, 0]]).repeat(400, 1), torch.arange(400) % 2
    calibration = calibrate(logits, labels, [9900, 100], coverage=0.95)
    assert judged(logits[:1], calibration).closed[0, 0] == pytest.approx(0.99, abs=0.005)
    assert calibration.set_cutoff > 0.9


def test_more_frames_of_the_same_subjects_are_no_more_evidence():
    logits, labels = honest_logits(40, 4)
    frames, counts = torch.arange(40).repeat_interleave(torch.randint(1, 30, (40,))), labels.bincount().tolist()
    once, often = calibrate(logits, labels), calibrate(logits[frames], labels[frames], counts, frames)
    for name in "temperature", "set_cutoff", "coverage", "min_set_size":
        assert getattr(often, name) == pytest.approx(getattr(once, name), rel=0.01)
    assert once.coverage == pytest.approx(40 / 41)


def test_many_right_frames_of_few_subjects_do_not_earn_confidence():
    subjects = torch.arange(600) % 6
    logits = 9.0 * functional.one_hot(subjects % 2)
    assert calibrate(logits, subjects % 2, [3, 3], subjects).min_set_size == 2


def test_an_interval_counts_subjects():
    generator, sizes = np.random.default_rng(0), np.random.default_rng(1).integers(1, 20, 25)
    subjects = np.repeat(np.arange(25), sizes)
    found = [share_of((generator.random(25) < 0.7)[subjects], subjects) for _ in range(400)]
    assert 0.92 < np.mean([estimate.low <= 0.7 <= estimate.high for estimate in found]) < 0.99


def test_a_class_of_two_subjects_is_never_confident_and_calibrates_nothing():
    labels = torch.tensor([0] * 40 + [1] * 40 + [2] * 30)
    subjects, logits = torch.arange(110).clamp(max=81), 6.0 * functional.one_hot(labels) + torch.randn(110, 3)
    calibration = calibrate(logits, labels, [40, 40, 2], subjects)
    assert judged(30 * torch.eye(3), calibration).verdicts == ["confident", "confident", "uncertain"]
    assert calibration.temperature == calibrate(logits[:80], labels[:80], [40, 40, 2]).temperature


@pytest.mark.parametrize(("count", "promised"), [(400, 0.99), (12, 12 / 13)])
def test_a_class_is_caught_as_often_as_it_is_promised(count, promised):
    def drawn(labels):  # the second class is hard to see
        return torch.stack([torch.zeros(len(labels)), 5.0 * labels - 4 + (1 + labels) * torch.randn(len(labels))], 1)

    labels, new, passed = torch.tensor([0] * 2 * count + [1] * count), torch.ones(2000, dtype=torch.long), []
    for _ in range(10):
        logits = drawn(labels)
        usual, careful = (calibrate(logits, labels, catch=catch, coverage=0.9) for catch in ({}, {1: 0.99}))
        passed.append([1 - judged(drawn(new), found).in_set[:, 1].float().mean() for found in (usual, careful)])
    assert careful.catch[1].promised == pytest.approx(promised)
    assert np.mean(passed, 0)[1] < min(1.2 * (1 - promised), 0.04) and np.mean(passed, 0)[0] > 2 * np.mean(passed, 0)[1]


def test_prediction_sets_cover_new_images():
    logits, labels = honest_logits(40_000)
    calibration = calibrate(2 * logits[:20_000], labels[:20_000])
    in_set = judge(Scores(2 * logits[20_000:], torch.zeros(20_000)), calibration).in_set
    assert in_set.gather(1, labels[20_000:, None]).float().mean() == pytest.approx(0.99, abs=0.003)


@pytest.mark.parametrize(("wrong", "verdict"), [([20, 25], "confident"), ([3, 9, 15, 20, 25], "uncertain")])
def test_a_model_is_confident_only_if_its_surest_answers_have_a_record(wrong, verdict):
    logits, labels = torch.stack([torch.linspace(5, 1, 30), torch.zeros(30)], 1), torch.zeros(30, dtype=torch.long)
    labels[wrong] = 1
    calibration = calibrate(logits, labels, [50, 50])
    assert judge(Scores(torch.tensor([[30.0, 0]]), torch.tensor([10.0])), calibration).verdicts == [verdict]


def test_a_rare_class_is_not_given_up_for_the_sake_of_the_common_one():
    def logits_of(labels):  # the model leans to the common class even for the rare one
        return torch.stack([7 - 3.0 * labels + torch.randn(len(labels)), torch.zeros(len(labels))], 1)

    labels, new = torch.tensor([0] * 300 + [1] * 2), torch.ones(500, dtype=torch.long)
    calibration = calibrate(logits_of(labels), labels, [5000, 8])
    assert judge(Scores(logits_of(new), torch.full((500,), 10.0)), calibration).verdicts.count("confident") < 75


@pytest.mark.parametrize("prior", [0.05, 0.3])
def test_the_curve_is_bayes_rule_for_two_planted_normal_distributions(prior):
    generator, scores = np.random.default_rng(0), torch.linspace(-2, 2, 5)
    curve = fit_none_of_these(
        generator.normal(1, size=20_000), np.ones(20_000), Outliers.of(-9, generator.normal(-1, size=20_000)), prior
    )
    expected = special.expit(special.logit(prior) - 2 * scores.numpy())
    assert none_of_these(scores, curve).numpy() == pytest.approx(expected, abs=0.02)


def test_with_no_real_outliers_the_curve_still_parts_known_from_far():
    curve = fit_none_of_these(np.random.default_rng(0).normal(0.7, 0.08, 100), np.ones(100), Outliers(0, [], 0), 0.1)
    far, known = none_of_these(torch.tensor([0.15, 0.7]), curve)
    assert far > 0.9 and known < 0.01
