import pytest
import torch

from model.device import computing_in, pick_device, training_dtype
from model.errors import UserError

CUDA_13, CUDA_12_6 = ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"], ["sm_50", "sm_60", "sm_86", "sm_90"]


def plug_in(monkeypatch, cards, built):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: cards[getattr(card, "index", card)])
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)


@pytest.mark.parametrize(
    ("cards", "built", "picked", "cause"),
    [
        ([(6, 1)], CUDA_13, "cpu", "too old"),
        ([(7, 0), (8, 9)], CUDA_13, "cuda:1", "too old"),
        ([(12, 0)], CUDA_12_6, "cpu", "too new"),
        ([(12, 0)], [*CUDA_12_6, "compute_90"], "cuda", None),
        ([(12, 1)], CUDA_13, "cuda", None),
    ],
)
def test_a_card_that_this_torch_has_no_kernels_for_is_passed_over(monkeypatch, cards, built, picked, cause):
    plug_in(monkeypatch, cards, built)
    assert str(pick_device()) == picked
    if cause:
        with pytest.raises(UserError, match=cause):
            pick_device("cuda")


def test_bf16_is_asked_of_the_chosen_card(monkeypatch):
    plug_in(monkeypatch, [(7, 5), (8, 9)], CUDA_13)
    assert [training_dtype(pick_device(f"cuda:{card}")) for card in (0, 1)] == [torch.float32, torch.bfloat16]


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_float32_on_a_gpu_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with computing_in(torch.float32, torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
