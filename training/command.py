"""What `howsure train` and `python -m training` share: running from plain arguments, and the closing words."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from model.bundle.schema import Metadata
from model.cpu.allocator import keep_freed_memory, reuse_small_blocks
from model.device import pick_device
from model.networks.test_time_augmentation import VIEW_NAMES
from model.text import printable, share
from model.uncertainty import wilson
from training.console import ConsoleProgress
from training.distributed import joined
from training.progress import Progress
from training.recipe import PretrainedRecipe, load_recipe
from training.run import Trained, train


def train_command(
    recipe: str,
    source: str,
    out: Path,
    overrides: Sequence[str],
    unrelated: str | None,
    device: str | None,
    tune_allocator: bool = True,
) -> Trained | None:
    """The allocator's settings last as long as the process, so they are not for a notebook."""
    settings = load_recipe(recipe, overrides)
    if tune_allocator:
        (reuse_small_blocks if isinstance(settings, PretrainedRecipe) else keep_freed_memory)()
    torch.backends.cudnn.benchmark = True
    with joined(pick_device(device)) as process:
        return train(settings, source, out, unrelated, process, ConsoleProgress() if process.is_main else Progress())


def headline(metadata: Metadata, out: Path) -> str:
    held_out, calibration = metadata.held_out, metadata.calibration
    return (
        f"Wrote {printable(str(out))}: top-1 {wilson(held_out.correct, held_out.count).as_share()} on "
        f"{held_out.count:,} {held_out.kind} images with {VIEW_NAMES[metadata.preprocessing.views]}, "
        f"temperature {calibration.temperature:.3f}, sets with {share(calibration.coverage)} coverage"
    )


def advice(trained: Trained) -> str:
    """What would help most."""
    classes, small = trained.metadata.classes, [f"{name} ({count})" for name, count in trained.small_classes.items()]
    doubted = sum(finding.kind == "label" for finding in trained.audit.findings)
    mistakes = np.array(trained.metadata.held_out.confusion)
    mistakes = np.triu(mistakes + mistakes.T, 1)
    if small:
        more = f" and {len(small) - 20} more" * (len(small) > 20)
        return f"Too small to trust: {', '.join(small[:20])}{more}. More photos of these would help most."
    if doubted and doubted >= mistakes.sum() / 2:
        return f"Checking the labels that the audit doubts ({doubted}) would help most."
    if mistakes.any():
        first, second = divmod(int(mistakes.argmax()), len(classes))
        return f"More photos of {classes[first]} and {classes[second]} would help most: it mixes those up most often."
    return "It made no mistake here. Evaluating it on photos from another day or camera would tell you most."
