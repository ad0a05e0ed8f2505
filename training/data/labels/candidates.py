"""Listing the readings of a source: the columns and folders that could be its labels."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from model.text import listed, quoted
from training.data.labels.cells import ONE_HOT, read_labels
from training.data.labels.names import is_storage, match_key, plain_split, setting, words
from training.data.labels.readings import Reading, translation
from training.data.labels.subjects import is_subject_heading, split_heading
from training.data.labels.tables import Table, cells_under, headings_of, is_label_heading

FILE_FACTS = re.compile(
    r"\b(width|height|size|bytes|channels|mode|format|ext|extension|resolution|date|time|timestamp|year|created|updated"
    r"|modified|licen[cs]e|author|photographer|owner|annotator|credit|source|camera|url|md|sha|hash|checksum|notes?"
    r"|comments?|caption|description|location|device|scanner|operator|user|batch|iso|exposure"
    r"|fold|kfold|[xy] ?(min|max))\b"
)
MAX_VERSIONS = 8  # of one column, in tables that contradict each other, that a refusal offers


def possible_readings(
    tables: Sequence[Table], folders: Reading, known: Collection[str], kept: Collection[str]
) -> list[Reading]:
    """List every reading. `known` are a model's classes, and `kept` are names that are classes whatever they say."""
    taken = {split_heading(tables), *filter(is_subject_heading, headings_of(tables))}
    named: list[Reading] = []
    others: list[Reading] = []
    for heading in headings_of(tables):
        for reading in column_readings(heading, tables, kept) if heading not in taken else ():
            if is_label_heading(heading) or (heading == ONE_HOT and not named and len(reading.classes) > 1):
                named.append(reading)
            elif reading.classes & set(known) or (not known and _could_be_label(heading, reading)):
                others.append(reading)
    if any(reading.classes & set(known) for reading in (*named, *others, folders)):
        named = [reading for reading in named if reading.classes & set(known)]
        folders = folders if folders.classes & set(known) else replace(folders, labels={})
    if named:
        others = [other for other in others if any(_rivals(other, reading) for reading in named)]
    class_folders = _class_folders(folders, [*named, *others], tables)
    if class_folders and not named:
        others = [other for other in others if not _describes(other, class_folders[0])]
    return [*named, *others, *class_folders]


def column_readings(heading: str, tables: Sequence[Table], kept: Collection[str]) -> Iterator[Reading]:
    """Join the tables that have this column. Where they contradict each other, yield a reading for each version."""
    columns = [(table, read_labels(heading, table.columns[heading], kept)) for table in tables if table.has(heading)]
    waiting = list(range(len(columns)))
    for _ in range(MAX_VERSIONS):
        if not waiting:
            return
        labels: dict[int, str] = {}
        joined = {}
        for place in (waiting[0], *range(len(columns))):
            table, found = columns[place]
            if all(match_key(labels[k]) == match_key(found[k]) for k in found.keys() & labels.keys()):
                labels |= found
                joined[place] = table
        waiting = [place for place in waiting if place not in joined]
        option = setting("label", heading)
        if rivals := [table for place, (table, _) in enumerate(columns) if place not in joined]:
            option += f" {rivals[0].excluded(*rivals[1:])}"
        origin = f"the column {quoted(heading)} of {listed((table.name for table in joined.values()), limit=3)}"
        if labels:
            yield Reading(origin, option, labels, list(joined.values()), heading)


def with_folders(reading: Reading, folders: Reading) -> Reading:
    """Add the images of the class folders to a column that uses their names, but labels only some images."""
    if not reading.classes & folders.classes:
        return reading
    return replace(reading, labels={**_without_storage(folders, [reading]).labels, **reading.labels})


def _could_be_label(heading: str, reading: Reading) -> bool:
    """Say whether a column's values repeat, and are neither measurements nor facts of the file."""
    measured = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in reading.classes)
    repeats = 1 < len(reading.classes) <= len(reading.labels) / 2
    return repeats and not measured and not FILE_FACTS.search(" ".join(words(heading)))


def _rivals(other: Reading, named: Reading) -> bool:
    """Say whether a column counts beside one named `label`: it spells out its numbers, or is another table's labels."""
    if named.is_numbered and not other.is_numbered:
        return translation(other, named) is not None
    # Small numbers are shared by chance, and any two flags have the same values.
    alike = other.classes == named.classes and len(other.classes) > 2
    alike = alike or (bool(other.classes & named.classes) and not other.is_numbered)
    return alike and not set(other.tables) & set(named.tables)


def _class_folders(folders: Reading, columns: Sequence[Reading], tables: Sequence[Table]) -> list[Reading]:
    """Return the folders as a reading, unless they only store the images that the columns label."""
    if not columns or any(folders.classes & reading.classes for reading in columns):
        return [_without_storage(folders, columns)]
    ids = [heading for heading in headings_of(tables) if is_subject_heading(heading) and heading != "group"]
    subjects = {cell for heading in ids for _, cell in cells_under(heading, tables)}
    holders = _holders(folders.labels, columns)
    if holders and all(is_storage(name) or plain_split(name) or name in subjects for name in holders):
        return []
    return [folders] if 1 < len(folders.classes) < len(folders.labels) else []


def _without_storage(folders: Reading, columns: Sequence[Reading]) -> Reading:
    """Drop a folder such as `batch_2` or `test` that lies among class folders, and whose images the columns label."""
    stores = {name for name in _holders(folders.labels, columns) if is_storage(name) or plain_split(name)}
    stores = {name for name in stores if not any(match_key(name) in reading.classes for reading in columns)}
    return replace(folders, labels={k: name for k, name in folders.labels.items() if name not in stores})


def _holders(folders: Mapping[int, str], columns: Sequence[Reading]) -> set[str]:
    return {folders[k] for reading in columns for k in reading.labels if k in folders}


def _describes(column: Reading, folders: Reading) -> bool:
    """Say whether a column has one value for each class folder, so that it only numbers or groups them."""
    pairs = {(folders.labels[k], label) for k, label in column.labels.items() if k in folders.labels}
    return 0 < len(pairs) == len(dict(pairs)) and not column.classes & folders.classes
