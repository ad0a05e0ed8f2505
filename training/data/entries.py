"""From a source to its entries: each image with its split, class and subject. `labels/readings.py` has the rule."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from model.errors import UserError
from model.images.finding import find_images, is_clutter
from model.text import listed, quoted
from training.data.labels.candidates import choose_reading, folder_reading
from training.data.labels.class_folders import FolderLayout, Place, folder_layout
from training.data.labels.class_names import class_names, require_no_stray_na, require_readable
from training.data.labels.inputs import LabelInputs
from training.data.labels.names import is_placeholder, is_storage, match_key, plain_split, setting
from training.data.labels.patterns import offered_pattern
from training.data.labels.readings import Reading
from training.data.labels.subjects import named_subjects, splits_in_column
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL
from training.data.labels.tables import heading_key, require_sound
from training.data.scan import Scan, scan_files, scan_source
from training.data.sources import DOWNLOADS, NO_CLASS, Entry, File, list_files
from training.progress import Progress
from training.recipe import DataSettings, InspectionData

EXPECTED = (
    "expected FOLDER/<class>/<images>, FOLDER/train/<class>/<images> with val/ and test/ alike, "
    "or a table of the images' names and labels"
)


def list_entries(
    source: str, settings: DataSettings, progress: Progress, model_classes: Collection[str] = ()
) -> list[Entry]:
    """List a source's images with their labels, or refuse it with the setting that would give them.

    Give `model_classes` if the source is read for a trained model. For that, and for inspection, loose images and a
    single class are listed as they are.
    """
    scan = scan_source(source, settings, progress)
    inputs = LabelInputs(scan.paths, scan.tables, settings, frozenset(map(match_key, model_classes)))
    file_headings = {table.file_heading for table in scan.tables}
    if settings.file and not model_classes and heading_key(settings.file) not in file_headings:
        raise UserError(f"data.file {quoted(settings.file)} is no column that names the images of {source}")
    layout, places = _place_images(inputs, inputs.model_classes | _inspection_classes(inputs))
    folders = folder_reading(inputs, places)
    reading = choose_reading(inputs, folders)
    require_sound(reading.tables)
    if reading.origin == folders.origin:
        is_chosen = settings.label == "folder"
        if layout.doubt and not is_chosen:
            raise UserError(f"{source} has {layout.doubt}; if the two are the classes, add {reading.option}")
        if layout.fault:
            raise UserError(f"{source} has {layout.fault}; {EXPECTED}")
        if not (is_chosen or model_classes or isinstance(settings, InspectionData)):
            _offer_other_labels(source, scan, places)
        _note_empty_folders(source, layout, progress)
    if any(len(label) > MAX_CELL_LENGTH for label in reading.classes):
        raise UserError(f"a label in {reading.origin} is over the limit of {MAX_CELL_LENGTH:,} characters")
    if reading.labels:
        progress.note(f"The labels are from {reading.origin}")
    if not model_classes:
        require_readable(source, reading, inputs)
        require_no_stray_na(reading, folders, inputs)
    entries = _build_entries(scan, inputs, places, reading, progress)
    return entries + [Entry(file, "train", "") for file in scan.missing(source, reading.tables)]


def entries_in_folders(files: Sequence[File], settings: DataSettings, progress: Progress) -> list[Entry]:
    """Label images that are already listed by their class folders. No file is read, and no layout is refused."""
    scan = scan_files(files, settings.exclude, progress)
    inputs = LabelInputs(scan.paths, [], settings, frozenset(match_key(parts[0]) for parts in scan.paths))
    _, places = _place_images(inputs, ())
    return _build_entries(scan, inputs, places, folder_reading(inputs, places), progress)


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


def _inspection_classes(inputs: LabelInputs) -> set[str]:
    """Name the folders that an inspection's settings show to be classes. A lone one would pass for a wrapper."""
    if not isinstance(inputs.settings, InspectionData):
        return set()
    names = {inputs.settings.normal}
    if inputs.settings.subject == "folder":  # so the deepest paths end in `class/subject/image`
        depth = max(map(len, inputs.paths), default=0)
        names |= {parts[-3] for parts in inputs.paths if len(parts) == depth and depth >= 3}
    return {match_key(name) for name in names if name and not plain_split(name)}


def _place_images(inputs: LabelInputs, classes: Collection[str]) -> tuple[FolderLayout, list[Place]]:
    """Return the layout and each image's place. A folder such as `no_label` has no say in where the classes lie."""
    folders = {parts[:-1] for parts in inputs.paths}
    unlabelled = {folder for folder in folders if folder and inputs.means_no_label(folder[0])}
    layout = folder_layout(folders - unlabelled, classes)
    places = layout.places | {folder: Place("train", folder[0]) for folder in unlabelled}
    return layout, [places[parts[:-1]] for parts in inputs.paths]


def _offer_other_labels(source: str, scan: Scan, places: Sequence[Place]) -> None:
    """Refuse folders that do not look like classes, if a pattern, a column or an unread file might give some."""
    classes = sorted({place.label for place in places} - {""})
    in_storage = len(classes) > 1 and all(map(is_storage, classes))
    if len(classes) > 1 and not in_storage:
        return
    training = [path for path, place in zip(scan.paths, places, strict=True) if place.split == "train"]
    pattern = offered_pattern(training, in_storage)
    hints = [pattern] if pattern else []
    hints += scan.unread_notes()[:3]
    if not in_storage:
        for table in scan.tables[:3]:
            options = listed((setting("label", heading) for heading, cells in table.columns.items() if cells), "or")
            hints.append(f"{table.name} gives no file a label" + (f", unless you add {options}" if options else ""))
    elif hints:
        hints.append(f"if the folders are the classes, add {setting('label', 'folder')}")
    if hints:
        found = f"only {listed(map(quoted, classes))} for class folders" if classes else "no class folders"
        raise UserError(f"{source} has {found}; {'; '.join(hints)}")


def _build_entries(
    scan: Scan, inputs: LabelInputs, places: Sequence[Place], reading: Reading, progress: Progress
) -> list[Entry]:
    """Give each image its label, subject and split. For the split, a folder comes before a table."""
    subjects = named_subjects(inputs, reading.labels, progress)
    table_splits = scan.split_by_table | splits_in_column(inputs, progress)
    names = class_names((label for label in reading.labels.values() if SEVERAL not in label), progress)
    # What looked like a class folder named `test` is a split if something else gives the label.
    folder_splits = {name: plain_split(name) for name in {place.label for place in places}}
    entries = []
    for image, (file, place) in enumerate(zip(scan.images, places, strict=True)):
        label = reading.labels.get(image, "")
        split = place.split
        if folder_splits[place.label] in ("val", "test") and match_key(label) != match_key(place.label):
            split = folder_splits[place.label]
        if split == "train":
            split = table_splits.get(image, split)
        if SEVERAL in label:
            entries.append(Entry(file, "train", "", fault=f"has several labels ({label.replace(SEVERAL, ', ')})"))
        elif split not in ("train", "val", "test"):
            entries.append(Entry(file, "train", "", fault=f"its split {quoted(split)} is not train, val or test"))
        else:
            fault = "" if label else _why_no_label(inputs, image, place, reading)
            entries.append(Entry(file, split, names.get(label, ""), subjects.get(image, ""), fault))
    return entries + [Entry(file, "train", "", fault=NO_CLASS) for file in scan.waiting]


def _why_no_label(inputs: LabelInputs, image: int, place: Place, reading: Reading) -> str:
    """Explain why an image has no label. Return "" for one that simply lies loose, in no class folder."""
    cells = [table.columns.get(reading.heading, {}).get(image, "") for table in reading.tables]
    if name := next(filter(is_placeholder, [*cells, place.label]), ""):
        return f"{quoted(name)} is taken to mean no label (if it is a class, add {setting('groups.NAME', [name])})"
    return NO_CLASS if place.is_set_aside or any(map(inputs.means_no_label, [*cells, place.label])) else ""


def _note_empty_folders(source: str, layout: FolderLayout, progress: Progress) -> None:
    """Name the folders with no images that lie among the class folders."""
    used = {folder[: place.depth + 1] for folder, place in layout.places.items() if place.label}
    for above in sorted({folder[:-1] for folder in used}):
        home = Path(source, *above).expanduser()
        if not home.is_dir():  # the source is a zip
            continue
        for folder in sorted(home.iterdir()):
            accounted_for = (*above, folder.name) in used or is_clutter(folder.name) or plain_split(folder.name)
            if folder.is_dir() and not accounted_for and not next(find_images(folder), None):
                progress.note(f"{folder}: this class has no images; left out")
