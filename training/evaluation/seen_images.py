"""Which images a model has seen: the record that it keeps, and what `evaluate` and `calibrate` leave out by it.

The rule is that by which `train` keeps its splits apart. A picture is seen if its hash, in any pose, matches that of
one that the model used. A fixed camera's photos all match, so there the pixels must show it to be a copy.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from model.bundle.private import HASH_BYTES, THUMBNAIL, Hashes, SeenImages, Thumbnails
from model.bundle.storage import Bundle
from training.data.copies.hashes import among, stacked
from training.data.copies.thumbnails import copy_ids, find_matches
from training.data.decoding import read_thumbnails
from training.data.manifest import Manifest, Reason, Row, by, distinct, hashes_of
from training.data.splits import position
from training.progress import Progress


def record_seen(trained: Sequence[Row], calibrated: Iterable[Row]) -> SeenImages:
    """Make a new model's record of the images that it used."""
    digests = {row.digest for row in trained}
    hashes, thumbnails = _extended(SeenImages().trained, SeenImages().trained_thumbnails, trained)
    seen = SeenImages(trained=hashes, trained_thumbnails=thumbnails)
    return with_calibrated(seen, [row for row in calibrated if row.digest not in digests])


def with_calibrated(seen: SeenImages, rows: Sequence[Row]) -> SeenImages:
    """Add images that calibrated a model to its record."""
    hashes, thumbnails = _extended(seen.calibrated, seen.calibrated_thumbnails, rows)
    return replace(seen, calibrated=hashes, calibrated_thumbnails=thumbnails)


def splits_to_score(manifest: Manifest, bundle: Bundle) -> tuple[str, list[str]]:
    """Choose the test split; else the validation split of a source that is new to the model; else all of it."""
    if manifest.of("test"):
        return "the test split", ["test"]
    if manifest.of("val") and not trained_on(bundle, manifest.of("train", "val")):
        return "the validation split", ["val"]
    return "the whole folder", ["train", "val"]


def new_to(bundle: Bundle, manifest: Manifest, splits: Sequence[str]) -> Manifest:
    """Keep one copy of each image of these splits, and of the unrelated ones, that the model has never used."""
    manifest = manifest.only(*splits, "unrelated")
    for part in splits, ["unrelated"]:
        seen = trained_on(bundle, manifest.of(*part)) + calibrated_on(bundle, manifest.of(*part))
        manifest = manifest.without(Reason.SEEN, seen).without_conflicts(*part).without_copies(*part)
    return manifest


def usable_for_calibration(bundle: Bundle, found: Manifest, splits: list[str]) -> Manifest:
    """Leave out what the model trained on, and the test images of the folder that it trained on."""
    kept = found.without_conflicts(*splits).apart(["unrelated"], splits)
    trained = trained_on(bundle, kept.of(*splits))
    kept = kept.without(Reason.SEEN, trained + trained_on(bundle, kept.of("unrelated")))
    if splits != ["test"] and found.of("test"):
        return kept.apart(splits, ["test"])
    origin = bundle.metadata.origin
    test_share = origin.recipe.get("data", {}).get("test", 0) if trained else 0
    earlier = {row.subject for row in calibrated_on(bundle, kept.of(*splits))}
    unused = by((row for row in kept.of(*splits) if row.subject not in earlier), lambda row: row.subject).values()
    tests = (row for rows in unused if position(rows, origin.seed) < test_share for row in rows)
    return kept.without(Reason.SEEN, tests)


def trained_on(bundle: Bundle, rows: Sequence[Row]) -> list[Row]:
    """Return the rows that the model trained on, and the rest of their groups."""
    origin = bundle.metadata.origin
    is_seen = _in_record(rows, bundle.seen.trained, bundle.seen.trained_thumbnails)
    if sampled := origin.data.sampled:
        is_seen |= np.array(sampled.seen([row.key(origin.seed) for row in rows], [row.label for row in rows]), bool)
    return _whole_groups(rows, is_seen)


def calibrated_on(bundle: Bundle, rows: Sequence[Row]) -> list[Row]:
    """Return the rows that calibrated the model, and the rest of their groups."""
    return _whole_groups(rows, _in_record(rows, bundle.seen.calibrated, bundle.seen.calibrated_thumbnails))


def _whole_groups(rows: Sequence[Row], is_chosen: NDArray[np.bool_]) -> list[Row]:
    """Return the chosen rows, and the rest of their groups."""

    def key(row: Row) -> Hashable:
        # A fixed camera's frames are so alike that a group may hold a new one, so only names and digests spread there.
        return (row.named_subject or row.digest) if row.scene else row.group

    keys = {key(row) for row, chosen in zip(rows, is_chosen, strict=True) if chosen}
    return [row for row in rows if key(row) in keys]


def _in_record(rows: Sequence[Row], hashes: Hashes, stored: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Say which rows match a recorded hash that has no thumbnail, or are a copy of a recorded thumbnail."""
    known = stored.view(THUMBNAIL)
    poses = stacked(row.identity.poses for row in rows)
    has_thumbnail = np.isin(_whole(hashes), _whole(known["hash"]))
    is_seen = among(poses, hashes[~has_thumbnail])
    if len(known):
        proposed = np.flatnonzero(among(poses, known["hash"]))
        both = np.concatenate([known, _thumbnails_of([rows[k] for k in proposed.tolist()])])
        copies = copy_ids(both, find_matches(both, np.zeros(len(both), np.intp)), turned=True)
        is_seen[proposed] |= np.isin(copies[len(known) :], copies[: len(known)])
    return is_seen


def _extended(hashes: Hashes, stored: NDArray[np.uint8], rows: Sequence[Row]) -> tuple[Hashes, NDArray[np.uint8]]:
    """Add rows to recorded hashes and thumbnails. Both are sorted, so that their order says nothing of classes."""
    thumbnails = np.concatenate([stored.view(THUMBNAIL), _thumbnails_of(distinct(row for row in rows if row.scene))])
    in_order = np.unique(thumbnails.view(f"V{THUMBNAIL.itemsize}"))
    return np.unique(np.concatenate([hashes, hashes_of(rows)]), axis=0), in_order.view(np.uint8)


def _thumbnails_of(rows: Sequence[Row]) -> Thumbnails:
    return read_thumbnails([(row.file, row.identity) for row in rows], Progress())


def _whole(hashes: Hashes) -> NDArray[np.void]:
    """View each hash as a single value, so that hashes can be looked up."""
    return np.ascontiguousarray(hashes).view(f"V{HASH_BYTES}").ravel()
