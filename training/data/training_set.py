"""Reading a source for training, and keeping what may train apart from what may only score the model."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from model.errors import UserError
from model.text import counted, listed, quoted
from training.data.copies.scenes import SceneKind
from training.data.entries import EXPECTED, Entry, list_entries, list_unrelated, relabelled
from training.data.labels.names import match_key
from training.data.manifest import Manifest, Reason, Row, build_manifest, distinct
from training.progress import Progress
from training.recipe import AnyRecipe, CalibrationSettings, InspectionData, InspectionRecipe

LISTED_CLASSES = 40
NO_UNRELATED = "inspection has no use for --unrelated, since whatever is unlike the good parts fails"
OFFER = "To learn from good parts alone and find flaws, use: howsure train inspection ..."


def for_training(found: Manifest, seed: int) -> Manifest:
    """Prepare a manifest for training, and shuffle it by the seed.

    Images with two labels and exact repeats are left out, and each group is left in only one split.
    """
    kept = found.without_conflicts("train", "val").without_conflicts("test")
    kept = kept.apart(["train", "val"], ["test"]).apart(["train"], ["val"])
    kept = kept.apart(["unrelated"], ["train", "val", "test"])
    firsts = {row.number for row in distinct(kept.rows)}
    kept = kept.without(Reason.COPY, (row for row in kept.rows if row.number not in firsts))
    return replace(kept, rows=tuple(sorted(kept.rows, key=lambda row: row.key(seed))))


def for_audit(found: Manifest, seed: int) -> Manifest:
    """Prepare a manifest in which every split trains, and drop the classes that have no usable image."""
    merged = for_training(replace(found, rows=tuple(row._replace(split="train") for row in found.rows)), seed)
    return replace(merged, classes=sorted({row.label for row in merged.rows}))


def list_classes(source: str, recipe: AnyRecipe, progress: Progress) -> tuple[list[Entry], list[str]]:
    """List a source's entries and classes, and report or refuse them before anything is decoded."""
    entries = list_entries(source, recipe.data, progress)
    present = {match_key(entry.label) for entry in entries}
    grouped = [name for members in recipe.data.groups.values() for name in members]
    if missing := [name for name in grouped if match_key(name) not in present]:
        raise UserError(f"data.groups names {quoted(missing[0])}, which is no class in {source}")
    entries = relabelled(entries, recipe.data.groups, ())
    if isinstance(recipe, InspectionRecipe):
        entries = _with_loose_photos_as_normal(entries, recipe.data)
    counts = Counter(entry.label for entry in entries if entry.label and entry.split == "train")
    classes = sorted(counts)
    if classes and isinstance(recipe, InspectionRecipe):
        normal_class(classes, recipe.data)  # a missing or mistyped name is refused before the work
    elif len(classes) < 2:
        found = f"only the class {quoted(classes[0])}" if classes else "no class"
        raise UserError(f"{source} has {found} to train on, and needs two classes or more; {EXPECTED}. {OFFER}")
    sizes = listed((f"{quoted(name)} ({counts[name]:,})" for name in classes), limit=LISTED_CLASSES)
    others = Counter(entry.split for entry in entries if entry.label and entry.split != "train")
    besides = "".join(f". The {split} split has {counted(count, 'more image')}" for split, count in others.items())
    progress.note(f"Found {len(classes)} {'class' if len(classes) == 1 else 'classes'}: {sizes}{besides}")
    return entries, classes


def normal_class(classes: Sequence[str], data: InspectionData) -> str:
    """Find the class of good parts: the one that `data.normal` names, or else the only one."""
    if data.normal is None and len(classes) == 1:
        return classes[0]
    choices = listed(map(quoted, classes), "or")
    if data.normal is None:
        raise UserError(f"say which class holds the good parts, with --set data.normal=CLASS; it may be {choices}")
    for name in classes:
        if match_key(name) == match_key(data.normal):
            return name
    raise UserError(f"data.normal names {quoted(data.normal)}, which is no class to train on; it may be {choices}")


def _with_loose_photos_as_normal(entries: list[Entry], data: InspectionData) -> list[Entry]:
    """Label the training photos as good parts, if none has a class. Those that were set aside stay unlabelled."""

    def may_train(entry: Entry) -> bool:
        return entry.split == "train" and not entry.fault

    labels = {entry.label for entry in entries if may_train(entry)}
    if labels == {""}:
        return [entry._replace(label=data.normal or "good") if may_train(entry) else entry for entry in entries]
    if "" in labels and len(labels) == 2 and data.normal is None:
        raise UserError(
            f"some photos are in the class {quoted(max(labels))} and some in none. If those of the class are the good "
            "parts, name it with --set data.normal=CLASS; if the others are, move them into a folder of their own"
        )
    return entries


def load_training_set(
    source: str,
    unrelated: str | None,
    recipe: AnyRecipe,
    progress: Progress,
    prepare: Callable[[Manifest, int], Manifest] = for_training,
) -> Manifest:
    """Read a source into a manifest that is ready for training, and report what was left out."""
    if unrelated and isinstance(recipe, InspectionRecipe):
        raise UserError(NO_UNRELATED)
    entries, classes = list_classes(source, recipe, progress)
    by_class_number(recipe.answers, classes)  # a mistyped name is refused before the work
    if unrelated:
        entries += list_unrelated(unrelated, recipe.unrelated.leave_out)
    inspects = isinstance(recipe, InspectionRecipe)
    found = build_manifest(
        entries, classes, recipe.preprocessing, recipe.data.near_copies, progress, untaught_faults=inspects
    )
    manifest = prepare(found, recipe.seed)
    for note in manifest.notes():
        progress.note(note)
    if unrelated and not manifest.of("unrelated"):
        raise UserError(f"no usable unrelated images in {unrelated}")
    sizes = Counter(row.label for row in manifest.of("train"))
    required = manifest.classes if len(manifest.classes) > 1 else classes  # an audit may drop classes, but not to one
    require_per_class(((name, sizes[name]) for name in required), 1)
    _note_copies_and_scenes(manifest, progress)
    return manifest


def _note_copies_and_scenes(manifest: Manifest, progress: Progress) -> None:
    """Say how many training images are copies, and warn of a class that is tested on its own scene."""
    train = manifest.of("train")
    if copies := len(train) - len({row.copy for row in train}):
        progress.note(f"Counted once with the originals: {counted(copies, 'resized or compressed image')}")
    tested = {row.subject for row in manifest.of("val", "test") if row.scene == SceneKind.OWN}
    if same_scene := sorted({row.label for row in train if row.subject in tested}):
        progress.note(
            f"No other class shows the scene of {listed(map(quoted, same_scene))}, and the validation or test photos "
            "show it too. The model may know the scene and not the class, so the accuracy on those may be too high"
        )


def require_per_class(counts: Iterable[tuple[str, int]], needed: int) -> None:
    """Refuse classes that have fewer than `needed` images."""
    if small := [f"{quoted(name)} has {count}" for name, count in counts if count < needed]:
        raise UserError(
            f"too few distinct images: class {listed(small)} and needs {needed}; add images or remove the class. "
            "Copies count once, and a photo of the same thing as a test photo is left out. If different photos were "
            "taken for copies, add --set data.near_copies=false; if for the same thing, --set data.subject=none"
        )


def by_class_number(answers: CalibrationSettings, classes: Sequence[str]) -> dict[int, float]:
    """Key `answers.catch` by class number. Its names need not be spelt just as the classes are."""
    number = {match_key(name): index for index, name in enumerate(classes)}
    if unknown := [name for name in answers.catch if match_key(name) not in number]:
        raise UserError(f"answers.catch names {quoted(unknown[0])}; the classes are {listed(map(quoted, classes))}")
    return {number[match_key(name)]: coverage for name, coverage in answers.catch.items()}


def fingerprint(seed: int, *parts: Iterable[Row]) -> str:
    """Hash the pictures and labels of these lists of rows, to tell whether two runs had the same data."""
    described = [[(row.key(seed), row.label) for row in part] for part in parts]
    return hashlib.blake2b(repr(described).encode(), digest_size=12).hexdigest()
