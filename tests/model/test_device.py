import pytest
import torch

from model.device import pick_device
from model.errors import UserError


@pytest.mark.parametrize(("cards", "picked"), [([(6, 1)], "cpu"), ([(7, 0), (8, 9)], "cuda:1"), ([(12, 1)], "cuda")])
def test_a_card_that_this_torch_has_no_kernels_for_is_passed_over(monkeypatch, cards, picked):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    assert str(pick_device()) == picked
    if picked != "cuda":
        with pytest.raises(UserError, match="too old"):
            pick_device("cuda")
