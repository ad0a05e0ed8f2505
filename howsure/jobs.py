"""Training, evaluating and auditing with their reports, for the command line and Python alike."""

from collections.abc import Sequence
from pathlib import Path

from howsure.reports.audit import write_audit
from howsure.reports.evaluation import write_report
from howsure.reports.markup import REPORT_FILE
from model.bundle.storage import load_bundle
from model.device import pick_device
from model.text import printable
from training.command import advice, headline, train_command
from training.console import ConsoleProgress
from training.data.audit import Audit
from training.data.sources import source_name
from training.data.training_set import load_training_set
from training.distributed import Process
from training.evaluation import evaluating
from training.evaluation.summary import Summary
from training.pretrained.making import make_pretrained
from training.recipe import PretrainedRecipe, load_recipe
from training.run import require_folder


def train(
    recipe: str,
    source: str,
    out: Path,
    overrides: Sequence[str],
    unrelated: str | None,
    device: str | None,
    tune_allocator: bool = True,
) -> str:
    """Returns the closing words. The audit goes beside the bundle, as it shows photos and bundles get published."""
    trained = train_command(recipe, source, out, overrides, unrelated, device, tune_allocator)
    if not trained:
        return ""
    beside = Path(f"{out.resolve() if out.name in ('', '..') else out}-audit")
    try:
        report = _written(trained.audit, source, beside)
    except OSError as error:
        report = f"The audit could not be written to {printable(str(beside))}: {error.strerror}"
    return "\n".join([headline(trained.metadata, out), report, advice(trained)])


def audit(source: str, out: Path, overrides: Sequence[str], device: str | None) -> str:
    recipe, process, progress = load_recipe("pretrained", overrides), Process(pick_device(device)), ConsoleProgress()
    assert isinstance(recipe, PretrainedRecipe)
    require_folder(out)
    made = make_pretrained(load_training_set(source, None, recipe, progress, with_test=True), recipe, process, progress)
    assert made
    return _written(made[1], source, out)


def evaluate(source: str, out: Path, model: str | None, unrelated: str | None, device: str | None) -> Summary:
    bundle, chosen, name = load_bundle(model), pick_device(device), source_name(model) if model else "shipped"
    require_folder(out)
    result = evaluating.evaluate(bundle, name, source, unrelated, chosen, ConsoleProgress())
    out.mkdir(parents=True, exist_ok=True)
    evaluating.write_summary(result.summary, out)
    write_report(result, bundle.metadata, out)
    return result.summary


def _written(found: Audit, source: str, folder: Path) -> str:
    counts = write_audit(found, source_name(source), folder)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "none"
    return f"Audit findings: {listed}. Wrote {printable(str(folder / REPORT_FILE))}"
