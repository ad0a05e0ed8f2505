"""Listing the readings of a source: the columns and folders that could be its labels."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from model.errors import UserError
from model.text import listed, quoted
from training.data.labels.cells import ONE_HOT, read_labels
from training.data.labels.class_folders import Place
from training.data.labels.names import Parts, is_placeholder, is_storage, match_key, plain_split, setting, words
from training.data.labels.patterns import read_from_paths
from training.data.labels.readings import Reading, agreed_reading, translation
from training.data.labels.subjects import is_subject_heading, split_heading
from training.data.labels.tables import Table, cells_under, heading_key, headings_of, is_label_heading

FILE_FACTS = re.compile(
    r"\b(width|height|size|bytes|channels|mode|format|ext|extension|resolution|date|time|timestamp|year|created|updated"
    r"|modified|licen[cs]e|author|photographer|owner|annotator|credit|source|camera|url|md|sha|hash|checksum|notes?"
    r"|comments?|caption|description|location|device|scanner|operator|user|batch|iso|exposure"
    r"|fold|kfold|[xy] ?(min|max))\b"
)
CONTAINER = re.compile(r"images?|imgs?|photos|data|(upload|day|patient|subject|case)\W*\d+")
MAX_VERSIONS = 8  # of one column, in tables that contradict each other, that a refusal offers


def folder_reading(places: Sequence[Place], kept: Collection[str]) -> Reading:
    """Label each image by its class folder, unless that folder's name is a placeholder."""
    classes = {
        name for name in {place.label for place in places} if not is_placeholder(name) or match_key(name) in kept
    }
    labels = {number: place.label for number, place in enumerate(places) if place.label and place.label in classes}
    return Reading("the class folders", setting("label", "folder"), labels)


def choose_reading(
    wanted: str | None,
    tables: Sequence[Table],
    paths: Sequence[Parts],
    folders: Reading,
    known: set[str],
    kept: Collection[str],
) -> Reading:
    """Return the reading that `data.label` names. If it is unset, or a model's that does not fit, apply the rule.

    `known` are the classes of a model, and `kept` are names that stay classes even if they look like placeholders.
    """
    if wanted and heading_key(wanted) in headings_of(tables):
        if readings := list(_column_readings(heading_key(wanted), tables, kept)):
            return _with_folders(agreed_reading(readings, paths), folders)
        if not known:
            raise UserError(f"data.label: the column {quoted(wanted)} gives no image a label")
    elif wanted == "folder":
        if not known or folders.classes & known:
            return folders
    elif wanted:
        labels = read_from_paths("label", wanted, paths, headings_of(tables), must_fit=not known)
        reading = Reading(f"the pattern {quoted(wanted)}", setting("label", wanted), labels)
        if not known or len(reading.classes & known) > len(folders.classes & known):
            return reading
    return agreed_reading(possible_readings(tables, paths, folders, known, kept), paths)


def possible_readings(
    tables: Sequence[Table], paths: Sequence[Parts], folders: Reading, known: set[str], kept: Collection[str]
) -> list[Reading]:
    """List the columns that are named as labels, or else all that could be labels, and the class folders."""
    taken = {split_heading(tables), *filter(is_subject_heading, headings_of(tables))}
    named: list[Reading] = []
    others: list[Reading] = []
    for heading in headings_of(tables):
        for reading in _column_readings(heading, tables, kept) if heading not in taken else ():
            if is_label_heading(heading) or (heading == ONE_HOT and not named and len(reading.classes) > 1):
                named.append(reading)
            elif _could_be_label(reading, known):
                others.append(reading)
    if any(
        reading.classes & known for reading in (*named, *others, folders)
    ):  # a model rules out those of other classes
        named = [reading for reading in named if reading.classes & known]
        folders = folders if folders.classes & known else replace(folders, labels={})
    if named:
        others = [other for other in others if any(_rivals(other, reading) for reading in named)]
    class_folders = _class_folders(folders, [*named, *others], tables, paths)
    if class_folders and not named:
        others = [other for other in others if not _describes(other, class_folders[0])]
    return [*named, *others, *class_folders]


def _column_readings(heading: str, tables: Sequence[Table], kept: Collection[str]) -> Iterator[Reading]:
    """Join the tables that have this column. Where they contradict each other, yield a reading for each version."""
    columns = [(table, read_labels(heading, table.columns[heading], kept)) for table in tables if table.has(heading)]
    waiting = list(range(len(columns)))
    for _ in range(MAX_VERSIONS):
        if not waiting:
            return
        labels: dict[int, str] = {}
        joined = {}
        for place in dict.fromkeys([waiting[0], *range(len(columns))]):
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


def _with_folders(column: Reading, folders: Reading) -> Reading:
    """Add the images of the class folders to a column that uses their names, but labels only some images."""
    labels = {**_without_storage(folders, [column]).labels, **column.labels}
    if not column.classes & folders.classes or len(labels) == len(column.labels):
        return column
    return replace(column, origin=f"{column.origin}, and {folders.origin}", labels=labels)


def _could_be_label(reading: Reading, known: set[str]) -> bool:
    """Say whether a column's values repeat, and are neither measurements nor facts of the file."""
    measured = any(re.fullmatch(r"-?\d*[.,]0*[1-9]\d*", value) for value in reading.classes)
    repeats = 1 < len(reading.classes) <= len(reading.labels) / 2
    if known and reading.classes:
        repeats = reading.classes <= known or (repeats and bool(reading.classes & known))
    return repeats and not measured and not FILE_FACTS.search(" ".join(words(reading.heading)))


def _rivals(other: Reading, named: Reading) -> bool:
    """Say whether a column counts beside one named `label`: it spells out its numbers, or is another table's labels."""
    if named.is_numbered and not other.is_numbered:
        return translation(other, named) is not None
    # Small numbers are shared by chance, and any two flags have the same values.
    alike = other.classes == named.classes and len(other.classes) > 2
    alike = alike or (bool(other.classes & named.classes) and not other.is_numbered)
    return alike and not set(other.tables) & set(named.tables)


def _class_folders(
    folders: Reading, columns: Sequence[Reading], tables: Sequence[Table], paths: Sequence[Parts]
) -> list[Reading]:
    """Return the folders as a reading, unless they only store the images that the columns label."""
    if not columns or any(folders.classes & reading.classes for reading in columns):
        return [_without_storage(folders, columns)]
    ids = [heading for heading in headings_of(tables) if is_subject_heading(heading) and heading != "group"]
    subjects = {cell for heading in ids for _, cell in cells_under(heading, tables)}
    storage = {name for name in folders.names if _is_container(name) or name in subjects}
    mostly_stored = 2 * sum(name in storage for name in folders.labels.values()) > len(folders.labels)
    if mostly_stored and set() < _holders(folders.labels, columns) <= storage:
        return []
    # In `site/cat/1.jpg`, a label `cat` shows that the class folders lie further in.
    if is_label_heading(columns[0].heading) and all(label in paths[k][:-1] for k, label in columns[0].labels.items()):
        return []
    return [folders] if 1 < len(folders.classes) < len(folders.labels) else []


def _without_storage(folders: Reading, columns: Sequence[Reading]) -> Reading:
    """Drop a folder such as `batch_2` or `test` that lies among class folders, and whose images the columns label."""
    storage = set(filter(_is_container, _holders(folders.labels, columns)))
    storage = {name for name in storage if not any(match_key(name) in reading.classes for reading in columns)}
    return replace(folders, labels={k: name for k, name in folders.labels.items() if name not in storage})


def _is_container(folder: str) -> bool:
    """Say whether a folder's name, such as `images`, `test` or `patient_7`, is no rival to a table's labels."""
    return is_storage(folder) or bool(plain_split(folder) or CONTAINER.fullmatch(match_key(folder)))


def _holders(folders: Mapping[int, str], columns: Sequence[Reading]) -> set[str]:
    """Return the folders that hold images which the columns label."""
    return {folders[k] for reading in columns for k in reading.labels if k in folders}


def _describes(column: Reading, folders: Reading) -> bool:
    """Say whether a column has one value for each class folder, so that it only numbers or groups them."""
    pairs = {(folders.labels[k], label) for k, label in column.labels.items() if k in folders.labels}
    return 0 < len(pairs) == len(dict(pairs)) and not column.classes & folders.classes
