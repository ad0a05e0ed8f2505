import copy

import pytest
import torch

from model.bundle.storage import load_bundle
from model.cpu.frozen_transformer import PackedAttention
from model.cpu.packed import can_pack
from model.device import computing_in
from model.freezing import frozen_copy, serving_dtype
from model.networks.backbone import Backbone, BackboneSpec

CPU = torch.device("cpu")
needs_bf16 = pytest.mark.skipif(not can_pack(CPU, torch.bfloat16), reason="oneDNN has no bf16 for this CPU")


def backbone(name="test_vit", **arguments):
    """With weights under which every layer counts."""
    torch.manual_seed(0)
    spec = BackboneSpec(name=name, arguments=arguments, mean=(0.5,) * 3, std=(0.25,) * 3, licence="", credit="")
    made = Backbone(spec).eval().requires_grad_(False)
    for values in made.parameters():
        values.normal_(std=values[0].numel() ** -0.5 if values.ndim > 1 else 0.7)
    return made


def error_of_copy(plain, images, dtype, pack=True):
    with computing_in(dtype, CPU):
        found = frozen_copy(plain, CPU, dtype, pack)(images, [-1])[-1].float()
    expected = plain(images, [-1])[-1]
    return (found - expected).norm() / expected.norm()


@pytest.mark.skipif(not can_pack(CPU, torch.float32), reason="layers are packed only on x86")
@pytest.mark.parametrize(
    ("arguments", "is_plain"),
    [
        ({"init_values": 1}, True),
        ({"init_values": 1, "qkv_bias": False, "proj_bias": False, "reg_tokens": 2}, True),
        ({"act_layer": "gelu_tanh"}, True),
        ({"act_layer": "gelu"}, True),
        ({"patch_size": 2}, True),  # so many tokens that the heads take turns
        ({"init_values": 1, "qk_norm": True}, False),
        ({"init_values": 1, "scale_attn_norm": True, "scale_mlp_norm": True}, False),
    ],
    ids=str,
)
def test_a_packed_transformer_is_the_plain_one(arguments, is_plain):
    plain = backbone(img_size=48, **arguments)
    assert error_of_copy(plain, torch.rand(3, 3, 48, 48), torch.float32) < 1e-5
    assert isinstance(frozen_copy(plain, CPU, torch.float32, True).model.blocks[0].attn, PackedAttention) == is_plain


@needs_bf16
def test_in_bf16_what_all_keys_share_costs_little_precision():
    plain, tokens = backbone(img_size=48).model.blocks[0].attn, torch.randn(2, 50, 64)
    queries, keys, _ = plain.qkv.bias.chunk(3)
    queries.fill_(2), keys.fill_(8)
    with computing_in(torch.bfloat16, CPU):
        found = PackedAttention(plain)(tokens)
    assert (found - plain(tokens)).norm() < 0.03 * plain(tokens).norm()


@pytest.mark.parametrize("pack", [False, pytest.param(True, marks=needs_bf16)])
def test_in_bf16_a_faint_pattern_still_reaches_the_backbone(pack):
    plain = backbone(img_size=48, depth=2)
    filters = plain.model.patch_embed.proj.weight
    filters.sub_(filters.mean((1, 2, 3), keepdim=True)).mul_(100)  # it sees differences alone
    assert error_of_copy(plain, 0.9 + torch.rand(2, 3, 48, 48) / 255, torch.bfloat16, pack) < 0.02


def test_a_cpu_with_bf16_serves_only_a_transformer_in_it_and_that_can_be_switched_off(head_model, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    transformer, convolutional = (load_bundle(head_model).network for _ in range(2))
    convolutional.backbone = backbone("test_resnet")
    served = [serving_dtype(network, CPU) for network in (transformer, convolutional, load_bundle().network)]
    assert served == [torch.bfloat16, torch.float32, torch.float32]
    monkeypatch.setenv("HOWSURE_BF16", "0")
    assert serving_dtype(transformer, CPU) == torch.float32


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext", "test_efficientnet"])
def test_a_cut_backbone_keeps_fewer_weights_and_gives_the_same_patches(name):
    whole, images = backbone(name), torch.rand(1, 3, 160, 160)
    spec = BackboneSpec(name=name, arguments={}, mean=(0.5,) * 3, std=(0.25,) * 3, licence="", credit="")
    cut = Backbone(spec, copy.deepcopy(whole.model), whole.depth - 2)
    assert len(cut.state_dict()) < len(whole.state_dict())
    Backbone(spec, depth=cut.depth).load_state_dict(cut.state_dict())
    torch.testing.assert_close(cut.patches(images), whole(images, [-3])[-1])
