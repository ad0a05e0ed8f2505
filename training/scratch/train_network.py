"""From a training set to a network from scratch and its held-out scores. Starting it again resumes it."""

from collections.abc import Sequence
from pathlib import Path

import torch

from model.bundle.schema import Origin
from model.bundle.storage import round_as_stored
from model.device import training_dtype
from model.errors import UserError
from model.scorer import Runner
from training.data.manifest import Manifest, Row
from training.data.splits import split
from training.distributed import Process
from training.fit_result import FitResult, Scored
from training.progress import Progress
from training.recipe import Recipe
from training.scoring import score_rows
from training.scratch.checkpoint import RunState
from training.scratch.loop import fit_network
from training.scratch.ood_training import fit_ood_network
from training.scratch.training_data import load_pixels


def train_network(
    manifest: Manifest,
    recipe: Recipe,
    checkpoint: Path,
    earlier: RunState | None,
    process: Process,
    progress: Progress,
) -> FitResult | None:
    """Train a network from random weights, or resume `earlier`. Only the main process returns a result."""
    splits = split(manifest, recipe)
    device = process.device
    source = splits.origin(recipe)
    state = earlier or RunState(recipe=recipe, fingerprint=source.fingerprint, curve=[])
    if state.fingerprint != source.fingerprint:
        raise UserError(f"{checkpoint.parent} holds an unfinished run on other images; choose another --out")
    if min(recipe.batch_size, len(splits.train)) < 2 * process.count:
        raise UserError(f"a batch needs at least two images for each of the {process.count} processes")
    process.agree(state, "recipe, images and checkpoint; --out must be a folder that they share")
    hardware = process.describe(training_dtype(device))
    progress.note(f"{len(splits.train):,} training and {len(splits.held_out):,} held-out images; {hardware}")
    if earlier:
        progress.note(f"Resuming after epoch {len(earlier.curve)} of {recipe.epochs}")
    data = load_pixels(splits, manifest.classes, recipe.preprocessing, progress)
    network, curve = fit_network(state, data, checkpoint, process, progress)
    if not process.is_main:
        return None

    torch.manual_seed(recipe.seed)
    round_as_stored(network)
    runner = Runner(network, 1, device, training_dtype(device))
    ood_score, synthetic_score = fit_ood_network(runner, network.widths, data, progress)

    def score(rows: Sequence[Row]) -> Scored:
        return score_rows(rows, network, ood_score, recipe.preprocessing, device, progress)

    origin = Origin(
        recipe=recipe.model_dump(mode="json"),
        seed=recipe.seed,
        data=source,
        curve=curve,
        seconds=round(sum(epoch.seconds for epoch in curve), 1),
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        hardware=hardware,
    )
    return FitResult(
        manifest=manifest,
        architecture=recipe.network,
        preprocessing=recipe.preprocessing,
        network=network,
        ood_score=ood_score,
        origin=origin,
        score=score,
        trained=splits.train + splits.unrelated,
        held_out=score(splits.held_out),
        out_of_fold=False,
        outliers=splits.unrelated_held_out,
        synthetic_score=synthetic_score,
    )
