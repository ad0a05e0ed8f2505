"""The command line. Each command imports what it needs when it runs, so help is quick and serving stays lean."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import howsure
from howsure.web.settings import chosen, read_settings
from model.cpu.allocator import keep_freed_memory, reuse_small_blocks, starting_up
from model.errors import UserError, exit_on_user_error
from model.text import printable

commands = typer.Typer(
    help="An image classifier that says how sure it is.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _at_home(path: Path | None) -> Path | None:
    """Expand a `~`, which Windows' shells leave as it is."""
    return path and path.expanduser()


ModelOption = Annotated[
    str | None, Option(metavar="DIR", help="A model's folder or zip. The default is the shipped model.")
]
Device = Annotated[str | None, Option(metavar="D", help="cuda, cuda:N, mps or cpu. The default is the best.")]
Source = Annotated[str, Option(metavar="SOURCE", help="A folder of class folders, a zip of one, cifar10 or cifar100.")]
SetOption = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Host = Annotated[str | None, Option(metavar="H", help="The default is 127.0.0.1: this computer only.")]
Port = Annotated[int | None, Option(metavar="N", help="The default is the first free one from 7860.")]
Title = Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")]
Examples = Annotated[str | None, Option(metavar="FOLDER", help="Photos that the page offers to its visitors.")]
Out = Annotated[Path, Option(metavar="DIR", callback=_at_home, help="The folder to write to.")]
Unrelated = Annotated[str | None, Option(metavar="FOLDER", help="Images that show none of the classes.")]


class OutputFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@commands.command()
def serve(
    model: ModelOption = None,
    device: Device = None,
    host: Host = None,
    port: Port = None,
    title: Title = None,
    examples: Examples = None,
) -> None:
    """Serve the page and the API. Set HOWSURE_PASSWORD to ask for a password."""
    settings = read_settings(model, device, host, port, title, examples)
    from howsure.web import server

    server.serve(settings)


@commands.command()
def teach(
    folder: Annotated[Path, Argument(callback=_at_home, help="New, empty, or a folder of class folders.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", callback=_at_home, help="For saved models. The default is in runs/.")
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME", help="pretrained to tell classes apart, or inspection to learn from good parts.")
    ] = "pretrained",
    device: Device = None,
    host: Host = None,
    port: Port = None,
    title: Title = None,
    overrides: SetOption = None,
) -> None:
    """Make a model in the browser: add classes and photos, label a pile, and save."""
    settings = read_settings(None, device, host, port, title)
    from howsure.teach import server
    from training.overrides import parse_overrides

    server.teach(folder, out, settings, parse_overrides(overrides), recipe)


@commands.command()
def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", readable=False, help="Images, or folders to search.")],
    model: ModelOption = None,
    device: Device = None,
    output_format: Annotated[OutputFormat, Option("--format", case_sensitive=False)] = OutputFormat.TABLE,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", callback=_at_home, help="Also copy each into a folder for its class.")
    ] = None,
    maps: Annotated[
        Path | None, Option(metavar="DIR", callback=_at_home, help="Also write each with its map drawn over it.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="How many classes each answer lists.")] = 5,
) -> None:
    """Classify images."""
    reuse_small_blocks()
    with starting_up():
        from howsure.predict import print_answers
        from model.classifier import Classifier

        classifier = Classifier.load(chosen("model", model), chosen("device", device))
    if print_answers(paths, classifier, output_format, sort_into, top, maps):
        raise typer.Exit(1)


@commands.command()
def train(
    data: Source,
    out: Out,
    recipe: Annotated[str, Argument(help="A TOML file or a built-in name; photos trains from scratch.")] = "pretrained",
    overrides: SetOption = None,
    unrelated: Unrelated = None,
    device: Device = None,
) -> None:
    """Train and calibrate a model. The same command again resumes an interrupted run."""
    from training.overrides import parse_overrides
    from training.recipe import load_recipe
    from training.train import tune_process

    settings = parse_overrides(overrides)
    tune_process(load_recipe(recipe, settings))
    print(
        howsure.train(data, out, recipe=recipe, settings=settings, unrelated=unrelated, device=chosen("device", device))
    )


@commands.command()
def calibrate(
    data: Source,
    out: Out,
    model: ModelOption = None,
    unrelated: Unrelated = None,
    overrides: SetOption = None,
    assume_new: Annotated[
        bool, Option("--assume-new", help="None of these photos trained the model. Needed if it cannot tell.")
    ] = False,
    device: Device = None,
) -> None:
    """Fit a model's probabilities to other labelled images, with no training, and save it as a new model."""
    from training.overrides import parse_overrides

    reuse_small_blocks()
    model, device = chosen("model", model), chosen("device", device)
    settings = parse_overrides(overrides)
    print(
        howsure.calibrate(
            data, out, model=model, settings=settings, unrelated=unrelated, assume_new=assume_new, device=device
        )
    )


@commands.command()
def evaluate(
    data: Source,
    out: Out,
    model: ModelOption = None,
    against: Annotated[str | None, Option(metavar="MODEL", help="Another model to compare it with.")] = None,
    unrelated: Unrelated = None,
    overrides: SetOption = None,
    device: Device = None,
) -> None:
    """Measure a model on images that it has not seen, or check unlabelled ones for drift.

    Writes report.html, summary.json and predictions.csv.
    """
    from howsure.reports.markup import REPORT_FILE
    from training.data.manifest import Reason
    from training.overrides import parse_overrides

    reuse_small_blocks()
    model, device = chosen("model", model), chosen("device", device)
    settings = parse_overrides(overrides)
    summary = howsure.evaluate(
        data, out, model=model, against=against, settings=settings, unrelated=unrelated, device=device
    )
    print(summary, f"Wrote {printable(str(out / REPORT_FILE))}", sep="\n")
    if Reason.UNREADABLE in summary.left_out:
        raise typer.Exit(1)


@commands.command()
def audit(data: Source, out: Out, overrides: SetOption = None, device: Device = None) -> None:
    """Find likely wrong labels, copies, outliers and unreadable files. Writes findings.csv and report.html."""
    from training.overrides import parse_overrides

    reuse_small_blocks()
    print(howsure.audit(data, out, settings=parse_overrides(overrides), device=chosen("device", device)))


@commands.command()
def study(
    name: Annotated[str, Argument(metavar="STUDY", help="basics, techniques, method, or a TOML file.")],
    data: Source,
    out: Out,
    seeds: Annotated[list[int] | None, Option("--seed", help="Give it once for each seed to run.")] = None,
    device: Device = None,
) -> None:
    """Measure what each setting of a study is worth. The same command again resumes it."""
    from howsure.reports.markup import REPORT_FILE
    from howsure.reports.study import write_study
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.studies.comparison import run_study
    from training.studies.study import load_study

    keep_freed_memory()
    planned = load_study(name, seeds)
    result = run_study(planned, data, out, pick_device(chosen("device", device)), ConsoleProgress())
    write_study(result, planned.watch, out)
    for pair in result.pairs:
        print(f"{printable(pair.name)}: {pair.difference.as_points()}")
    print(f"Wrote {printable(str(out / REPORT_FILE))}")


@commands.command()
def export(file: Annotated[Path, Argument(metavar="FILE.onnx", callback=_at_home)], model: ModelOption = None) -> None:
    """Write a model as one ONNX file."""
    from howsure.publish.onnx_export import export_onnx
    from model.bundle.storage import load_bundle

    export_onnx(load_bundle(chosen("model", model)), file)
    print(f"Wrote {printable(str(file))}")


@commands.command()
def deploy(
    space: Annotated[str, Argument(metavar="OWNER/NAME")],
    model: ModelOption = None,
    stage: Annotated[
        Path | None, Option(metavar="DIR", callback=_at_home, help="Write the files here, and upload nothing.")
    ] = None,
    title: Title = None,
    examples: Examples = None,
    hardware: Annotated[str | None, Option(help="Such as cpu-basic. A new Space gets zero-a10g (ZeroGPU).")] = None,
    private: Annotated[bool, Option("--private", help="Let only the owner see the Space.")] = False,
    yes: Annotated[bool, Option("--yes", help="Overwrite an existing Space without asking.")] = False,
) -> None:
    """Put the page and the API on Hugging Face Spaces."""
    from howsure.publish import space_files, spaces_hub
    from howsure.publish.privacy import require_publishable
    from model.bundle.storage import load_bundle

    def fill(folder: Path) -> None:
        # Not HOWSURE_EXAMPLES: photos that were chosen for one's own server are published only when asked.
        space_files.stage_space(space, chosen("model", model), chosen("title", title), examples, folder)

    def may_overwrite() -> bool:
        if not yes and not sys.stdin.isatty():
            raise UserError(f"the Space {space} already exists; add --yes to overwrite it")
        return yes or typer.confirm(f"The Space {space} already exists. Overwrite it?", err=True)

    spaces_hub.check_request(space, hardware)
    if not private:
        require_publishable(load_bundle(chosen("model", model)).metadata)
    if stage:
        fill(stage)
        print(f"Wrote {printable(str(stage))}")
        return
    try:
        print(spaces_hub.deploy(space, fill, hardware, private, may_overwrite))
    except spaces_hub.SpaceFailed as error:
        print(error, file=sys.stderr)
        raise typer.Exit(1) from None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write a redirected file in its old code page. A name that cannot be spelt must not end a batch.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    with exit_on_user_error():
        try:
            status = commands(sys.argv[1:] or ["--help"], prog_name="howsure", standalone_mode=False)
        except typer.TyperException as error:
            raise UserError(f"{error.format_message()} (see --help)") from error
        except typer.Abort:
            status = 130
    raise SystemExit(status)
