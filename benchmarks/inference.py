"""The command line and Python, beside other ways to run the same weights."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks.apps import ROOT
from benchmarks.inputs import PHONE, photo_folder, pretrained_bundle, previous_release, real_data
from benchmarks.measure import Row, median_seconds
from benchmarks.scaling import COMMAND
from model.classifier import Classifier
from model.cpu.allocator import reuse_small_blocks
from model.images.finding import find_images
from training.recipe import load_recipe


def _rate(checkout: Path, *words: str | Path) -> float:
    """Images a second, from the first line that `predict` prints to the last."""
    command = [*COMMAND, "predict", "--format", "jsonl", *words]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE) as process:
        times = [time.perf_counter() for _ in process.stdout or ()]
    return (len(times) - 1) / (times[-1] - times[0])


def folder() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        photo_folder(images := Path(temp, "images"), (224, 168), 2000)
        old = previous_release(Path(temp, "old"))
        ours, theirs = np.median([(_rate(ROOT, images), _rate(old, images)) for _ in range(3)], axis=0)
    yield Row("`predict` on a folder of small photos", ours, "0.3.0", theirs, "images a second")


def one_image() -> Iterator[Row]:
    reuse_small_blocks()  # as the server does. It holds for the whole process, so the peer gains from it too.
    classifier = Classifier.load(device="cpu")
    pixels = [classifier.pixels(found.path) for found in find_images(real_data() / "photos-test")][::6]
    feeds = [{"images": image.transpose(2, 0, 1)[None].astype(np.float32) / 255} for image in pixels]
    with tempfile.TemporaryDirectory() as temp:
        subprocess.run(
            [*COMMAND, "export", "old.onnx"], cwd=previous_release(Path(temp)), stdout=sys.stderr, check=True
        )
        session = onnxruntime.InferenceSession(Path(temp, "old.onnx"))
    ours, theirs = median_seconds(
        lambda: [classifier.predict_pixels([image]) for image in pixels],
        lambda: [session.run(None, feed) for feed in feeds],
        rounds=3,
    )
    each = 1000 / len(pixels)
    yield Row("One image from Python", ours * each, "ONNX Runtime on 0.3.0's export", theirs * each, "ms")


@torch.inference_mode()
def _timm_rate(images: Path) -> float:
    model = timm.create_model(load_recipe("pretrained").model_dump()["backbone"], True, img_size=224).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model))
    started, found = time.perf_counter(), ImageFolder(images, prepare)
    for batch, _ in DataLoader(found, batch_size=16, num_workers=os.cpu_count() or 1, multiprocessing_context="fork"):
        model(batch)
    return len(found) / (time.perf_counter() - started)


def phone_photos() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        photo_folder(Path(temp, "images", "all"), PHONE, 128)
        ours = _rate(ROOT, Path(temp, "images"), "--model", pretrained_bundle(Path(temp)))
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
