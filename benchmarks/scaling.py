"""Time and memory as the number of files grows tenfold."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from torch import Tensor

from benchmarks.apps import ROOT
from benchmarks.measure import Row, median_seconds
from model.cpu.allocator import reuse_small_blocks
from training.calibration.calibrate import calibrate
from training.calibration.none_of_these import Outliers
from training.calibration.out_of_sample import OutOfSample, subjects_by_class
from training.pretrained.backbones import load_backbone
from training.pretrained.head import fit_head
from training.pretrained.look_alikes import find_subjects
from training.recipe import CalibrationSettings, pretrained_recipe

COMMAND = [sys.executable, "-c", "from howsure.cli import main; main()"]
TRAIN = ["train", "quick", "--set", "epochs=1", "--set", "network.widths=[8]", "--set", "data.train_limit=1000"]


def scale() -> Iterator[Row]:
    """Measure `predict` and `train` on unrelated small files, and `train` on the frames of a fixed camera."""
    yield from _tenfold("`howsure predict` on", 1000, lambda images, _: ["predict", images])
    small_run = "Reading, grouping and a token run of `train` on"

    def training(images: str, out: str) -> list[str]:
        return [*TRAIN, "--data", images, "--out", out]

    yield from _tenfold(small_run, 10_000, training)
    yield from _tenfold("The same, with one scene in", 1000, training, one_scene=True)


def heads() -> Iterator[Row]:
    """Time fitting and calibrating on made-up embeddings, in ten classes and bursts of five."""
    reuse_small_blocks()  # as `train` and `teach` do
    spec = load_backbone(pretrained_recipe().backbone, 224)[0].spec

    def made_up(count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        rows = torch.randperm(count)
        width = sum(spec.widths)
        scenes = torch.randn(count // 5, width) + 0.2 * torch.randn(10, width)[torch.arange(count // 5) % 10]
        frames = torch.empty(count, width, dtype=torch.float16).normal_(std=0.4).add_(scenes.half()[rows // 5])
        return frames, rows // 5 % 10, rows, torch.randint(2, (count, 144))

    def refit(embeddings: Tensor, labels: Tensor, copies: Tensor, layouts: Tensor, look_alikes: bool) -> None:
        subjects = find_subjects(spec, embeddings, labels, copies, layouts) if look_alikes else copies
        sample = OutOfSample(fit_head(spec, embeddings, labels, copies, subjects).scores, labels, subjects)
        calibrate(sample, subjects_by_class(labels, subjects, 10), Outliers(-10, [], 0), CalibrationSettings(), {})

    few = made_up(500)
    grouped, plain = median_seconds(lambda: refit(*few, True), lambda: refit(*few, False), rounds=5)
    yield Row("Fitting and calibrating on 500 photos in bursts", 1000 * grouped, "No bursts", 1000 * plain, "ms")
    many = made_up(25_000)
    before = _peak_megabytes()
    started = time.perf_counter()
    find_subjects(spec, *many)
    found = time.perf_counter()
    refit(*many, True)
    yield Row("The same on 25,000", time.perf_counter() - found, "Finding their subjects alone", found - started, "s")
    yield Row("The same on 25,000", _peak_megabytes(), "The backbone and their embeddings alone", before, "MB")


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3 - psutil.Process().memory_info().shared / 1e6


def _tenfold(what: str, count: int, words: Callable[[str, str], list[str]], one_scene: bool = False) -> Iterator[Row]:
    """Run a command on `count` images and on ten times as many. `words` makes it from a source and an output."""
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp) / "images"
        costs: list[tuple[float, float]] = []
        for numbers in (range(count), range(count, 10 * count)):
            _write_images(folder, numbers, one_scene)
            costs.append(_cost(COMMAND + words(str(folder), f"{temp}/out{len(costs)}"), f"{temp}/cache{len(costs)}"))
    for unit, few, many in zip(("s", "MB"), *costs, strict=True):
        yield Row(f"{what} {10 * count:,} small files", many, f"{count:,} files", few, unit)


def _write_images(folder: Path, numbers: range, one_scene: bool) -> None:
    """Write images of noise in ten classes. With `one_scene`, they differ only in a small patch."""
    generator = np.random.default_rng(numbers.start)
    scene = Image.frombytes("RGB", (32, 32), np.random.default_rng(0).bytes(32 * 32 * 3))
    side = 3 if one_scene else 32
    for label in range(10):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        picture = scene.copy()
        patch = Image.frombytes("RGB", (side, side), generator.bytes(side * side * 3))
        picture.paste(patch, tuple(generator.integers(33 - side, size=2).tolist()))
        picture.save(folder / str(number % 10) / f"{number}.png", compress_level=0)


def _cost(command: list[str], cache: str) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in megabytes, less mapped files."""
    started = time.perf_counter()
    peak = 0
    child = psutil.Popen(command, cwd=ROOT, env=os.environ | {"HOWSURE_CACHE": cache}, stdout=subprocess.DEVNULL)
    while child.poll() is None:
        memory = child.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, peak / 1e6
