"""The images on which a finished model may fairly be scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.bundle.schema import Metadata
from model.bundle.storage import Bundle, Hashes
from model.errors import UserError
from training.data.layouts import EXPECTED, list_entries, list_unrelated, relabelled
from training.data.manifest import Manifest, Reason, Row, build_manifest, counted_once, hashes_of
from training.data.near_copies import among
from training.evaluation.metrics import Flags
from training.progress import Progress
from training.recipe import Labels


@dataclass(frozen=True)
class TestingSet:
    description: str
    offered: list[Row]
    rows: list[Row]  # those of them that the model has not seen, each counted once


def manifest_for(
    metadata: Metadata, source: str, unrelated: str | None, progress: Progress, prefer_test: bool = False
) -> Manifest:
    """Under the model's classes. With `prefer_test`, a labelled test split is all that is read of the source."""
    data, classes = metadata.origin.data, metadata.classes
    known = [*classes, *(name for members in data.groups.values() for name in members)]
    entries = relabelled(list_entries(source, Labels(), progress, known), data.groups, classes)
    if not {entry.label for entry in entries} & set(classes):
        listed = ", ".join(classes[:12]) + ", ..." * (len(classes) > 12)
        raise UserError(f"{source} has no images of the model's classes ({listed}); {EXPECTED}")
    if prefer_test and any(entry.split == "test" and entry.label for entry in entries):
        entries = [entry for entry in entries if entry.split == "test"]
    entries += list_unrelated(unrelated) if unrelated else []
    return build_manifest(entries, classes, metadata.preprocessing, data.near_copies, progress)


def seen_in(rows: Sequence[Row], hashes: Hashes) -> Flags:
    return among(hashes_of(rows), hashes)


def trained_on(bundle: Bundle, rows: Sequence[Row]) -> Flags:
    return seen_in(rows, bundle.seen.trained) | _by_sample(bundle.metadata, rows)


def unseen(manifest: Manifest, rows: Sequence[Row], bundle: Bundle) -> list[Row]:
    """Less all that the model trained or calibrated on, and with near-copies counted once."""
    seen = seen_in(rows, np.concatenate([bundle.seen.trained, bundle.seen.calibrated]))
    seen |= _by_sample(bundle.metadata, rows)
    new = manifest.without_conflicts(manifest.without_seen(rows, seen))
    counted = counted_once(new)
    kept = set(map(id, counted))
    manifest.leave_out(Reason.COPY, [(row.file, "") for row in new if id(row) not in kept], named=0)
    return counted


def testing_set(manifest: Manifest, bundle: Bundle) -> TestingSet:
    """The test split; else the validation split of a source that is new to the model; else all of it."""
    description, offered = "the test split", manifest.of("test")
    if not offered:
        description, offered = "the whole folder", manifest.of("train", "val")
        if manifest.of("val") and not trained_on(bundle, offered).any():
            description, offered = "the validation split", manifest.of("val")
    rows = unseen(manifest, offered, bundle)
    if len(rows) < len(offered):
        description += ", less copies and what the model has seen"
    return TestingSet(description, offered, rows)


def _by_sample(metadata: Metadata, rows: Sequence[Row]) -> Flags:
    """Where the sample shows the training folder, all is taken as seen but the test images that were kept back."""
    sampled, seed = metadata.origin.data.sampled, metadata.origin.seed
    if not sampled or {row.key(seed) for row in rows}.isdisjoint(sampled.markers):
        return np.zeros(len(rows), bool)
    return np.array([row.key(seed) > sampled.test_cutoffs.get(row.label, "") for row in rows])
