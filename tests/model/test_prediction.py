import pytest
import torch

from model.bundle.schema import Calibration
from model.prediction import judge
from model.scorer import Scores
from model.text import percent, printable, share

CALIBRATION = Calibration(temperature=1, set_cutoff=0.05, coverage=0.99, familiarity_cutoff=0, confident_cutoff=0.5)


@pytest.mark.parametrize(
    ("probabilities", "familiarity", "verdict", "size"),
    [
        ([0.97, 0.02, 0.01], 1.0, "confident", 1),
        ([0.7, 0.29, 0.01], 1.0, "uncertain", 2),
        ([0.97, 0.02, 0.01], 0.2, "uncertain", 2),
        ([0.97, 0.02, 0.01], -1.0, "unfamiliar", 2),
        ([0.064, *[0.024] * 39], 1.0, "uncertain", 20),  # one class passes the cutoff, but it is far from likely
    ],
)
def test_the_verdict_follows_the_set_and_the_familiarity(probabilities, familiarity, verdict, size):
    judgement = judge(Scores(torch.tensor([probabilities]).log(), torch.tensor([familiarity])), CALIBRATION)
    assert (judgement.verdicts, judgement.in_set.sum().item()) == ([verdict], size)


def test_nothing_is_printed_as_certain_unless_it_is():
    assert [percent(p) for p in (1.0, 0.99951, 0.5, 0.00049, 0.0)] == [">99.9%", ">99.9%", "50.0%", "<0.1%", "<0.1%"]
    assert [share(p) for p in (1, 0.9996, 0.0004, 0)] == ["100.0%", ">99.9%", "<0.1%", "0.0%"]


def test_a_name_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\n\u202eé猫") == "a\\x1b[2J\\n\\u202eé猫"
