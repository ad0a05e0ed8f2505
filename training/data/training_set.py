"""The images of a source that a recipe may learn from, apart from those that may only score it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from model.errors import UserError
from training.data.entries import EXPECTED, Entry, list_entries, list_unrelated, relabelled
from training.data.labels.names import match_key
from training.data.manifest import Manifest, Row, build_manifest, distinct
from training.progress import Progress
from training.recipe import AnyRecipe, CalibrationSettings

LISTED_CLASSES = 40


@dataclass(frozen=True)
class TrainingSet:
    found: Manifest  # all that could be read
    kept: Manifest  # less images with two labels, and with each subject in one split
    classes: list[str]
    # Each of these is shuffled by the seed, and has an exact copy once:
    train: list[Row]
    val: list[Row]
    test: list[Row]
    unrelated: list[Row]

    @classmethod
    def of(cls, found: Manifest, classes: list[str], seed: int) -> "TrainingSet":
        kept = found.without_conflicts("train", "val").without_conflicts("test")
        kept = kept.apart(["train", "val"], ["test"]).apart(["train"], ["val"])
        kept = kept.apart(["unrelated"], ["train", "val", "test"])
        splits = (_shuffled(kept.of(split), seed) for split in ("train", "val", "test", "unrelated"))
        return cls(found, kept, classes, *splits)

    @classmethod
    def for_audit(cls, found: Manifest, seed: int) -> "TrainingSet":
        """Every split trains, and a class with no usable image is no obstacle."""
        kept = found.without_conflicts("train", "val", "test")
        return cls(found, kept, sorted({row.label for row in kept.rows}), _shuffled(kept.rows, seed), [], [], [])


def _shuffled(rows: Iterable[Row], seed: int) -> list[Row]:
    return sorted(distinct(rows), key=lambda row: row.key(seed))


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
    source: str, unrelated: str | None, recipe: AnyRecipe, progress: Progress, *, for_audit: bool = False
) -> TrainingSet:
    entries, classes = list_classes(source, recipe, progress)
    by_class_number(recipe.answers, classes)  # a mistyped name is refused before the work
    entries += list_unrelated(unrelated, recipe.unrelated.leave_out) if unrelated else []
    found = build_manifest(entries, classes, recipe.preprocessing, recipe.data.near_copies, progress)
    images = TrainingSet.for_audit(found, recipe.seed) if for_audit else TrainingSet.of(found, classes, recipe.seed)
    for note in images.kept.notes():
        progress.note(note)
    if unrelated and not images.unrelated:
        raise UserError(f"no usable unrelated images in {unrelated}")
    sizes = Counter(row.label for row in images.train)
    require_per_class(((name, sizes[name]) for name in (images.classes if len(images.classes) > 1 else classes)), 1)
    if copies := len(images.train) - len({row.copy for row in images.train}):
        hint = "; if they are not, add --set data.near_copies=false" * (copies > 0.2 * len(images.train))
        progress.note(f"Near-copies of other images stay with those ({copies:,}){hint}")
    return images


def require_per_class(counts: Iterable[tuple[str, int]], needed: int) -> None:
    if small := [f"'{name}' has {count}" for name, count in counts if count < needed]:
        raise UserError(
            f"too few distinct images: class {', '.join(small[:LISTED_CLASSES])} and needs {needed}; add images or "
            "remove the class. Copies count once, and images of a test subject not at all; if different photos were "
            "taken for such, add --set data.near_copies=false or --set data.subject=none"
        )


def by_class_number(answers: CalibrationSettings, classes: Sequence[str]) -> dict[int, float]:
    """`answers.catch`, whose names need not be spelt just as the classes are."""
    number = {match_key(name): index for index, name in enumerate(classes)}
    if unknown := [name for name in answers.catch if match_key(name) not in number]:
        raise UserError(f"answers.catch names '{unknown[0]}'; the classes are {', '.join(classes[:LISTED_CLASSES])}")
    return {number[match_key(name)]: coverage for name, coverage in answers.catch.items()}


def labels_of(rows: Iterable[Row], classes: Sequence[str]) -> Tensor:
    number = {name: index for index, name in enumerate(classes)}
    return torch.tensor([number[row.label] for row in rows], dtype=torch.long)


def fingerprint(seed: int, *parts: Iterable[Row]) -> str:
    described = [[(row.key(seed), row.label) for row in part] for part in parts]
    return hashlib.blake2b(repr(described).encode(), digest_size=12).hexdigest()
