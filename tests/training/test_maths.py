import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_calibration_error

from model.prediction import calibrated, prediction_sets
from training.calibration.conformal import conformal_cutoff, set_cutoff
from training.calibration.temperature import fit_temperature
from training.evaluation import metrics
from training.scratch.cutmix import cutmix
from training.scratch.focal_loss import focal_loss
from training.scratch.optimizers import orthogonalise


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def honest_logits(count, classes=10):
    """Logits, and labels drawn from their own softmax."""
    logits = torch.randn(count, classes) * 3
    return logits, torch.multinomial(logits.softmax(-1), 1)[:, 0]


@pytest.mark.parametrize("soft", [False, True])
def test_focal_loss_at_gamma_0_is_cross_entropy(soft):
    logits, labels = honest_logits(50)
    targets = torch.rand(50, 10).softmax(-1) if soft else functional.one_hot(labels, 10).float()
    torch.testing.assert_close(focal_loss(logits, targets, 0), functional.cross_entropy(logits, targets))


def test_focal_loss_of_a_mixed_label_is_the_mix_of_the_closed_forms():
    expected = -0.7 * 0.2**2 * math.log(0.8) - 0.3 * 0.8**2 * math.log(0.2)
    assert focal_loss(torch.tensor([[0.8, 0.2]]).log(), torch.tensor([[0.7, 0.3]]), 2) == pytest.approx(expected)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_has_a_finite_gradient_when_certain(gamma):
    logits = torch.tensor([[200.0, -200], [-200, 200]], requires_grad=True)
    focal_loss(logits, torch.tensor([[1.0, 0], [1, 0]]), gamma).backward()
    assert logits.grad.isfinite().all()


@given(seed=st.integers(0, 10**6), side=st.integers(8, 33))
def test_cutmix_weighs_each_label_by_its_pixels_at_the_borders_too(seed, side):
    torch.manual_seed(seed)
    owners = torch.arange(32.0).view(-1, 1, 1, 1).expand(-1, 3, side, side)
    images, targets = cutmix(owners, torch.eye(32), 1)
    torch.testing.assert_close(targets, functional.one_hot(images.long().flatten(1), 32).float().mean(1))
    assert (images != owners)[..., 0, :].any()


@pytest.mark.parametrize("planted", [0.4, 3])
def test_the_fit_recovers_a_planted_temperature_and_keeps_the_top_class(planted):
    logits, labels = honest_logits(20_000)
    temperature = fit_temperature(logits * planted, labels)
    assert temperature == pytest.approx(planted, rel=0.03)
    assert torch.equal(calibrated(logits * planted, temperature).argmax(-1), logits.argmax(-1))


@pytest.mark.parametrize("count", [4, 200])
def test_a_perfect_held_out_set_earns_only_the_confidence_that_its_size_justifies(count):
    logits = honest_logits(count)[0]
    logits += 3 * functional.one_hot(logits.argmax(-1), 10)
    temperature = fit_temperature(logits, logits.argmax(-1))
    assert calibrated(logits, temperature).amax(-1).mean() == pytest.approx((count + 1) / (count + 2), abs=1e-3)


def test_ece_agrees_with_torchmetrics():
    logits, labels = honest_logits(3000)
    probabilities = calibrated(logits, 0.7)
    confidence, answers = probabilities.max(-1)
    ours = metrics.calibration_error(confidence.numpy(), (answers == labels).numpy())
    assert ours == pytest.approx(multiclass_calibration_error(probabilities, labels, 10, n_bins=15).item(), abs=1e-5)


def test_f1_and_mcc_agree_with_scikit_learn():
    logits, labels = honest_logits(500)
    truth, answers = labels.numpy(), logits.argmax(-1).numpy()
    counts = metrics.confusion_counts(truth, answers, 10)
    assert metrics.macro_f1(counts) == pytest.approx(sklearn_metrics.f1_score(truth, answers, average="macro"))
    assert metrics.matthews(counts) == pytest.approx(sklearn_metrics.matthews_corrcoef(truth, answers))


def test_the_bootstrap_interval_of_a_mean_is_the_normal_one():
    right = np.arange(2500) < 2000
    found = metrics.bootstrap(lambda rows: {"mean": right[rows].mean()}, len(right))["mean"]
    assert (found.low, found.value, found.high) == pytest.approx(
        (0.8 - 1.96 * 0.008, 0.8, 0.8 + 1.96 * 0.008), abs=0.002
    )


@pytest.mark.parametrize(("count", "kept"), [(9, 0.9), (99, 0.99), (150, 0.99), (299, 0.99)])
def test_a_conformal_cutoff_keeps_the_coverage_that_it_records(count, kept):
    """Of count + 1 exchangeable scores, each is as likely to be the new one, so the coverage can be counted exactly."""
    scores = torch.arange(count + 1.0)
    cutoffs = [conformal_cutoff(scores[scores != new], 0.99) for new in scores]
    covered = np.mean([new >= cutoff.value for new, cutoff in enumerate(cutoffs)])
    assert cutoffs[0].coverage == pytest.approx(kept)
    assert kept - 1e-9 <= covered < kept + 1 / (count + 1)


def test_prediction_sets_cover_new_images_and_are_never_empty():
    logits, labels = honest_logits(40_000)
    probabilities = calibrated(logits, 0.5)  # coverage must hold for an over-sure model too
    cutoff = set_cutoff(probabilities[:20_000], labels[:20_000], 0.99).value
    covered = prediction_sets(probabilities[20_000:], cutoff).gather(1, labels[20_000:, None])
    assert covered.float().mean() == pytest.approx(0.99, abs=0.003)
    assert prediction_sets(probabilities, 1).any(-1).all()


def test_muons_step_has_singular_values_near_1():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(32, 288) * torch.linspace(0.2, 3, 32)[:, None]))
    assert 0.6 < values.min() < values.max() < 1.3
