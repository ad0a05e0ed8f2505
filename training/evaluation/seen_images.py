"""The images on which a finished model may fairly be scored or calibrated."""

from collections.abc import Sequence

import numpy as np

from model.bundle.private import Hashes
from model.bundle.schema import Metadata
from model.bundle.storage import Bundle
from model.errors import UserError
from training.data.entries import EXPECTED, list_entries, list_unrelated, relabelled
from training.data.manifest import Manifest, Reason, Row, build_manifest, hashes_of
from training.data.near_copies import among
from training.progress import Progress
from training.recipe import DataSettings


def manifest_for(
    metadata: Metadata,
    source: str,
    unrelated: str | None,
    data: DataSettings,
    progress: Progress,
    prefer_test: bool = False,
) -> Manifest:
    """Under the model's classes. With `prefer_test`, a labelled test split is all that is read of the source."""
    classes = metadata.classes
    known = [*classes, *(name for members in data.groups.values() for name in members)]
    entries = relabelled(list_entries(source, data, progress, known), data.groups, classes)
    if not {entry.label for entry in entries} & set(classes):
        listed = ", ".join(classes[:12]) + ", ..." * (len(classes) > 12)
        raise UserError(f"{source} has no images of the model's classes ({listed}); {EXPECTED}")
    if prefer_test and any(entry.split == "test" and entry.label for entry in entries):
        entries = [entry for entry in entries if entry.split == "test"]
    entries += list_unrelated(unrelated) if unrelated else []
    return build_manifest(entries, classes, metadata.preprocessing, metadata.origin.data.near_copies, progress)


def seen_among(rows: Sequence[Row], metadata: Metadata, *hashes: Hashes) -> list[Row]:
    """The rows that are in `hashes`, or of the same subject as one that is."""
    flags = among(hashes_of(rows), np.concatenate(hashes))
    if sampled := metadata.origin.data.sampled:
        flags |= np.array(sampled.seen([row.key(metadata.origin.seed) for row in rows], [r.label for r in rows]), bool)
    subjects = {row.subject for row, seen in zip(rows, flags, strict=True) if seen}
    return [row for row in rows if row.subject in subjects]


def splits_to_score(manifest: Manifest, bundle: Bundle) -> tuple[str, list[str]]:
    """The test split; else the validation split of a source that is new to the model; else all of it."""
    if manifest.of("test"):
        return "the test split", ["test"]
    if manifest.of("val") and not seen_among(manifest.of("train", "val"), bundle.metadata, bundle.seen.trained):
        return "the validation split", ["val"]
    return "the whole folder", ["train", "val"]


def new_to(bundle: Bundle, manifest: Manifest, splits: Sequence[str]) -> Manifest:
    """Those splits and the unrelated images, less all that the model trained or calibrated on, and less copies."""
    manifest = manifest.only(*splits, "unrelated")
    for part in splits, ["unrelated"]:
        seen = seen_among(manifest.of(*part), bundle.metadata, bundle.seen.trained, bundle.seen.calibrated)
        manifest = manifest.without(Reason.SEEN, seen).without_conflicts(*part).without_copies(*part)
    return manifest
