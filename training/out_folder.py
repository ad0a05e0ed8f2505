"""The folder that a run writes to. No run overwrites or joins another."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from model.bundle.storage import METADATA_FILE, WEIGHTS_FILE
from model.errors import UserError
from training.recipe import AnyRecipe, PretrainedRecipe
from training.scratch.checkpoint import CHECKPOINT_FILE, RunState, read_state

LOCK_FILE = ".howsure.lock"


def require_folder(out: Path) -> None:
    """Refuse an `--out` that is a file."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; --out takes a folder")


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold a folder for one run. The lock dies with its process, and a run that wrote nothing leaves nothing."""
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
    """Return the state of this recipe's unfinished run in `out`, if any. Refuse a folder that holds another run."""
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
