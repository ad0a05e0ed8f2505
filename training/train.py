"""Training a model on a source, or only auditing the source."""

import dataclasses
from contextlib import nullcontext
from pathlib import Path

import torch

from model.bundle.storage import Bundle, save_bundle
from model.cpu.allocator import keep_freed_memory, reuse_small_blocks
from training.bundling import build_bundle
from training.data.audit import Audit
from training.data.training_set import for_audit, load_training_set
from training.distributed import Process
from training.inspection.train_memory import train_memory
from training.out_folder import claimed, interrupted_run
from training.pretrained.train_head import train_head
from training.progress import Progress
from training.recipe import AnyRecipe, InspectionRecipe, PretrainedRecipe
from training.scratch.checkpoint import CHECKPOINT_FILE
from training.scratch.train_network import train_network


def train(
    recipe: AnyRecipe,
    source: str,
    out: Path,
    process: Process,
    progress: Progress,
    *,
    unrelated: str | None = None,
    score_test: bool = True,
) -> tuple[Bundle, Audit] | None:
    """Train a model on a source, and write it to `out`. Only the main process returns the bundle and the audit."""
    with claimed(out) if process.is_main else nullcontext():
        earlier = interrupted_run(out, recipe)
        manifest = load_training_set(source, unrelated, recipe, progress)
        if isinstance(recipe, InspectionRecipe):
            fit = train_memory(manifest, recipe, process, progress)
        elif isinstance(recipe, PretrainedRecipe):
            fit = train_head(manifest, recipe, process, progress)
        else:
            for note in recipe.answers.retirement_notes():
                progress.note(note)
            fit = train_network(manifest, recipe, out / CHECKPOINT_FILE, earlier, process, progress)
        if not fit:
            return None
        if not score_test:
            fit = dataclasses.replace(fit, manifest=fit.manifest.only("train", "val", "unrelated"))
        bundle, audit = build_bundle(fit, recipe.answers)
        save_bundle(bundle, out)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return bundle, audit


def audit_source(recipe: PretrainedRecipe, source: str, device: torch.device, progress: Progress) -> Audit:
    """Audit every split of a source, with a model that is trained for the purpose and not kept."""
    fit = train_head(load_training_set(source, None, recipe, progress, for_audit), recipe, Process(device), progress)
    assert fit
    return build_bundle(fit, recipe.answers)[1]


def tune_process(recipe: AnyRecipe) -> None:
    """Tune the allocator and cuDNN for training. This lasts as long as the process, so only commands call it."""
    (reuse_small_blocks if isinstance(recipe, PretrainedRecipe) else keep_freed_memory)()
    torch.backends.cudnn.benchmark = True
