import copy
import subprocess
import sys

import pytest
import timm
import torch

from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu import packed
from model.cpu.frozen_transformer import Bf16Attention
from model.cpu.packed import can_pack
from model.device import computing_in
from model.freezing import frozen_copy, serving_dtype
from model.networks import dinov2
from model.networks.backbone import Backbone, BackboneSpec
from tests.pictures import CAT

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
        ({"init_values": 1, "qk_norm": True}, False),
        ({"init_values": 1, "scale_attn_norm": True, "scale_mlp_norm": True}, False),
    ],
    ids=str,
)
def test_a_packed_transformer_is_the_plain_one(arguments, is_plain):
    plain = backbone(img_size=48, **arguments)
    assert error_of_copy(plain, torch.rand(3, 3, 48, 48), torch.float32) < 1e-5
    assert isinstance(frozen_copy(plain, CPU, torch.bfloat16, True).model.blocks[0].attn, Bf16Attention) == is_plain
    attention, tokens = plain.model.blocks[0].attn, torch.randn(2, 600, 64)  # so many that the heads take turns
    assert not is_plain or torch.allclose(Bf16Attention(attention)(tokens), attention(tokens), atol=1e-4)


def test_in_bf16_what_all_keys_share_costs_little_precision():
    plain, tokens = backbone(img_size=48).model.blocks[0].attn, torch.randn(2, 50, 64)
    queries, keys, _ = plain.qkv.bias.chunk(3)
    queries.fill_(2), keys.fill_(8)
    with computing_in(torch.bfloat16, CPU):
        found = Bf16Attention(plain)(tokens)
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


@pytest.mark.parametrize("depth", [None, 3])
def test_our_copy_of_the_default_backbone_takes_timms_weights_and_gives_its_features(depth):
    torch.manual_seed(0)
    spec = BackboneSpec(
        name=dinov2.NAME, arguments={"img_size": 42}, mean=(0.5,) * 3, std=(0.25,) * 3, licence="", credit=""
    )
    model = timm.create_model(spec.name, num_classes=0, weight_init="skip", **spec.arguments).eval()
    for values in model.requires_grad_(False).parameters():
        if values.ndim != 2:
            values.normal_(std=0.5)
    theirs, ours, images = Backbone(spec, model, depth), Backbone(spec, depth=depth), torch.rand(2, 3, 42, 42)
    ours.load_state_dict(theirs.state_dict())
    assert isinstance(ours.model, dinov2.VisionTransformer) and ours.is_plain_vit
    for tried in frozen_copy(ours, CPU, torch.float32, can_pack(CPU, torch.float32)), ours:
        torch.testing.assert_close(tried(images, [-3, -1]), theirs(images, [-3, -1]), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(tried.patches(images), theirs.patches(images), atol=1e-4, rtol=1e-4)


def test_the_default_backbone_is_built_and_frozen_without_timm():
    script = """
import sys, torch
from model.freezing import frozen_copy
from model.networks.backbone import Backbone, BackboneSpec
facts = dict(arguments={"img_size": 28}, mean=[0] * 3, std=[1] * 3, licence="", credit="")
backbone = Backbone(BackboneSpec(name="vit_small_patch14_dinov2", **facts), depth=2)
frozen_copy(backbone, torch.device("cpu"), torch.float32, True)
print("timm" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def _renamed(*_):
    raise AttributeError("no such operator")


@pytest.mark.parametrize("operator", [_renamed, lambda maps, *_: maps], ids=["renamed", "wrong"])
def test_a_change_in_torchs_private_operators_costs_only_speed(shipped, monkeypatch, operator):
    expected = shipped.predict(CAT).top[0].probability
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", operator, raising=False)
    monkeypatch.setattr(packed, "_operators_work", packed._operators_work.__wrapped__)  # without its cache
    assert Classifier.load(device="cpu").predict(CAT).top[0].probability == pytest.approx(expected, abs=1e-4)


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="only x86 packs layers")
def test_the_probe_accepts_this_torchs_operators():
    assert can_pack(CPU, torch.float32)
    assert can_pack(CPU, torch.bfloat16) == torch.ops.mkldnn._is_mkldnn_bf16_supported()
