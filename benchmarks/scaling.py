"""Time and memory as the number of files grows tenfold."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.apps import ROOT
from benchmarks.measure import Row

COMMAND = [sys.executable, "-c", "from howsure.cli import main; main()"]
TRAIN = ["train", "quick", "--set", "epochs=1", "--set", "network.widths=[8]", "--set", "data.train_limit=1000"]


def scale() -> Iterator[Row]:
    yield from _tenfold("`howsure predict` on", 1000, lambda images, _: ["predict", images])
    small_run = "Reading, grouping and a token run of `train` on"
    yield from _tenfold(small_run, 10_000, lambda images, out: [*TRAIN, "--data", images, "--out", out])


def _tenfold(what: str, count: int, words: Callable[[str, str], list[str]]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        folder, costs = Path(temp) / "images", list[tuple[float, float]]()
        for numbers in (range(count), range(count, 10 * count)):
            _write_images(folder, numbers)
            costs.append(_cost(COMMAND + words(str(folder), f"{temp}/out{len(costs)}"), f"{temp}/cache{len(costs)}"))
    for unit, few, many in zip(("s", "MB"), *costs, strict=True):
        yield Row(f"{what} {10 * count:,} small files", many, f"{count:,} files", few, unit)


def _write_images(folder: Path, numbers: range) -> None:
    generator = np.random.default_rng(numbers.start)
    for label in range(10):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        noise = Image.frombytes("RGB", (32, 32), generator.bytes(32 * 32 * 3))
        noise.save(folder / str(number % 10) / f"{number}.png", compress_level=0)


def _cost(command: list[str], cache: str) -> tuple[float, float]:
    """Seconds, and the most memory in megabytes that is not a mapped file."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen(command, cwd=ROOT, env=os.environ | {"HOWSURE_CACHE": cache}, stdout=subprocess.DEVNULL)
    while child.poll() is None:
        memory = child.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, peak / 1e6
