"""The command line. Each command imports what it needs when it runs, so help is quick and serving stays lean."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from model.errors import UserError, exit_on_user_error
from model.text import printable, share

commands = typer.Typer(
    help="An image classifier that says how sure it is.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Model = Annotated[
    str | None, Option(metavar="DIR", envvar="HOWSURE_MODEL", help="A bundle. The default is the shipped one.")
]
Device = Annotated[
    str | None, Option(metavar="D", envvar="HOWSURE_DEVICE", help="cuda, cuda:N, mps or cpu. The default is the best.")
]
Source = Annotated[str, Option(metavar="SOURCE", help="cifar10, cifar100, or a folder of class folders.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Unrelated = Annotated[str | None, Option(metavar="FOLDER", help="Images that show none of the classes.")]


class Layout(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@commands.command()
def serve(
    model: Model = None,
    device: Device = None,
    host: Annotated[str | None, Option(metavar="H", help="The default is 127.0.0.1: this computer only.")] = None,
    port: Annotated[int | None, Option(metavar="N", help="The default is the first free one from 7860.")] = None,
) -> None:
    """Serve the page and the API. Set HOWSURE_PASSWORD to ask for a password."""
    from howsure.web import server

    server.serve(model, device, host, port)


@commands.command()
def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", readable=False, help="Images, or folders to search.")],
    model: Model = None,
    device: Device = None,
    layout: Annotated[Layout, Option("--format", case_sensitive=False)] = Layout.TABLE,
) -> None:
    """Classify images."""
    from howsure.predict import print_answers
    from model.classifier import Classifier
    from model.cpu.allocator import reuse_small_blocks

    reuse_small_blocks()
    if print_answers(paths, Classifier.load(model, device), layout):
        raise typer.Exit(1)


@commands.command()
def train(
    recipe: Annotated[str, Argument(help="A built-in name, such as photos, quick or best, or a TOML file.")],
    data: Source,
    out: Out,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    unrelated: Unrelated = None,
    device: Device = None,
) -> None:
    """Train and calibrate a model. The same command again resumes an interrupted run."""
    from training.command import train_command

    train_command(recipe, data, out, overrides or [], unrelated, device)


@commands.command()
def evaluate(data: Source, out: Out, model: Model = None, unrelated: Unrelated = None, device: Device = None) -> None:
    """Score a model on labelled images. Writes summary.json and report.html."""
    from howsure.reports import evaluation as report
    from model.bundle.storage import load_bundle
    from model.cpu.allocator import keep_freed_memory
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.evaluation import scoring as evaluation

    keep_freed_memory()
    bundle, chosen = load_bundle(model), pick_device(device)
    out.mkdir(parents=True, exist_ok=True)
    result = evaluation.evaluate(bundle, data, unrelated, chosen, ConsoleProgress())
    evaluation.write_summary(result.summary, out)
    report.write_report(result, bundle.metadata, out)
    summary = result.summary
    print(
        f"Top-1 {share(summary.top1.value, 2)}, ECE {summary.calibrated.ece.value:.4f} on {summary.images:,} images "
        f"({summary.scored}). Wrote {printable(str(out / report.REPORT_FILE))}"
    )
    if result.unreadable:
        raise typer.Exit(1)


@commands.command()
def study(
    name: Annotated[str, Argument(metavar="STUDY", help="basics, techniques, or a TOML file.")],
    data: Source,
    out: Out,
    seeds: Annotated[list[int] | None, Option("--seed", help="Give it once for each seed to run.")] = None,
    device: Device = None,
) -> None:
    """Measure what each setting of a study is worth. The same command again resumes it."""
    from howsure.reports.evaluation import REPORT_FILE
    from model.cpu.allocator import keep_freed_memory
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.studies.comparison import run_study
    from training.studies.study import load_study

    keep_freed_memory()
    from howsure.reports.study import write_study

    planned = load_study(name, seeds)
    result = run_study(planned, data, out, pick_device(device), ConsoleProgress())
    write_study(result, planned.watch, out)
    for pair in result.pairs:
        gain = pair.difference
        print(
            f"{printable(pair.name)}: {100 * gain.value:+.2f} points ({100 * gain.low:+.2f} to {100 * gain.high:+.2f})"
        )
    print(f"Wrote {printable(str(out / REPORT_FILE))}")


@commands.command()
def export(file: Annotated[Path, Argument(metavar="FILE.onnx")], model: Model = None) -> None:
    """Write a model as one ONNX file."""
    from howsure.publish.onnx_export import export_onnx
    from model.bundle.storage import load_bundle

    export_onnx(load_bundle(model), file)
    print(f"Wrote {printable(str(file))}")


@commands.command()
def deploy(
    space: Annotated[str, Argument(metavar="OWNER/NAME")],
    model: Model = None,
    stage: Annotated[Path | None, Option(metavar="DIR", help="Write the files here, and upload nothing.")] = None,
    hardware: Annotated[str | None, Option(help="Such as cpu-basic. A new Space gets zero-a10g (ZeroGPU).")] = None,
    private: Annotated[bool, Option("--private", help="Let only the owner see the Space.")] = False,
    yes: Annotated[bool, Option("--yes", help="Overwrite an existing Space without asking.")] = False,
) -> None:
    """Put the page and the API on Hugging Face Spaces."""
    from howsure.publish import space_files as staging
    from howsure.publish import spaces_hub

    def may_overwrite() -> bool:
        if not yes and not sys.stdin.isatty():
            raise UserError(f"the Space {space} already exists; add --yes to overwrite it")
        return yes or typer.confirm(f"The Space {space} already exists. Overwrite it?", err=True)

    spaces_hub.check_request(space, hardware)
    if stage:
        staging.stage_space(space, model, stage)
        print(f"Wrote {printable(str(stage))}")
        return
    try:
        print(spaces_hub.deploy(space, model, hardware, private, may_overwrite))
    except spaces_hub.SpaceFailed as error:
        print(error, file=sys.stderr)
        raise typer.Exit(1) from None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell must not end a batch
    with exit_on_user_error():
        try:
            status = commands(sys.argv[1:] or ["--help"], prog_name="howsure", standalone_mode=False)
        except typer.TyperException as error:
            raise UserError(f"{error.format_message()} (see --help)") from error
        except typer.Abort:
            status = 130
    raise SystemExit(status)
