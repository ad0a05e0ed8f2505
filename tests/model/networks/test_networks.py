import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from model.bundle.legacy_networks import FourierHead
from model.bundle.storage import load_bundle
from model.class_activation_map import class_activation_map
from model.classifier import Classifier
from model.cpu.frozen_convolution import FrozenConv3x3
from model.cpu.packed import PackedConvolution, as_map
from model.cpu.winograd import Conv3x3, winograd_conv2d
from model.networks.architecture import build_convnet
from model.networks.ood_score import OODNetwork
from model.networks.pretrained import Head
from model.networks.se_resnet import ResidualBlock, ResNetSpec
from model.networks.squeeze_excitation import SqueezeExcitation
from model.networks.test_time_augmentation import as_images, merge_views, take_views
from model.scorer import Scorer
from tests.pictures import COFFEE
from training.recipe import BUILT_IN, load_recipe

RECIPES = sorted(path.stem for path in BUILT_IN.glob("*.toml") if path.stem not in ("pretrained", "inspection"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", RECIPES)
def test_every_trainable_parameter_gets_a_gradient(name):
    recipe = load_recipe(name)
    network = build_convnet(recipe.network, 7, recipe.image_size)
    logits = network(torch.rand(4, 3, recipe.image_size, recipe.image_size))
    functional.cross_entropy(logits, torch.arange(4)).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("switched_on", [True, False])
def test_every_residual_block_has_an_se_block_unless_they_are_switched_off(switched_on):
    network = build_convnet(ResNetSpec(blocks=2, squeeze_excitation=switched_on), 10, 32)
    gates = [block.gate for block in network.modules() if isinstance(block, ResidualBlock)]
    assert [isinstance(gate, SqueezeExcitation) for gate in gates] == [switched_on] * 6


def test_an_se_block_scales_each_channel_by_one_gate_between_0_and_1():
    maps = torch.rand(2, 16, 5, 5) + 1
    gates = SqueezeExcitation(16)(maps) / maps
    assert gates.std((2, 3)).max() < 1e-6
    assert 0 < gates.min() < gates.max() < 1


@pytest.mark.parametrize("side", [3, 4, 7, 8, 12, 16])
def test_winograd_is_the_direct_convolution_forwards_and_backwards(side):
    inputs = torch.randn(3, 8, side, side, requires_grad=True), torch.randn(6, 8, 3, 3, requires_grad=True)
    ours, direct = winograd_conv2d(*inputs), functional.conv2d(*inputs, padding=1)
    push = torch.randn_like(direct)
    results = [(result, *torch.autograd.grad(result, inputs, push)) for result in (ours, direct)]
    for got, expected in zip(*results, strict=True):
        assert (got - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("side", range(3, 18))
@pytest.mark.parametrize("bias", [True, False])
def test_a_frozen_convolution_is_the_direct_one(side, bias):
    trained, maps = Conv3x3(32, 40, bias).requires_grad_(False), torch.randn(5, 32, side, side)
    expected = functional.conv2d(maps, trained.weight, trained.bias, padding=1)
    assert (FrozenConv3x3(trained)(maps) - expected).norm() < 1e-4 * expected.norm()


def test_workers_divide_the_cores_and_leave_other_threads_all_of_them():
    script = """
import torch
from concurrent.futures import ThreadPoolExecutor
from model.cpu.threads import worker_count, workers
torch.set_num_threads(6)
shares = set(workers().map(lambda _: torch.get_num_threads(), range(50)))
print(worker_count(), *shares, torch.get_num_threads(), ThreadPoolExecutor().submit(torch.get_num_threads).result())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3", "2", "6", "6"]


@pytest.mark.parametrize("name", ["quick", "compact"])
@pytest.mark.parametrize("count", [1, 5, 41])
def test_the_tuned_scorer_gives_the_logits_of_the_plain_network(name, count):
    network = build_convnet(load_recipe(name).network, 5, 32)
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.data.normal_()  # negative scales too, which must not be folded through a max-pool
            norm.running_mean.normal_()
    pixels = torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8)
    network.eval().requires_grad_(False)
    expected = torch.cat([(network(image) + network(image.flip(-1))) / 2 for image in as_images(pixels).split(1)])
    scorer = Scorer(network, OODNetwork(network.widths, 5), 2, torch.device("cpu"), torch.float32)
    assert (scorer.score(pixels).logits - expected).abs().max() < 1e-3 * expected.abs().max()


def test_merging_views_puts_a_mark_back_where_it_was():
    image = torch.zeros(1, 1, 32, 32)
    image[..., 9, 5] = 1
    views = take_views(image, 6)[0]
    assert len(views.flatten(1).argmax(1).unique()) == 6
    assert torch.equal(merge_views(views), image[0])


@pytest.mark.parametrize("name", ["quick", "compact", "plain"])
def test_contributions_agree_with_autograd(name):
    network, contrast = build_convnet(load_recipe(name).network, 3, 32).eval(), torch.tensor([1.0, 0, -1])
    last = torch.randn_like(network.features(torch.rand(2, 3, 32, 32))[-1], requires_grad=True)
    (gradient,) = torch.autograd.grad((network.head([last]) @ contrast).sum(), last)
    torch.testing.assert_close(network.contributions([last], contrast), (gradient * last).sum(1, keepdim=True))


def test_packed_weights_are_in_the_layout_that_each_batch_needs(capfd):
    packed = PackedConvolution(torch.randn(4 * 384, 384, 1, 1), None, groups=4)
    batches = [as_map(torch.randn(rows, 4 * 384)) for rows in (4, 6, 36, 144)]
    for maps in batches:
        packed(maps)
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        for maps in batches:
            packed(maps)
    steps = capfd.readouterr().out
    assert (steps.count(",convolution,"), steps.count(",reorder,")) == (4, 0)


@pytest.mark.parametrize("head", [Head(6, 3), FourierHead(6, 9, 3)], ids=["linear", "legacy"])
def test_a_heads_gradient_agrees_with_autograd(head):
    contrast, embeddings = torch.tensor([1.0, 0, -1]), torch.randn(4, 6, requires_grad=True)
    for values in head.buffers():
        values.normal_()
    (gradient,) = torch.autograd.grad((head(embeddings) @ contrast).sum(), embeddings)
    torch.testing.assert_close(head.gradient(embeddings, contrast), gradient, atol=1e-4, rtol=1e-4)


def test_the_evidence_lies_where_the_features_are():
    network = build_convnet(ResNetSpec(widths=[8]), 2, 32).eval().requires_grad_(False)
    network.classify.weight.copy_(torch.eye(2, 8))
    last = torch.zeros(1, 8, 4, 4)
    last[0, 0, 0, 3] = last[0, 1, 3, 0] = 1
    drawn = class_activation_map(network, [torch.cat([last, last.flip(-1)])], torch.tensor([1.0, -1]))
    row, column = divmod(drawn.argmax(), 32)
    assert row < 8 and column >= 24
    assert pytest.approx(drawn, abs=1e-5) == -drawn.T


def test_bf16_gives_nearly_the_answer_and_the_map_of_float32():
    bundle = load_bundle()
    pixels = Classifier(bundle, torch.device("cpu")).pixels(COFFEE)  # its runner-up is no tie
    full, reduced = (
        Classifier(bundle, torch.device("cpu"), d).examine(pixels) for d in (torch.float32, torch.bfloat16)
    )
    assert reduced.probabilities == pytest.approx(full.probabilities, abs=0.02)
    assert abs(reduced.evidence - full.evidence).max() < 0.1 * abs(full.evidence).max()


@pytest.mark.parametrize("name", ["quick", "compact"])
def test_the_map_of_a_blot_on_flat_ground_peaks_at_the_blot(name):
    network = build_convnet(load_recipe(name).network, 3, 32).eval().requires_grad_(False)
    image = torch.full((1, 3, 32, 32), 0.5)
    image[..., 4:12, 20:28] = torch.rand(3, 8, 8)
    drawn = class_activation_map(network, network.features(take_views(image, 2)[0]), torch.tensor([1.0, -1, 0]))
    row, column = divmod(abs(drawn).argmax(), 32)
    assert row < 14 and column >= 18
