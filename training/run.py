"""One training run, from a recipe and a source to a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from model.bundle.schema import Metadata
from model.bundle.storage import METADATA_FILE, WEIGHTS_FILE, save_bundle
from model.errors import UserError
from training.calibration.conformal import rare_classes
from training.data.audit import Audit
from training.data.training_set import load_training_set
from training.distributed import Process
from training.pretrained.making import make_pretrained
from training.progress import Progress
from training.recipe import AnyRecipe, PretrainedRecipe
from training.scratch.checkpoint import CHECKPOINT_FILE, RunState, read_state
from training.scratch.making import make_from_scratch

LOCK_FILE = ".howsure.lock"
TRUSTED_IMAGES = 10  # in a class


@dataclass(frozen=True)
class Trained:
    metadata: Metadata
    audit: Audit
    small_classes: dict[str, int]  # too small to trust, with their sizes


def train(
    recipe: AnyRecipe, source: str, out: Path, unrelated: str | None, process: Process, progress: Progress
) -> Trained | None:
    """Returns what was written, in the process that wrote it."""
    with claimed(out) if process.is_main else nullcontext():
        earlier = interrupted_run(out, recipe)
        for key in sorted(recipe.answers.model_fields_set & {"familiar", "clearly_familiar"}):
            progress.note(f"answers.{key} sets nothing; answers.none_of_these has taken its place")
        images = load_training_set(source, unrelated, recipe, progress)
        if isinstance(recipe, PretrainedRecipe):
            made = make_pretrained(images, recipe, process, progress)
        else:
            made = make_from_scratch(images, recipe, out / CHECKPOINT_FILE, earlier, process, progress)
        if not made:
            return None
        bundle, audit = made
        save_bundle(bundle, out)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    counts = images.class_counts()
    rare = {number for number in rare_classes(counts) if counts[number] < 5 * TRUSTED_IMAGES}
    small = {images.classes[k]: n for k, n in enumerate(counts.tolist()) if n < TRUSTED_IMAGES or k in rare}
    return Trained(bundle.metadata, audit, small)


def require_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; --out takes a folder")


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Holds a folder for one run. The lock dies with its process, and a run that wrote nothing leaves nothing."""
    require_folder(out)
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"another run is writing to {out}; wait for it, or choose another --out") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release
            (out / LOCK_FILE).unlink()
        lock.release()
        with suppress(OSError):
            for folder in created:
                folder.rmdir()


def interrupted_run(out: Path, recipe: AnyRecipe | None) -> RunState | None:
    """Refuses a folder that holds any other run."""
    if (out / METADATA_FILE).exists():
        raise UserError(f"{out} already holds a finished run; choose another --out")
    if not (out / CHECKPOINT_FILE).exists():
        if (out / WEIGHTS_FILE).exists():
            raise UserError(f"{out} already holds {WEIGHTS_FILE}; choose another --out")
        return None
    state = read_state(out / CHECKPOINT_FILE)
    if recipe is None or isinstance(recipe, PretrainedRecipe):
        raise UserError(f"{out} holds an unfinished run of another recipe; choose another --out")
    if changed := recipe.differences(state.recipe):
        raise UserError(
            f"{out} holds an unfinished run of another recipe (it differs in {', '.join(changed)}); "
            "choose another --out"
        )
    return state
