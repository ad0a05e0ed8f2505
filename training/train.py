"""From a recipe and a source to a bundle, or only to the audit."""

import dataclasses
from contextlib import nullcontext
from pathlib import Path

import torch

from model.bundle.storage import Bundle, save_bundle
from model.cpu.allocator import keep_freed_memory, reuse_small_blocks
from training.bundling import build_bundle, calibrate_and_audit
from training.data.audit import Audit
from training.data.training_set import load_training_set
from training.distributed import Process
from training.out_folder import claimed, interrupted_run
from training.pretrained.train_head import train_head
from training.progress import Progress
from training.recipe import AnyRecipe, PretrainedRecipe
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
    """Returns what was written, in the process that wrote it."""
    with claimed(out) if process.is_main else nullcontext():
        earlier = interrupted_run(out, recipe)
        for key in sorted(recipe.answers.model_fields_set & {"familiar", "clearly_familiar"}):
            progress.note(f"answers.{key} sets nothing; answers.none_of_these has taken its place")
        images = load_training_set(source, unrelated, recipe, progress)
        if isinstance(recipe, PretrainedRecipe):
            fit = train_head(images, recipe, process, progress)
        else:
            fit = train_network(images, recipe, out / CHECKPOINT_FILE, earlier, process, progress)
        if not fit:
            return None
        images = images if score_test else dataclasses.replace(images, test=[])
        bundle, audit = build_bundle(images, fit, recipe.answers, process.device, progress)
        save_bundle(bundle, out)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return bundle, audit


def audit_source(recipe: PretrainedRecipe, source: str, device: torch.device, progress: Progress) -> Audit:
    """Every split is checked, since no model is kept."""
    images = load_training_set(source, None, recipe, progress, for_audit=True)
    fit = train_head(images, recipe, Process(device), progress)
    assert fit
    return calibrate_and_audit(images, fit, recipe.answers, device, progress).audit


def tune_process(recipe: AnyRecipe) -> None:
    """These settings last as long as the process, so they are for a command and not for a notebook."""
    (reuse_small_blocks if isinstance(recipe, PretrainedRecipe) else keep_freed_memory)()
    torch.backends.cudnn.benchmark = True
