"""From a source to its entries: each image with its split, class and subject. `labels/readings.py` has the rule."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from model.errors import UserError
from model.images.finding import find_images, is_clutter
from model.text import listed, quoted
from training.data.labels.candidates import choose_reading, folder_reading
from training.data.labels.class_folders import FolderLayout, Place, folder_layout
from training.data.labels.class_names import class_names, require_readable
from training.data.labels.names import is_placeholder, is_storage, match_key, plain_split, setting
from training.data.labels.patterns import offered_pattern
from training.data.labels.readings import Reading
from training.data.labels.subjects import named_subjects, splits_in_column
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL
from training.data.labels.tables import heading_key, require_sound
from training.data.masks import without_ground_truth
from training.data.scan import Scan, scan_files, scan_source
from training.data.sources import DOWNLOADS, Entry, File, list_files
from training.progress import Progress
from training.recipe import DataSettings

EXPECTED = (
    "expected FOLDER/<class>/<images>, FOLDER/train/<class>/<images> with val/ and test/ alike, "
    "or a table of the images' names and labels"
)


def list_entries(
    source: str, settings: DataSettings, progress: Progress, known: Collection[str] = (), *, needs_classes: bool = True
) -> list[Entry]:
    """List a source's images with their labels, or refuse it with the setting that would give them.

    `known` are the classes of a model that `settings` were stored with, so those settings need not fit this source.
    With them, or without `needs_classes`, loose images and a single class are listed as they are.
    """
    scan = scan_source(source, settings, progress)
    if settings.file and not known and heading_key(settings.file) not in {table.file_heading for table in scan.tables}:
        raise UserError(f"data.file {quoted(settings.file)} is no column that names the images of {source}")
    keys = set(map(match_key, known))
    kept = keys | {match_key(name) for members in settings.groups.values() for name in members}
    layout, places = _place_images(scan, keys if needs_classes else keys | _lone_classes(scan, settings), kept)
    folders = folder_reading(places, kept)
    reading = choose_reading(settings.label, scan.tables, scan.paths, folders, keys, kept)
    require_sound(reading.tables)
    if reading.origin == folders.origin:
        if layout.doubt and settings.label != "folder":
            raise UserError(f"{source} has {layout.doubt}; if the two are the classes, add {reading.option}")
        if layout.fault:
            raise UserError(f"{source} has {layout.fault}; {EXPECTED}")
        if needs_classes and not known and settings.label != "folder":
            _offer_other_labels(source, scan, places)
        _note_empty_folders(source, layout, progress)
    if any(len(label) > MAX_CELL_LENGTH for label in reading.classes):
        raise UserError(f"a label in {reading.origin} is over the limit of {MAX_CELL_LENGTH:,} characters")
    if reading.labels:
        progress.note(f"The labels are from {reading.origin}")
    if not known:
        require_readable(source, reading.labels.values(), kept)
    entries = _build_entries(scan, places, reading, settings.subject, not known, progress)
    return entries + [Entry(file, "train", "") for file in scan.missing(source, reading.tables)]


def entries_in_folders(files: Sequence[File], settings: DataSettings, progress: Progress) -> list[Entry]:
    """Label images that are already listed by their class folders. No file is read, and no layout is refused."""
    scan = scan_files(files, settings.exclude, progress)
    kept = {match_key(parts[0]) for parts in scan.paths}
    _, places = _place_images(scan, (), kept)
    return _build_entries(scan, places, folder_reading(places, kept), settings.subject, False, progress)


def list_unrelated(source: str, leave_out: Sequence[str] = ()) -> list[Entry]:
    """List images of no known class, except those whose own folder is in `leave_out` and a download's test images."""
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
    """Give each entry the name of its group, if it is in one, spelt as in `classes`."""
    entries = list(entries)
    coarse = {match_key(fine): group for group, members in groups.items() for fine in members}
    spelling = {match_key(name): name for name in classes}
    names = {label: coarse.get(match_key(label), label) for label in {entry.label for entry in entries}}
    names = {label: name if name in classes else spelling.get(match_key(name), name) for label, name in names.items()}
    return [entry._replace(label=names[entry.label]) for entry in entries]


def _lone_classes(scan: Scan, settings: DataSettings) -> set[str]:
    """Name the folders that the settings show to be classes, though a lone folder of folders is usually a wrapper."""
    names = {getattr(settings, "normal", None) or ""}
    if settings.subject == "folder":
        depth = max(map(len, scan.paths), default=0)
        names |= {parts[-3] for parts in scan.paths if len(parts) == depth > 2}
    return {match_key(name) for name in names if name and not plain_split(name)}


def _place_images(scan: Scan, known: Collection[str], kept: Collection[str]) -> tuple[FolderLayout, list[Place]]:
    """Return the layout and each image's place. A folder such as `no_label` has no say in where the classes lie."""
    folders = {parts[:-1] for parts in scan.paths}
    unlabelled = {f for f in folders if f and is_placeholder(f[0]) and match_key(f[0]) not in kept}
    layout = folder_layout(folders - unlabelled, known)
    places = layout.places | {folder: Place("train", folder[0]) for folder in unlabelled}
    return layout, [places[parts[:-1]] for parts in scan.paths]


def _offer_other_labels(source: str, scan: Scan, places: Sequence[Place]) -> None:
    """Refuse folders that do not look like classes, if a pattern, a column or an unread file might give some."""
    classes = sorted({place.label for place in places} - {""})
    in_storage = len(classes) > 1 and all(map(is_storage, classes))
    if len(classes) > 1 and not in_storage:
        return
    training = [path for path, place in zip(scan.paths, places, strict=True) if place.split == "train"]
    hints = [*filter(None, [offered_pattern(training, in_storage)]), *scan.unread[:3]]
    for table in [] if in_storage else scan.tables[:3]:
        options = listed((setting("label", heading) for heading in table.columns if table.has(heading)), "or")
        hints.append(f"{table.name} gives no file a label" + (f", unless you add {options}" if options else ""))
    if hints and in_storage:
        hints.append(f"if the folders are the classes, add {setting('label', 'folder')}")
    if hints:
        found = f"only {listed(map(quoted, classes))} for class folders" if classes else "no class folders"
        raise UserError(f"{source} has {found}; {'; '.join(hints)}")


def _build_entries(
    scan: Scan, places: Sequence[Place], reading: Reading, subject: str | None, must_fit: bool, progress: Progress
) -> list[Entry]:
    """Give each image its label, subject and split. For the split, a folder comes before a table."""
    subjects = named_subjects(scan.paths, scan.tables, reading.labels, subject, must_fit, progress)
    table_splits = scan.split_by_table | splits_in_column(scan.tables, progress)
    names = class_names((label for label in reading.labels.values() if SEVERAL not in label), progress)
    # What looked like a class folder named `test` is a split if something else gives the label.
    folder_splits = {name: plain_split(name) for name in {place.label for place in places}}
    entries = []
    for number, (file, place) in enumerate(zip(scan.images, places, strict=True)):
        label = reading.labels.get(number, "")
        split = place.split
        if folder_splits[place.label] in ("val", "test") and match_key(label) != match_key(place.label):
            split = folder_splits[place.label]
        if split == "train":
            split = table_splits.get(number, split)
        if SEVERAL in label:
            entries.append(Entry(file, "train", "", fault=f"has several labels ({label.replace(SEVERAL, ', ')})"))
        elif split not in ("train", "val", "test"):
            entries.append(Entry(file, "train", "", fault=f"its split {quoted(split)} is not train, val or test"))
        else:
            fault = "" if label else _placeholder_fault(number, place, reading)
            entries.append(Entry(file, split, names.get(label, ""), subjects.get(number, ""), fault))
    return without_ground_truth(entries, progress) + [Entry(file, "train", "") for file in scan.waiting]


def _placeholder_fault(image: int, place: Place, reading: Reading) -> str:
    """Explain why an image has no label, if its cell or its folder is a placeholder."""
    cells = [table.columns.get(reading.heading, {}).get(image, "") for table in reading.tables]
    if name := next(filter(is_placeholder, [*cells, place.label]), ""):
        return f"{quoted(name)} is taken to mean no label (if it is a class, add {setting('groups.NAME', [name])})"
    return ""


def _note_empty_folders(source: str, layout: FolderLayout, progress: Progress) -> None:
    """Name the folders with no images that lie among the class folders."""
    used = {folder[: place.depth + 1] for folder, place in layout.places.items() if place.label}
    for above in sorted({folder[:-1] for folder in used}):
        home = Path(source, *above).expanduser()
        for folder in sorted(home.iterdir()) if home.is_dir() else ():
            accounted_for = (*above, folder.name) in used or is_clutter(folder.name) or plain_split(folder.name)
            if folder.is_dir() and not accounted_for and not next(find_images(folder), None):
                progress.note(f"{folder}: this class has no images; left out")
