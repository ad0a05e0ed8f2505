"""Intervals are held to their word by simulation: a planted truth must lie inside about 19 times in 20."""

import numpy as np
import pytest

from model.uncertainty import binned_error, mean_of, noise_floor, subjects_to_promise, wilson
from training.calibration.held_out import reliability_bins
from training.evaluation import intervals
from training.evaluation.intervals import bootstrap, calibration_error, paired_difference, weighted_noise_floor
from training.evaluation.metrics import calibration_metrics, f1_and_mcc


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    return np.random.default_rng(0)


def share_inside(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


def test_the_bootstrap_interval_of_a_mean_is_the_normal_one_for_its_subjects():
    right = np.repeat(np.arange(2500) < 2000, 4)
    found = bootstrap(lambda w: {"mean": w @ right / w.sum()}, np.arange(10_000) // 4, True)["mean"]
    assert (found.low, found.value, found.high) == pytest.approx((0.8 - 0.0157, 0.8, 0.8 + 0.0157), abs=0.002)


@pytest.mark.parametrize(("gap", "subjects", "frames"), [(0, 400, 1), (0.05, 400, 1), (0.2, 40, 1), (0, 50, 8)])
def test_the_interval_of_ece_covers_the_true_error(generator, gap, subjects, frames):
    def drawn():
        confidence, place = generator.uniform(0.3, 1, subjects), np.arange(subjects).repeat(frames)
        return calibration_error(confidence[place], (generator.random(subjects) < confidence - gap)[place], place)

    assert share_inside([drawn() for _ in range(300)], gap) >= 0.95


def test_the_interval_of_ece_still_shows_a_real_error(generator):
    confidence = generator.uniform(0.5, 1, 2000)
    found = calibration_error(confidence, generator.random(2000) < confidence - 0.15, np.arange(2000))
    assert 0.08 < found.low < found.high < 0.22


def test_macro_f1_and_mcc_cover_where_they_have_an_interval(generator):
    def drawn():  # right 3 times in 4, and otherwise the next of three classes
        truth = generator.integers(3, size=120)
        return f1_and_mcc(truth, (truth + (generator.random(120) < 0.25)) % 3, np.arange(120))

    found = [drawn() for _ in range(120)]
    assert share_inside([f["macro_f1"] for f in found], 0.75) >= 0.9 <= share_inside([f["mcc"] for f in found], 0.625)


def test_too_few_mistakes_give_no_interval_and_one_class_no_mcc():
    truth, subjects = np.arange(12) % 3, np.arange(12)
    found = f1_and_mcc(truth, truth, subjects)
    assert (found["macro_f1"].value, found["macro_f1"].low, found["mcc"].high) == (1, None, None)
    assert (
        calibration_metrics(0.05 + np.linspace(0.6, 0.85, 12)[:, None] * np.eye(3)[truth], truth, subjects).nll.low
        is None
    )
    assert f1_and_mcc(0 * truth, truth, subjects)["mcc"] is None


def test_pairing_narrows_the_interval_and_seeds_that_disagree_widen_it():
    gain, images = (np.arange(1000) < 10).astype(float), np.arange(1000)
    one = paired_difference([gain], [images], same_images=True)
    assert 0 < one.low < one.value == pytest.approx(0.01) and one.high < 0.02
    two = paired_difference([gain, -gain], [images] * 2, same_images=True)
    assert two.low < -0.005 and two.high > 0.005


@pytest.mark.parametrize(("won", "subjects"), [(0, np.arange(40)), (2, np.arange(40)), (10, np.arange(40) // 10)])
def test_a_few_subjects_do_not_show_that_a_model_is_better(won, subjects):
    found = paired_difference([(np.arange(40) < won).astype(float)], [subjects], same_images=True)
    assert found.low < 0 < found.high


def test_the_chance_level_of_ece_is_what_a_calibrated_model_shows_on_bursts():
    generator, subjects = np.random.default_rng(0), np.arange(30).repeat(20)
    errors, floors = [], []
    for _ in range(200):
        confidence = generator.uniform(0.5, 1, 30)
        correct = generator.random(30) < confidence
        bins = reliability_bins(confidence[subjects], correct[subjects], subjects)
        errors.append(binned_error(bins))
        floors.append(noise_floor(bins))
    assert np.mean(floors) == pytest.approx(np.mean(errors), rel=0.08)


@pytest.mark.parametrize(
    ("sizes", "recalls"),
    [((60, 5), (0.97, 0.5)), ((60, 8), (0.99, 0.7)), ((25,) * 4, (0.95, 0.9, 0.6, 0.8)), ((5,) * 10, (0.95,) * 10)],
)
def test_the_interval_of_balanced_accuracy_covers(sizes, recalls):
    generator = np.random.default_rng(0)
    found = [mean_of(list(map(wilson, generator.binomial(sizes, recalls), sizes))) for _ in range(1000)]
    assert 0.92 <= np.mean([estimate.low <= np.mean(recalls) <= estimate.high for estimate in found]) < 1


def test_a_promise_takes_just_enough_subjects():
    assert [subjects_to_promise(rate) for rate in (0.05, 0.03, 1 - 0.99)] == [19, 33, 99]


def test_the_weighted_noise_floor_is_what_a_calibrated_model_shows_on_average():
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.4, 1, 440)
    subjects = np.arange(440)
    weights = np.repeat([1.0, 20.0], [400, 40])
    draws = [calibration_error(confidence, generator.random(440) < confidence, subjects, weights) for _ in range(300)]
    expected = np.mean([draw.value for draw in draws])
    assert weighted_noise_floor(confidence, subjects, weights) == pytest.approx(expected, rel=0.1)
