"""From a source's files to each image's split, class and subject. The rules are in `labels/`."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from model.errors import UserError
from model.images.finding import find_images, is_clutter
from model.text import printable
from training.data.labels import columns
from training.data.labels.class_folders import Layout, Place, folder_layout
from training.data.labels.names import Parts, listed, match_key, plain_split, setting
from training.data.labels.patterns import offered_pattern, read_from_paths, subject_in_path
from training.data.labels.tables import heading_key
from training.data.scan import Contents, read_contents
from training.data.sources import DOWNLOADS, File, list_files
from training.progress import Progress
from training.recipe import DataSettings

EXPECTED = (
    "expected FOLDER/<class>/<images>, FOLDER/train/<class>/<images> with val/ and test/ alike, "
    "or a table of the images' names and labels"
)
UNDECODED = re.compile("[\udc80-\udcff]")


class Entry(NamedTuple):
    file: File
    split: str  # train, val, test or unrelated
    label: str  # empty where it has none
    subject: str = ""  # the name that the user gave it, if any
    fault: str = ""  # why it has no label, where there is more to say


class Labelling(NamedTuple):
    labels: dict[int, tuple[str, ...]]  # by image
    headings: Sequence[str] = ()  # of the columns that gave them


def list_entries(source: str, settings: DataSettings, progress: Progress, known: Collection[str] = ()) -> list[Entry]:
    """`known` are the classes of a model that `settings` were made for, so those need not fit this source."""
    contents = read_contents(source, settings.exclude, progress)
    layout = folder_layout({parts[:-1] for parts in contents.paths}, known)
    places = [layout.places[parts[:-1]] for parts in contents.paths]
    folders = {number: place.label for number, place in enumerate(places) if place.label}
    chosen = _labelling(contents, folders, settings.label, known)
    if chosen:
        labels = chosen.labels
    else:
        _check_folders(source, contents, places, layout, decided=bool(known) or settings.label == "folder")
        _note_empty_folders(source, layout.places, progress)
        labels = {number: (label,) for number, label in folders.items()}
    used = [table for table in contents.tables if chosen and table.columns.keys() & set(chosen.headings)]
    if faulty := next((table for table in used if table.fault), None):
        raise UserError(f"{faulty.name}, {faulty.fault}")
    if chosen and used:
        progress.note(f"The labels are from {listed([table.name for table in used], 3)}, column {chosen.headings[0]}")
    elif contents.tables and folders and not chosen:
        progress.note(f"{listed([table.name for table in contents.tables], 3)}: the folders give the classes")
    subjects = _subjects(contents, labels, settings.subject, bool(known), progress)
    entries, splits = [], _splits(contents, places, labels, progress)
    for number, (file, split) in enumerate(zip(contents.images, splits, strict=True)):
        found, fault = labels.get(number, ()), ""
        if len(found) > 1:
            fault = f"has several labels ({listed(found)})"
        elif split not in ("train", "val", "test"):
            split, fault = "train", f"its split '{split}' is not train, val or test"
        entries.append(Entry(file, split, found[0] if found and not fault else "", subjects.get(number, ""), fault))
    entries += [Entry(file, "train", "") for file in [*contents.waiting, *contents.missing(used)]]
    return _with_one_spelling(_with_readable_classes(source, entries, settings, bool(known)), progress)


def list_unrelated(source: str, leave_out: Sequence[str] = ()) -> list[Entry]:
    """Images of no known class, less those whose own folder is named in `leave_out`. A download gives its `train`."""
    unwanted = set(map(match_key, leave_out))
    entries = [
        Entry(file, "unrelated", "unrelated")
        for file in list_files(source)
        if not any(match_key(folder) in unwanted for folder in file.parts[-2:-1])
        and not (source in DOWNLOADS and file.parts[0] == "test")
    ]
    if not entries:
        raise UserError(f"no unrelated images in {source}")
    return entries


def relabelled(entries: Iterable[Entry], groups: Mapping[str, Sequence[str]], classes: Collection[str]) -> list[Entry]:
    """Under coarse labels, and spelt as in `classes`. A class in no group keeps its name."""
    coarse = {match_key(fine): group for group, members in groups.items() for fine in members}
    spelling = {match_key(name): name for name in classes}
    names: dict[str, str] = {}
    for entry in (entries := list(entries)):
        if entry.label not in names:
            name = coarse.get(match_key(entry.label), entry.label)
            names[entry.label] = name if name in classes else spelling.get(match_key(name), name)
    return [
        entry if names[entry.label] == entry.label else entry._replace(label=names[entry.label]) for entry in entries
    ]


def _labelling(
    contents: Contents, folders: dict[int, str], wanted: str | None, known: Collection[str]
) -> Labelling | None:
    """None where the folders give the classes."""
    tables, keys = contents.tables, set(map(match_key, known))
    if (
        wanted == "folder"
        and wanted not in columns.headings(tables)
        and (not known or keys & set(map(match_key, folders.values())))
    ):
        return None
    if wanted and heading_key(wanted) not in columns.headings(tables):
        found = _from_paths("label", wanted, contents, bool(known))
        by_pattern, by_folder = (sum(match_key(name) in keys for name in names.values()) for names in (found, folders))
        if found and (not known or by_pattern > by_folder):
            return Labelling({number: (label,) for number, label in found.items()})
        wanted = None
    headings = [heading_key(wanted)] if wanted else columns.label_columns(tables, folders, known)
    if not headings:
        return None
    labels = {image: found for heading in headings for image, found in columns.labels_under(heading, tables).items()}
    # A table may label only the test images, or correct a few, of what is otherwise in class folders.
    said, classes = {match_key(row[0]) for row in set(labels.values())}, set(map(match_key, set(folders.values())))
    if 2 * len(said & classes) > len(said):
        unsplit = {name for name in set(folders.values()) if match_key(name) in said or not plain_split(name)}
        labels = {number: (name,) for number, name in folders.items() if name in unsplit} | labels
    return Labelling(labels, headings)


def _from_paths(key: str, pattern: str, contents: Contents, may_fail: bool) -> dict[int, str]:
    try:
        return read_from_paths(key, pattern, contents.paths, columns.headings(contents.tables))
    except UserError:
        if may_fail:
            return {}
        raise


def _check_folders(source: str, contents: Contents, places: Sequence[Place], layout: Layout, decided: bool) -> None:
    """Refuses folders that are no classes, with all that might give some."""
    if layout.doubt and not decided:
        raise UserError(f"{source} has {layout.doubt}; if the two are the classes, add {setting('label', 'folder')}")
    classes, fault = sorted({place.label for place in places if place.split == "train"} - {""}), layout.fault
    parts = len(classes) > 1 and columns.are_parts(classes)
    if not fault and (decided or (len(classes) > 1 and not parts)):
        return
    training = [path for path, place in zip(contents.paths, places, strict=True) if place.split == "train"]
    hints = [*filter(None, [offered_pattern(training, parts)]), *contents.unread[:3]]
    for table in contents.tables[:3] * (not parts):
        offers = [setting("label", heading) for heading, cells in table.columns.items() if any(cells)]
        hints.append(
            f"{table.name} gives no file a label" + f", unless you add {' or '.join(offers[:8])}" * bool(offers)
        )
    if parts and hints:
        hints.append(f"if the folders are the classes, add {setting('label', 'folder')}")
    if fault or hints:
        found = f"only the class '{classes[0]}'" if len(classes) == 1 else "no class"
        found = fault or (f"only {listed(classes)} for classes" if parts else found)
        raise UserError(f"{source} has {found}; {'; '.join(hints or [EXPECTED])}")


def _splits(
    contents: Contents, places: Sequence[Place], labels: Mapping[int, tuple[str, ...]], progress: Progress
) -> list[str]:
    """A test or val folder comes first, then a table's column, then the table's own name."""
    told = dict(contents.split_by_table)
    if heading := columns.split_column(contents.tables):
        told |= {image: columns.split_in(cell) or cell for image, cell in columns.cells_under(heading, contents.tables)}
    elif any("split" in table.columns for table in contents.tables):
        progress.note("The column split holds no train, val or test, so it is not used")
    # What looked like a class folder is a split if something else gave the label.
    held = {name: kind for name in {place.label for place in places} if (kind := plain_split(name)) in ("val", "test")}
    splits = []
    for number, place in enumerate(places):
        split = held[place.label] if place.label in held and labels.get(number) != (place.label,) else place.split
        splits.append(told.get(number, split) if split == "train" else split)
    return splits


def _subjects(
    contents: Contents, labels: Mapping[int, tuple[str, ...]], wanted: str | None, may_fail: bool, progress: Progress
) -> dict[int, str]:
    """The setting comes first, then the tables' columns with the broadest first, then the paths."""
    if wanted == "none":
        return {}
    tables, paths = contents.tables, contents.paths
    subjects = {k: name for k, (label, *_) in labels.items() if (name := subject_in_path(paths[k], label))}
    found = {heading: columns.subjects_under(heading, tables) for heading in columns.subject_columns(tables)}
    for heading, cells in sorted(found.items(), key=lambda pair: -len(set(pair[1].values())) / max(1, len(pair[1]))):
        # A `group` or a `subject` may be the class itself.
        if any(match_key(cell) != match_key(labels[k][0]) for k, cell in cells.items() if k in labels):
            subjects |= {number: f"{heading} {cell}" for number, cell in cells.items()}
            if not wanted:
                progress.note(
                    f"Images with the same {heading} are one subject; {setting('subject', 'none')} parts them"
                )
    if wanted and (heading := heading_key(wanted)) in columns.headings(tables):
        return subjects | {k: f"{heading} {cell}" for k, cell in columns.subjects_under(heading, tables).items()}
    if wanted == "folder":
        return subjects | {number: "/".join(parts[:-1]) for number, parts in enumerate(paths) if len(parts) > 1}
    return subjects | (_from_paths("subject", wanted, contents, may_fail) if wanted else {})


def _note_empty_folders(source: str, places: Mapping[Parts, Place], progress: Progress) -> None:
    """Those that lie among the class folders."""
    used = {folder[: place.depth + 1] for folder, place in places.items() if place.label}
    for above in sorted({folder[:-1] for folder in used}):
        home = Path(source, *above).expanduser()
        for folder in sorted(home.iterdir()) if home.is_dir() else ():
            other = (*above, folder.name) in used or is_clutter(folder.name) or plain_split(folder.name)
            if folder.is_dir() and not other and not next(find_images(folder), None):
                progress.note(f"{folder}: this class has no images; left out")


def _with_readable_classes(source: str, entries: list[Entry], settings: DataSettings, known: bool) -> list[Entry]:
    """A name in an old code page cannot be known. It is spelt as its bytes, for `data.groups` to name."""
    labels = sorted({entry.label for entry in entries})
    spelt = {label: quote(label, errors="surrogateescape") for label in labels if UNDECODED.search(label)}
    grouped = {member for members in settings.groups.values() for member in members}
    if (unnamed := [name for name in spelt.values() if name not in grouped]) and not known:
        offers = [setting(f"groups.class{number}", json.dumps([name])) for number, name in enumerate(unnamed[:20], 1)]
        raise UserError(
            f"{len(unnamed)} class names in {source} are not UTF-8, so they cannot be known; unzip a zip where it was "
            f"made, save a table as 'CSV UTF-8', or add, with your own names for class1 and so on, {' '.join(offers)}"
        )
    return [entry._replace(label=spelt[entry.label]) if entry.label in spelt else entry for entry in entries]


def _with_one_spelling(entries: list[Entry], progress: Progress) -> list[Entry]:
    """The commonest. macOS stores accents decomposed, and the same class should have one name everywhere."""
    spellings = defaultdict(list)
    for label, _ in sorted(Counter(entry.label for entry in entries).items(), key=lambda row: (-row[1], row[0])):
        spellings[match_key(label)].append(label)
    names: dict[str, str] = {}
    for twins in spellings.values():
        names |= dict.fromkeys(twins, printable(unicodedata.normalize("NFC", twins[0])))
        if len(twins) > 1:
            progress.note(f"{' and '.join(map(repr, twins))} are taken as one class")
    return [entry._replace(label=names[entry.label]) for entry in entries]
