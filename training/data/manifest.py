"""A row for each image of a source, built once. Splitting, the audit and `evaluate` all read it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from model.bundle.storage import HASH_BYTES, Hashes
from model.errors import UnreadableImage
from model.images.preprocessing import Preprocessing
from training.data.decoding import exact_hash, identify, pixel_batches
from training.data.layouts import Entry
from training.data.near_copies import group_numbers
from training.data.sources import File
from training.progress import Progress

NAMED = 5  # of the files that are left out for one reason. Unreadable ones are all named.
Key = TypeVar("Key", bound=Hashable)


class Row(NamedTuple):
    file: File
    split: str
    label: str
    digest: bytes
    perceptual: bytes
    area: int
    group: int  # shared by near-copies

    def key(self, seed: int) -> str:
        """A hash of the picture and the seed. Sorting by it shuffles."""
        return hashlib.blake2b(self.digest, digest_size=12, salt=seed.to_bytes(8, "big")).hexdigest()


class Reason(StrEnum):
    UNREADABLE = "unreadable"
    UNLABELLED = "unlabelled"
    UNKNOWN_CLASS = "unknown_class"
    TWO_LABELS = "two_labels"
    OTHER_SPLIT = "copy_in_another_split"
    SEEN = "seen"
    COPY = "copy"


EXPLANATIONS = {
    Reason.UNREADABLE: "unreadable",
    Reason.UNLABELLED: "without a class",
    Reason.UNKNOWN_CLASS: "of a class that the model does not know",
    Reason.TWO_LABELS: "the same image under two labels",
    Reason.OTHER_SPLIT: "a copy of an image in another split",
    Reason.SEEN: "seen in training or calibration",
    Reason.COPY: "a copy of an image that is counted",
}


class LeftOut(NamedTuple):
    file: File
    reason: Reason
    detail: str


@dataclass
class Manifest:
    progress: Progress
    rows: list[Row] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def of(self, *splits: str) -> list[Row]:
        return [row for row in self.rows if row.split in splits]

    def leave_out(self, reason: Reason, files: Iterable[tuple[File, str]], named: int | None = NAMED) -> None:
        """Record files, each with a detail or none, and name the first few."""
        new = [LeftOut(file, reason, detail or EXPLANATIONS[reason]) for file, detail in files]
        self.left_out += new
        for file, _, detail in new[:named]:
            self.progress.note(f"{file.name}: {detail}; left out")
        if named and len(new) > named:
            self.progress.note(f"{len(new) - named:,} more left out: {EXPLANATIONS[reason]}")

    def without_conflicts(self, rows: Sequence[Row]) -> list[Row]:
        """Less every image that has two labels."""
        twice = [same for same in by(rows, lambda row: row.digest).values() if len({row.label for row in same}) > 1]
        details = [
            (row.file, f"the same image as {next(r for r in same if r.label != row.label).file.name}, under two labels")
            for same in twice
            for row in same
        ]
        self.leave_out(Reason.TWO_LABELS, details)
        conflicting = {same[0].digest for same in twice}
        return [row for row in rows if row.digest not in conflicting]

    def apart_from(self, rows: Sequence[Row], others: Iterable[Row]) -> list[Row]:
        """Less the near-copies of `others`."""
        taken = {row.group: row.file.name for row in others}
        copies = [(row.file, f"a copy of {taken[row.group]}") for row in rows if row.group in taken]
        self.leave_out(Reason.OTHER_SPLIT, copies)
        return [row for row in rows if row.group not in taken]

    def without_seen(self, rows: Sequence[Row], seen: Iterable[bool]) -> list[Row]:
        """Less the rows that `seen` flags. They are counted, and too many to name."""
        flagged = list(zip(rows, seen, strict=True))
        self.leave_out(Reason.SEEN, [(row.file, "") for row, out in flagged if out], named=0)
        return [row for row, out in flagged if not out]

    def counts(self) -> dict[Reason, int]:
        return dict(Counter(item.reason for item in self.left_out))


def build_manifest(
    entries: Sequence[Entry],
    classes: Sequence[str],
    preprocessing: Preprocessing,
    near_copies: bool,
    progress: Progress,
) -> Manifest:
    """Of the entries that can be read and are unrelated or of one of `classes`."""
    manifest, known = Manifest(progress), set(classes)
    wanted, unlabelled, unknown = [], [], []
    for entry in entries:
        if entry.label in known or entry.split == "unrelated" or isinstance(entry.file.content, UnreadableImage):
            wanted.append(entry)
        elif entry.label:
            unknown.append((entry.file, f"the model has no class '{entry.label}'"))
        else:
            unlabelled.append((entry.file, ""))
    manifest.leave_out(Reason.UNLABELLED, unlabelled)
    manifest.leave_out(Reason.UNKNOWN_CLASS, unknown)
    readable, failures = [], []
    for entry, found in zip(wanted, identify([entry.file for entry in wanted], preprocessing, progress), strict=True):
        if isinstance(found, UnreadableImage):
            failures.append((entry.file, str(found)))
        else:
            perceptual = found.perceptual if near_copies else exact_hash(found.digest)
            readable.append(Row(*entry[:3], found.digest, perceptual, found.area, 0))
    manifest.leave_out(Reason.UNREADABLE, failures, named=None)
    groups = group_numbers(hashes_of(readable)).tolist()
    manifest.rows = [Row(*row[:-1], group) for row, group in zip(readable, groups, strict=True)]
    return manifest


def by(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    members = defaultdict(list)
    for row in rows:
        members[key(row)].append(row)
    return members


def best_copy(copies: Iterable[Row]) -> Row:
    """The largest. Names and order play no part."""
    return max(copies, key=lambda row: (row.area, row.digest))


def counted_once(rows: Iterable[Row]) -> list[Row]:
    """One of each group of near-copies, for each label that it has."""
    return [best_copy(copies) for copies in by(rows, lambda row: (row.group, row.label)).values()]


def distinct(rows: Iterable[Row]) -> list[Row]:
    """One of each exact copy."""
    return list({row.digest: row for row in rows}.values())


def hashes_of(rows: Iterable[Row]) -> Hashes:
    return np.frombuffer(b"".join(row.perceptual for row in rows), np.uint8).reshape(-1, HASH_BYTES)


def hashes_to_keep(rows: Iterable[Row]) -> Hashes:
    """Sorted, so that their order tells nothing of classes or files."""
    return np.unique(hashes_of(rows), axis=0)


def pixels_of(rows: Sequence[Row], preprocessing: Preprocessing, size: int, progress: Progress) -> Iterator[Tensor]:
    return pixel_batches([(row.file, row.digest) for row in rows], preprocessing, size, progress)
