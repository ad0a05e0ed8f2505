"""Compare reported and true accuracy: `python -m benchmarks.honesty [--set KEY=VALUE]... UNRELATED SET...`

Each set has `train/` and `test/`, and `train` is given only the first. `SET:SHAPE` remakes that in one of `SHAPES`.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.metrics import roc_auc_score

import howsure
from benchmarks.remade import SHAPES, remake
from model.bundle.storage import load_bundle
from model.networks.pretrained import PretrainedNetwork
from model.prediction import Verdict
from training.data.manifest import labels_of, subjects_of
from training.data.training_set import load_training_set
from training.distributed import Process
from training.evaluation.summary import Summary
from training.overrides import Overrides, parse_overrides
from training.pretrained.embeddings import embed_rows
from training.pretrained.head import fit_head, scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.progress import Progress
from training.recipe import pretrained_recipe

COUNTS = ["Photos", "Subjects", "Test"]
SHARES = ["Reported", "True", "Gap", "Confident", "And wrong", "Set covers", "Unfamiliar", "Unrelated caught", "AUROC"]


def left_out_auroc(folder: Path, model: Path, settings: Overrides) -> float:
    """Measure how well the OOD score tells a class that was left out of training, as the mean over the classes."""
    recipe = pretrained_recipe(settings)
    network = load_bundle(model).network
    assert isinstance(network, PretrainedNetwork)
    manifest = load_training_set(str(folder), None, recipe, Progress())
    process = Process(torch.device("cpu"))
    trained = embed_rows(manifest.of("train"), network, recipe.preprocessing, process, Progress())
    tested = embed_rows(manifest.of("test"), network, recipe.preprocessing, process, Progress())
    areas = []
    for name in manifest.classes:
        embeddings = trained[[row.label != name for row in manifest.of("train")]]
        rows = [row for row in manifest.of("train") if row.label != name]
        grouped = with_look_alikes(manifest, rows, embeddings, network.spec)
        rows = [row for row in grouped.of("train") if row.label != name]
        labels = labels_of(rows, [other for other in manifest.classes if other != name])
        copies = torch.tensor([row.copy for row in rows])
        fitted = fit_head(network.spec, embeddings, labels, copies, subjects_of(rows))
        familiarity = scores_of(tested, fitted.head, fitted.ood_score).familiarity
        areas.append(roc_auc_score([row.label != name for row in manifest.of("test")], familiarity))
    return float(np.mean(areas))


def measure(folder: Path, shape: str, unrelated: Path, settings: Overrides, temp: Path) -> tuple[str, list[float]]:
    """Train and evaluate on one set. Return its `COUNTS` as table cells, and its `SHARES`."""
    train = remake(folder / "train", SHAPES[shape], temp / "train") if shape else folder / "train"
    trained = howsure.train(train, temp / "run", settings=settings)
    summary = howsure.evaluate(folder / "test", temp / "report", model=temp / "run", unrelated=unrelated)
    assert trained.audited and isinstance(summary, Summary) and summary.unrelated
    audit = trained.audited.audit
    reported = trained.metadata.held_out.top1.value if trained.metadata.held_out.top1 else np.nan
    confident = summary.verdicts[Verdict.CONFIDENT]
    shares = [
        reported,
        summary.top1.value,
        abs(reported - summary.top1.value),
        confident.share,
        confident.share * (1 - (confident.top1 or 0)),
        summary.coverage.value,
        summary.verdicts[Verdict.UNFAMILIAR].share,
        summary.unrelated.verdicts[Verdict.UNFAMILIAR],
        np.nan if shape else left_out_auroc(folder, temp / "run", settings),
    ]
    return f"{sum(audit.sizes)} | {audit.subject_count} | {summary.images}", shares


def main(
    unrelated: Path, sets: list[str], overrides: Annotated[list[str] | None, typer.Option("--set")] = None
) -> None:
    """Print a row of a Markdown table for each set, and their mean."""

    def show(name: str, counts: str, shares: list[float]) -> None:
        cells = ("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares)
        print(f"| {name} | {counts} | {' | '.join(cells)} |", flush=True)

    print(f"| Set | {' | '.join(COUNTS + SHARES)} |\n|---|{'--:|' * len(COUNTS + SHARES)}")
    table = []
    for word in sets:
        path, _, shape = word.rpartition(":")
        if shape not in SHAPES:
            path = word
            shape = ""
        with tempfile.TemporaryDirectory() as temp:
            counts, shares = measure(Path(path), shape, unrelated, parse_overrides(overrides), Path(temp))
        show(Path(word).name, counts, shares)
        table.append(shares)
    show("Mean", " | | ", np.ma.masked_invalid(table).mean(0).filled(np.nan).tolist())


if __name__ == "__main__":
    typer.run(main)
