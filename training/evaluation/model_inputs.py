"""Reading a source for a model that is already trained, under that model's classes and settings."""

from model.bundle.schema import Metadata
from model.errors import UserError
from model.text import listed, quoted
from training.data.entries import EXPECTED, Entry, list_entries, list_unrelated, relabelled
from training.data.manifest import Manifest, build_manifest
from training.progress import Progress
from training.recipe import DataSettings

NO_LABEL = ""


class NoLabels(UserError):
    """No image of a source is labelled with one of the model's classes."""

    def __init__(self, message: str, entries: list[Entry]) -> None:
        super().__init__(message)
        self.entries = entries


def manifest_for(
    metadata: Metadata,
    source: str,
    unrelated: str | None,
    data: DataSettings,
    progress: Progress,
    to_evaluate: bool = False,
) -> Manifest:
    """Read a source under the model's classes.

    With `to_evaluate`, a labelled test split is all that is read, and an inspection takes other labels for faults.
    """
    classes = metadata.classes
    known = [*classes, *(name for members in data.groups.values() for name in members)]
    entries = relabelled(list_entries(source, data, progress, known), data.groups, classes)
    if not {entry.label for entry in entries} & set(classes):
        names = listed(map(quoted, classes))
        raise NoLabels(f"{source} has no images of the model's classes ({names}); {EXPECTED}", entries)
    if to_evaluate and any(entry.split == "test" and entry.label for entry in entries):
        entries = [entry for entry in entries if entry.split == "test"]
    if unrelated:
        entries += list_unrelated(unrelated)
    near_copies = metadata.origin.data.near_copies
    faults = to_evaluate and metadata.calibration.inspection is not None
    return build_manifest(entries, classes, metadata.preprocessing, near_copies, progress, untaught_faults=faults)


def manifest_without_labels(metadata: Metadata, entries: list[Entry], progress: Progress) -> Manifest:
    """Read all the entries as one unlabelled test split, whatever their folders are called."""
    entries = [entry._replace(split="test", label=NO_LABEL) for entry in entries]
    return build_manifest(entries, [NO_LABEL], metadata.preprocessing, metadata.origin.data.near_copies, progress)
