"""The command line and Python, beside other ways to run the same weights."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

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
    """Images a second over the later half of the lines that `predict` prints. They come a batch at a time."""
    with subprocess.Popen([*COMMAND, "predict", "--format", "jsonl", *words], cwd=ROOT, stdout=subprocess.PIPE) as run:
        times = [time.perf_counter() for _ in run.stdout or ()]
    half = len(times) // 2
    return half / (times[-1] - times[-1 - half])


def shipped() -> Iterator[Row]:
    yield from _beside_its_export(None, "shipped", 60, 600)


def pretrained() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        yield from _beside_its_export(pretrained_bundle(Path(temp)), "`pretrained`", 8, 32)


def _beside_its_export(model: Path | None, name: str, singles: int, many: int) -> Iterator[Row]:
    """Both go from files to sets and verdicts, through the same reader."""
    reuse_small_blocks()  # as the commands do. It holds for the whole process, so the peer gains from it too.
    bundle, files = load_bundle(model), [found.path for found in find_images(real_data() / "photos-test")][:many]
    with tempfile.TemporaryDirectory() as temp:
        export_onnx(bundle, Path(temp, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(temp, "model.onnx"))

    def peer(some: list[str], size: int) -> None:
        for start in range(0, len(some), size):
            pixels = np.stack([classifier.pixels(file) for file in some[start : start + size]])
            session.run(None, {"images": pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255})

    for dtype in dict.fromkeys([serving_dtype(bundle.network, cpu := torch.device("cpu")), torch.float32]):
        classifier, what = Classifier(bundle, cpu, dtype), f"{name} in {str(dtype).removeprefix('torch.')}"
        one, their_one, folder, *theirs = median_seconds(
            lambda ours=classifier: [ours.predict(file) for file in files[:singles]],  # type: ignore[misc]
            lambda: peer(files[:singles], 1),
            lambda ours=classifier: ours.predict_many(files),  # type: ignore[misc]
            *(partial(peer, files, size) for size in (1, 16)),
            rounds=3,
        )
        yield Row(f"One photo, {what}", 1000 * one / singles, "ONNX Runtime", 1000 * their_one / singles, "ms")
        yield Row(f"A folder, {what}", len(files) / folder, "ONNX Runtime", len(files) / min(theirs), "images a second")


def precision() -> Iterator[Row]:
    """A model is trained at this CPU's precision, and answers its set's test photos in both."""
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
    model = timm.create_model(pretrained_recipe().backbone, True, img_size=224).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model))
    started, found = time.perf_counter(), ImageFolder(images, prepare)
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
    many, name = torch.randint(256, (16384, 32, 32, 3), dtype=torch.uint8), torch.cuda.get_device_name()
    single, batch, cpu_single, cpu_batch = median_seconds(
        lambda: ours.score(many[:1]),
        lambda: ours.score(many),
        lambda: plain.score(many[:1]),
        lambda: plain.score(many[:256]),
        rounds=9,
    )
    yield Row(f"Batches on {name}", len(many) / batch, "The CPU", 256 / cpu_batch, "images a second")
    yield Row(f"One image on {name}", single * 1000, "The CPU", cpu_single * 1000, "ms")
