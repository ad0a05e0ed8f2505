"""`howsure train` for torchrun, and for a machine that has no Gradio: `python -m training [RECIPE] ...`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

# `-m` searches the working folder first, where the user may have a `model.py` of their own.
sys.path[0] = str(Path(__file__).resolve().parent.parent)

from model.errors import exit_on_user_error
from training.command import advice, headline, train_command


def main(
    data: Annotated[str, typer.Option()],
    out: Annotated[Path, typer.Option()],
    recipe: Annotated[str, typer.Argument()] = "pretrained",
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
    unrelated: str | None = None,
    device: Annotated[str | None, typer.Option(envvar="HOWSURE_DEVICE")] = None,
) -> None:
    """Train a model. The arguments are those of `howsure train`."""
    with exit_on_user_error():
        if trained := train_command(recipe, data, out, overrides or [], unrelated, device):
            print(headline(trained.metadata, out), advice(trained), sep="\n")


if __name__ == "__main__":
    typer.run(main)
