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


@dataclass(frozen=True)
class Reading:
    origin: str  # as in "the class folders"
    option: str  # what the user types to choose it
    labels: Mapping[int, str]  # by the image's number
    tables: Sequence[Table] = ()  # those that the labels are from
    heading: str = ""

    @cached_property
    def names(self) -> set[str]:
        """List the classes as they are spelt. An image with several labels is left out, so it has no say."""
        return {label for label in set(self.labels.values()) if SEVERAL not in label}

    @cached_property
    def classes(self) -> set[str]:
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
        added = {k: names.get(label, label) for k, label in other.labels.items() if k not in agreed.labels}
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
    pairs = {(label, other.labels[k]) for k, label in one.labels.items() if k in other.labels}
    pairs = {(ours, theirs) for ours, theirs in pairs if ours in one.names and theirs in other.names}
    keys = {(match_key(ours), match_key(theirs)) for ours, theirs in pairs}
    if one.classes & other.classes:
        agree = all(ours == theirs for ours, theirs in keys)
    else:
        one_to_one = len(keys) == len(dict(keys)) == len(set(dict(keys).values())) == len(one.classes)
        agree = one_to_one and (one.is_numbered or len(keys) == len(other.classes))
    return dict(pairs) if agree else None


def _difference(one: Reading, other: Reading, paths: Sequence[Parts]) -> str:
    """Describe a disagreement, with an image that shows it."""
    shared = [k for k, label in one.labels.items() if label in one.names and other.labels.get(k) in other.names]
    if not (differing := [k for k in shared if match_key(one.labels[k]) != match_key(other.labels[k])]):
        return "the labels can be read in ways that give different classes"
    either = " or ".join(quoted(reading.labels[differing[0]]) for reading in (one, other))
    example = f"{'/'.join(paths[differing[0]])} is {either}"
    return f"the labels can be read in ways that disagree on {counted(len(differing), 'image')} ({example})"


def _offer(reading: Reading) -> str:
    return f"{reading.option} for {reading.origin} ({listed(map(quoted, sorted(reading.names)), limit=4)})"
