"""The labelled photos as `train` would read them, and what to do if it would not read them as class folders."""

from dataclasses import replace
from pathlib import Path

from howsure.teach.folder.listing import Listing, home_of
from model.errors import UserError
from training.data.entries import Entry, entries_in_folders
from training.data.labels.names import match_key
from training.data.manifest import Manifest, build_manifest
from training.data.sources import File
from training.data.training_set import for_training
from training.progress import Progress
from training.recipe import PretrainedRecipe

OTHERWISE = "`howsure train` takes it as it is"


def file_at(root: Path, path: str) -> File:
    return File(f"{root}/{path}", tuple(path.split("/")))


def path_of(file: File) -> str:
    return "/".join(file.parts)


def class_entries(root: Path, listing: Listing, recipe: PretrainedRecipe) -> list[Entry]:
    """Give each labelled photo its class and subject. Raise `UserError` if `train` would see other classes."""
    files = sorted((file_at(root, path) for path in listing.labelled), key=lambda file: file.parts)
    entries = entries_in_folders(files, recipe.data, Progress())
    for entry in {(entry.split, entry.label, entry.file.parts[0]): entry for entry in entries}.values():
        if entry.split != "train" or match_key(entry.label) != match_key(home_of(path_of(entry.file))):
            raise UserError(_advice(root, entry, entries))
    return entries


def _advice(root: Path, odd: Entry, entries: list[Entry]) -> str:
    holders = {
        entry.file.parts[: entry.file.parts.index(entry.label)] if entry.label in entry.file.parts[:-1] else None
        for entry in entries
        if entry.label and entry.split == "train"
    }
    if len(holders) == 1 and (inner := holders.pop()):
        return f"the class folders of {root} lie further in; teach {root.joinpath(*inner)} instead"
    if odd.split != "train":
        return f"{odd.file.name} is in a {odd.split} split; move the splits out to teach here, or {OTHERWISE}"
    return f"{odd.file.name} would not get its folder's name as its class; teach takes FOLDER/<class>/<photos>"


def training_manifest(root: Path, listing: Listing, recipe: PretrainedRecipe) -> Manifest:
    """Build the manifest that `train` would, but go on without any class that has no usable photo."""
    entries = class_entries(root, listing, recipe)
    labels = sorted({entry.label for entry in entries})
    found = build_manifest(entries, labels, recipe.preprocessing, recipe.data.near_copies, Progress())
    usable = {row.label for row in found.without_conflicts("train").rows}
    return for_training(replace(found, classes=sorted(usable)), recipe.seed)
