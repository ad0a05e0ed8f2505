"""Each image's split and named subject, from the tables and the paths."""

import re
from collections.abc import Iterator, Mapping

from model.text import quoted
from training.data.copies.groups import connected
from training.data.labels.inputs import LabelInputs
from training.data.labels.names import BURST, is_placeholder, match_key, plain_split, setting, words
from training.data.labels.patterns import read_from_paths
from training.data.labels.tables import heading_key, is_label_heading, require_sound
from training.progress import Progress

SPLIT_HEADING = re.compile(r"(data )?(split|set|subset|partition|usage|phase)|dataset")
SPLIT_CELLS = {"dev": "val", "eval": "val", "holdout": "test"}  # besides the names that a split's folder may have
SUBJECT_HEADING = re.compile(
    r"(patient|lesion|subject|group|participant|specimen|individual)( (id|no|number))?|(patient|subject|lesion)id"
    r"|(person|case|study|session|video|scene|sequence|seq|slide|animal|tile|observation) ?id"
)
NO_SUBJECT = frozenset({"na", "none", "unknown", "-1"})  # as well as the placeholders


def split_heading(inputs: LabelInputs) -> str | None:
    """Find the column of splits: one that is named so and holds a split, or one that holds nothing but splits."""
    for heading in inputs.headings:
        cells = {cell for table in inputs.tables_with(heading) for cell in table.columns[heading].values()}
        if SPLIT_HEADING.fullmatch(" ".join(words(heading))) and any(map(_split_in, cells)):
            return heading
        if all(map(_split_in, cells)) and not is_label_heading(heading):
            splits = set(map(_split_in, cells))
            if "train" in splits and len(splits) > 1:
                return heading
    return None


def splits_in_column(inputs: LabelInputs, progress: Progress) -> dict[int, str]:
    """Return the split of each image that a column gives one. A cell that is no split is returned as it is."""
    if not (heading := split_heading(inputs)):
        if "split" in inputs.headings:
            progress.note("The column 'split' holds no train, val or test, so it is not used")
        return {}
    require_sound(inputs.tables_with(heading))
    cells = dict(inputs.cells_under(heading))
    splits = {cell: _split_in(cell) or cell for cell in set(cells.values())}
    return {image: splits[cell] for image, cell in cells.items()}


def is_subject_heading(heading: str) -> bool:
    return bool(SUBJECT_HEADING.fullmatch(" ".join(words(heading))))


def named_subjects(inputs: LabelInputs, labels: Mapping[int, str], progress: Progress) -> dict[int, str]:
    """Name each image's subject. Images are one subject if a chain of shared names, of any origin, joins them."""
    if inputs.settings.subject == "none":
        return {}
    names = [*_names_in_paths(inputs, labels), *_names_in_columns(inputs, labels, progress)]
    first_image: dict[str, int] = {}
    links = [(image, first_image.setdefault(name, image)) for image, name in names]
    subjects = connected(links, len(inputs.paths)).tolist()
    subject_names = {subjects[image]: name for image, name in names}
    return {image: subject_names[subjects[image]] for image, _ in names}


def _names_in_paths(inputs: LabelInputs, labels: Mapping[int, str]) -> Iterator[tuple[int, str]]:
    """Yield images with a subject's name from their path: Roboflow's original, a burst, or as `data.subject` says."""
    wanted = inputs.settings.subject
    if wanted and heading_key(wanted) in inputs.headings:
        wanted = None
    for image, (*folders, name) in enumerate(inputs.paths):
        label = labels.get(image, "")
        if ".rf." in name:  # the label is included because two classes may each have had a `1.jpg`
            yield image, f"{label}/{name.rpartition('.rf.')[0]}"
        if folders and (wanted == "folder" or (folders[-1].startswith(BURST) and folders[-1] != label)):
            yield image, "/".join(folders)
    if wanted and wanted != "folder":
        yield from read_from_paths(inputs, "subject", wanted).items()


def _names_in_columns(inputs: LabelInputs, labels: Mapping[int, str], progress: Progress) -> Iterator[tuple[int, str]]:
    """Yield images with a subject's name from the column that `data.subject` names, and from any like `patient_id`."""
    wanted = heading_key(inputs.settings.subject or "")
    for heading in inputs.headings:
        is_replaced = wanted and heading == "group"  # `group` may mean anything, so it gives way to a setting
        if heading != wanted and (is_replaced or not is_subject_heading(heading)):
            continue
        cells = [(image, cell) for image, cell in inputs.cells_under(heading) if _names_a_subject(cell)]
        repeats_labels = all(match_key(cell) == match_key(labels[image]) for image, cell in cells if image in labels)
        if heading == wanted or not repeats_labels:
            require_sound(inputs.tables_with(heading))
            yield from ((image, f"{heading} {cell}") for image, cell in cells)
            progress.note(
                f"Images with the same {quoted(heading)} are one subject: they show one thing, so they never "
                f"score one another. {setting('subject', 'none')} parts them"
            )


def _names_a_subject(cell: str) -> bool:
    return not is_placeholder(cell) and cell.lower() not in NO_SUBJECT


def _split_in(cell: str) -> str:
    """Return the split that a cell such as `Training`, `dev` or `PublicTest` means, or "" if it means none."""
    split = SPLIT_CELLS.get(cell.lower()) or plain_split(re.sub(r"(?i)^(public|private)", "", cell))
    return "" if split == "unlabelled" else split
