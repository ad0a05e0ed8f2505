"""The command line and Python, beside other ways to run the same weights."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks import peers
from benchmarks.apps import ROOT
from benchmarks.inputs import PHONE, photo_folder, pretrained_bundle, real_data
from benchmarks.measure import Row, median_seconds
from benchmarks.scaling import COMMAND
from howsure.publish.onnx_export import export_onnx
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu.allocator import reuse_small_blocks
from model.device import training_dtype
from model.freezing import serving_dtype
from model.images.finding import find_images
from model.images.preprocessing import Pixels
from model.prediction import judge
from training.recipe import pretrained_recipe


def _rate(*words: str | Path) -> float:
    """Measure images a second over the later half of the lines that `predict` prints, a batch at a time."""
    with subprocess.Popen([*COMMAND, "predict", "--format", "jsonl", *words], cwd=ROOT, stdout=subprocess.PIPE) as run:
        times = [time.perf_counter() for _ in run.stdout or ()]
    half = len(times) // 2
    return half / (times[-1] - times[-1 - half])


def shipped() -> Iterator[Row]:
    yield from _beside_its_export(None, "shipped", 40, 216)


def pretrained() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        yield from _beside_its_export(pretrained_bundle(Path(temp)), "`pretrained`", 4, 16)


def _beside_its_export(model: Path | None, name: str, singles: int, many: int) -> Iterator[Row]:
    """Time howsure and its peers from files to verdicts, all through the same reader."""
    reuse_small_blocks()  # as the commands do. It holds for the whole process, so the peers gain from it too.
    bundle = load_bundle(model)
    files = [found.path for found in find_images(real_data() / "photos-test")][:many]
    cpu = torch.device("cpu")
    served = serving_dtype(bundle.network, cpu)
    with tempfile.TemporaryDirectory() as temp:
        export_onnx(bundle, export := Path(temp, "model.onnx"))
        for dtype in dict.fromkeys([served, torch.float32]):
            classifier = Classifier(bundle, cpu, dtype)
            rivals = {"ONNX Runtime": peers.onnx_runtime(export, classifier.pixels)}
            if importlib.util.find_spec("openvino"):  # our default meets its default, and float32 meets float32
                side = bundle.metadata.preprocessing.size
                rivals["OpenVINO"] = peers.openvino(export, classifier.pixels, side, float32=dtype != served)
            else:
                print("No OpenVINO: its rows are not measured. See docs/benchmarks.md", file=sys.stderr)
            what = f"{name} in {str(dtype).removeprefix('torch.')}"
            yield from _compare(what, classifier, rivals, files[:singles], files)


def _compare(
    what: str,
    ours: Classifier,
    rivals: dict[str, tuple[peers.Answerer, list[peers.Answerer]]],
    singles: list[str],
    folder: list[str],
) -> Iterator[Row]:
    """Time photos one at a time, and then a folder, for which each rival takes its fastest setting."""
    one_by_one = [partial(single, singles) for single, _ in rivals.values()]
    own, *theirs = median_seconds(lambda: [ours.predict(file) for file in singles], *one_by_one, rounds=3)
    for peer, seconds in zip(rivals, theirs, strict=True):
        yield Row(f"One photo, {what}", 1000 * own / len(singles), peer, 1000 * seconds / len(singles), "ms")
    ours.predict_many(folder)
    fastest = [
        min((partial(way, folder) for way in ways), key=lambda run: min(timeit.repeat(run, number=1, repeat=2)))
        for _, ways in rivals.values()
    ]
    own, *theirs = median_seconds(partial(ours.predict_many, folder), *fastest, rounds=3, warm_up=False)
    for peer, seconds in zip(rivals, theirs, strict=True):
        yield Row(f"A folder, {what}", len(folder) / own, peer, len(folder) / seconds, "images a second")


def precision() -> Iterator[Row]:
    """Count the test photos whose answer in bf16 is close to that in float32, and the same alone as in a batch."""
    if training_dtype(cpu := torch.device("cpu")) == torch.float32:
        print("No bf16: its rows are not measured", file=sys.stderr)
        return
    for name in ("brain-mri", "trashnet"):
        with tempfile.TemporaryDirectory() as temp:
            bundle = load_bundle(pretrained_bundle(Path(temp), name))
        full, reduced = (Classifier(bundle, cpu, dtype) for dtype in (torch.float32, torch.bfloat16))
        pixels = [full.pixels(found.path) for found in find_images(real_data() / "few" / name / "test")]
        exact, together = (_probabilities(classifier, pixels) for classifier in (full, reduced))
        alone = torch.cat([_probabilities(reduced, [one]) for one in pixels])
        for what, other, limit in ("0.02 of float32's", exact, 0.02), ("0.0001 alone and in a batch", alone, 1e-4):
            close = int(((together - other).abs().amax(1) <= limit).sum())
            yield Row(f"In bf16 on {name}, every probability within {what}", close, "All", len(pixels), "photos")


def _probabilities(classifier: Classifier, pixels: list[Pixels]) -> torch.Tensor:
    scores = classifier.scorer.score(torch.from_numpy(np.stack(pixels)))
    return judge(scores, classifier.metadata.calibration).probabilities


@torch.inference_mode()
def _timm_rate(images: Path) -> float:
    """Measure images a second for the default backbone, run the usual way with timm and a DataLoader."""
    model = timm.create_model(pretrained_recipe().backbone, True, img_size=224).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model))
    started = time.perf_counter()
    found = ImageFolder(images, prepare)
    for batch, _ in DataLoader(found, batch_size=16, num_workers=os.cpu_count() or 1, multiprocessing_context="fork"):
        model(batch)
    return len(found) / (time.perf_counter() - started)


def phone_photos() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        photo_folder(Path(temp, "images", "all"), PHONE, 128)
        ours = _rate(Path(temp, "images"), "--model", pretrained_bundle(Path(temp)))
        theirs = _timm_rate(Path(temp, "images"))
    what = "`predict` on 12-megapixel photos, `pretrained`"
    yield Row(what, ours, "timm with a DataLoader", theirs, "images a second")


def on_gpu() -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("No GPU: its rows are not measured", file=sys.stderr)
        return
    ours, plain = (Classifier.load(device=device).scorer for device in ("cuda", "cpu"))
    many = torch.randint(256, (16384, 32, 32, 3), dtype=torch.uint8)
    name = torch.cuda.get_device_name()
    single, batch, cpu_single, cpu_batch = median_seconds(
        lambda: ours.score(many[:1]),
        lambda: ours.score(many),
        lambda: plain.score(many[:1]),
        lambda: plain.score(many[:256]),
        rounds=9,
    )
    yield Row(f"Batches on {name}", len(many) / batch, "The CPU", 256 / cpu_batch, "images a second")
    yield Row(f"One image on {name}", single * 1000, "The CPU", cpu_single * 1000, "ms")
