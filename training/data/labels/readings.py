"""The rule that decides the labels.

A reading is one way to label the images: by their folders, or by a column of the tables. If there is one reading, or
all agree, it is taken. If they disagree, the source is refused with the setting that chooses each. Nothing votes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from model.errors import UserError
from model.text import counted, listed, quoted
from training.data.labels.names import Parts, match_key
from training.data.labels.table_files import SEVERAL
from training.data.labels.tables import Table, require_sound


@dataclass(frozen=True, eq=False)
class Reading:
    origin: str  # as in "the class folders"
    option: str  # what the user types to choose it
    labels: Mapping[int, str]  # by image
    tables: Sequence[Table] = ()  # those that the labels are from
    heading: str = ""

    @cached_property
    def names(self) -> set[str]:
        """List the classes as they are spelt. An image with several labels is left out, so it has no say."""
        return {label for label in set(self.labels.values()) if SEVERAL not in label}

    @cached_property
    def classes(self) -> set[str]:
        """List the classes by their `match_key`, for comparing with those of another reading."""
        return set(map(match_key, self.names))

    @property
    def is_numbered(self) -> bool:
        """Say whether it is a column of class numbers, which make worse names than words or folders do."""
        return bool(self.tables) and all(name.lstrip("-").isdigit() for name in self.classes)


def agreed_reading(readings: Sequence[Reading], paths: Sequence[Parts]) -> Reading:
    """Join the readings into one, or refuse them if they disagree."""
    agreed, *others = sorted(readings, key=lambda reading: reading.is_numbered)
    for other in others:
        names = translation(other, agreed)
        if names is None:
            require_sound(table for reading in readings for table in reading.tables)
            raise UserError(f"{_difference(agreed, other, paths)}; add {listed(map(_offer, readings), 'or')}")
        added = {image: names.get(label, label) for image, label in other.labels.items() if image not in agreed.labels}
        if added:
            origin = f"{agreed.origin}, and {other.origin}"
            tables = [*agreed.tables, *other.tables]
            agreed = replace(agreed, origin=origin, labels={**agreed.labels, **added}, tables=tables)
    return agreed


def translation(one: Reading, other: Reading) -> dict[str, str] | None:
    """Map the labels of `one` to those of `other`, or return None if the two disagree.

    Readings that share a class name agree if no image gets two labels from them. Readings that share none, such as
    numbers and words, agree if their classes pair off exactly. A column of numbers need not cover every class.
    """
    pairs = {(one.labels[image], other.labels[image]) for image in _labelled_by_both(one, other)}
    keys = {(match_key(ours), match_key(theirs)) for ours, theirs in pairs}
    if one.classes & other.classes:
        agree = all(ours == theirs for ours, theirs in keys)
    else:
        our_keys = {ours for ours, _ in keys}
        their_keys = {theirs for _, theirs in keys}
        one_to_one = len(keys) == len(our_keys) == len(their_keys)
        agree = one_to_one and our_keys == one.classes and (their_keys == other.classes or one.is_numbered)
    return dict(pairs) if agree else None


def _labelled_by_both(one: Reading, other: Reading) -> list[int]:
    """List the images to which each reading gives a single label."""
    return [
        image for image, label in one.labels.items() if label in one.names and other.labels.get(image) in other.names
    ]


def _difference(one: Reading, other: Reading, paths: Sequence[Parts]) -> str:
    """Describe a disagreement, with an image that shows it."""
    shared = _labelled_by_both(one, other)
    differing = [image for image in shared if match_key(one.labels[image]) != match_key(other.labels[image])]
    if not differing:
        return "the labels can be read in ways that give different classes"
    image = differing[0]
    example = f"{'/'.join(paths[image])} is {quoted(one.labels[image])} or {quoted(other.labels[image])}"
    return f"the labels can be read in ways that disagree on {counted(len(differing), 'image')} ({example})"


def _offer(reading: Reading) -> str:
    return f"{reading.option} for {reading.origin} ({listed(map(quoted, sorted(reading.names)), limit=4)})"
