"""Each image's split and named subject, from the tables and the paths."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from model.text import quoted
from training.data.labels.names import BURST, Parts, is_placeholder, match_key, plain_split, setting, words
from training.data.labels.patterns import read_from_paths
from training.data.labels.tables import Table, cells_under, heading_key, headings_of, is_label_heading, require_sound
from training.progress import Progress

SPLIT_HEADING = re.compile(r"(data )?(split|set|subset|partition|usage|phase)|dataset")
SUBJECT_HEADING = re.compile(
    r"(patient|lesion|subject|group|participant|specimen|individual)( (id|no|number))?|(patient|subject|lesion)id"
    r"|(person|case|study|session|video|scene|sequence|seq|slide|animal|tile|observation) ?id"
)
NO_SUBJECT = frozenset({"na", "none", "unknown", "-1"})  # as well as the placeholders


def split_heading(tables: Sequence[Table]) -> str | None:
    """Find the column of splits: one that is named so and holds a split, or one that holds nothing but splits."""
    for heading in headings_of(tables):
        cells = {cell for table in tables for cell in table.columns.get(heading, {}).values()}
        if SPLIT_HEADING.fullmatch(" ".join(words(heading))) and any(map(_split_in, cells)):
            return heading
        if all(map(_split_in, cells)) and {"train"} < set(map(_split_in, cells)) and not is_label_heading(heading):
            return heading
    return None


def splits_in_column(tables: Sequence[Table], progress: Progress) -> dict[int, str]:
    """Return the split of each image that a column gives one. A cell that is no split is returned as it is."""
    if not (heading := split_heading(tables)):
        if any("split" in table.columns for table in tables):
            progress.note("The column 'split' holds no train, val or test, so it is not used")
        return {}
    require_sound(table for table in tables if table.has(heading))
    cells = dict(cells_under(heading, tables))
    splits = {cell: _split_in(cell) or cell for cell in set(cells.values())}
    return {image: splits[cell] for image, cell in cells.items()}


def is_subject_heading(heading: str) -> bool:
    return bool(SUBJECT_HEADING.fullmatch(" ".join(words(heading))))


def named_subjects(
    paths: Sequence[Parts],
    tables: Sequence[Table],
    labels: Mapping[int, str],
    wanted: str | None,
    must_fit: bool,
    progress: Progress,
) -> dict[int, str]:
    """Name each image's subject. Images are one subject if the setting, any column or their paths say so."""
    if wanted == "none":
        return {}
    names = list(_subjects_in_paths(paths, labels))
    chosen = heading_key(wanted or "")
    for heading in headings_of(tables):
        # `group` may mean anything, so a setting replaces it.
        if heading == chosen or (is_subject_heading(heading) and not (wanted and heading == "group")):
            cells = [(k, cell) for k, cell in cells_under(heading, tables) if not is_placeholder(cell)]
            cells = [(k, cell) for k, cell in cells if cell.lower() not in NO_SUBJECT]
            # A column named `group` or `subject` may hold the class itself.
            if heading == chosen or any(match_key(cell) != match_key(labels[k]) for k, cell in cells if k in labels):
                require_sound(table for table in tables if table.has(heading))
                names += [(k, f"{heading} {cell}") for k, cell in cells]
                progress.note(
                    f"Images with the same {quoted(heading)} are one subject: they show one thing, so they never "
                    f"score one another. {setting('subject', 'none')} parts them"
                )
    if wanted == "folder" and chosen not in headings_of(tables):
        names += [(k, "/".join(parts[:-1])) for k, parts in enumerate(paths) if len(parts) > 1]
    elif wanted and chosen not in headings_of(tables):
        names += read_from_paths("subject", wanted, paths, headings_of(tables), must_fit).items()
    return _merged(names)


def _split_in(cell: str) -> str:
    split = plain_split(re.sub(r"(?i)^(public|private)", "", cell))
    return {"dev": "val", "eval": "val", "holdout": "test"}.get(cell.lower(), split if split != "unlabelled" else "")


def _subjects_in_paths(paths: Sequence[Parts], labels: Mapping[int, str]) -> Iterator[tuple[int, str]]:
    """Yield the original that Roboflow made several versions of, and the folder of a burst."""
    for number, (*folders, name) in enumerate(paths):
        if ".rf." in name:  # two classes may each have had a `1.jpg`
            yield number, f"{labels.get(number, '')}/{name.rpartition('.rf.')[0]}"
        if folders and folders[-1].startswith(BURST) and folders[-1] != labels.get(number):
            yield number, "/".join(folders)


def _merged(names: Iterable[tuple[int, str]]) -> dict[int, str]:
    """Give one name to all the images that a chain of shared names joins (union-find)."""
    parent: dict[str, str] = {}
    first: dict[int, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for image, name in names:
        parent[root(name)] = root(first.setdefault(image, name))
    return {image: root(name) for image, name in first.items()}
