"""Listing the readings of a source: the columns and folders that could be its labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from model.errors import UserError
from model.text import listed, quoted
from training.data.labels.cells import read_labels
from training.data.labels.class_folders import Place
from training.data.labels.inputs import LabelInputs
from training.data.labels.names import is_storage, match_key, plain_split, setting, words
from training.data.labels.patterns import read_from_paths
from training.data.labels.readings import Reading, agreed_reading, translation
from training.data.labels.subjects import is_subject_heading, split_heading
from training.data.labels.tables import ONE_HOT, Table, exclude_setting, heading_key, is_label_heading

FILE_FACTS = re.compile(
    r"\b(width|height|size|bytes|channels|mode|format|ext|extension|resolution|date|time|timestamp|year|created|updated"
    r"|modified|licen[cs]e|author|photographer|owner|annotator|credit|source|camera|url|md|sha|hash|checksum|notes?"
    r"|comments?|caption|description|location|device|scanner|operator|user|batch|iso|exposure"
    r"|fold|kfold|[xy] ?(min|max))\b"
)
PATIENT_FACTS = frozenset({"age", "sex", "gender"})
CONTAINER = re.compile(r"images?|imgs?|photos|data|(upload|day|patient|subject|case)\W*\d+")
MEASUREMENT = re.compile(r"-?\d*[.,]0*[1-9]\d*")  # a number that is not whole
MAX_VERSIONS = 8  # that a refusal offers, of a column whose tables contradict each other


def folder_reading(inputs: LabelInputs, places: Sequence[Place]) -> Reading:
    """Label each image by its class folder, unless that folder's name is a placeholder."""
    classes = {name for name in {place.label for place in places} if name and not inputs.means_no_label(name)}
    labels = {image: place.label for image, place in enumerate(places) if place.label in classes}
    return Reading("the class folders", setting("label", "folder"), labels)


def choose_reading(inputs: LabelInputs, folders: Reading) -> Reading:
    """Return the reading that `data.label` names, or else the one on which all the possible readings agree."""
    return _reading_from_setting(inputs, folders) or agreed_reading(_possible_readings(inputs, folders), inputs.paths)


def _reading_from_setting(inputs: LabelInputs, folders: Reading) -> Reading | None:
    """Read the labels as `data.label` says. Return None if it is unset, or is a model's and does not fit."""
    wanted = inputs.settings.label
    if not wanted:
        return None
    if heading_key(wanted) in inputs.headings:
        if versions := list(_column_readings(inputs, heading_key(wanted))):
            return _with_folders(agreed_reading(versions, inputs.paths), folders)
        if inputs.model_classes:
            return None
        raise UserError(f"data.label: the column {quoted(wanted)} gives no image a label")
    if wanted == "folder":
        fits = bool(folders.classes & inputs.model_classes)
        return folders if fits or not inputs.model_classes else None
    reading = Reading(
        f"the pattern {quoted(wanted)}", setting("label", wanted), read_from_paths(inputs, "label", wanted)
    )
    fits = len(reading.classes & inputs.model_classes) > len(folders.classes & inputs.model_classes)
    return reading if fits or not inputs.model_classes else None


def _possible_readings(inputs: LabelInputs, folders: Reading) -> list[Reading]:
    """List the columns that could be the labels, and the class folders if they could be."""
    declared, others = _label_columns(inputs)
    if any(reading.classes & inputs.model_classes for reading in (*declared, *others, folders)):
        # Some reading has the model's classes, so those that have none of them are ruled out.
        declared = [reading for reading in declared if reading.classes & inputs.model_classes]
        if not folders.classes & inputs.model_classes:
            folders = replace(folders, labels={})
    if declared:
        others = [other for other in others if any(_rivals(other, reading) for reading in declared)]
    columns = [*declared, *others]
    if not columns or any(folders.classes & column.classes for column in columns):
        folders = _without_containers(folders, columns)
    elif not _could_be_classes(inputs, folders, columns):
        return columns
    if not declared:
        columns = [column for column in columns if not _only_groups(column, folders)]
    return [*columns, folders]


def _label_columns(inputs: LabelInputs) -> tuple[list[Reading], list[Reading]]:
    """Read the columns that a heading such as `label` declares to be labels, and then the others that could be."""
    splits = split_heading(inputs)
    headings = [heading for heading in inputs.headings if heading != splits and not is_subject_heading(heading)]
    readings = [reading for heading in headings for reading in _column_readings(inputs, heading)]
    declared = [reading for reading in readings if is_label_heading(reading.heading)]
    declared = declared or [reading for reading in readings if reading.heading == ONE_HOT and len(reading.classes) > 1]
    return declared, [reading for reading in readings if reading not in declared and _could_be_labels(inputs, reading)]


def _column_readings(inputs: LabelInputs, heading: str) -> Iterator[Reading]:
    """Join the tables that have this column. Where they contradict each other, yield a reading for each version."""
    by_table = {table: read_labels(heading, table.columns[heading], inputs) for table in inputs.tables_with(heading)}
    unused = list(by_table)
    for _ in range(MAX_VERSIONS):
        if not unused:
            return
        labels, tables = _joined(by_table, first=unused[0])
        unused = [table for table in unused if table not in tables]
        option = setting("label", heading)
        if contradicting := [table for table in by_table if table not in tables]:
            option += f" {exclude_setting(contradicting)}"
        if labels:
            origin = f"the column {quoted(heading)} of {listed((table.name for table in tables), limit=3)}"
            yield Reading(origin, option, labels, tables, heading)


def _joined(by_table: Mapping[Table, dict[int, str]], first: Table) -> tuple[dict[int, str], list[Table]]:
    """Join the labels of `first` with those of each table that does not contradict them, and list the tables used."""
    labels = dict(by_table[first])
    tables = [first]
    for table, more in by_table.items():
        shared = more.keys() & labels.keys()
        if table is not first and all(match_key(labels[image]) == match_key(more[image]) for image in shared):
            labels |= more
            tables.append(table)
    return labels, tables


def _with_folders(column: Reading, folders: Reading) -> Reading:
    """Add the images of the class folders to a column that uses their names, but labels only some images."""
    labels = {**_without_containers(folders, [column]).labels, **column.labels}
    if not column.classes & folders.classes or len(labels) == len(column.labels):
        return column
    return replace(column, origin=f"{column.origin}, and {folders.origin}", labels=labels)


def _could_be_labels(inputs: LabelInputs, column: Reading) -> bool:
    """Say whether a column's values repeat, and are neither measurements nor facts of the file."""
    if FILE_FACTS.search(" ".join(words(column.heading))) or any(map(MEASUREMENT.fullmatch, column.classes)):
        return False
    repeats = 1 < len(column.classes) <= len(column.labels) / 2
    if not inputs.model_classes:
        return repeats
    in_model = column.classes & inputs.model_classes
    return bool(in_model) and (repeats or in_model == column.classes)


def _rivals(other: Reading, declared: Reading) -> bool:
    """Say whether a column still counts as a reading, although one with a heading such as `label` is there."""
    if declared.is_numbered and not other.is_numbered and translation(other, declared) is not None:
        return True  # it spells out the class numbers
    if any(table in declared.tables for table in other.tables):
        return False  # a table knows best which of its own columns is the label
    is_side_fact = any(_is_side_fact(other.heading, table) for table in other.tables)
    if not is_side_fact and other.labels.keys() & declared.labels.keys():
        return True  # either table could be out of date
    if other.is_numbered:  # small numbers are shared by chance, and any two flags have the same values
        return other.classes == declared.classes and len(other.classes) > 2
    return bool(other.classes & declared.classes)


def _is_side_fact(heading: str, table: Table) -> bool:
    """Say whether a column is only a side fact, since its table describes patients or has its labels elsewhere."""
    for other in table.columns:
        describes_patients = is_subject_heading(other) or PATIENT_FACTS.intersection(words(other))
        holds_labels = other != heading and (is_label_heading(other) or other == ONE_HOT)
        if describes_patients or holds_labels:
            return True
    return False


def _could_be_classes(inputs: LabelInputs, folders: Reading, columns: Sequence[Reading]) -> bool:
    """Say whether folders that share no name with the columns' labels could be classes, and not mere containers."""
    id_headings = [heading for heading in inputs.headings if is_subject_heading(heading) and heading != "group"]
    subjects = {cell for heading in id_headings for _, cell in inputs.cells_under(heading)}
    containers = {name for name in folders.names if _is_container(name) or name in subjects}
    holders = _holders(folders, columns)
    in_containers = sum(name in containers for name in folders.labels.values())
    if holders and holders <= containers and in_containers > len(folders.labels) / 2:
        return False
    # In `site/cat/1.jpg`, a label `cat` shows that the class folders lie further in.
    labels = columns[0].labels
    if is_label_heading(columns[0].heading) and all(labels[image] in inputs.paths[image][:-1] for image in labels):
        return False
    return 1 < len(folders.classes) < len(folders.labels)


def _without_containers(folders: Reading, columns: Sequence[Reading]) -> Reading:
    """Drop a folder such as `batch_2` or `test` that lies among class folders, and whose images the columns label."""
    classes = {name for column in columns for name in column.classes}
    dropped = {name for name in _holders(folders, columns) if _is_container(name) and match_key(name) not in classes}
    return replace(folders, labels={image: name for image, name in folders.labels.items() if name not in dropped})


def _is_container(folder: str) -> bool:
    """Say whether a folder's name, such as `images`, `test` or `patient_7`, is no rival to a table's labels."""
    return is_storage(folder) or bool(plain_split(folder) or CONTAINER.fullmatch(match_key(folder)))


def _holders(folders: Reading, columns: Sequence[Reading]) -> set[str]:
    """Return the folders that hold images which the columns label."""
    return {folders.labels[image] for column in columns for image in column.labels if image in folders.labels}


def _only_groups(column: Reading, folders: Reading) -> bool:
    """Say whether a column has one value for each class folder, so that it only numbers or groups them."""
    pairs = {(folders.labels[image], label) for image, label in column.labels.items() if image in folders.labels}
    one_each = len(pairs) == len({folder for folder, _ in pairs})
    return bool(pairs) and one_each and not column.classes & folders.classes
