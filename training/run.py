"""One training run, from a recipe and a source to a bundle. Starting it again resumes it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from model.bundle.schema import Metadata, Origin
from model.bundle.storage import METADATA_FILE, WEIGHTS_FILE, save_bundle
from model.device import describe, fast_dtype
from model.errors import UserError
from training.calibration.fitting import finish
from training.data.sources import cache_folder
from training.data.splits import load_training_data
from training.distributed import Process
from training.progress import Progress
from training.recipe import Recipe
from training.scratch.checkpoint import CHECKPOINT_FILE, RunState, read_state
from training.scratch.loop import fit_network


def train(
    recipe: Recipe, source: str, out: Path, unrelated: str | None, process: Process, progress: Progress
) -> Metadata | None:
    """Returns what was written, in the process that wrote it."""
    with _claimed(out) if process.is_main else nullcontext():
        return _train(recipe, source, out, unrelated, process, progress)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Until a first epoch ends, nothing in `out` shows that a run is under way. The lock dies with its process."""
    lock = FileLock(cache_folder() / "locks" / hashlib.sha256(bytes(out.resolve())).hexdigest())
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"another training run is writing to {out}; wait for it, or choose another --out") from None
    try:
        yield
    finally:
        lock.release()


def _train(
    recipe: Recipe, source: str, out: Path, unrelated: str | None, process: Process, progress: Progress
) -> Metadata | None:
    checkpoint = out / CHECKPOINT_FILE
    earlier = _interrupted_run(out, recipe)
    data = load_training_data(source, unrelated, recipe, progress)
    state = earlier or RunState(recipe=recipe, fingerprint=data.origin.fingerprint, curve=[])
    if state.fingerprint != data.origin.fingerprint:
        raise UserError(f"{out} holds an unfinished run on other images; choose another --out")
    if min(recipe.batch_size, len(data.train)) < 2 * process.count:
        raise UserError(f"a batch needs at least two images for each of the {process.count} processes")
    process.agree(state, "recipe, images and checkpoint; --out must be a folder that they share")
    out.mkdir(parents=True, exist_ok=True)

    hardware = describe(process.device, fast_dtype(process.device))
    hardware += f", {process.count} processes" if process.count > 1 else ""
    sizes = f"{len(data.classes)} classes, {len(data.train):,} training and {len(data.held_out):,} held-out images"
    progress.note(f"{sizes}; {hardware}")
    if earlier:
        progress.note(f"Resuming after epoch {len(earlier.curve)} of {recipe.epochs}")
    network, curve = fit_network(state, data, checkpoint, process, progress)
    if not process.is_main:
        return None
    origin = Origin(
        recipe=recipe.model_dump(mode="json"),
        seed=recipe.seed,
        data=data.origin,
        curve=curve,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        hardware=hardware,
    )
    bundle = finish(network, recipe, data, origin, process.device, progress)
    save_bundle(bundle, out)
    checkpoint.unlink()
    return bundle.metadata


def _interrupted_run(out: Path, recipe: Recipe) -> RunState | None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; --out takes a folder")
    if (out / METADATA_FILE).exists():
        raise UserError(f"{out} already holds a finished run; choose another --out")
    if not (out / CHECKPOINT_FILE).exists():
        if (out / WEIGHTS_FILE).exists():
            raise UserError(f"{out} already holds {WEIGHTS_FILE}; choose another --out")
        return None
    state = read_state(out / CHECKPOINT_FILE)
    if changed := recipe.differences(state.recipe):
        raise UserError(
            f"{out} holds an unfinished run of another recipe (it differs in {', '.join(changed)}); "
            "choose another --out"
        )
    return state
