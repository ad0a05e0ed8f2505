"""What `train` tells beside what is true: `python -m benchmarks.honesty [--set KEY=VALUE]... UNRELATED SET...`.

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
from training.overrides import Overrides, parse_overrides
from training.pretrained.embeddings import embed_rows
from training.pretrained.head import fit_head, scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.progress import Progress
from training.recipe import pretrained_recipe

COLUMNS = ["Told", "True", "Gap", "Confident", "And wrong", "Set covers", "Unfamiliar", "Unrelated caught", "AUROC"]


def left_out_auroc(folder: Path, model: Path, settings: Overrides) -> float:
    """How well the OOD score tells a class that was not taught from the others, as the mean over classes."""
    recipe, network = pretrained_recipe(settings), load_bundle(model).network
    assert isinstance(network, PretrainedNetwork)
    images, process, areas = load_training_set(str(folder), None, recipe, Progress()), Process(torch.device("cpu")), []
    taught, tested = (
        embed_rows(rows, network, recipe.preprocessing, process, Progress())
        for rows in (images.of("train"), images.of("test"))
    )
    for name in images.classes:
        kept, others = (
            [row.label != name for row in images.of("train")],
            [other for other in images.classes if other != name],
        )
        rows = [row for row in images.of("train") if row.label != name]
        rows = [
            row for row in with_look_alikes(images, rows, taught[kept], network.spec).of("train") if row.label != name
        ]
        copies = torch.tensor([row.copy for row in rows])
        fitted = fit_head(network.spec, taught[kept], labels_of(rows, others), copies, subjects_of(rows))
        familiarity = scores_of(tested, fitted.head, fitted.ood_score).familiarity
        areas.append(roc_auc_score([row.label != name for row in images.of("test")], familiarity))
    return float(np.mean(areas))


def measured(folder: Path, shape: str, unrelated: Path, settings: Overrides, temp: Path) -> tuple[str, list[float]]:
    train = remake(folder / "train", SHAPES[shape], temp / "train") if shape else folder / "train"
    trained = howsure.train(train, temp / "run", settings=settings)
    summary = howsure.evaluate(folder / "test", temp / "report", model=temp / "run", unrelated=unrelated)
    assert trained.audited and summary.unrelated
    told, audit, sure = trained.metadata.held_out.top1, trained.audited.audit, summary.verdicts[Verdict.CONFIDENT]
    figures = [value := told.value if told else np.nan, summary.top1.value, abs(value - summary.top1.value), sure.share]
    figures += [sure.share * (1 - (sure.top1 or 0)), summary.coverage.value, summary.verdicts[Verdict.UNFAMILIAR].share]
    figures += [
        summary.unrelated.verdicts[Verdict.UNFAMILIAR],
        np.nan if shape else left_out_auroc(folder, temp / "run", settings),
    ]
    return f"{sum(audit.sizes)} | {audit.subject_count} | {summary.images}", figures


def main(
    unrelated: Path, sets: list[str], overrides: Annotated[list[str] | None, typer.Option("--set")] = None
) -> None:
    def show(name: str, counts: str, figures: list[float]) -> None:
        cells = ("" if np.isnan(figure) else f"{100 * figure:.1f}" for figure in figures)
        print(f"| {name} | {counts} | {' | '.join(cells)} |", flush=True)

    print(f"| Set | Photos | Subjects | Test | {' | '.join(COLUMNS)} |\n|---|{'--:|' * (3 + len(COLUMNS))}")
    table = []
    for word in sets:
        path, _, shape = word.rpartition(":") if word.rpartition(":")[2] in SHAPES else (word, "", "")
        with tempfile.TemporaryDirectory() as temp:
            counts, figures = measured(Path(path), shape, unrelated, parse_overrides(overrides), Path(temp))
        show(Path(word).name, counts, figures)
        table.append(figures)
    show("Mean", " | | ", np.ma.masked_invalid(table).mean(0).filled(np.nan).tolist())


if __name__ == "__main__":
    typer.run(main)
