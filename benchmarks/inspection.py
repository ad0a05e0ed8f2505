"""The recipe `inspection` beside anomalib's PatchCore: `python -m benchmarks.inspection [--only METHOD] FOLDER...`.

Each folder is in the MVTec layout. PatchCore needs the extra `peers`. Training starts from cold caches, and both
methods are timed from files: for training, to a model that is ready to answer, and for a photo, to its score and map.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm  # noqa: F401  Both methods need it, so neither is timed importing it.
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import howsure
from model.images.finding import find_images
from model.prediction import Verdict

NORMAL = "good"
PATCHES_A_SIDE = 32  # a peak counts where it is within one such patch of the mask


class Inspected(NamedTuple):
    score: float  # higher is more unusual
    anomaly_map: np.ndarray
    fails: bool | None  # None where the method sets no threshold without faulty photos


Inspector = Callable[[Path], Inspected]


def _files(folder: Path) -> list[Path]:
    return [Path(found.path) for found in find_images(folder)]


def train_howsure(good: Path, temp: Path) -> Inspector:
    os.environ["HOWSURE_CACHE"] = str(temp / "cache")
    classifier = howsure.train(good.parent, temp / "run", recipe="inspection")

    def inspect(file: Path) -> Inspected:
        prediction, anomaly_map = classifier.explain(file)
        return Inspected(prediction.none_of_these, anomaly_map, prediction.verdict != Verdict.CONFIDENT)

    return inspect


@torch.no_grad()
def train_patchcore(good: Path, _temp: Path) -> Inspector:
    """Run the steps of anomalib's trainer on a model with its defaults, without the trainer's own overhead."""
    from anomalib.data.utils import read_image
    from anomalib.models import Patchcore

    torch.manual_seed(0)
    patchcore = Patchcore()

    def prepared(file: Path) -> torch.Tensor:
        return patchcore.pre_processor.transform(read_image(file, as_tensor=True))[None]

    patchcore.model.train()
    for file in _files(good):
        patchcore.model(prepared(file))
    patchcore.fit()
    patchcore.model.eval()

    @torch.inference_mode()
    def inspect(file: Path) -> Inspected:
        found = patchcore.model(prepared(file))
        return Inspected(found.pred_score.item(), found.anomaly_map[0, 0].numpy(), None)

    return inspect


METHODS = {"howsure": train_howsure, "PatchCore": train_patchcore}


def peak_is_on_mask(anomaly_map: np.ndarray, mask_file: Path) -> bool:
    """Tell whether the map is highest on the mask, or within a patch of it."""
    mask = np.asarray(Image.open(mask_file).convert("L")) > 0
    peak = (np.array(np.unravel_index(anomaly_map.argmax(), anomaly_map.shape)) + 0.5) / anomaly_map.shape
    flawed = (np.argwhere(mask) + 0.5) / mask.shape
    return bool((np.abs(flawed - peak).max(1) <= 1 / PATCHES_A_SIDE).any())


def _count(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}" if flags else ""


def measure(folder: Path, method: str) -> list[str]:
    """Train one method on a set's good photos, inspect its test photos, and return the cells of its row."""
    with tempfile.TemporaryDirectory() as temp, contextlib.redirect_stdout(sys.stderr):
        started = time.perf_counter()
        inspect = METHODS[method](folder / "train" / NORMAL, Path(temp))
        training_seconds = time.perf_counter() - started
    scores = []
    faulty = []
    seconds = []
    false_alarms: list[bool] = []
    caught: list[bool] = []
    located = []
    for file in _files(folder / "test"):
        started = time.perf_counter()
        found = inspect(file)
        seconds.append(time.perf_counter() - started)
        scores.append(found.score)
        faulty.append(file.parent.name != NORMAL)
        if found.fails is not None:
            (caught if faulty[-1] else false_alarms).append(found.fails)
        mask = folder / "ground_truth" / file.parent.name / f"{file.stem}_mask.png"
        if found.fails and mask.exists():
            located.append(peak_is_on_mask(found.anomaly_map, mask))
    counts = map(_count, (false_alarms, caught, located))
    times = f"{training_seconds:.0f} s", f"{1000 * statistics.median(seconds):.0f} ms"
    return [folder.name, method, f"{roc_auc_score(faulty, scores):.3f}", *counts, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=METHODS)
    arguments = parser.parse_args()
    methods = [arguments.only] if arguments.only else list(METHODS)
    if "PatchCore" in methods:
        import anomalib.models  # noqa: F401  It takes seconds, which are no part of training.
    print("| Set | Method | AUROC | False alarms | Faults caught | Peak on the mask | Training | One photo |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for folder in arguments.folders:
        for method in methods:
            print(f"| {' | '.join(measure(folder, method))} |", flush=True)


if __name__ == "__main__":
    main()
