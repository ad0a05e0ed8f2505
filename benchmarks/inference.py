"""The network alone, beside other runtimes on the same weights and views."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnxruntime
import torch
from torch import nn

from benchmarks.measure import Row, median_seconds
from howsure.publish.onnx_export import export_onnx
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu.allocator import reuse_small_blocks
from model.networks.network import ConvNorm
from model.networks.test_time_augmentation import as_images, take_views

REFERENCE_IMAGES_A_SECOND = 13_206


def with_direct_convolutions(network: nn.Module) -> nn.Module:
    """The network as plain torch layers would make it."""
    for unit in [module for module in network.modules() if isinstance(module, ConvNorm)]:
        direct = nn.Conv2d(unit.conv.in_channels, unit.conv.out_channels, 3, padding=1, bias=unit.conv.bias is not None)
        direct.load_state_dict(unit.conv.state_dict())
        unit.add_module("conv", direct)
    return network


def _pixels(count: int) -> torch.Tensor:
    return torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8)


@torch.no_grad()
def on_cpu() -> Iterator[Row]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports to its maker
    import openvino

    reuse_small_blocks()  # as the server does. It holds for the whole process, so the peers gain from it too.
    bundle = load_bundle()
    scorer, one, many = Classifier(bundle, torch.device("cpu")).scorer, _pixels(1), _pixels(64)
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(bundle, path := Path(folder) / "model.onnx")
        session, compiled = onnxruntime.InferenceSession(path), openvino.compile_model(path, "CPU")
    feed = {"images": as_images(one).contiguous().numpy()}
    ours, *peers = median_seconds(
        lambda: scorer.score(one), lambda: session.run(None, feed), lambda: compiled(feed), rounds=15
    )
    for name, seconds in zip(("ONNX Runtime", "OpenVINO"), peers, strict=True):
        yield Row("One image with all its views", ours * 1000, name, seconds * 1000, "ms")

    eager, views = with_direct_convolutions(bundle.network), take_views(as_images(many), scorer.views).flatten(0, 1)
    batches = views.contiguous().split(128)
    tuned, plain = median_seconds(lambda: scorer.score(many), lambda: [eager(batch) for batch in batches], rounds=3)
    yield Row("Batches with all views", len(many) / tuned, "Eager float32", len(many) / plain, "images a second")


def on_gpu() -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("No GPU: its rows are not measured", file=sys.stderr)
        return
    scorer, one, many = Classifier.load(device="cuda").scorer, _pixels(1), _pixels(16384)
    single, batch = median_seconds(lambda: scorer.score(one), lambda: scorer.score(many), rounds=9)
    name = torch.cuda.get_device_name()
    yield Row(f"Batches on {name}", len(many) / batch, "The reference", REFERENCE_IMAGES_A_SECOND, "images a second")
    yield Row(f"One image on {name}", single * 1000, "The target", 1, "ms")
