"""`howsure train` for torchrun, and for a machine that has no Gradio: `python -m training [RECIPE] ...`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

# `-m` searches the working folder first, where the user may have a `model.py` of their own.
sys.path[0] = str(Path(__file__).resolve().parent.parent)

from model.device import pick_device
from model.errors import exit_on_user_error
from model.text import printable
from training.console import ConsoleProgress
from training.distributed import joined
from training.overrides import parse_overrides
from training.progress import Progress
from training.recipe import load_recipe
from training.train import train, tune_process
from training.training_summary import training_summary


def main(
    data: Annotated[str, typer.Option()],
    out: Annotated[Path, typer.Option()],
    recipe: Annotated[str, typer.Argument()] = "pretrained",
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
    unrelated: str | None = None,
    device: Annotated[str | None, typer.Option(envvar="HOWSURE_DEVICE")] = None,
) -> None:
    """Train a model. The arguments are those of `howsure train`."""
    with exit_on_user_error(), joined(pick_device(device)) as process:
        chosen = load_recipe(recipe, parse_overrides(overrides))
        out = out.expanduser()
        tune_process(chosen)
        progress = ConsoleProgress() if process.is_main else Progress()
        if written := train(chosen, data, out, process, progress, unrelated=unrelated):
            bundle, audit = written
            print(*training_summary(bundle.metadata, audit), "", f"Wrote {printable(str(out))}", sep="\n")


if __name__ == "__main__":
    typer.run(main)
