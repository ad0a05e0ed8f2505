import pytest
import torch
from scipy import stats

from model.bundle.schema import Calibration, NoneOfThese
from model.prediction import judge
from model.scorer import Scores
from model.text import percent, printable, share
from model.uncertainty import Bin, noise_floor, wilson

CURVE = NoneOfThese(prior=0.1, slope=1, even_at=0, synthetic_score=-9)
CALIBRATION = Calibration(temperature=1, set_cutoff=0.05, coverage=0.99, none_of_these=CURVE)


def judged(closed, none, calibration=CALIBRATION):
    return judge(Scores(torch.tensor([closed]).log(), -torch.tensor([none]).logit()), calibration)


@pytest.mark.parametrize(
    ("closed", "none", "verdict", "size"),
    [
        ([0.97, 0.02, 0.01], 0.01, "confident", 1),
        ([0.7, 0.29, 0.01], 0.01, "uncertain", 2),
        ([0.998, 0.001, 0.001], 0.3, "uncertain", 1),  # no runner-up is forced into the set
        ([0.97, 0.02, 0.01], 0.6, "unfamiliar", 1),
        ([0.4, 0.3, 0.3], 0.3, "unfamiliar", 3),
        ([0.064, *[0.024] * 39], 0.01, "uncertain", 36),  # one class passes the cutoff, but it is far from likely
    ],
)
def test_the_verdict_follows_from_the_figures(closed, none, verdict, size):
    judgement = judged(closed, none)
    assert (judgement.verdicts, judgement.in_set.sum().item()) == ([verdict], size)
    assert (judgement.none_of_these.item(), judgement.probabilities.sum().item()) == pytest.approx((none, 1 - none))


@pytest.mark.parametrize("broken", [torch.nan, torch.inf, -torch.inf])
def test_a_score_that_is_no_number_is_unfamiliar_and_spoils_no_other_answer(broken):
    logits = torch.tensor([[broken, 0, 0], [9, 0, 0], [9, 0, 0]])
    judgement = judge(Scores(logits, torch.tensor([9, broken, 9])), CALIBRATION)
    assert judgement.verdicts == ["unfamiliar", "unfamiliar", "confident"]
    assert judgement.in_set.sum(1).tolist() == [3, 3, 1]
    assert (judgement.probabilities.sum(1) + judgement.none_of_these).tolist() == pytest.approx([1, 1, 1])


def test_a_rare_class_has_its_own_cutoff():
    lenient = CALIBRATION.model_copy(update={"rare_cutoffs": {2: 0.005}})
    assert judged([0.97, 0.02, 0.01], 0.01, lenient).in_set.tolist() == [[True, False, True]]


@pytest.mark.parametrize(("hits", "count"), [(60, 60), (8, 10), (0, 7), (2710, 2734)])
def test_wilsons_interval_agrees_with_scipy(hits, count):
    found = wilson(hits, count)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(hits, count).proportion_ci(method="wilson"))


def test_the_noise_floor_is_the_mean_error_of_an_honest_model():
    bins = [Bin(count=n, correct=0, confidence=p) for n, p in ((7, 0.4), (60, 0.97), (0, 0), (3, 1))]
    expected = sum(
        stats.binom(b.count, b.confidence).expect(lambda k, b=b: abs(k - b.count * b.confidence)) for b in bins[:2]
    )
    assert noise_floor(bins) == pytest.approx(expected / 70)


def test_nothing_is_printed_as_certain_unless_it_is():
    assert [percent(p) for p in (1.0, 0.99951, 0.5, 0.00049, 0.0)] == [">99.9%", ">99.9%", "50.0%", "<0.1%", "<0.1%"]
    assert [share(p) for p in (1, 0.9996, 0.0004, 0)] == ["100.0%", ">99.9%", "<0.1%", "0.0%"]


def test_a_name_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\n\u202eé猫") == "a\\x1b[2J\\n\\u202eé猫"
