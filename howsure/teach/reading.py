"""The folder as `train` reads it, and what to do where that is not as a folder of class folders."""

from dataclasses import replace
from pathlib import Path

from howsure.teach.listing import Listing, home_of
from model.errors import UserError
from training.data.entries import Entry
from training.data.labels.names import BURST, match_key
from training.data.manifest import Manifest, build_manifest
from training.data.sources import File
from training.data.training_set import for_training, list_classes
from training.progress import Progress
from training.recipe import PretrainedRecipe

OTHERWISE = "`howsure train` takes it as it is"


def path_of(file: File) -> str:
    return "/".join(file.parts)


def class_entries(root: Path, listing: Listing, recipe: PretrainedRecipe) -> list[Entry]:
    """Those of the listing's photos. Raises `UserError` where `train` would give one another class or a split."""
    try:
        entries = list_classes(str(root), recipe, Progress())[0]
    except UserError:
        if len(listing.filled) > 1:
            raise
        return []
    ours = [entry for entry in entries if path_of(entry.file) in listing.found]
    for entry in ours:
        home = home_of(path_of(entry.file))
        as_shown = home if home in listing.classes else ""
        # The bursts of a lone class look like classes, until there is a second one.
        if len(listing.filled) < 2 and entry.label.startswith(BURST):
            return []
        if entry.split != "train" or match_key(entry.label) != match_key(as_shown):
            raise UserError(_advice(root, entry, ours))
    return [entry for entry in ours if path_of(entry.file) in listing.labelled]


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
    return (
        f"the label of {odd.file.name} is not its folder's name, as when a table gives the labels; to teach "
        f"here, move the table out or add --set data.label=folder; or {OTHERWISE}"
    )


def training_set(entries: list[Entry], recipe: PretrainedRecipe) -> Manifest:
    """Where `train` would stop at a class with no usable photo, this goes on without it."""
    labels = sorted({entry.label for entry in entries})
    found = build_manifest(entries, labels, recipe.preprocessing, recipe.data.near_copies, Progress())
    usable = {row.label for row in found.without_conflicts("train").rows}
    return for_training(replace(found, classes=sorted(usable)), recipe.seed)
