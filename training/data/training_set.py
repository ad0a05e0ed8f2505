"""The images of a source that a recipe may learn from. No test image is among them, so none can choose anything."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from model.errors import UserError
from training.data.layouts import EXPECTED, Entry, list_entries, list_unrelated, match_key, relabelled
from training.data.manifest import Manifest, Row, build_manifest, counted_once, distinct
from training.progress import Progress
from training.recipe import AnyRecipe

LISTED_CLASSES = 40


@dataclass(frozen=True)
class TrainingSet:
    manifest: Manifest
    classes: list[str]
    rows: list[Row]  # of `train` and `val`, shuffled by the seed
    unrelated: list[Row]

    def class_counts(self) -> Tensor:
        return labels_of(counted_once(self.rows), self.classes).bincount(minlength=len(self.classes))


def list_classes(source: str, recipe: AnyRecipe, progress: Progress) -> tuple[list[Entry], list[str]]:
    """Tells what it found, or refuses it, before anything is decoded."""
    entries = list_entries(source, recipe.data, progress)
    present = {match_key(entry.label) for entry in entries}
    if missing := [
        name for members in recipe.data.groups.values() for name in members if match_key(name) not in present
    ]:
        raise UserError(f"data.groups names '{missing[0]}', which is no class in {source}")
    entries = relabelled(entries, recipe.data.groups, ())
    counts = Counter(entry.label for entry in entries if entry.label and entry.split == "train")
    classes = sorted(counts)
    if len(classes) < 2:
        found = f"only the class '{classes[0]}'" if classes else "no class"
        raise UserError(f"{source} has {found} to train on, and needs two classes or more; {EXPECTED}")
    listed = [f"{name} {counts[name]:,}" for name in classes[:LISTED_CLASSES]]
    listed += [f"and {len(classes) - LISTED_CLASSES} more"] * (len(classes) > LISTED_CLASSES)
    others = Counter(entry.split for entry in entries if entry.label and entry.split != "train")
    besides = "".join(f"; {count:,} in {split}" for split, count in others.items())
    progress.note(f"Found {len(classes)} classes: {', '.join(listed)}{besides}")
    return entries, classes


def load_training_set(
    source: str, unrelated: str | None, recipe: AnyRecipe, progress: Progress, *, with_test: bool = False
) -> TrainingSet:
    """`with_test` is for the audit, which checks every label and keeps no model."""
    entries, classes = list_classes(source, recipe, progress)
    entries += list_unrelated(unrelated, recipe.unrelated.leave_out) if unrelated else []
    manifest = build_manifest(entries, classes, recipe.preprocessing, recipe.data.near_copies, progress)
    rows = manifest.without_conflicts(manifest.of("train", "val", *["test"] * with_test))
    if not with_test:
        rows = manifest.apart_from(rows, manifest.of("test"))
    others = manifest.apart_from(manifest.of("unrelated"), manifest.of("train", "val", "test"))
    if unrelated and not others:
        raise UserError(f"no usable unrelated images in {unrelated}")
    rows, others = (sorted(distinct(part), key=lambda row: row.key(recipe.seed)) for part in (rows, others))
    groups = len({row.group for row in rows})
    if groups < len(rows):
        hint = "; if they are not, add --set data.near_copies=false" * (groups < 0.8 * len(rows))
        progress.note(f"{len(rows) - groups:,} images are near-copies of others, and stay with them{hint}")
    return TrainingSet(manifest, classes, rows, others)


def require_per_class(counts: Iterable[tuple[str, int]], needed: int) -> None:
    if small := [f"'{name}' has {count}" for name, count in counts if count < needed]:
        raise UserError(
            f"too few distinct images: class {', '.join(small[:LISTED_CLASSES])} and needs {needed}; add images or "
            "remove the class. Copies count once, and copies of test images not at all; if different photos were "
            "taken for copies, add --set data.near_copies=false"
        )


def labels_of(rows: Iterable[Row], classes: Sequence[str]) -> Tensor:
    number = {name: index for index, name in enumerate(classes)}
    return torch.tensor([number[row.label] for row in rows], dtype=torch.long)


def fingerprint(seed: int, *parts: Iterable[Row]) -> str:
    described = [[(row.key(seed), row.label) for row in part] for part in parts]
    return hashlib.blake2b(repr(described).encode(), digest_size=12).hexdigest()
