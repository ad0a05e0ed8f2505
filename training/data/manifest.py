"""A row for each image of a source, and what was left out of it. It is a value: each step gives a new one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from model.bundle.private import Hashes
from model.errors import UnreadableImage
from model.images.perceptual_hash import BIT_BYTES
from model.images.preprocessing import Preprocessing
from model.text import listed, quoted
from training.data.copies.hashes import stacked
from training.data.decoding import Identity, identify, pixel_batches
from training.data.grouping import group_images
from training.data.labels.names import MODEL_CHOSEN
from training.data.masks import masks_among
from training.data.sources import NO_CLASS, Entry, File, MissingImage
from training.progress import Progress

NAMED = 5  # how many of the files that are left out for one reason are named
Key = TypeVar("Key", bound=Hashable)


class Row(NamedTuple):
    """One readable image.

    `copy`, `group` and `subject` are ids that related images share. Each takes in the one before it:

    - `copy` is one picture, perhaps resized or compressed. Its images count once in every measurement.
    - `group` adds mirrors, quarter turns, near-duplicates, and the images of a subject that the source names. A group
      is never in two splits, so its training images are left out if one of them is a test image.
    - `subject` is one real thing. It adds a fixed camera's repeated frames and, later, look-alikes. Its images all
      train, but never score one another.
    """

    number: int  # its index among the source's readable images
    file: File
    split: str
    label: str
    identity: Identity
    copy: int
    group: int
    subject: int
    scene: int  # a `SceneKind`: whether a fixed camera took it
    layout: bytes  # the bits of its perceptual hash, for drift; `identity` loses them if `data.near_copies` is false
    named_subject: str = ""  # as a folder, a table or the file's name gives it

    @property
    def digest(self) -> bytes:
        """Return the hash that only this very picture has."""
        return self.identity.digest

    @property
    def is_model_chosen(self) -> bool:
        """Say whether a model picked this photo for labelling. Such a photo trains, but is no fair sample."""
        return MODEL_CHOSEN in self.file.parts[:-1]

    def key(self, seed: int) -> str:
        """Hash the picture with the seed. Sorting by the result shuffles."""
        return hashlib.blake2b(self.digest, digest_size=12, salt=seed.to_bytes(8, "big")).hexdigest()


class Reason(StrEnum):
    """Why an image was left out."""

    UNREADABLE = "unreadable"
    UNLABELLED = "unlabelled"
    MASK = "mask"
    UNKNOWN_CLASS = "unknown_class"
    TWO_LABELS = "two_labels"
    OTHER_SPLIT = "copy_in_another_split"
    SEEN = "seen"
    COPY = "copy"


EXPLANATIONS = {
    Reason.UNREADABLE: "unreadable",
    Reason.UNLABELLED: NO_CLASS,
    Reason.MASK: "a mask of a photo",
    Reason.UNKNOWN_CLASS: "of a class that the model does not know",
    Reason.TWO_LABELS: "the same image under two labels",
    Reason.OTHER_SPLIT: "a copy of an image in another split, or of its subject",
    Reason.SEEN: "seen in training or calibration",
    Reason.COPY: "a copy of an image that is counted",
}


class LeftOut(NamedTuple):
    """A file that is not used, and why."""

    file: File
    reason: Reason
    detail: str
    other: File | None = None  # the photo of a mask
    row: Row | None = None  # the row that it had, if it could be read


@dataclass(frozen=True)
class Manifest:
    """The images of a source. Each method that changes something returns a new manifest."""

    classes: list[str]
    rows: tuple[Row, ...]
    left_out: tuple[LeftOut, ...] = ()
    one_scene: bool = False  # whether every class was seen by the same fixed camera

    def of(self, *splits: str) -> list[Row]:
        """Return the rows of these splits."""
        return [row for row in self.rows if row.split in splits]

    def readable(self, *splits: str) -> list[Row]:
        """Return the rows of these splits and those that were left out of them, in the order of the source."""
        dropped = [item.row for item in self.left_out if item.row and item.row.split in splits]
        return sorted([*self.of(*splits), *dropped], key=lambda row: row.number)

    def only(self, *splits: str) -> "Manifest":
        """Keep these splits, and forget the others."""
        return replace(self, rows=tuple(self.of(*splits)))

    def with_subjects(self, rows: Iterable[Row], subjects: Iterable[int]) -> "Manifest":
        """Give each of `rows` a new subject number."""
        changed = {row.number: row._replace(subject=subject) for row, subject in zip(rows, subjects, strict=True)}
        return replace(self, rows=tuple(changed.get(row.number, row) for row in self.rows))

    def without(self, reason: Reason, rows: Iterable[Row], detail: Callable[[Row], str] | None = None) -> "Manifest":
        """Leave these rows out, and record why."""
        out = {r.number: LeftOut(r.file, reason, detail(r) if detail else EXPLANATIONS[reason], row=r) for r in rows}
        kept = tuple(row for row in self.rows if row.number not in out)
        return replace(self, rows=kept, left_out=(*self.left_out, *out.values()))

    def without_conflicts(self, *splits: str) -> "Manifest":
        """Leave out every image that has two labels in these splits."""
        same = by(self.of(*splits), lambda row: row.digest)

        def detail(row: Row) -> str:
            other = next(other for other in same[row.digest] if other.label != row.label)
            return f"the same image as {other.file.name}, under two labels"

        twice = (row for rows in same.values() if len({row.label for row in rows}) > 1 for row in rows)
        return self.without(Reason.TWO_LABELS, twice, detail)

    def apart(self, splits: Collection[str], kept: Collection[str]) -> "Manifest":
        """Leave out the rows of `splits` whose group is in one of the `kept` splits too."""
        copies = by(self.of(*kept), lambda row: row.copy)
        groups = by(self.of(*kept), lambda row: row.group)

        def detail(row: Row) -> str:
            if row.copy in copies:
                return f"a copy of {copies[row.copy][0].file.name}"
            return f"of the same subject as {groups[row.group][0].file.name}"

        return self.without(Reason.OTHER_SPLIT, (row for row in self.of(*splits) if row.group in groups), detail)

    def without_copies(self, *splits: str) -> "Manifest":
        """Leave out all but the best copy of each picture in these splits."""
        counted = {row.number for row in counted_once(self.of(*splits))}
        return self.without(Reason.COPY, (row for row in self.of(*splits) if row.number not in counted))

    def counts(self) -> dict[Reason, int]:
        """Count the files that were left out for each reason."""
        return dict(Counter(item.reason for item in self.left_out))

    def notes(self) -> Iterator[str]:
        """Name every unreadable file, and the first few with each other fault. To be seen or a copy is no fault."""
        for reason in (reason for reason in Reason if reason not in (Reason.SEEN, Reason.COPY)):
            items = [item for item in self.left_out if item.reason == reason]
            named = items[:NAMED]
            if reason == Reason.UNREADABLE:  # a table may list far more images than were fetched
                named += [item for item in items[NAMED:] if not isinstance(item.file.content, MissingImage)]
            yield from (f"{item.file.name}: {item.detail}; left out" for item in named)
            if len(items) > len(named):
                yield f"{len(items) - len(named):,} more left out: {EXPLANATIONS[reason]}"


def build_manifest(
    entries: Sequence[Entry],
    classes: Sequence[str],
    preprocessing: Preprocessing,
    near_copies: bool,
    progress: Progress,
    *,
    untaught_faults: bool = False,
) -> Manifest:
    """Read and group the entries that are unrelated images or of one of `classes`.

    With `untaught_faults`, entries with any other label are kept too, so that an inspection can be measured on them.
    """
    known = set(classes)
    if untaught_faults and (others := {entry.label for entry in entries} - known - {""}):
        names = listed(map(quoted, sorted(others)))
        progress.note(f"These classes have no training photos, so they only test whether faults are caught: {names}")
        known |= others
    images, left_out = _read_images(entries, known, preprocessing, progress)
    grouping, one_scene = group_images(images, near_copies, progress)
    rows = []
    for number, (entry, identity) in enumerate(images):
        copy, group, subject, scene = (int(values[number]) for values in grouping)
        layout = identity.perceptual[:BIT_BYTES]
        if not near_copies:
            identity = identity.with_exact_hashes()
        file, split, label, named_subject, _ = entry
        rows.append(Row(number, file, split, label, identity, copy, group, subject, scene, layout, named_subject))
    return Manifest(list(classes), tuple(rows), tuple(left_out), one_scene)


def _read_images(
    entries: Sequence[Entry], labels: Collection[str], preprocessing: Preprocessing, progress: Progress
) -> tuple[list[tuple[Entry, Identity]], list[LeftOut]]:
    """Identify the images that can be used, and say why each other entry cannot."""
    wanted = []
    left_out = []
    for entry in entries:
        if entry.label in labels or entry.split == "unrelated" or isinstance(entry.file.content, UnreadableImage):
            wanted.append(entry)
        elif entry.label:
            left_out.append(LeftOut(entry.file, Reason.UNKNOWN_CLASS, f"the model has no class {quoted(entry.label)}"))
        else:
            left_out.append(LeftOut(entry.file, Reason.UNLABELLED, entry.fault or NO_CLASS))
    images = []
    identities = identify([entry.file for entry in wanted], preprocessing, progress)
    for entry, identity in zip(wanted, identities, strict=True):
        if isinstance(identity, UnreadableImage):
            left_out.append(LeftOut(entry.file, Reason.UNREADABLE, str(identity)))
        else:
            images.append((entry, identity))
    masks = masks_among(images)
    for index, photo in masks.items():
        left_out.append(LeftOut(images[index][0].file, Reason.MASK, f"a mask of {photo.name}", photo))
    return [image for index, image in enumerate(images) if index not in masks], left_out


def by(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    """Group rows by a key."""
    members = defaultdict(list)
    for row in rows:
        members[key(row)].append(row)
    return members


def best_copy(copies: Iterable[Row]) -> Row:
    """Choose the largest copy. Names and order play no part."""
    return max(copies, key=lambda row: (row.identity.width * row.identity.height, row.digest))


def counted_once(rows: Iterable[Row]) -> list[Row]:
    """Keep the best copy of each picture, for each label that it has."""
    return [best_copy(copies) for copies in by(rows, lambda row: (row.copy, row.label)).values()]


def distinct(rows: Iterable[Row]) -> list[Row]:
    """Keep one row for each set of identical pictures."""
    return list({row.digest: row for row in rows}.values())


def labels_of(rows: Iterable[Row], classes: Sequence[str]) -> Tensor:
    """Return each row's class number."""
    number = {name: index for index, name in enumerate(classes)}
    return torch.tensor([number[row.label] for row in rows], dtype=torch.long)


def subjects_of(rows: Iterable[Row]) -> Tensor:
    """Return each row's subject number."""
    return torch.tensor([row.subject for row in rows], dtype=torch.long)


def hashes_of(rows: Iterable[Row]) -> Hashes:
    """Return each row's perceptual hash."""
    return stacked(row.identity.perceptual for row in rows)


def pixels_of(rows: Sequence[Row], preprocessing: Preprocessing, size: int, progress: Progress) -> Iterator[Tensor]:
    """Yield the rows' pixels in batches of `size`."""
    return pixel_batches([(row.file, row.digest) for row in rows], preprocessing, size, progress)
