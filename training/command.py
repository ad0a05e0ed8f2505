"""`howsure train` and `python -m training`, once their arguments are parsed."""

from collections.abc import Sequence
from pathlib import Path

import torch

from model.cpu.allocator import keep_freed_memory
from model.device import pick_device
from model.text import printable, share
from training.console import ConsoleProgress
from training.distributed import joined
from training.progress import Progress
from training.recipe import load_recipe
from training.run import train


def train_command(
    recipe: str, source: str, out: Path, overrides: Sequence[str], unrelated: str | None, device: str | None
) -> None:
    settings = load_recipe(recipe, overrides)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    with joined(pick_device(device)) as process:
        metadata = train(
            settings, source, out, unrelated, process, ConsoleProgress() if process.is_main else Progress()
        )
    if metadata:
        calibration = metadata.calibration
        print(
            f"Wrote {printable(str(out))}: held-out top-1 {share(metadata.held_out.accuracy)}, "
            f"temperature {calibration.temperature:.3f}, sets with {share(calibration.coverage)} coverage"
        )
